"""A seeded slice of the calibration study, and proof that the study runs what `compose` runs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import calibration
import false_alarms
import fixes
import harnesslab as hl
from harnesslab.analysis.fixes.ranking import Goal
from harnesslab.stats.estimate import Precision
from harnesslab.stats.flow import OUTCOMES
from simulation import Setting
from support import table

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
    "setting", SLICE, ids=lambda one: f"{one.policy}, {one.sets}, {one.design}"
)


def composed(setting, samples):
    attempts = hl.read_attempts(pd.concat(sample.table(f"s{j}") for j, sample in enumerate(samples)))
    mix = {"rare": 0.1} if setting.design == "mix" else None
    return hl.compose(attempts, shared_cases=setting.sets != "separate", mix=mix)


@each_setting
def test_the_study_s_arrays_give_what_compose_gives(setting):
    samples = setting.sample(np.random.default_rng(0))
    task, chain = composed(setting, samples), setting.chain(samples, Precision())
    for name in OUTCOMES:
        assert getattr(task, name).to_dict() == pytest.approx(getattr(chain, name).to_dict())


@each_setting
def test_the_study_s_truth_is_what_a_large_sample_gives(setting):
    large = replace(setting, cases=20_000, design=setting.design.replace("stopped", "fixed"))
    chain = large.chain(large.sample(np.random.default_rng(0)), Precision(level=0.999))
    assert not any(
        getattr(chain, name).excludes(truth) for name, truth in zip(OUTCOMES, setting.truth, strict=True)
    )


@each_setting
def test_coverage(setting):
    rng = np.random.default_rng(1)
    missed = pd.DataFrame(calibration.task_misses(setting, rng) for _ in range(200))
    assert missed.sum().max() <= 18  # True coverage of 95% misses more in under 1% of seeds.


@pytest.mark.parametrize(
    ("experiment", "setting"),
    [
        (false_alarms.diagnosis, Setting(1, 0.7, 100, 5)),
        (false_alarms.dependence, Setting(4, 0.7, 200, sets="shared")),
        (false_alarms.two_samples, Setting(1, 0.7, 200, policy="retry", sets="shared")),
        (false_alarms.step_rates, Setting(1, 0.9, 60, 5, 0.5, "retry")),
    ],
    ids=lambda one: getattr(one, "__name__", ""),
)
def test_false_alarms(experiment, setting):
    rng = np.random.default_rng(1)
    assert pd.DataFrame(experiment(setting, rng) for _ in range(200)).sum().max() <= 18


def test_the_study_spans_its_grids():
    assert len(set(calibration.reference_grid())) == 1200
    assert len({one for family in calibration.families().values() for one in family}) >= 300


@pytest.mark.parametrize("name", ["check fix", "lower accuracy"])
def test_what_ifs_cover_the_truth(name):
    rng, setting = np.random.default_rng(1), Setting(2, 0.9, 60, hard=0.5, policy="retry")
    assert pd.DataFrame(fixes.what_if(setting, name, 2, rng) for _ in range(100)).sum().max() <= 10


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


@pytest.mark.parametrize("name", fixes.CHANGES)
def test_the_study_s_what_ifs_are_the_task_s_and_reach_the_truth(name):
    setting, change = Setting(2, 0.8, 4000, hard=0.5, policy="retry"), fixes.CHANGES[name]
    task = composed(setting, setting.sample(np.random.default_rng(0))).what_if("s0", **change.to_dict())
    studied = [fixes.scenario(setting, np.random.default_rng(n)).changed(0, change) for n in range(20)]
    for one, truth in zip(OUTCOMES, fixes.truth(setting, {0: change}), strict=True):
        estimates = [getattr(sample, one) for sample in studied]
        assert getattr(task, one).value == pytest.approx(estimates[0].value)
        if estimates[0].value is None:
            low, high = np.mean([(estimate.low, estimate.high) for estimate in estimates], axis=0)
            assert low < truth < high
        else:  # The mean's standard error is under 0.002.
            assert np.mean([estimate.value for estimate in estimates]) == pytest.approx(truth, abs=0.005)


def test_a_winner_is_seldom_named_among_equal_fixes():
    rng, goal = np.random.default_rng(1), Goal("correct", {0: 1})
    runs = pd.DataFrame(
        fixes.winner(Setting(2, 0.8, 200, policy="retry"), goal, 0.5, rng) for _ in range(100)
    )
    assert runs.sum().max() <= 10
