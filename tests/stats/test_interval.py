"""The interval against exact values, and by simulated coverage."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import harnesslab as hl
from support import scored, table


def span(estimate):
    return [estimate.low, estimate.high]


@pytest.mark.parametrize(
    ("steps", "right", "total", "value", "limits"),
    [
        (1, 19, 20, 0.95, [0.751, 0.999]),
        (1, 20, 20, 1, [0.832, 1]),
        (20, 30, 30, 1, [0.884, 1]),
        (5, 95, 100, 0.7738, [0.683, 0.848]),
    ],
)
@pytest.mark.slow
def test_reference_values(steps, right, total, value, limits):
    parts = [scored(right, total, f"s{n}") for n in range(steps)]
    correct = hl.compose(parts, shared_cases=False, draws=99_999).correct
    assert correct.value == pytest.approx(value, abs=1e-4)
    assert span(correct) == pytest.approx(limits, abs=0.002)


@pytest.mark.parametrize(("right", "total"), [(0, 8), (1, 1), (12, 15), (140, 200)])
@pytest.mark.parametrize("level", [0.8, 0.95])
def test_one_rate_is_clopper_pearson(right, total, level):
    attempts, exact = scored(right, total), list(binomtest(right, total).proportion_ci(level))
    step = hl.compose(attempts, level=level).steps[0]
    assert span(step.accuracy) + span(step.correct) == pytest.approx(exact * 2)
    drawn = hl.compose([attempts, hl.Assumed(1)], draws=99_999, level=level).correct
    assert span(drawn) == pytest.approx(exact, abs=0.003)


def test_recall_rests_on_the_failing_cases():
    rows = [(n, n >= 10, n >= 7) for n in range(200)]
    recall = hl.compose(table(*rows, columns="case correct check_passed"), draws=99_999).steps[0].recall
    assert (recall.count, recall.total) == (7, 10)
    assert span(recall) == pytest.approx(list(binomtest(7, 10).proportion_ci()), abs=0.003)


def test_identical_repeats_add_nothing():
    repeated = table(*((n, r, n < 8) for n in range(10) for r in range(20)), columns="case repeat correct")
    assert span(hl.compose(repeated).correct) == span(hl.compose(scored(8, 10)).correct)


def test_many_distinct_costs_give_the_normal_interval():
    cost = np.random.default_rng(0).gamma(4, size=20_000)
    attempts = hl.read_attempts(pd.DataFrame({"case": range(len(cost)), "correct": 1, "cost": cost}))
    error = 1.96 * cost.std() / len(cost) ** 0.5
    assert span(hl.compose(attempts).cost) == pytest.approx(
        [cost.mean() - error, cost.mean() + error], abs=error / 10
    )


def simulate(rng, steps, cases, accuracy, *, repeats=1, hard=0.0, checked=False, shared=False):
    """Attempts, and the true (correct, silent, escalated, calls). Hard cases always fail."""
    recall, alarm, retries = (0.8, 0.02, 1) if checked else (0, 0, 0)
    frames, is_hard = [], rng.random(cases) < hard
    for step in range(steps):
        is_hard = is_hard if shared else rng.random(cases) < hard
        case, repeat = np.divmod(np.arange(cases * repeats), repeats)
        for attempt in range(1, retries + 2):
            right = (rng.random(len(case)) < accuracy) & ~is_hard[case]
            rejected = rng.random(len(case)) < np.where(right, alarm, recall)
            columns = {
                "step": f"s{step}",
                "case": case,
                "repeat": repeat,
                "attempt": attempt,
                "correct": right,
            }
            frames.append(
                pd.DataFrame(columns | ({"check_passed": ~rejected, "max_attempts": 2} if checked else {}))
            )
            case, repeat = case[rejected], repeat[rejected]

    def truth(count):
        kinds = [hl.Assumed(p, recall=recall, false_alarm=alarm, retries=retries) for p in (accuracy, 0)]
        tasks = [hl.compose([kind] * count) for kind in kinds]
        names = ("correct", "silent_wrong", "escalated", "calls")
        return np.array([1 - hard, hard]) @ [[getattr(task, name).value for name in names] for task in tasks]

    c, _, e, m = truth(1)
    independent = [
        c**steps,
        (1 - e) ** steps - c**steps,
        1 - (1 - e) ** steps,
        m * sum((1 - e) ** n for n in range(steps)),
    ]
    return hl.read_attempts(pd.concat(frames)), truth(steps) if shared else independent


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting",
    [
        {"steps": 1, "cases": 20, "accuracy": 0.95},
        {"steps": 3, "cases": 30, "accuracy": 0.9, "checked": True},
        {"steps": 2, "cases": 40, "accuracy": 1.0, "hard": 0.05, "repeats": 5, "checked": True},
        {"steps": 3, "cases": 50, "accuracy": 0.97, "hard": 0.1, "checked": True, "shared": True},
    ],
    ids=["one step", "checks and retries", "always-failing cases", "shared hard cases"],
)
def test_simulated_coverage(setting):
    rng, runs, covered = np.random.default_rng(7), 120, np.zeros(4)
    for _ in range(runs):
        attempts, truth = simulate(rng, **setting)
        task = hl.compose(attempts, shared_cases=setting.get("shared", False), draws=999)
        estimates = (task.correct, task.silent_wrong, task.escalated, task.calls)
        covered += [
            one.low - 1e-9 <= value <= one.high + 1e-9 for one, value in zip(estimates, truth, strict=True)
        ]
    # True coverage of 95% gives fewer than 108 of 120 in under 1% of seeds.
    assert covered.min() >= 108


@pytest.mark.slow
@given(st.integers(0, 10_000), st.booleans(), st.floats(0, 0.3))
def test_outcomes_add_up_and_ignore_row_order(seed, shared, lost):
    rng = np.random.default_rng(seed)
    frame = simulate(rng, 2, 12, 0.7, repeats=2, checked=True)[0].frame
    frame = frame[(frame["attempt"] == 1) | (rng.random(len(frame)) >= lost)]
    shuffled = frame.sample(frac=1, random_state=seed).sort_values("step", kind="stable")
    one, other = (
        hl.compose(hl.read_attempts(rows), shared_cases=shared, draws=199) for rows in (frame, shuffled)
    )
    assert one.to_dict()["task"] == other.to_dict()["task"]
    outcomes = [one.correct, one.silent_wrong, one.escalated]
    assert all(0 <= outcome.low <= outcome.high <= 1 for outcome in outcomes)
    if one.correct.value is not None and one.escalated.value is not None:
        assert sum(outcome.value for outcome in outcomes) == pytest.approx(1)
