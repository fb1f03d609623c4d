"""Variants on the same cases, contests, and the split of a golden set."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

import harnesslab as hl
from support import echo_cases, measure, said, scored, table


def failing(wrong, cases=range(100), step="task", cost=1, tags=None):
    rows = [
        (step, f"c{n}", n not in wrong, f"{'bad' if n in wrong else 'good'} {n}", cost, tags) for n in cases
    ]
    return table(*rows, columns="step case correct output cost tags")


def test_fixed_and_broken_cases_have_their_outputs_side_by_side():
    result = hl.compare(failing({1, 2, 3}), failing({3, 4}))
    shown = ["case", "before_output", "after_output"]
    assert result.fixed[shown].to_numpy().tolist() == [["c1", "bad 1", "good 1"], ["c2", "bad 2", "good 2"]]
    assert result.broken[shown].to_numpy().tolist() == [["c4", "good 4", "bad 4"]]
    assert "bad 4" in result._repr_html_()
    assert json.loads(json.dumps(result.to_dict()))["broken"] == ["c4"]


def test_long_outputs_are_shown_from_where_they_part():
    before, after = (
        table(("c", end == "voted", "Read the page. " * 40 + end), columns="case correct output")
        for end in ("gave up", "voted")
    )
    shown = hl.compare(before, after)._repr_html_()
    assert "page. gave up" in shown and "page. voted" in shown


def test_seven_fixed_and_none_broken():
    result = hl.compare(failing(range(7)), failing(()))
    assert (result.verdict, result.p_value, result.cases_needed) == ("better", pytest.approx(2 / 2**7), None)


def test_a_verdict_needs_the_exact_test_too():
    result = hl.compare(failing(range(11)), failing({20, 21, 22}))
    assert result.correct.low == 0 and result.p_value > 0.05  # By itself, the interval starts above 0.
    assert result.verdict == "cannot_tell" and result.cases_needed > 100


def test_a_check_that_only_stops_silent_errors_is_named_for_that():
    checked = table(*((f"c{n}", n >= 20, n >= 20) for n in range(100)), columns="case correct check_passed")
    result = hl.compare(failing(range(20)), checked)
    assert result.verdict == "cannot_tell" and str(result).startswith("Fewer silently wrong")


def test_an_error_is_neither_fixed_nor_evidence():
    before = table(*((n, None if n < 7 else True) for n in range(100)))
    result = hl.compare(before, table(*((n, True) for n in range(100))))
    assert (len(result.fixed), result.verdict, result.p_value) == (0, "cannot_tell", 1)


def test_the_cases_needed_find_the_change_four_times_in_five():
    result = hl.compare(failing(range(6)), failing({10, 11}))
    assert result.verdict == "cannot_tell" and f"about {result.cases_needed} cases" in str(result)
    fixed, broken, _ = np.random.default_rng(5).multinomial(result.cases_needed, [0.06, 0.02, 0.92], 5000).T
    assert np.mean(2 * binom.cdf(broken, fixed + broken, 0.5) < 0.05) == pytest.approx(0.8, abs=0.03)
    assert hl.compare(failing({1}), failing({2})).cases_needed is None


def test_unmatched_cases_are_named_and_left_out():
    result = hl.compare(failing({0, 1, 50}), failing({100}, range(2, 101)))
    assert result.unmatched == {"before": ["c0", "c1"], "after": ["c100"]}
    assert result.is_paired and result.correct.value == pytest.approx(1 / 98)
    assert "c0, c1" in str(result) and "c100" in result._repr_html_()


def test_a_step_s_gain_can_be_lost_at_the_task():
    other = failing(range(20), step="b")
    result = hl.compare([failing(range(20), step="a"), other], [failing((), step="a"), other])
    assert result.step_verdicts == {"a": "better", "b": "cannot_tell"}
    assert (result.steps["a"].correct.value, result.correct.value) == pytest.approx((0.2, 0))
    assert len(result.steps["a"].fixed) == 20 and result.fixed.empty
    assert "The same outcome on every case: b" in str(result)


def test_separate_golden_sets_are_paired_one_by_one():
    rest = [scored(70, 100, "b", "x"), hl.Assumed(0.9)]
    result = hl.compare([failing(range(30)), *rest], [failing(range(20)), *rest])
    assert result.correct.value == pytest.approx(0.1 * 0.7 * 0.9)
    assert result.verdict == "better" and len(result.fixed) == 10


def test_cost_is_paired_too():
    costs = np.random.default_rng(0).gamma(1, 1, 100)
    before, after = (
        table(*((n, 1, x * cost) for n, cost in enumerate(costs)), columns="case correct cost")
        for x in (1, 1.1)
    )
    cost = hl.compare(before, after).cost
    assert 0 < cost.low < 0.1 * costs.mean() < cost.high < 0.15
    assert hl.compare(before, scored(1, 2)).cost is None


def test_a_contest_corrects_for_its_variants():
    base, six = failing(range(6)), failing(())
    assert hl.compare(base, six).verdict == "better"
    many = hl.compare({"base": base, "six": six, "same": base, "again": base})
    assert set(many.verdicts.values()) == {"cannot_tell"}
    assert many["six"].correct.low > 0 >= many.describe().more[0].rows["six"][0].low
    base = failing(range(30))
    holm = hl.compare({"base": base, "six": failing(range(24)), "all": failing(())})
    assert holm.verdicts == {"six": "better", "all": "better"}
    assert holm["six"].corrected_for(2).verdict == "cannot_tell"
    assert (holm.winner, holm.to_dict()["held_out"]) == ("all", False)
    assert "The figures of “all” are optimistic" in str(holm)


def test_a_contest_that_cannot_tell_yet():
    result = hl.compare(failing(range(30)), failing(range(3)), failing(()))
    assert (result.best, result.winner, result.rivals) == ("variant 3", None, ["variant 2"])
    assert result.cases_needed > 100 and "Cannot tell yet" in result._repr_html_()
    assert result.frame.loc[("variant 2", "correct"), "value"] == pytest.approx(0.27)


def test_variants_in_one_table():
    rows = [(variant, n, n < right) for variant, right in (("old", 50), ("new", 90)) for n in range(100)]
    assert hl.compare(table(*rows, columns="variant case correct")).winner == "new"
    with pytest.raises(hl.InputError, match="two or more"):
        hl.compare(scored(1, 2))


@pytest.mark.slow
def test_the_best_is_chosen_on_one_part_and_scored_on_the_other():
    tune, report = hl.golden.split(echo_cases(200))

    def variant(wrong):
        texts = {case.inputs["text"] for case in wrong}
        return hl.Step("echo", lambda inputs: "no" if inputs["text"] in texts else inputs["text"])

    steps = {
        "base": variant(tune[:30] + report[:30]),
        "overfitted": variant(report[:30]),
        "good": variant(tune[:1]),
    }
    result = hl.compare({name: measure(step, tune + report) for name, step in steps.items()})
    assert (result.best, result.is_held_out, result.winner) == ("overfitted", True, None)
    assert result["overfitted"].correct.value == 0 and result.tasks["base"].cases == len(report)
    assert "chose it" not in str(result)
    tuned = hl.compare(measure(steps["base"], tune), measure(steps["overfitted"], tune))
    assert tuned.is_tuned and "set aside for tuning" in str(tuned)
    assert not hl.compare(measure(steps["base"], report), measure(steps["good"], report)).is_tuned


@given(st.permutations(range(60)), st.integers(20, 60))
def test_a_case_keeps_its_part(order, count):
    cases = echo_cases(60)
    tune = {case.id for case in hl.golden.split(cases).tune}
    some = hl.golden.split([cases[n] for n in order[:count]])
    assert {case.id for case in some.tune} <= tune and not {case.id for case in some.report} & tune
    assert hl.golden.split(some.tune + some.report, tune=0.9) == some


def test_the_split_has_its_share_and_does_not_change_between_releases():
    assert len(hl.golden.split(echo_cases(2000), tune=0.3).tune) == pytest.approx(600, abs=60)
    assert [case.id for case in hl.golden.split(echo_cases(8)).tune] == ["c0", "c2", "c5", "c7"]
    with pytest.raises(hl.InputError, match="one part"):
        hl.golden.split(echo_cases(1))


def test_new_calls_are_those_that_a_variant_paid_for(server):
    server.answer = lambda body: said(body) if len(body["messages"]) > 1 else said(body).replace("3", "x")
    step = hl.Step("echo", hl.Prompt("{text}"), retries=1)
    before = measure(step, echo_cases(20), model=server.model())
    after = measure(
        replace(step, check=lambda output, inputs: "x" not in output), echo_cases(20), model=server.model()
    )
    assert hl.compare(before, after).new_calls == len(server.requests) - 20 == 2
