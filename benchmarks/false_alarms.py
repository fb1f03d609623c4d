"""How often each test finds what is not there, and the other intervals miss, on simulated pipelines.

Usage: python benchmarks/false_alarms.py. It exits 1 if a target is missed.
"""

import sys
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from harnesslab.analysis.cases.correlation import Correlation
from harnesslab.analysis.cases.tags import Slices
from harnesslab.analysis.steps.diagnosis import Diagnosis
from harnesslab.analysis.steps.rates import Share, after_catch, rate
from harnesslab.analysis.steps.repeats import Repeats
from harnesslab.stats.difference import Difference
from harnesslab.stats.episodes import Episodes
from simulation import POLICIES, Setting
from trials import Job, misses, precision, study

MOST_ALARMS, MOST_MISSES = 0.06, 0.07
Experiment = Callable[[Setting, np.random.Generator], dict[str, bool]]


def _steps(setting: Setting, rng: np.random.Generator) -> dict[int, Episodes]:
    return {j: sample.episodes(f"s{j}") for j, sample in enumerate(setting.sample(rng))}


def diagnosis(setting: Setting, rng: np.random.Generator) -> dict[str, bool]:
    """The feedback does nothing. A spare column of attempts is the blind arm, unless repeats stand in."""
    [sample] = replace(setting, policy="false alarms").sample(rng)
    step = sample.episodes("s")
    blind = sample.turn(2, step.retry.made & (setting.repeats != 4))
    found = Diagnosis(replace(step, arm="feedback", blind=blind), precision(rng))
    alarms = {"feedback helps or hurts": found.fork is not None and found.fork.p < 0.05}
    if setting.hard:
        return alarms
    return alarms | {
        "retries differ from first attempts": found.retry_verdict in ("worse", "better"),
        "inputs are hard": found.hard_inputs_p is not None and found.hard_inputs_p < 0.05,
        "any advice on retries": bool(found.findings),
    }


def _correlation(setting: Setting, rng: np.random.Generator) -> Correlation:
    samples = setting.sample(rng)
    steps = {j: sample.episodes(f"s{j}") for j, sample in enumerate(samples)}
    return Correlation(setting.chain(samples, precision(rng)), steps)


def dependence(setting: Setting, rng: np.random.Generator) -> dict[str, bool]:
    return {"steps fail together": bool(_correlation(setting, rng).dependent)}


def weak_tags(setting: Setting, rng: np.random.Generator) -> dict[str, bool]:
    [sample] = setting.sample(rng)
    table = pd.DataFrame({"case": sample.cases, "tags": (sample.cases % 4).astype(str)})
    slices = Slices(
        setting.chain([sample], precision(rng)), {0: replace(sample.episodes("s"), attempts=table)}
    )
    return {"a tag is weak": bool(slices.weak)}


def two_samples(setting: Setting, rng: np.random.Generator) -> dict[str, bool]:
    """Shared cases are compared case by case, and separate sets as independent samples."""
    same = precision(rng)
    difference = Difference(*(setting.chain(setting.sample(rng), same) for _ in range(2)))
    return {
        "variants differ": misses(difference.correct, 0),
        "prediction differs": bool(difference.differing),
    }


def step_rates(setting: Setting, rng: np.random.Generator) -> dict[str, bool]:
    step, drawn, policy = _steps(setting, rng)[0], precision(rng), POLICIES[setting.policy]
    first, hard = step.first, setting.hard * (1 - setting.accuracy)
    easy = setting.accuracy / (1 - hard)
    shares = {
        "accuracy": (Share(first.right, np.ones(len(step.case))), setting.accuracy),
        "recall": (Share(1 - first.passed, 1 - first.right), policy.recall),
        "false alarms": (Share(1 - first.passed, first.right), policy.false_alarm),
        "retry accuracy": (after_catch(first, step.retry), easy * (1 - setting.hard)),
    }
    k, chance = setting.repeats, policy.outcomes(easy)[0]
    return {name: misses(rate(step, share, drawn), truth) for name, (share, truth) in shares.items()} | {
        "pass^k": misses(Repeats(step, drawn).pass_hat_k[k], (1 - hard) * chance**k),
        "pass@k": misses(Repeats(step, drawn).pass_at_k[k], (1 - hard) * (1 - (1 - chance) ** k)),
    }


def correlation(setting: Setting, rng: np.random.Generator) -> dict[str, bool]:
    found, (one, two) = _correlation(setting, rng), (setting.outcomes(steps)[0] for steps in (1, 2))
    [pair] = Correlation(replace(found.chain, groups=[found.chain.groups[0].before(2)]), found.steps).pairs
    return {
        "effect of correlation": misses(found.effect, setting.truth[0] - one**setting.steps),
        "correlation": misses(pair.correlation, (two - one**2) / (one * (1 - one))),
    }


def experiments() -> list[Job]:
    sizes = ((0.7, 30), (0.9, 100), (0.7, 500), (0.98, 500))
    plain = [Setting(1, accuracy, cases, policy="retry", sets="shared") for accuracy, cases in sizes]
    repeated = [replace(one, repeats=5) for one in plain]
    hard = [replace(one, hard=0.5) for one in repeated]
    stopped = [replace(one, design="stopped") for one in plain[2:]]
    mixed = [replace(one, design="mix") for one in plain[1:3]]
    several = [replace(one, steps=5) for one in plain + hard + stopped]
    weighted = [
        replace(one, accuracy=0.9, cases=cases, design="even mix")
        for one in plain[:1]
        for cases in (100, 500)
    ]
    tests: list[tuple[Experiment, list[Setting]]] = [
        (
            diagnosis,
            weighted + plain + repeated + hard + stopped + [replace(one, repeats=4) for one in plain + hard],
        ),
        (dependence, several + [replace(one, steps=5) for one in weighted]),
        (weak_tags, [plain[1], plain[2], hard[2], *weighted]),
        (
            two_samples,
            mixed + plain + hard + stopped + [replace(one, steps=3, sets="separate") for one in plain],
        ),
    ]
    correlated = [replace(one, hard=1, correlation=rho) for one in several[:4] for rho in (0, 0.5, 0.9)]
    intervals: list[tuple[Experiment, list[Setting]]] = [
        (step_rates, plain + repeated + hard + stopped),
        (correlation, correlated),
    ]
    return [
        Job(experiment, (setting,), ceiling)
        for listed, ceiling in ((tests, MOST_ALARMS), (intervals, MOST_MISSES))
        for experiment, settings in listed
        for setting in settings
    ]


if __name__ == "__main__":
    sys.exit(study(experiments()))
