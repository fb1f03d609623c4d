"""New checks on stored replies, and mutated golden answers."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from pydantic import BaseModel

import harnesslab as hl
from harnesslab.analysis.kinds.differences import differences
from support import echo_cases, measure, said

CASES = echo_cases(40)
WRONG = {"word1": "word", "word2": "word", "word3": "WORD3", "word4": "word5"}
STEP = hl.Step("echo", hl.Prompt("{text}"), check=lambda output, inputs: output.islower(), retries=1)


def has_digit(output, inputs):
    return output[-1].isdigit()


def is_short(output, inputs):
    return output not in ("word", "word39")


@pytest.fixture
def model(server):
    server.answer = lambda body: WRONG.get(said(body), said(body))
    measure(STEP, CASES, model=server.model())
    server.requests.clear()
    return server.model()


def test_a_trial_makes_no_call_and_foretells_the_measurement(model, server):
    trial = hl.checks.try_checks(STEP, CASES, [has_digit, is_short], model=model)
    assert server.requests == []
    both = replace(STEP, check=hl.checks.all_of(STEP.check, is_short))
    measured, tried = hl.compose(measure(both, CASES, model=model))["echo"], trial["current", "is_short"]
    assert (tried.recall.to_dict(), tried.false_alarm.to_dict()) == (
        measured.recall.to_dict(),
        measured.false_alarm.to_dict(),
    )
    assert (tried.recall.value, tried.newly_rejected, len(server.requests)) == (0.75, 3, 3)


def test_what_each_check_adds_and_what_all_miss(model):
    trial = hl.checks.try_checks(STEP, CASES, [has_digit, is_short], model=model)
    assert [trial.adds(name) for name in trial.frame.index] == [(1, 0), (0, 0), (0, 1)]
    assert trial.missed[["case", "way", "output"]].to_numpy().tolist() == [["c4", "one digit", "word5"]]
    assert trial.missed["kind"].tolist() == ["wrong answer: one digit"]
    assert trial.best(0.1).names == ("current", "has_digit")
    assert "one digit" in trial._repr_html_() and "These scores are optimistic" in str(trial.best(0.1))


def test_a_reply_that_is_not_stored_is_never_bought(model, server):
    for change in (
        {"golden": echo_cases(41)},
        {"repeats": 2},
        {"work": replace(STEP, run=hl.Prompt("{text}!"))},
    ):
        with pytest.raises(hl.InputError, match="Run measure first"):
            hl.checks.try_checks(
                **{"work": STEP, "golden": CASES, "checks": has_digit, "model": model} | change
            )
    assert server.requests == []


def test_a_crash_is_no_verdict(model):
    trial = hl.checks.try_checks(
        STEP, CASES, {"fragile": lambda output, inputs: output[4] != "!"}, model=model
    )
    assert (trial["fragile"].recall.total, trial["fragile"].recall.high > 0.9) == (2, True)
    assert "IndexError" in str(trial) and "no verdict on 2 attempts" in str(trial)


@pytest.mark.parametrize("seed", range(5))
def test_the_best_subset_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    wrong = {case.inputs["text"] for case in CASES[:15]}
    rejects = {
        f"k{n}": {c.inputs["text"] for j, c in enumerate(CASES) if rng.random() < (0.3 if j < 15 else 0.05)}
        for n in range(5)
    }
    checks = {
        name: lambda output, inputs, own=own: inputs["text"] not in own for name, own in rejects.items()
    }
    step = hl.Step("echo", lambda inputs: "no" if inputs["text"] in wrong else inputs["text"])
    unions = [set().union(*some) for n in range(6) for some in combinations(rejects.values(), n)]
    best = hl.checks.try_checks(step, CASES, checks).best(0.08)
    assert best.recall.count == max(len(one & wrong) for one in unions if len(one - wrong) <= 2)
    assert best.false_alarm.count <= 2


class Order(BaseModel):
    items: list[str]
    total: int


ORDERS = [
    hl.Case(n, {"count": 2}, {"order": {"items": [f"a{n}", "bolt"], "total": 100 + n}, "say": "ok"})
    for n in range(30)
]
ORDER = hl.Step(
    "order",
    hl.Prompt("{count}", output=Order),
    check=lambda output, inputs: len(output.items) == inputs["count"],
)
PIPELINE = hl.Pipeline([ORDER, hl.Step("say", hl.Prompt("{order}"))])


@pytest.mark.slow
def test_checks_get_typed_outputs_and_the_schema_keeps_its_catches():
    def reply(call):
        return "{" if call.place.case == "0" else f'{{"items": ["a{call.place.case}", "bolt"], "total": 101}}'

    model = hl.testing.ScriptedModel({"order": reply, "say": "ok"})
    trial = hl.checks.try_checks(
        PIPELINE,
        ORDERS,
        {"spoil": lambda output, inputs: output.items.clear() is None},
        step="order",
        model=model,
    )
    assert (trial["spoil"].recall.count, trial["spoil"].recall.total) == (1, 29)
    assert set(trial.missed["field"]) == {"total"} and "Scripted" in str(trial)
    later = hl.checks.try_checks(
        PIPELINE, ORDERS, lambda output, inputs: inputs["order"].total < 110, step="say", model=model
    )
    assert later["<lambda>"].false_alarm.count == 20
    with pytest.raises(hl.InputError, match="Say which step"):
        hl.checks.try_checks(PIPELINE, ORDERS, has_digit, model=model)


@pytest.mark.parametrize(
    ("output", "expected", "found"),
    [
        (["b", "a"], ["a", "b"], "another order"),
        (["a", "a"], ["a", "b"], "item repeated"),
        (["a", "b", "c"], ["a", "b"], "extra item"),
        ("Billing", "billing", "letter case or spaces"),
        ("It is billing.", "billing", "extra text"),
        ("bill", "billing", "cut short"),
        (18, "180", "another number"),
        (" ", "billing", "empty"),
        ("no JSON", {"a": 1}, "another shape"),
        ({}, {"a": 1}, "missing"),
    ],
)
def test_ways_to_differ(output, expected, found):
    assert [way for _, way in differences(output, expected)] == [found]


def test_a_check_that_counts_is_blind_to_values():
    def negative(answer, inputs):
        return {"items": answer.items, "total": -answer.total}

    own = {
        "negative": negative,
        "no total": lambda answer, inputs: {"items": []},
        "harmless": lambda answer, inputs: answer,
    }
    spots = hl.checks.blind_spots(PIPELINE, ORDERS, step="order", mutations=own)
    assert spots.blind == ["change a digit", "another case's value", "cut the text short", "negative"]
    assert [spots.caught[name].count for name in ("drop an item", "repeat an item", "no total")] == [30] * 3
    assert spots.caught["drop an item"].low == pytest.approx(0.025 ** (1 / 30))
    assert spots.caught["harmless"] is None
    assert set(spots.frame.query("mutation == 'no total'")["by"]) == {"schema"}
    assert "not recall" in spots._repr_html_()
    again = hl.checks.blind_spots(PIPELINE, ORDERS[::-1], step="order", mutations=own)
    assert again.frame.equals(spots.frame)
    with pytest.raises(hl.InputError):
        hl.compose(spots)


def test_a_check_gets_no_credit_for_rejecting_everything_or_crashing():
    def check(output, inputs):
        return int(output[4:]) >= 10

    spots = hl.checks.blind_spots(STEP, CASES, check=check)
    assert set(spots.left_out) == {f"c{n}" for n in range(10)}
    assert spots.caught["cut the text short"].low < 0.3 and "crashed" in str(spots)
    with pytest.raises(hl.InputError, match="rejects its expected answer"):
        hl.checks.blind_spots(STEP, CASES, check=lambda output, inputs: False)


def test_cells_of_a_csv_file_are_mutated_as_the_step_s_type(tmp_path):
    def total(inputs) -> int:
        raise AssertionError("the step must not run")

    (tmp_path / "g.csv").write_text("id,text,expected\n" + "".join(f"{n},x,{10 * n}\n" for n in range(1, 21)))
    spots = hl.checks.blind_spots(
        hl.Step("total", total, check=lambda output, inputs: output % 10 == 0), "g.csv"
    )
    assert spots.frame["error"].isna().all() and spots.caught["cut the text short"] is None
    assert 0 < spots.caught["change a digit"].value < 1 and "another case's value" in spots.blind
