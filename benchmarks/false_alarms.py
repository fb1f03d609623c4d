"""How often each test finds what is not there, and the other intervals miss, on simulated pipelines.

It exits 1 if a target is missed.
"""

import sys
from collections.abc import Callable
from dataclasses import replace

import numpy as np

import harnesslab as hl
from simulation import POLICIES, RARE_SHARE, Setting, as_attempts, whole_runs
from trials import Job, command_line, misses, precision, study

MOST_ALARMS, MOST_MISSES = 0.06, 0.07
Experiment = Callable[[Setting, np.random.Generator], dict[str, bool]]


def diagnosis(setting: Setting, rng: np.random.Generator) -> dict[str, bool]:
    """The feedback does nothing. A spare column of attempts is the blind arm, unless repeats stand in."""
    [sample] = replace(setting, policy="false alarms").sample(rng)
    made = sample.columns()
    made |= {"arm": np.where(made["attempt"] > 1, "feedback", np.array(None)), "probe": made["attempt"] < 1}
    parts = [made]
    if setting.repeats != 4:
        is_retried = sample.last > 0
        blind = {name: values[made["attempt"] == 2] for name, values in made.items()}
        blind |= {"correct": sample.right[is_retried, 2], "check_passed": sample.passed[is_retried, 2]}
        parts.append(blind | {"arm": np.full(is_retried.sum(), "blind"), "probe": ~blind["probe"]})
    result = hl.compose(as_attempts(*parts), mix=setting.mix, **precision(rng))[sample.step].diagnosis
    assert result
    alarms = {"feedback helps or hurts": result.fork is not None and result.fork.p < 0.05}
    if setting.hard:
        return alarms
    return alarms | {
        "retries differ from first attempts": result.retry_verdict in ("worse", "better"),
        "inputs are hard": result.hard_inputs_p is not None and result.hard_inputs_p < 0.05,
        "any advice on retries": bool(result.findings),
    }


def dependence(setting: Setting, rng: np.random.Generator) -> dict[str, bool]:
    result = setting.task(rng).correlation
    assert result
    return {"steps fail together": bool(result.dependent)}


def weak_tags(setting: Setting, rng: np.random.Generator) -> dict[str, bool]:
    """Four tags that mean nothing. With a mix, two of them make up the rare cases."""
    [sample] = setting.sample(rng)
    columns = sample.columns()
    columns["tags"] = np.array(["a", "b", "c", "d"])[columns["case"].astype(int) % 4]
    mix = {"b": RARE_SHARE / 2, "d": RARE_SHARE / 2} if setting.mix else None
    return {"a tag is weak": bool(hl.compose(as_attempts(columns), mix=mix, **precision(rng)).by_tag.weak)}


def two_samples(setting: Setting, rng: np.random.Generator) -> dict[str, bool]:
    """Two runs of one pipeline: as two variants, and as a prediction and its whole runs."""
    options, first, second = precision(rng), setting.sample(rng), setting.sample(rng)
    before, after = setting.compose(first, **options), setting.compose(second, **options)
    if setting.sets == "separate":
        second = [replace(sample, first_case=setting.cases) for sample in second]
    return {
        "variants differ": misses(hl.compare(before, after).correct, 0),
        "prediction differs": hl.validate(before, whole_runs(second)).verdict == "differs",
    }


def step_rates(setting: Setting, rng: np.random.Generator) -> dict[str, bool]:
    step, policy = setting.task(rng)["s0"], POLICIES[setting.policy]
    hard = setting.hard * (1 - setting.accuracy)
    easy = setting.accuracy / (1 - hard)
    k, chance = setting.repeats, policy.outcomes(easy)[0]
    return {
        "accuracy": misses(step.accuracy, setting.accuracy),
        "recall": misses(step.recall, policy.recall),
        "false alarms": misses(step.false_alarm, policy.false_alarm),
        "retry accuracy": misses(step.retry_accuracy, easy * (1 - setting.hard)),
        "pass^k": misses(step.pass_hat_k[k], (1 - hard) * chance**k),
        "pass@k": misses(step.pass_at_k[k], (1 - hard) * (1 - (1 - chance) ** k)),
    }


def correlation(setting: Setting, rng: np.random.Generator) -> dict[str, bool]:
    result = setting.task(rng).correlation
    assert result
    single, both = (setting.outcomes(steps)[0] for steps in (1, 2))
    [pair] = [pair for pair in result.pairs if (pair.first, pair.second) == ("s0", "s1")]
    return {
        "effect of correlation": misses(result.effect, setting.truth[0] - single**setting.steps),
        "correlation": misses(pair.correlation, (both - single**2) / (single * (1 - single))),
    }


def families() -> dict[str, list[Job]]:
    sizes = ((0.7, 30), (0.9, 100), (0.7, 500), (0.98, 500))
    plain = [Setting(1, accuracy, cases, policy="retry", sets="shared") for accuracy, cases in sizes]
    repeated = [replace(setting, repeats=5) for setting in plain]
    hard = [replace(setting, hard=0.5) for setting in repeated]
    stopped = [replace(setting, design="stopped") for setting in plain[2:]]
    mixed = [replace(setting, design="mix") for setting in plain[1:3]]
    several = [replace(setting, steps=5) for setting in plain + hard + stopped]
    weighted = [
        replace(setting, accuracy=0.9, cases=cases, design="even mix")
        for setting in plain[:1]
        for cases in (100, 500)
    ]
    tests: list[tuple[Experiment, list[Setting]]] = [
        (
            diagnosis,
            weighted
            + plain
            + repeated
            + hard
            + stopped
            + [replace(setting, repeats=4) for setting in plain + hard],
        ),
        (dependence, several + [replace(setting, steps=5) for setting in weighted]),
        (weak_tags, [plain[1], plain[2], hard[2], *weighted]),
        (
            two_samples,
            mixed
            + plain
            + hard
            + stopped
            + [replace(setting, steps=3, sets="separate") for setting in plain],
        ),
    ]
    correlated = [
        replace(setting, hard=1, correlation=rho) for setting in several[:4] for rho in (0, 0.5, 0.9)
    ]
    intervals: list[tuple[Experiment, list[Setting]]] = [
        (step_rates, plain + repeated + hard + stopped),
        (correlation, correlated),
    ]
    return {
        experiment.__name__: [Job(experiment, (setting,), ceiling) for setting in settings]
        for listed, ceiling in ((tests, MOST_ALARMS), (intervals, MOST_MISSES))
        for experiment, settings in listed
    }


if __name__ == "__main__":
    sys.exit(not study(families(), command_line(__doc__, families())))
