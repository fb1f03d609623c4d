"""How a step fails: kinds of mistake, fields, labels, and the diagnosis of a fault of form."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel, Field
from scipy.stats import binomtest

import harnesslab as hl
from harnesslab.testing import ScriptedModel
from support import completion, measure, said, table

NOTE = "\n\nNote: the total includes {tax}."
FORM = "right apart from its form"
LOG = "case correct output expected"
TOLERANT = hl.graders.fields(total=hl.graders.numeric(tolerance=0.05))


class Receipt(BaseModel):
    shop: str
    total: float


def receipt(shop="Ash", total=10.01):
    return json.dumps({"shop": shop, "total": total})


REPLIES = [receipt()] * 8 + [receipt() + NOTE] * 5 + [receipt(total=11)] * 2 + [receipt(total=11) + NOTE]
REPLIES += [receipt("Oak"), receipt("Oak", 3), '{"shop": "Ash", "tot', "I cannot read it."]
KINDS = {
    FORM: 5,
    "wrong field: total": 3,
    "wrong field: shop": 1,
    "wrong fields: shop, total": 1,
    "cut off": 1,
    "rejected by the schema": 1,
}


def extracted(replies=REPLIES, grade=TOLERANT, **options):
    cases = [hl.Case(n, {"n": n}, {"shop": "Ash", "total": 10}) for n in range(len(replies))]
    step = hl.Step("extract", hl.Prompt("{n}", output=Receipt), grade=grade, retries=1)
    model = ScriptedModel(lambda call: replies[int(call.place.case)])
    return measure(step, cases, model=model, **options)


def kinds(step):
    return dict(zip(step.mistakes["kind"], step.mistakes["count"], strict=True))


def only(attempts):
    return hl.compose(attempts).steps[0]


def own_grader(output, expected):
    return output.shop == expected["shop"] and abs(output.total - expected["total"]) < 0.05


@pytest.mark.parametrize("grade", [TOLERANT, own_grader])
def test_kinds_and_fields_go_by_the_grader_and_survive_a_file(grade):
    hl.write_attempts(extracted(grade=grade), "a.csv")
    step = only(hl.read_attempts("a.csv"))
    assert (kinds(step), step.accuracy.count, step.confusion) == (KINDS, 8, None)
    assert step.mistakes.iloc[0, :4].tolist() == [FORM, 5, receipt() + NOTE, "form"]
    total, exact = step.by_field["total"], binomtest(14, 20).proportion_ci()
    assert (total.value, total.low, total.high) == pytest.approx((0.7, exact.low, exact.high))
    assert step.by_field["shop"].count == 16


def test_a_reply_that_is_caught_in_a_loop_is_cut_off():
    step = only(extracted(['{"shop": ' * 3000, receipt()]))
    assert (kinds(step), step.by_field["shop"].value) == ({"cut off": 1}, 0.5)


def test_repeats_do_not_narrow_a_field_s_range():
    once, thrice = (only(extracted(repeats=n)) for n in (1, 3))
    assert kinds(thrice) == {kind: 3 * count for kind, count in KINDS.items()}
    assert thrice.by_field["total"].low == pytest.approx(once.by_field["total"].low, abs=0.03)


def test_a_judge_is_not_asked_again_and_its_unknown_field_is_not_zero():
    model = ScriptedModel("Verdict: yes")
    grade = hl.graders.fields(shop=hl.graders.Judge("Is {output} {expected}?", model=model))
    step = only(extracted([receipt("ASH", 10)] * 3 + [receipt("ASH", 11), receipt("ASH", 10) + NOTE], grade))
    shop = step.by_field["shop"]
    assert (len(model.calls), shop.value, shop.high, step.by_field["total"].value) == (3, None, 1, 0.8)


def test_a_log_is_compared_with_its_weights_and_tolerances():
    wanted = receipt(total=10)
    rows = [(1, receipt(), 1), (1, wanted, 1), (0, receipt("Oak"), 6), (0, wanted + NOTE, 2)]
    step = only(
        table(
            *((n, *row, wanted) for n, row in enumerate(rows)), columns="case correct output weight expected"
        )
    )
    assert list(kinds(step)) == ["wrong field: shop", FORM]
    assert (step.by_field["shop"].value, step.by_field["total"].value) == (pytest.approx(0.4), None)


def test_a_log_may_grade_its_fields_or_mean_something_else_by_that_column():
    rows = [(n, n > 0, json.dumps({"total": n > 0, "shop": True})) for n in range(4)]
    step = only(table(*rows, columns="case correct fields"))
    assert (kinds(step), step.by_field["total"].value) == ({"wrong field: total": 1}, 0.75)
    step = only(table((1, 0, "a, b"), (2, 1, '{"a": "text"}'), columns="case correct fields"))
    assert (step.by_field, kinds(step)) == ({}, {"wrong, with no answer to compare": 1})


@pytest.mark.parametrize(
    ("output", "expected", "group"),
    [
        ("Billing.", "billing", "form"),
        ("**billing** because it is about a refund", "billing", "form"),
        ("The answer is 42.", "42", "form"),
        ("```json\n[1, 2]\n```", "[1, 2]", "form"),
        ("Here it is: {'a': 1}", '{"a": 1}', "form"),
        ('{"a": [{"a": 1}, {"a', '{"a": 1}', "cut off"),
        ('{"a": 1, "b": 2}', '{"a": 1}', "field"),
        ("not billing", "billing", "other"),
        ("billing or shipping", "billing", "other"),
        ("billing\nshipping", "billing", "other"),
        ("Paris. Actually it is Lyon.", "Paris", "other"),
        ("Paris (Texas)", "Paris", "other"),
        ("42.5", "42", "other"),
        ("-42", "42", "other"),
        ("x - y", "x * y", "other"),
        ("same", "same", "other"),
    ],
)
def test_only_form_is_called_form(output, expected, group):
    assert only(table(("a", 0, output, expected), columns=LOG)).mistakes["group"].tolist() == [group]


def test_labels_that_are_explained_until_they_are_cut_off(server):
    replies = {"0": "urgent (since it says that", "1": "routine (since it says", "2": "This remark is"}
    server.answer = lambda body: (
        completion(replies[said(body)], "length")
        if said(body) in replies
        else cases[int(said(body))].expected.title()
    )
    cases = [hl.Case(n, {"n": n}, "urgent" if n < 5 else "routine") for n in range(8)]
    step = only(
        measure(hl.Step("flag", hl.Prompt("{n}"), grade=hl.graders.text), cases, model=server.model())
    )
    assert kinds(step) == {FORM: 1, "“urgent” taken for “routine”": 1, "cut off": 1}
    assert step.confusion.matrix.to_numpy().tolist() == [[3, 0, 0], [1, 3, 1]]
    assert (step.confusion.recall["urgent"].value, step.confusion.precision["routine"].value) == (0.6, 0.75)


def test_precision_and_recall_are_weighted():
    rng = np.random.default_rng(0)
    expected, given, weight = rng.choice(list("abc"), 90), rng.choice(list("ab"), 90), rng.integers(1, 5, 90)
    log = {"case": range(90), "correct": expected == given, "output": given, "expected": expected}
    confusion = only(hl.read_attempts(pd.DataFrame(log | {"weight": weight}))).confusion
    hits = weight[(expected == "a") & (given == "a")].sum()
    assert confusion.recall["a"].value == pytest.approx(hits / weight[expected == "a"].sum())
    assert confusion.precision["a"].value == pytest.approx(hits / weight[given == "a"].sum())
    assert (confusion.precision["c"], confusion.recall["c"].value) == (None, 0)
    assert confusion.matrix.loc["c", "b"] == Counter(zip(expected, given, strict=True))["c", "b"]


def test_a_log_that_keeps_only_its_mistakes_has_no_recall_of_zero():
    rows = [(n, 0, "ab"[n % 2], "ba"[n % 2]) for n in range(4)] + [(n, 1, None, None) for n in range(4, 40)]
    recall = only(table(*rows, columns=LOG)).confusion.recall["a"]
    assert recall.value is None and recall.high > 0.9


def read(n):
    return {"shop": "Ash", "total": 10.01 + n % 2} if n else {}["shop"]


def handle(n):
    return read(n)


def test_observed_code():
    app = hl.observe(handle, steps=[read], grade={"read": TOLERANT})
    cases = [hl.Case(n, {"n": n}, {"read": {"shop": "Ash", "total": 10}}) for n in range(6)]
    step = hl.compose(measure(app, cases))["read"]
    assert kinds(step) == {"wrong field: total": 3, "exception: KeyError": 1}
    assert {name: share.count for name, share in step.by_field.items()} == {"shop": 5, "total": 2}


@pytest.mark.parametrize("options", [{"blind": True}, {"repeats": 2}])
@pytest.mark.parametrize(
    ("failures", "findings", "hard"),
    [
        ([receipt() + NOTE] * 20, {"wrong_form"}, 0),
        (['{"shop": "A'] * 20, {"wrong_form"}, 0),
        ([receipt(total=3) + NOTE] * 19 + [receipt() + NOTE], {"hard_inputs"}, 19),
        ([receipt(total=3) + NOTE] * 10 + [receipt() + NOTE] * 20, {"wrong_form", "hard_inputs"}, 10),
    ],
)
def test_the_inputs_are_not_blamed_for_a_fault_of_form(failures, findings, hard, options):
    found = only(extracted([receipt()] * 30 + failures, **options)).diagnosis
    assert (set(found.findings), len(found.hard_cases)) == (findings, hard)
    assert ("inputs are hard" in found.advice()) == bool(hard)


def test_compare_and_the_pages():
    before, after = extracted([receipt()] * 19 + [receipt("Oak")]), extracted()
    change = hl.compare(before, after)
    assert change.mistakes.set_index("kind").loc[FORM, ["before", "after"]].tolist() == [0, 5]
    report = hl.report(hl.compose(after), "r.html").read_text()
    for page in (change, hl.compare({"a": before, "b": after}), hl.compose(after), only(after)):
        assert "Right apart from its form" in page._repr_html_()
    assert "wrong field: total" in report and "each field" in report


def test_labels_stay_text_and_leave_with_the_cases_texts():
    labels = ["<b>secret</b>", "private"]
    task, earlier = (
        hl.compose(
            table(*((n, n >= k, labels[(n + (n < k)) % 2], labels[n % 2]) for n in range(12)), columns=LOG)
        )
        for k in (4, 1)
    )
    for page in (hl.report(task, "r.html", baseline=earlier).read_text(), task._repr_html_()):
        assert "&lt;b&gt;secret" in page and "<b>secret" not in page
    hl.report(
        task,
        "r.html",
        baseline=earlier,
        comparisons={"c": hl.compare({"a": earlier, "b": task})},
        case_text=False,
    )
    page = Path("r.html").read_text()
    assert "One label taken for another" in page and "secret" not in page and "private" not in page


@pytest.mark.parametrize("key", ["shop", "Shop Name"])
def test_an_answer_may_name_a_field_by_its_name_or_its_alias(key):
    class Aliased(BaseModel):
        shop: str = Field(alias="Shop Name")

    replies = (
        ['{"Shop Name": "Ash"}'] * 6 + ['{"Shop Name": "Ash"}' + NOTE] * 2 + ['{"Shop Name": "Oak"}'] * 2
    )
    steps = [hl.Step("read", hl.Prompt("{n}", output=Aliased)), hl.Step("file", lambda i: i["read"].shop)]
    cases = [hl.Case(n, {"n": n}, {"read": {key: "Ash"}, "file": "Ash"}) for n in range(10)]
    model = ScriptedModel(lambda call: replies[int(call.place.case)])
    task = hl.compose(measure(hl.Pipeline(steps), cases, model=model))
    read = task["read"]
    assert (read.accuracy.value, read.by_field[key].value, task["file"].accuracy.value) == (0.6, 0.8, 1)


def test_a_grader_of_ones_own_does_not_make_an_aliased_field_wrong():
    class Aliased(BaseModel):
        shop: str = Field(alias="Shop Name")
        total: int

    def grade(output, expected):
        return (output.shop, output.total) == (expected["shop"], expected["total"])

    cases = [hl.Case(n, {"n": n}, {"shop": "Ash", "total": int(n < 6)}) for n in range(10)]
    step = hl.Step("read", hl.Prompt("{n}", output=Aliased), grade=grade)
    model = ScriptedModel(lambda call: '{"Shop Name": "Ash", "total": 1}')
    by_field = hl.compose(measure(step, cases, model=model))["read"].by_field
    assert (by_field["shop"].value, by_field["total"].value) == (1, 0.6)


def test_fields_that_fail_only_together_are_not_called_right():
    def one_will_do(output, expected):
        return output.shop == expected["shop"] or output.total == expected["total"]

    result = hl.compose(extracted([receipt(total=10), receipt("Oak", 3)] * 20, one_will_do)).steps[0]
    assert [result.by_field[name].low < 0.5 for name in ("shop", "total")] == [True, True]


def labelled(expected, replies, grade):
    cases = [hl.Case(n, {"n": n}, answer) for n, answer in enumerate(expected)]
    step = hl.Step("s", lambda inputs: replies[inputs["n"]], grade=grade)
    return hl.compose(measure(step, cases))["s"].confusion


def test_a_label_that_the_grader_tolerates_is_still_the_label_given():
    confusion = labelled([1, 2] * 5, ["2"] * 10, hl.graders.numeric(tolerance=1))
    assert confusion.matrix.to_numpy().tolist() == [[0, 5], [0, 5]] and confusion.precision["1"] is None


def test_another_word_for_a_label_counts_also_where_it_is_wrong():
    confusion = labelled([True, False] * 4, ["yes", "yes", "yes", "no"] * 2, hl.graders.text)
    assert confusion.precision["true"].value == pytest.approx(4 / 6)
