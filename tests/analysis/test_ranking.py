"""Ranked fixes, the break-even accuracy and the cheapest policy."""

import json
from dataclasses import replace
from itertools import product
from math import comb

import numpy as np
import pandas as pd
import pytest

import harnesslab as hl
from harnesslab.plan.options import Setting
from support import scored, table, textbook

STEP = hl.Assumed(0.8, recall=0.5, retries=1, retry_accuracy=0.5, cost=0.01)


@pytest.mark.parametrize(
    ("calls", "name"), [(0, "better code"), (1, "a better prompt"), (None, "a better prompt")]
)
def test_only_a_step_known_to_call_no_model_is_told_to_fix_its_code(calls, name):
    rows = [(f"c{n}", n < 20, calls) for n in range(40)]
    ranking = hl.compose(table(*rows, columns="case correct calls")).rank_fixes()
    assert ranking.first is ranking["task", "prompt"]
    assert f"First choice: {name} for" in str(ranking)


def test_each_fix_gains_what_its_what_if_does():
    task = hl.compose([textbook(STEP, 400), hl.Assumed(0.99, name="last")])
    ranking = task.rank_fixes(errors_removed=0.25)
    assert len(ranking) == len(ranking.frame) == 6
    assert ranking.frame["guess"].is_monotonic_decreasing
    assert ranking["task", "prompt"].gain.value == pytest.approx(0.99 * 0.05 * 0.75)
    assert ranking["task", "check"].gain.value == pytest.approx(0.99 * 0.05 * 0.5)
    assert ranking["last", "retry"].gain.high == 0
    for fix in ranking:
        changed = task.what_if(fix.step, **fix.change.to_dict())
        assert hl.compare(task, changed).correct.to_dict() == fix.gain.to_dict()
    assert "remove 25% of" in str(ranking) and "accuracy 80.0% → 85.0%" in ranking._repr_html_()
    assert json.loads(json.dumps(ranking.to_dict()))["fixes"][0]["fix"] == "prompt"


