"""Plans, against closed forms and against what then happens."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta, binom

import harnesslab as hl
from harnesslab import plan
from support import scored, table


def test_the_nines():
    assert plan.step_accuracy(0.99, 10) == pytest.approx(0.99**0.1)
    assert plan.step_accuracy(0.996007, 10, like=hl.Assumed(0, recall=1, retries=1)) == pytest.approx(
        0.98, abs=1e-5
    )
    assert plan.step_accuracy(0.99, 5, like=hl.Assumed(1, false_alarm=0.05)) is None
    assert [plan.most_steps(0.95**5, 0.95), plan.most_steps(0.99, 0.95), plan.most_steps(0.9, 1)] == [
        5,
        0,
        math.inf,
    ]
    assert plan.failures(hl.compose([hl.Assumed(0.95)] * 5), 1000).loc["either", "value"] == pytest.approx(
        226.219, abs=1e-3
    )
    assert "99.900%" in str(plan.nines(0.98, 10))  # 99.89955% is rounded up, so that it is enough.


def test_failures_a_day_carry_the_range():
    task = hl.compose(scored(95, 100))
    row = plan.failures(task, 2000).loc["either"]
    assert list(row[["low", "value", "high"]]) == pytest.approx(
        [2000 * (1 - task.correct.high), 100, 2000 * (1 - task.correct.low)]
    )


@given(st.floats(0.5, 0.9999), st.integers(1, 30), st.floats(0, 1), st.floats(0, 0.01), st.integers(0, 3))
def test_the_needed_accuracy_just_meets_the_target(target, steps, recall, alarm, retries):
    policy = {"recall": recall, "false_alarm": alarm, "retries": retries}
    needed = plan.step_accuracy(target, steps, like=hl.Assumed(1, **policy))
    if needed is None:
        assert hl.Assumed(1, **policy).correct ** steps < target
    else:
        assert hl.Assumed(needed, **policy).correct ** steps == pytest.approx(target)
        assert plan.most_steps(target - 1e-9, hl.Assumed(needed, **policy)) == steps


@pytest.mark.parametrize(("target", "expected"), [(0.95, 0.98), (0.95, 1), (0.9, 0.75)])
def test_cases_for_a_target_is_where_the_power_last_crosses(target, expected):
    def power(cases):
        right = np.arange(cases + 1)
        above, below = beta.ppf(0.025, right, cases - right + 1), beta.ppf(0.975, right + 1, cases - right)
        return binom.pmf(right, cases, expected) @ (above > target if expected > target else below < target)

    cases = plan.cases_for_target(target, expected)
    assert power(cases - 1) < 0.8 <= min(map(power, range(cases, cases + 40)))


@pytest.mark.slow
def test_cases_for_recall_gives_that_width_with_that_chance():
    def chance_with(wrong):
        caught = np.arange(wrong + 1)
        low, high = beta.ppf(0.025, caught, wrong - caught + 1), beta.ppf(0.975, caught + 1, wrong - caught)
        return binom.pmf(caught, wrong, 0.5) @ (np.nan_to_num(high, nan=1) - np.nan_to_num(low) <= 0.3)

    cases = plan.cases_for_recall(0.3, accuracy=0.9)
    exact = sum(binom.pmf(wrong, cases, 0.1) * chance_with(wrong) for wrong in range(1, 120))
    assert exact == pytest.approx(0.8, abs=0.015)
    assert plan.cases_for_recall(0.3, accuracy=0.9, recall=0.95) < cases / 2


@pytest.mark.slow
def test_cases_for_a_gain_agrees_with_mcnemar_s_formula():
    changed, gain = 0.08 + 0.03, 0.05
    connor = (1.96 * changed**0.5 + 0.8416 * (changed - gain**2) ** 0.5) ** 2 / gain**2
    assert plan.cases_for_gain(0.9, 0.95, broken=0.03) == pytest.approx(connor, rel=0.08)
    assert plan.cases_for_gain(0.95, 0.9) == plan.cases_for_gain(0.9, 0.95) > connor


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plan.cases_for_target(0.95, 0.95), "No number of cases"),
        (lambda: plan.cases_for_target(95, 98), "from 0 to 1"),
        (lambda: plan.cases_for_target(0.5, 0.5000001), "more than 100,000,000"),
        (lambda: plan.cases_for_recall(0.2, 1), "no mistake"),
        (lambda: plan.cases_for_gain(0.9, 0.95, broken=0.2), "at most 0.05"),
        (lambda: plan.cases_for_gain(0.9, 0.95, power=1), "below 1"),
        (lambda: plan.next_calls(hl.compose(hl.Assumed(0.9))), "measured steps"),
        (lambda: plan.nines(0.9, 0), "steps must be"),
    ],
)
def test_questions_with_no_answer_are_refused(call, message):
    with pytest.raises(hl.InputError, match=message):
        call()


def steps_of(rng, chances, repeats):
    """`chances` holds each step's accuracy on each case."""
    frames = []
    for name, own in chances.items():
        case, repeat = np.divmod(np.arange(len(own) * repeats[name]), repeats[name])
        frames.append(
            pd.DataFrame(
                {"step": name, "case": case, "repeat": repeat, "correct": rng.random(len(case)) < own[case]}
            )
        )
    return hl.read_attempts(pd.concat(frames))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("is_flaky", "best"), [(True, ("repeats", ("weak",))), (False, ("new cases", ("a", "b", "c", "weak")))]
)
def test_the_next_calls_give_the_widths_that_were_predicted(is_flaky, best):
    rng = np.random.default_rng(0)

    def task(cases, weak_repeats):
        weak = np.full(cases, 0.7) if is_flaky else 1.0 * (np.arange(cases) % 10 < 7)
        chances = dict.fromkeys("abc", np.full(cases, 0.995)) | {"weak": weak}
        return hl.compose(steps_of(rng, chances, dict.fromkeys("abc", 2) | {"weak": weak_repeats}))

    def mean_width(*size):
        return np.mean([np.ptp([one.low, one.high]) for one in (task(*size).correct for _ in range(6))])

    plans = [plan.next_calls(task(200, 2), 400) for _ in range(6)]
    assert {(one.best.kind, one.best.steps) for one in plans} == {best}
    predicted = (
        pd.DataFrame(vars(option) for one in plans for option in one.options).groupby("steps")["width"].mean()
    )
    assert predicted[("weak",)] == pytest.approx(mean_width(200, 4), rel=0.07)
    assert predicted[("a", "b", "c", "weak")] == pytest.approx(mean_width(250, 2), rel=0.07)


