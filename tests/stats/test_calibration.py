"""A seeded slice of the coverage studies, and checks of their simulations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import calibration
import clusters
import false_alarms
import fixes
import following
import harnesslab as hl
import populations
import repeats
import shapes
from simulation import OUTCOMES, Setting, as_attempts, stopping_point, whole_runs
from support import scored, table
from trials import lower_limit, misses, upper_limit

SLICE = [
    Setting(1, 0.95, 20),
    Setting(5, 0.9, 30, 5, 0.5, "retry", "one weak"),
    Setting(20, 0.999, 20, policy="fallback", sets="shared"),
    Setting(5, 0.95, 100, 3, 1, "false alarms", sets="shared", correlation=0.9),
    Setting(3, 0.7, 50, 3, 0.5, "vote", sets="overlapping", correlation=0.5),
    Setting(2, 0.9, 50, policy="check only", sets="shared", design="mix"),
    Setting(2, 0.9, 200, policy="retry", sets="shared", design="stopped"),
    Setting(2, 0.7, 200, policy="retry", design="stopped"),
]
each_setting = pytest.mark.parametrize(
    "setting", SLICE, ids=lambda setting: f"{setting.policy}, {setting.sets}, {setting.design}"
)


def most_mistakes(experiment, *arguments, runs):
    """At a true rate of 5%, about 1% of seeds give more than 10 in 100 runs, or 7 in 60."""
    rng = np.random.default_rng(1)
    return pd.DataFrame(experiment(*arguments, rng) for _ in range(runs)).sum().max()


@each_setting
def test_the_study_s_table_is_what_read_attempts_gives(setting):
    parts = [sample.columns() for sample in setting.sample(np.random.default_rng(0))]
    read = hl.read_attempts(pd.concat(map(pd.DataFrame, parts)))
    pd.testing.assert_frame_equal(as_attempts(*parts).frame, read.frame)


@pytest.mark.slow
@each_setting
def test_the_study_s_truth_is_what_a_large_sample_gives(setting):
    large = replace(setting, cases=20_000, design=setting.design.replace("stopped", "fixed"))
    task = large.compose(large.sample(np.random.default_rng(0)), level=0.999)
    for name, truth in zip(OUTCOMES, setting.truth, strict=True):
        assert not misses(getattr(task, name), truth)


def test_the_study_s_whole_runs_end_as_their_steps_do():
    setting = Setting(3, 0.7, 100, policy="retry", sets="shared")
    samples = setting.sample(np.random.default_rng(0))
    counted, predicted = hl.compose(whole_runs(samples)), setting.compose(samples)
    for name in (*OUTCOMES, "calls"):
        assert getattr(counted, name).value == pytest.approx(getattr(predicted, name).value)


@pytest.mark.parametrize("accuracy", [0.7, 0.99])
def test_the_study_stops_where_the_interval_first_leaves_out_the_target(accuracy):
    correct = np.random.default_rng(0).random(500) < accuracy
    stop = stopping_point(correct, 0.9)
    for cases in (stop - 1, stop):
        rows = [(n, is_correct, True) for n, is_correct in enumerate(correct[:cases])]
        task = hl.compose(table(*rows, columns="case correct sequential"))
        assert misses(task.correct, 0.9) == (cases == stop)


@pytest.mark.parametrize("hits", [0, 17, 20])
def test_the_study_s_exact_limits_are_the_library_s(hits):
    correct = hl.compose(scored(hits, 20)).correct
    assert (correct.low, correct.high) == pytest.approx(
        (lower_limit(hits, 20, 0.025), upper_limit(hits, 20, 0.025))
    )


@pytest.mark.slow
@each_setting
def test_coverage(setting):
    assert most_mistakes(calibration.task_misses, setting, runs=100) <= 10


@pytest.mark.slow
@pytest.mark.parametrize(
    ("experiment", "setting"),
    [
        (false_alarms.diagnosis, Setting(1, 0.7, 100, 5)),
        (false_alarms.dependence, Setting(4, 0.7, 200, sets="shared")),
        (false_alarms.two_samples, Setting(1, 0.7, 200, policy="retry", sets="shared")),
        (false_alarms.step_rates, Setting(1, 0.9, 60, 5, 0.5, "retry")),
    ],
    ids=lambda argument: getattr(argument, "__name__", ""),
)
def test_false_alarms(experiment, setting):
    assert most_mistakes(experiment, setting, runs=100) <= 10


def test_the_study_spans_its_grids():
    assert len(set(calibration.reference_grid())) == 1200
    assert len({setting for family in calibration.families().values() for setting in family}) >= 300


@pytest.mark.slow
@pytest.mark.parametrize("name", ["check fix", "lower accuracy"])
def test_what_ifs_cover_the_truth(name):
    setting = Setting(2, 0.9, 60, hard=0.5, policy="retry")
    assert most_mistakes(fixes.what_if, setting, name, 2, runs=60) <= 7


def test_a_rescued_case_may_go_on_to_be_silently_wrong():
    """The second step's check misses a fifth of the cases, and by chance none of the five to be rescued."""
    rows = [("first", f"c{n}", n >= 5, n >= 5) for n in range(100)]
    rows += [("second", f"c{n}", n < 80, n < 99) for n in range(100)]
    task = hl.compose(table(*rows, columns="step case correct check_passed"))
    assert hl.compare(task, task.what_if("first", fallback=1.0)).silent_wrong.high > 0.05 * 0.2


