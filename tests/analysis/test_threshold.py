"""Choosing a threshold, against the binomial rule, brute force and simulation."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

import harnesslab as hl
import thresholds
from harnesslab.checks import confidence, threshold
from harnesslab.stats.cuts import just_above
from support import echo_cases, measure, outside


def ranked(cases=100, wrong=20, **columns):
    """The scores are 0, 1, 2 and so on, and the lowest are the wrong ones."""
    order = np.arange(cases)
    return pd.DataFrame({"case": order, "correct": order >= wrong, "check_score": 1.0 * order} | columns)


def capped(table, cap=0.05, **options):
    return threshold(hl.read_attempts(table), max_silent=cap, **options)


def text(choice):
    return " ".join(choice.lines())


def allowed(cases, cap, level=0.95):
    return int(np.sum(binom.cdf(np.arange(cases), cases, cap) <= 1 - level)) - 1


@pytest.mark.parametrize(("cap", "level", "digits"), [(0.05, 0.95, 9), (0.1, 0.95, 1), (0.1, 0.99, 2)])
def test_it_is_the_binomial_rule_also_with_ties_and_negative_scores(cap, level, digits):
    table = thresholds.independent(np.random.default_rng(1))
    score = table["check_score"] = (table["check_score"] - 0.7).round(digits)
    barred = np.sort(score[~table["correct"]])[::-1][allowed(300, cap, level)]
    choice = capped(table, cap, level=level)
    accepted = score >= choice.threshold
    assert (accepted == (score > barred)).all()
    shares = [(accepted & table["correct"]).mean(), (accepted & ~table["correct"]).mean(), (~accepted).mean()]
    assert [choice.correct.value, choice.silent_wrong.value, choice.escalated.value] == pytest.approx(shares)
    assert repr(choice.threshold) in text(choice) and "optimistic" in choice._repr_html_()


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=2, unique=True))
def test_a_threshold_parts_its_neighbours(pair):
    low, high = sorted(pair)
    assert low < just_above(low, high) <= high


def test_everything_or_nothing():
    assert capped(ranked(wrong=1)).threshold == -math.inf
    for scores in (0.5, -np.arange(100)):
        choice = capped(ranked(correct=np.arange(100) >= 20, check_score=scores), cap=0.03)
        assert (choice.threshold, choice.escalated.value, choice.cases_needed) == (math.inf, 1, None)
    assert capped(ranked(check_score=[-math.inf] * 20 + [-5.0] * 80)).threshold == -5


@pytest.mark.parametrize(("cap", "needed"), [(0.05, 59), (0.01, 299)])
def test_too_few_cases(cap, needed):
    assert allowed(needed - 1, cap) < 0 == allowed(needed, cap)
    for cases in (1, needed - 1):
        choice = capped(ranked(cases, 0), cap)
        assert (choice.threshold, choice.cases_needed) == (math.inf, needed)
        assert f"it takes {needed} with no silent error" in text(choice)
    assert capped(ranked(needed, 0), cap).threshold == -math.inf


def test_repeats_clusters_and_an_early_stop_are_less_evidence():
    order = np.arange(200)
    assert capped(ranked(200, 0, case=order // 10, repeat=order % 10)).cases_needed == 59
    assert capped(ranked(200, 0, cluster=order // 10)).cases_needed == pytest.approx(590, rel=0.1)
    early = capped(ranked(70, 0, sequential=True))
    assert (early.threshold, early.cases_needed) == (math.inf, 59) and "without stop_at" in text(early)


def test_weights_count():
    light, heavy = (capped(ranked(400, weight=np.where(np.arange(400) < 20, w, 1))) for w in (0.1, 3))
    assert light.threshold == -math.inf and light.silent_wrong.value == pytest.approx(2 / 382)
    assert heavy.threshold > capped(ranked(400)).threshold


def test_what_is_unknown_is_never_safe():
    assert (allowed(100, 0.05), capped(ranked()).threshold) == (1, 18.01)
    grades = pd.array([False] * 20 + [True] * 78 + [None] * 2)
    choice = capped(ranked(correct=grades, check_score=[*range(98), 50.0, 60.0]))
    assert (choice.threshold, choice.silent_wrong.value) == (50.01, None)
    assert "No grade for 2 attempts" in text(choice)
    for missing, expected in ((1, 19.01), (2, math.inf)):
        table = ranked(check_score=[math.nan] * missing + list(range(missing, 100)))
        assert capped(table).threshold == expected and f"No score for {missing}" in text(capped(table))
    rejected = capped(table.assign(check_passed=table["check_score"].notna()))
    assert (rejected.threshold, rejected.escalated.value) == (18.01, 0.19)


def test_the_threshold_of_the_run_does_not_matter_and_retries_are_left_out():
    step = hl.Step("s", hl.Prompt("{text}"), check=confidence, threshold=-math.inf)
    model, cases = hl.testing.SimulatedModel(0.7), echo_cases(120)
    choice = threshold(measure(step, cases, model=model), max_silent=0.1)
    retried = threshold(measure(replace(step, threshold=0.95, retries=1), cases, model=model), max_silent=0.1)
    assert 0 < choice.threshold == retried.threshold < 1
    assert "covers only the first" in text(retried) and "covers only" not in text(choice)
    task = hl.compose(measure(replace(step, threshold=choice.threshold), cases, model=model))
    for outcome in ("correct", "silent_wrong", "escalated"):
        assert getattr(task, outcome).value == pytest.approx(getattr(choice, outcome).value)


def test_a_rejection_that_goes_on_is_warned_of():
    assert "only with on_fail='escalate'" in text(capped(ranked(on_fail="continue")))


def test_a_case_for_a_person_is_wrong_if_it_is_accepted():
    should = np.arange(100) < 20
    choice = capped(ranked(correct=pd.array([None] * 20 + [True] * 80), should_escalate=should))
    assert (choice.threshold, choice.silent_wrong.value, choice.correct.value) == (18.01, 0.01, 0.99)
    shown = " ".join(str(choice).split())
    assert "Sent to a person without need 0%" in shown and "Sent to a person in all 19%" in shown


def test_steps_modes_and_variants():
    alone, whole = ranked(step="a", mode="isolated"), ranked(wrong=40, step="a", mode="end_to_end")
    table = pd.concat([alone, whole, ranked(step="b", mode="isolated", check_score=None)], ignore_index=True)
    assert capped(table).threshold == 18.01 and "step alone" in text(capped(table))
    assert threshold(hl.read_attempts(table).only("end_to_end"), max_silent=0.05).threshold == 38.01
    with pytest.raises(hl.InputError, match="No first attempt of 'b' has a check_score"):
        capped(table, step="b")
    for name in ("step", "variant"):
        table = pd.concat([ranked(**{name: "a"}), ranked(wrong=30, **{name: "b"})], ignore_index=True)
        assert capped(table, **{name: "b"}).threshold == 28.01
        with pytest.raises(hl.InputError, match=f"Pick one with {name}="):
            capped(table)


def test_skipped_cases_and_logged_failures_are_no_evidence():
    skipped = pd.DataFrame({"case": range(100, 900), "skipped": True})
    logged = ranked(30, 30, case=range(900, 930), check_score=500.0, tags="logged:failure")
    choice = capped(pd.concat([ranked(), skipped, logged], ignore_index=True))
    assert (choice.threshold, choice.escalated.total) == (18.01, 100)


@pytest.mark.parametrize("prices", [(10, 1), (2.5, 1), (1, 2), (1, 0)])
def test_the_cheapest_threshold(prices):
    table = thresholds.weighted(np.random.default_rng(2)).round(2)

    def cost(cut):
        each = np.where(table["check_score"] >= cut, prices[0] * ~table["correct"], prices[1])
        return np.average(each, weights=table["weight"])

    options = dict(zip(["silent_cost", "escalation_cost"], prices, strict=True))
    cuts = [*table["check_score"].unique(), math.inf]
    choice, both, least = capped(table, None, **options), capped(table, **options), capped(table).threshold
    assert [choice.cost.value, cost(choice.threshold)] == pytest.approx([min(map(cost, cuts))] * 2)
    assert both.cost.value == pytest.approx(min(cost(cut) for cut in cuts if cut >= least))
    assert both.threshold >= least and choice.cost.low <= choice.cost.value < choice.cost.high


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (ranked(), {"cap": None}, "Give max_silent"),
        (ranked(), {"cap": 5}, "from 0 to 1"),
        (ranked(), {"cap": 0}, "above 0"),
        (ranked(), {"silent_cost": 3}, "Give both"),
        (ranked(), {"level": 0.5}, "level must"),
        (ranked(check_score=None), {}, "threshold=-math.inf"),
        (ranked(check_score=True), {}, "not a number"),
        (ranked(check_score=math.inf), {}, "below infinity"),
        (ranked(correct=None), {}, "no grades"),
        (ranked(tags="logged:failure"), {}, "chosen for having failed"),
    ],
)
def test_refusals(table, options, cause):
    with pytest.raises(hl.InputError, match=cause):
        capped(table, **options)


@pytest.mark.slow
def test_the_chart_has_the_curve_the_cap_and_the_choice():
    curve, cap, chosen = capped(ranked()).plot().axes[0].lines
    assert curve.get_xydata()[[0, -1]].ravel() == pytest.approx([0, 20, 100, 0])
    assert (cap.get_ydata()[0], *chosen.get_xydata()[0]) == pytest.approx((5, 19, 1))


@pytest.mark.slow
def test_the_cap_holds_with_clusters_only_if_they_are_declared():
    declared, hidden = (
        np.sum(thresholds.true_risks(setting, 60) > thresholds.CAP)
        for setting in ("100 clusters of 8", "clusters, not declared")
    )
    assert declared <= binom.ppf(0.95, 60, 0.05) < hidden


@pytest.mark.slow
def test_real_confidences():
    every = pd.read_csv(outside("gpt4_confidence/mmlu.csv")).rename(columns={"confidence": "check_score"})
    samples = (every.sample(300, random_state=seed) for seed in range(60))
    cuts = np.array([threshold(hl.Attempts.of(sample), max_silent=0.05).threshold for sample in samples])
    accepted = every["check_score"].to_numpy() >= cuts[:, None]
    assert np.mean((accepted & (every["correct"].to_numpy() == 0)).mean(axis=1) > 0.05) <= 0.05
    assert accepted.mean() == pytest.approx(0.61, abs=0.02)
