"""Predictions against whole runs, on simulated pipelines."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

import harnesslab as hl
from harnesslab.stats.exact import paired_limits
from support import measure, scored, table

PIPELINE = hl.Pipeline(
    [hl.Step("a", hl.Prompt("{text}")), hl.Step("b", hl.Prompt("{a}")), hl.Step("c", hl.Prompt("{b}"))]
)


def simulated(prefix, *, dependent, seed=0, **options):
    cases = [hl.Case(f"{prefix}{n}", {"text": "x"}, dict.fromkeys("abc", "x")) for n in range(400)]
    model = hl.testing.SimulatedModel(0.8, always_fail=0.15, same_hard_cases=dependent, seed=seed)
    return measure(PIPELINE, cases, model=model, **options)


@pytest.mark.slow
@pytest.mark.parametrize("dependent", [True, False])
def test_a_planted_dependence_is_found_and_none_is_invented(dependent):
    steps, whole = simulated("s", dependent=dependent), simulated("w", dependent=dependent, end_to_end=True)
    shared = hl.validate(steps, whole)
    assert len(shared.dependent) == 3 * dependent
    assert shared.verdict == "cannot_tell"  # On shared cases the prediction allows for the dependence.
    assert ("fail on the same cases" in " ".join(str(shared).split())) == dependent

    separate = hl.validate(hl.compose(steps, shared_cases=False), whole)
    assert (separate.difference.correct.low > 0) == (separate.verdict == "differs") == dependent
    assert (separate.parts_at in ("b", "c")) == dependent
    assert (
        separate.difference.correct.value
        == separate.observed.correct.value - separate.predicted.correct.value
    )
    assert "Simulated" in separate._repr_html_()
    assert separate.plot()._repr_png_().startswith(b"\x89PNG")
    json.dumps(separate.to_dict(), allow_nan=False)


def test_what_became_of_each_first_error():
    fates = {1: "caught", 2: "caught", 3: "survived", 4: "spoiled"}
    first = hl.Step(
        "a", lambda inputs: fates.get(inputs["n"], "ok"), check=lambda output, inputs: inputs["n"] != 0
    )
    second = hl.Step(
        "b",
        lambda inputs: inputs["a"].replace("survived", "ok"),
        check=lambda output, inputs: output != "caught",
    )
    pipeline, cases = (
        hl.Pipeline([first, second]),
        [hl.Case(n, {"n": n}, {"a": "ok", "b": "ok"}) for n in range(10)],
    )
    result = hl.validate(measure(pipeline, cases), measure(pipeline, cases, end_to_end=True))
    assert result.frame.loc["a"].tolist() == [10, 5, 5, 1, 2, 1, 1, 0]
    assert result.frame.loc["b"].tolist() == [9, 0, 0, 0, 0, 0, 0, 0]
    difference = result.difference
    assert [
        difference.correct.value,
        difference.silent_wrong.value,
        difference.escalated.value,
    ] == pytest.approx([0.1, -0.3, 0.2])
    assert (difference.correct.method, difference.cost.value) == ("paired", 0)
    assert "1 wrong output of “a” did not spoil the task" in str(result)


def test_the_paired_interval_by_hand():
    # 7 of 98 cases fixed: centre 7/100, variance (9/100 - 0.07^2)/100.
    reach = 1.959964 * 0.000851**0.5
    assert list(paired_limits(np.array([1.0, 0]), [7, 91], 0.95)) == pytest.approx(
        (0.07 - reach, 0.07 + reach)
    )


def as_attempts(right, prefix, mode):
    steps, cases = np.indices(right.shape).reshape(2, -1)
    frame = pd.DataFrame(
        {"step": steps, "case": [f"{prefix}{n}" for n in cases], "correct": right.ravel(), "mode": mode}
    )
    return hl.read_attempts(frame)


def test_the_pair_test_is_fisher_s():
    right = np.array([[0] * 6 + [1] * 24, [0] * 4 + [1] * 23 + [0] * 3])
    [pair] = hl.compose(as_attempts(right, "s", "isolated")).correlation.pairs
    assert (pair.both, pair.expected) == (4, 1.4)
    assert pair.p == pytest.approx(fisher_exact([[4, 2], [3, 21]], alternative="greater").pvalue)


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["s", "w"], ids=["same cases", "other cases"])
def test_it_stays_quiet_without_dependence(prefix):
    rng, alarms = np.random.default_rng(3), np.zeros(2)
    for _ in range(100):
        steps, whole = (
            as_attempts(rng.random((3, 80)) < 0.85, *how)
            for how in (("s", "isolated"), (prefix, "end_to_end"))
        )
        result = hl.validate(hl.compose(steps, draws=999), whole)
        alarms += [result.verdict == "differs", bool(result.dependent)]
    assert alarms.max() <= 10  # A true rate of 5% gives more than 10 of 100 in 1% of seeds.


def test_a_paper_model_can_be_tested_too():
    whole = table(*(("end_to_end", n, n < 50) for n in range(100)), columns="mode case correct")
    result = hl.validate([hl.Assumed(0.95)] * 2, whole)
    assert result.difference.correct.high == pytest.approx(result.observed.correct.high - 0.9025)
    assert result.verdict == "differs"


def test_the_arguments_cannot_be_swapped():
    with pytest.raises(hl.InputError, match="end_to_end=True"):
        hl.validate(scored(1, 2), scored(1, 2))


@pytest.mark.parametrize(("right", "verdict"), [(95, "better"), (82, "cannot_tell"), (65, "worse")])
def test_compare_is_after_minus_before(right, verdict):
    result = hl.compare(scored(80, 100), scored(right, 100))
    assert (result.verdict, result.correct.value) == (verdict, pytest.approx(right / 100 - 0.8))
    assert "case by case" in result._repr_html_()
    apart = hl.compare(scored(80, 100), scored(right, 100, prefix="other"))
    assert apart.correct.low < result.correct.low < result.correct.high < apart.correct.high
    assert "independent samples" in str(apart)


def test_more_correct_tasks_at_the_price_of_silent_errors_is_not_simply_better():
    checked = table(*((n, n < 80, n < 60) for n in range(100)), columns="case correct check_passed")
    result = hl.compare(checked, scored(80, 100))
    assert (result.correct.low > 0, result.silent_wrong.low > 0, result.verdict) == (
        True,
        True,
        "cannot_tell",
    )