def test_an_accuracy_just_under_the_measured_one_may_be_a_gain():
    """Two mistakes in 100, both mended, fit a true accuracy of 95% with a fifth of the mistakes missed."""
    rows = [(f"c{n}", 1, n >= 2, n >= 2) for n in range(100)] + [(f"c{n}", 2, True, True) for n in range(2)]
    task = hl.compose(table(*rows, columns="case attempt correct check_passed"))
    assert hl.compare(task, task.what_if("task", accuracy=0.97)).correct.high > (0.97 - 0.95) * 0.2


@pytest.fixture(scope="module")
def large_sample():
    setting = Setting(2, 0.8, 80_000, hard=0.5, policy="retry")
    return setting, setting.task(np.random.default_rng(0))


@pytest.mark.slow
@pytest.mark.parametrize("name", fixes.CHANGES)
def test_what_ifs_on_a_large_sample_reach_the_study_s_truth(name, large_sample):
    setting, task = large_sample
    changed = task.what_if("s0", **fixes.CHANGES[name])
    for outcome, truth in zip(OUTCOMES, fixes.truth(setting, {0: fixes.CHANGES[name]}), strict=True):
        estimate = getattr(changed, outcome)
        if estimate.value is None:
            assert estimate.low < truth < estimate.high
        else:  # The standard error is under 0.002.
            assert estimate.value == pytest.approx(truth, abs=0.005)


@pytest.mark.slow
def test_a_winner_is_seldom_named_among_equal_fixes():
    assert most_mistakes(fixes.winner, Setting(2, 0.8, 200, policy="retry"), "correct", 0.5, runs=60) <= 7