def test_with_separate_sets_the_smallest_gets_the_new_cases():
    found = plan.next_calls(hl.compose([scored(475, 500, "a"), scored(19, 20, "b", prefix="x")]))
    assert (found.best.kind, found.best.steps, found.best.count) == ("new cases", ("b",), 100)
    after = hl.compose([scored(475, 500, "a"), scored(114, 120, "b", prefix="x")]).correct
    assert found.best.width == pytest.approx(after.high - after.low, rel=0.2)


def test_repeats_are_never_advised_on_a_guess():
    found = plan.next_calls(hl.compose([scored(100, 100, "a"), scored(100, 100, "b"), scored(60, 100, "c")]))
    assert (found.options[0].is_best_case, found.best.kind, "at best" in str(found)) == (
        True,
        "new cases",
        True,
    )


def test_one_repeated_case_says_nothing_about_the_others():
    rows = [*((n, 1, n < 80) for n in range(100)), (0, 2, 0)]
    options = plan.next_calls(hl.compose(table(*rows, columns="case repeat correct"))).options
    assert all(one.is_best_case and one.width > 0.11 for one in options if one.kind == "repeats")


def test_more_cases_leave_the_width_that_errors_add():
    def task(cases):
        return hl.compose(table(*((n, None if n % 5 == 0 else n % 10 > 1) for n in range(cases))))

    after = task(1100).correct
    assert plan.next_calls(task(100), 1000).best.width == pytest.approx(after.high - after.low, abs=0.015)


def test_cases_that_only_some_steps_have_run_come_first():
    best = plan.next_calls(hl.compose([scored(500, 500, "a"), scored(40, 50, "b")])).best
    assert (best.kind, best.steps, best.count) == ("missing cases", ("b",), 100)
