"""Form alone is never the model's failure."""

import json
import re

import pandas as pd
import pytest

import harnesslab as hl
from harnesslab import graders
from harnesslab.testing import ScriptedModel
from shortcuts import grades, measured
from support import echo_cases, measure, said

FORMS = [
    ("Billing.", "billing", "text"),
    ("12.50", "12.5", "numeric()"),
    ("lift", ["lift", "elevator"], "any_of"),
    ("lift", '["elevator", "lift"]', "any_of"),
    ("lift", "['elevator' 'lift']", "any_of"),
    ("lift", "elevator | lift", "any_of"),
    ("Lift.", ["lift", "elevator"], "any_of(hl.graders.text)"),
    ("Oslo", {"answer": "Oslo"}, "text"),
    ('{"answer": "Oslo"}', "Oslo", "text"),
    ('{"a":1,"b":[2]}', '{"b": [2], "a": 1}', "text"),
    ('```json\n{"a": 1}\n```', {"a": 1}, "text"),
    ('["a", "b"]', ["a", "b"], None),
    ("a, b", ["a", "b"], "same_set"),
    ("$1,250", "1250", "amount(decimal='.')"),
    ("2 Jan 2026", "2026-01-02", "date()"),
    ("The capital is Oslo.", "Oslo", "contains"),
    ("It is called a lift.", ["lift", "elevator"], "any_of(hl.graders.contains)"),
    (
        '{"sum": "$5", "the day": "2 Jan 2026", "n": 1}',
        {"sum": 5, "the day": "2026-01-02"},
        "fields(sum=hl.graders.amount(), **{'the day': hl.graders.date()})",
    ),
]


@pytest.mark.slow
@pytest.mark.parametrize("as_csv", [False, True])
@pytest.mark.parametrize(("reply", "expected", "fitting"), FORMS)
def test_form_alone_is_refused_with_a_grader_that_passes(reply, expected, fitting, as_csv):
    golden = pd.DataFrame({"id": range(10), "text": "?", "expected": [expected] * 10})
    if as_csv:
        golden.to_csv(golden := "g.csv", index=False)
    model = ScriptedModel(lambda call: "zebra" if call.place.case == "0" else reply)

    def share(**options):
        attempts = measure(hl.Step("s", hl.Prompt("{text}"), **options), golden, model=model)
        return hl.compose(attempts).correct.value

    if fitting is None and not as_csv:
        assert share() == 0.9
        return
    with pytest.raises(hl.InputError, match="rejects 9 only for their form") as refusal:
        share()
    named = re.search("grade=(.*), which accepts", str(refusal.value))[1]
    assert named == f"hl.graders.{fitting or 'text'}"
    assert (share(grade=eval(named)), share(grade=graders.exact)) == (0.9, 0)


def share_of(replies):
    """The share correct under the default grader, with a reply for each of `echo_cases`."""
    model = ScriptedModel(lambda call: replies[n := int(call.place.case[1:])].format(n=n, other=(n + 1) % 10))
    attempts = measure(hl.Step("s", hl.Prompt("{text}")), echo_cases(len(replies)), model=model)
    return hl.compose(attempts).correct.value


def test_a_few_exact_matches_do_not_hide_the_form():
    with pytest.raises(hl.InputError, match="passes 3 of the first 20 outputs, and rejects 15"):
        share_of(["word{n}"] * 3 + ["Word{n}."] * 15 + ["zebra"] * 2)
    assert share_of(["word{n}"] * 15 + ["Word{n}."] * 5) == 0.75


@pytest.mark.parametrize("reply", ["zebra", "not word{n}", "word{n}0", "word{n}, word{other}", "word{other}"])
def test_a_true_zero_stays(reply):
    assert share_of([reply] * 9 + ["WORD{n}"]) == 0


def test_nothing_paid_is_lost_by_the_refusal(server):
    server.answer = lambda body: said(body).upper()
    with pytest.raises(hl.InputError, match=r"hl\.graders\.text"):
        measure(hl.Step("s", hl.Prompt("{text}")), echo_cases(5), model=server.model())
    step = hl.Step("s", hl.Prompt("{text}"), grade=graders.text)
    assert (grades(measure(step, echo_cases(5), model=server.model())), len(server.requests)) == (
        [True] * 5,
        5,
    )


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Yes", True),
        (False, "no"),
        ("yes", "TRUE"),
        (0.1 + 0.2, 0.3),
        ("Oslo", {"text": ["Oslo", "Christiania"], "answer_start": [1, 9]}),
        ({"team": "billing", "why": "a charge"}, "billing"),
        ('{"team": "billing", "why": "a charge"}', "billing"),
    ],
)
def test_the_grader_that_a_refusal_names_fits(output, expected):
    with pytest.raises(hl.InputError, match="only for their form") as refusal:
        measured(lambda inputs: output, expected)
    named = str(refusal.value).split("grade=")[1].split(", which")[0]
    assert eval(named, {"hl": hl, "json": json})(output, expected)


@pytest.mark.parametrize(
    ("output", "expected"),
    [("yes", False), (1e12 + 1, 1e12), ({"team": "tech", "why": "not billing"}, "billing")],
)
def test_a_wrong_value_is_not_taken_for_a_form(output, expected):
    assert hl.compose(measured(lambda inputs: output, expected)).correct.value == 0