SHAPES = [shape for family in shapes.SHAPES.values() for shape in family]


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES, ids=repr)
def test_a_shape_s_table_and_truth_are_what_the_library_reads(shape):
    rng = np.random.default_rng(0)
    assert shape.mean(lambda route: 1) == pytest.approx(1)
    columns = shape.columns(rng.random(shape.cases))
    pd.testing.assert_frame_equal(as_attempts(columns).frame, hl.read_attempts(pd.DataFrame(columns)).frame)
    task, was_refused = shapes.read(replace(shape, cases=5000), rng)
    assert was_refused == (not shape.has_skipped_rows)
    for name, truth in shape.truth.items():  # Four standard errors.
        assert getattr(task, name).value == pytest.approx(truth, abs=0.08 if name == "calls" else 0.028)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("experiment", "arguments"),
    [
        (shapes.shape_misses, [shapes.SHAPES["branches"][0]]),
        (shapes.shape_misses, [shapes.SHAPES["hand_offs"][1]]),
        (shapes.numbered_misses, [shapes.NUMBERED[0]]),
        (clusters.coverage, [clusters.Clusters(20)]),
        (clusters.equal_variants, [clusters.Clusters(20)]),
        (repeats.flips, [repeats.NEARLY_ALWAYS_RIGHT, 0.03]),
        (populations.spending, [populations.Population(1, 100, "no check", sigma=1.5)]),
        (populations.errors, [populations.Population(2, 200, hard=0.2), 0.002, 0.3]),
    ],
    ids=lambda argument: getattr(argument, "__name__", ""),
)
def test_coverage_beyond_a_chain_of_independent_cases(experiment, arguments):
    assert most_mistakes(experiment, *arguments, runs=60) <= 7


@pytest.mark.slow
def test_a_comparison_with_repeats_finds_a_gain():
    """At a true rate of 27%, under 1% of seeds find it in fewer than 17 of 100 runs."""
    assert most_mistakes(repeats.power, repeats.NOISY, runs=100) <= 83


@pytest.mark.slow
@pytest.mark.parametrize("shape", shapes.RANKED, ids=repr)
def test_the_right_fix_is_first_as_often_as_in_a_chain(shape):
    chain, rng = shapes.chain_like(shape), np.random.default_rng(1)
    for row in shape.routes[0].rows:
        assert chain.share_spoilt_only_by(row.step) == pytest.approx(shape.share_spoilt_only_by(row.step))
    in_shape, in_chain = np.sum([shapes.first_fix(shape, rng) for _ in range(10)], axis=0)
    assert in_shape >= in_chain > 5


@pytest.mark.slow
def test_a_population_s_truth_is_what_a_large_sample_gives():
    population = populations.Population(2, 20_000, hard=0.1, hard_in_sample=0.5, sigma=1)
    task = population.task(np.random.default_rng(0))
    for change in ("prompt fix", "check fix", "no retry"):
        changed = task.what_if("s0", **fixes.CHANGES[change])
        for name, truth in population.truth(fixes.CHANGES[change]).items():
            assert getattr(changed, name).value == pytest.approx(truth, rel=0.1 if name in OUTCOMES else 0.04)


CHAIN = following.Chain((0.25, 0.15, 0.1), (0.6, 0.6), 200, recall=0.85, is_noisy=True)


@pytest.mark.slow
def test_the_study_s_reruns_are_those_that_measure_makes():
    chain = replace(CHAIN, cases=60)
    luck = chain.luck(60, np.random.default_rng(0))

    def step(j):
        def run(inputs):
            n, is_misled = inputs["n"], inputs.get(f"s{j - 1}") == "bad"
            errs = luck.errs_on_wrong_input[j, n] or not luck.survives[j, n] if is_misled else luck.errs[j, n]
            return "bad" if errs else "ok"

        def check(output, inputs):
            return output == "ok" or not luck.is_noticed[inputs["n"]]

        return hl.Step(f"s{j}", run, check=check if j == 2 else None)

    cases = [hl.Case(f"{n:06}", {"n": n}, {f"s{j}": "ok" for j in range(3)}) for n in range(60)]
    measured = hl.measure(hl.Pipeline(map(step, range(3))), cases, progress=False)
    columns = ["mode", "patched", "step", "case", "correct", "check_passed", "result"]
    simulated = chain.attempts(np.random.default_rng(0))
    pd.testing.assert_frame_equal(simulated.frame[columns], measured.frame[columns])


@pytest.mark.slow
def test_outcomes_and_impacts_are_covered_where_mistakes_are_survived_or_caught():
    assert most_mistakes(following.coverage, CHAIN, runs=60) <= 7


@pytest.mark.slow
def test_the_step_that_costs_most_is_ranked_first():
    assert most_mistakes(following.ranking, following.RANKED[1], runs=20) <= 3