def test_few_cases_give_a_first_choice_and_the_cases_that_name_a_winner():
    def ranked(cases):
        return hl.compose(
            [scored(cases * 8 // 10, cases, "a"), scored(cases * 9 // 10, cases, "b", "x")],
            results=["a", "b"],
        ).rank_fixes()

    few = ranked(30)
    assert (few.first.step, few.first.kind, few.winner) == ("a", "prompt", None)
    assert few.lead.low < 0 < few.lead.value and "cannot tell yet" in str(few)
    enough = ranked(round(few.cases_needed, -1))
    assert enough.winner is enough.first and enough.cases_needed is None
    assert ranked(round(few.cases_needed // 4, -1)).winner is None


def test_no_failures_and_ties_still_give_a_first_choice():
    clean = hl.compose(scored(30, 30)).rank_fixes()
    assert (clean.first.gain.value, clean.winner, clean.cases_needed) == (0, None, None)
    assert clean.first.gain.high > 0.05 and "No fix is known to gain anything" in clean._repr_html_()
    tied = hl.compose([hl.Assumed(0.9)] * 2).rank_fixes()
    assert tied.winner is None and "ties with" in str(tied)


def test_money_decides_between_a_silent_error_and_a_person():
    task = hl.compose([hl.Assumed(0.9, recall=0.5, name="s")])
    costs = {"errors_removed": 0.2, "silent_cost": 100, "call_cost": 0}
    assert task.rank_fixes(escalation_cost=1, **costs).first.kind == "check"
    dear = task.rank_fixes(escalation_cost=100, **costs | {"call_cost": 2}, volume=10)
    assert [fix.kind for fix in dear] == ["retry", "prompt", "check"]
    assert [fix.gain.value for fix in dear] == pytest.approx([10 * 0.05 * (90 - 2), 10 * 0.02 * 100, 0])


def test_money_uses_the_measured_cost_and_never_takes_an_unknown_one_for_zero():
    costs = {"silent_cost": 0, "escalation_cost": 0}
    saved = hl.compose(textbook(STEP, 400)).rank_fixes(**costs)["task", "prompt"].gain
    assert saved.value == pytest.approx(1000 * 0.05 * 0.01) and saved.low < saved.value < saved.high
    with pytest.raises(hl.InputError, match="Give call_cost"):
        hl.compose(scored(8, 10)).rank_fixes(**costs)
    with pytest.raises(hl.InputError, match="Give both silent_cost and escalation_cost"):
        hl.compose(scored(8, 10)).rank_fixes(silent_cost=5)


@pytest.mark.parametrize("outcome", ["correct", "silent_wrong"])
@pytest.mark.parametrize(
    "part", [textbook(STEP, 400), replace(STEP, retry_accuracy=None, name="task")], ids=type
)
def test_the_break_even_accuracy_is_worth_that_recall(part, outcome):
    task = hl.compose([part, hl.Assumed(0.9)])
    even = task.break_even("task")
    by_prompt = task.what_if("task", accuracy=even.at(0.9, outcome).value)
    assert getattr(by_prompt, outcome).value == pytest.approx(
        getattr(task.what_if("task", recall=0.9), outcome).value
    )
    assert even.frame["accuracy"].iloc[0] == pytest.approx(0.8)


@pytest.mark.slow
def test_the_charts_say_where_their_numbers_come_from():
    task = hl.compose(textbook(STEP, 400))
    for result in (task.rank_fixes(), task.break_even("task"), hl.plan.cheapest(task, 0.7)):
        assert "Imported" in result.plot().get_supxlabel() and "Imported" in result._repr_html_()
        assert result.plot()._repr_png_().startswith(b"\x89PNG")


def test_the_search_finds_what_trying_every_policy_finds():
    rng = np.random.default_rng(0)
    variants = {
        name: [
            hl.Assumed(
                rng.uniform(*accuracy), recall=rng.uniform(0.5, 1), retries=2, cost=cost * rng.uniform(1, 3)
            )
            for _ in range(3)
        ]
        for name, accuracy, cost in (("small", (0.7, 0.9), 1), ("large", (0.9, 0.99), 5))
    }
    each = [[replace(own[j], retries=k) for own in variants.values() for k in range(3)] for j in range(3)]
    every = [hl.compose(steps) for steps in product(*each)]
    for target in (0.6, 0.8, 0.9):
        least = min(task.cost.value for task in every if task.correct.value >= target)
        assert hl.plan.cheapest(variants, target).cheapest.cost.value == pytest.approx(least)


def test_no_retry_is_credited_beyond_those_run_and_the_ceiling_is_named():
    perfect_check = replace(STEP, recall=1)
    found = hl.plan.cheapest([scored(400, 400, "easy"), textbook(perfect_check, 400)], 0.95)
    assert (found.verdict, found.cheapest, found.ceiling) == ("out_of_reach", None, "task")
    assert [one.correct.value for one in found.policies] == pytest.approx([0.8, 0.9])
    assert "No policy reaches 95% correct" in str(found) and found.by == "calls"
    unsure = hl.plan.cheapest(textbook(perfect_check, 400), 0.89)
    assert (unsure.verdict, unsure.likely.settings["task"].retries) == ("undecided", 1)
    assert hl.plan.cheapest(textbook(perfect_check, 400), 0.7).cheapest.settings["task"].retries == 0


@pytest.mark.parametrize(("large_fails", "correct"), [(range(100, 110), 1), (range(10), 0.99)])
def test_a_fallback_is_scored_on_the_very_cases_that_were_rejected(large_fails, correct):
    rows = [("small", n, n >= 100, n >= 100, 1) for n in range(1000)]
    rows += [("large", n, n not in large_fails, n not in large_fails, 10) for n in range(1000)]
    found = hl.plan.cheapest(table(*rows, columns="variant case correct check_passed cost"), 0.95).cheapest
    assert found.settings["task"] == Setting("small", fallback="large")
    assert (found.correct.value, found.cost.value) == pytest.approx((correct, 2))


def test_votes_come_from_each_case_s_own_repeats():
    rights = [0] * 10 + [3] * 40 + [5] * 50
    rows = [(n, repeat, repeat < x) for n, x in enumerate(rights) for repeat in range(5)]
    frame = pd.DataFrame(rows, columns=["case", "repeat", "correct"])
    found = hl.plan.cheapest(hl.read_attempts(frame), 0.99)
    of_three = (comb(3, 2) * comb(2, 1) + 1) / comb(5, 3)
    assert found.frame["correct"].tolist() == pytest.approx([0.74, 0.5 + 0.4 * of_three, 0.9])
    assert found.frame["calls"].tolist() == [1, 3, 5]
    # Right answers in other words never agree, so no vote would pass them.
    worded = hl.plan.cheapest(hl.read_attempts(frame.assign(output=frame["repeat"])), 0.99)
    assert [one.settings["task"].votes for one in worded.policies] == [1]


def test_a_policy_needs_measurements_on_common_cases():
    with pytest.raises(hl.InputError, match="same cases"):
        hl.plan.cheapest({"a": scored(1, 2), "b": scored(1, 2, prefix="x")}, 0.9)
    with pytest.raises(hl.InputError, match="no what-if"):
        hl.plan.cheapest(hl.compose(scored(1, 2)).what_if("task", accuracy=1), 0.9)


def fails_on(step, cases, total=1000, **columns):
    frame = pd.DataFrame({"step": step, "case": range(total), **columns})
    return frame.assign(correct=~frame["case"].isin(cases))


@pytest.mark.parametrize("tried_in_full", [512, 1])
def test_the_search_keeps_a_step_that_fails_where_the_others_do(tried_in_full, monkeypatch):
    monkeypatch.setattr("harnesslab.plan.search.TRIED_IN_FULL", tried_in_full)
    sides = {"old": range(100), "new": range(100, 190)}
    variants = {
        name: hl.read_attempts(pd.concat([fails_on("a", cases), fails_on("b", range(100))]))
        for name, cases in sides.items()
    }
    found = hl.plan.cheapest(variants, 0.86)
    assert (found.verdict, found.cheapest.correct.value) == ("met", pytest.approx(0.9))


def test_variants_on_other_cases_are_refused():
    with pytest.raises(hl.InputError, match="same cases: 140"):
        hl.plan.cheapest({"x": scored(100, 200), "y": scored(60, 60)}, 0.9)


def test_a_dropped_retry_saves_what_it_cost_in_that_case():
    rows = [
        (f"{tag}{n}", tag, cost, attempt, n >= failing or attempt == 2, n >= failing or attempt == 2)
        for tag, cost, failing in (("short", 0.001, 20), ("long", 0.02, 50))
        for n in range(100)
        for attempt in (1, 2)[: 1 + (n < failing)]
    ]
    attempts = table(*rows, columns="case tags cost attempt correct check_passed")
    task = hl.compose(attempts, mix={"short": 0.95, "long": 0.05})
    first_attempts = 0.95 * 0.001 + 0.05 * 0.02
    for cost in (task.what_if("task", retries=0).cost, hl.plan.cheapest(task, 0.6).cheapest.cost):
        assert cost.value == pytest.approx(first_attempts) and cost.low > 0.0015
    helped = task.what_if("task", retries=0, fallback=0.9, fallback_cost=1)
    assert helped.cost.value == pytest.approx(first_attempts + 0.95 * 0.2 + 0.05 * 0.5)


def test_a_vote_allows_for_errors_and_for_spellings_of_one_answer():
    spellings = ['{"a": 1, "b": 2}', '{"b": 2, "a": 1}', '{"a": 1.0, "b": 2}']
    rows = [
        (case, n, None, "503", None)
        if case < 20 and n < 2
        else (case, n, n > 0, None, spellings[n] * (n > 0))
        for case in range(400)
        for n in range(3)
    ]
    found = hl.plan.cheapest(table(*rows, columns="case repeat correct error output"), 0.99)
    best = found.policies[-1]
    assert (best.settings["task"].votes, best.correct.value, found.verdict) == (3, 1, "undecided")
    assert best.correct.low < 0.95
