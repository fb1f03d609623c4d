"""The coverage of what-ifs and gains, and how often a wrong winner or policy is named, by simulation.

Usage: python benchmarks/fixes.py [rules] [one_step] [several_steps]. The default is all three parts.
It exits 1 if a target is missed.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

import harnesslab as hl
from harnesslab.analysis.fixes.ranking import Fix, Goal, Ranking
from harnesslab.analysis.task import Task
from harnesslab.stats.change import Change, closer
from harnesslab.stats.difference import Difference
from harnesslab.stats.fixes.scenario import Scenario
from harnesslab.stats.flow import OUTCOMES
from harnesslab.stats.interval import Array
from harnesslab.stats.outcomes import CORRECT, ESCALATED, SILENT
from harnesslab.stats.paths import Paths
from simulation import POLICIES, Setting
from trials import DRAWS, Job, misses, precision, study

MOST_MISSES, MOST_WRONG = 0.07, 0.05
CHANGES = {
    "prompt fix": Change(errors_removed=0.5),
    "check fix": Change(misses_caught=0.5),
    "extra retry": Change(retries=2),
    "no retry": Change(retries=0),
    "accuracy": Change(accuracy=0.97),
    "lower accuracy": Change(accuracy=0.6),
    "recall": Change(recall=0.95),
    "lower recall": Change(recall=0.3),
    "false alarms": Change(false_alarm=0.1),
    "fallback": Change(fallback=0.9),
}


def changed_step(setting: Setting, j: int, change: Change) -> Array:
    """A step's true chances of correct and of not escalated, worked out apart from the library.

    A case is easy, or always fails. A new accuracy swaps episodes for ones that began the other way.
    """
    old, errors = POLICIES[setting.policy], setting.step(j)[0]
    policy = replace(
        old,
        recall=closer(old.recall if change.recall is None else change.recall, change.misses_caught),
        false_alarm=old.false_alarm if change.false_alarm is None else change.false_alarm,
        retries=old.retries if change.retries is None else change.retries,
        fallback=change.fallback or old.fallback,
    )
    hard = setting.hard * errors
    easy = (1 - errors) / (1 - hard)
    after_wrong = setting.hard * policy.outcomes(0, first=0) + (1 - setting.hard) * policy.outcomes(
        easy, first=0
    )
    accuracy = closer(1 - errors if change.accuracy is None else change.accuracy, change.errors_removed)
    return np.asarray(accuracy * policy.outcomes(easy, first=1) + (1 - accuracy) * after_wrong)


def truth(setting: Setting, changes: dict[int, Change]) -> Array:
    correct, kept = np.prod(
        [changed_step(setting, j, changes.get(j, Change())) for j in range(setting.steps)], 0
    )
    return np.array([correct, kept - correct, 1 - kept])


def scenario(setting: Setting, rng: np.random.Generator) -> Scenario:
    samples = setting.sample(rng)
    paths = {
        j: Paths.of(replace(one.episodes(f"s{j}"), attempts=one.rows())) for j, one in enumerate(samples)
    }
    return Scenario.of(setting.chain(samples, precision(rng)), paths)


def what_if(setting: Setting, name: str, steps: int, rng: np.random.Generator) -> dict[str, bool]:
    """The change is made to that many steps."""
    before = after = scenario(setting, rng)
    for j in range(steps):
        after = after.changed(j, CHANGES[name])
    true = truth(setting, dict.fromkeys(range(steps), CHANGES[name]))
    gain, true_gain = Difference(before, after), true - truth(setting, {})
    label = name + " in every step" * (steps > 1)
    return {f"{label}: {one}": misses(getattr(after, one), true[n]) for n, one in enumerate(OUTCOMES)} | {
        f"{label}: gain in {one}": misses(getattr(gain, one), true_gain[n])
        for n, one in enumerate(OUTCOMES[:2])
    }


def winner(setting: Setting, goal: Goal, caught: float, rng: np.random.Generator) -> dict[str, bool]:
    """Naming one of several truly equal fixes counts as wrong too, which is the rule's hardest test."""
    now, fixes, gains = scenario(setting, rng), [], {}
    changes = {"prompt": Change(errors_removed=0.5), "check": Change(misses_caught=caught)}
    for j, (kind, change) in product(range(setting.steps), (changes | {"retry": Change(retries=2)}).items()):
        fixes.append(Fix(now, now.changed(j, change), f"s{j}", kind, change, goal))  # type: ignore[arg-type]
        gains[fixes[-1]] = sum(worth * truth(setting, {j: change})[one] for one, worth in goal.worth.items())
    named = Ranking(None, sorted(fixes, key=lambda fix: -fix.guess)).winner  # type: ignore[arg-type]
    is_wrong = named is not None and any(
        gains[fix] >= gains[named] - 1e-9 for fix in fixes if fix is not named
    )
    return {f"ranking by {goal.by}": is_wrong}


def _variants(setting: Setting, count: int, rng: np.random.Generator) -> dict[str, Task]:
    tables = (
        pd.concat(one.table(f"s{j}") for j, one in enumerate(setting.sample(rng))) for _ in range(count)
    )
    return {
        f"v{n}": hl.compose(hl.read_attempts(table.drop(columns="tags")), draws=DRAWS)
        for n, table in enumerate(tables)
    }


def contest(setting: Setting, count: int, rng: np.random.Generator) -> dict[str, bool]:
    """All the variants are equally good."""
    found = hl.compare(_variants(setting, count, rng))
    differs = any(verdict != "cannot_tell" for verdict in found.verdicts.values())
    return {"a winner among equal variants": found.winner is not None, "a verdict on equal variants": differs}


def policy(setting: Setting, count: int, rng: np.random.Generator) -> dict[str, bool]:
    """Equal variants with no check, and a target that each just misses."""
    found = hl.plan.cheapest(_variants(setting, count, rng), setting.truth[0] + 1e-6)
    return {"a policy that misses its target": found.cheapest is not None}


def paired_sets(setting: Setting, rng: np.random.Generator) -> dict[str, bool]:
    """Only the first step differs, by chance, and each step has a golden set of its own."""
    samples, drawn = setting.sample(rng), precision(rng)
    found = Difference(
        setting.chain(samples, drawn), setting.chain([setting.sample(rng)[0], *samples[1:]], drawn)
    )
    return {
        f"paired on separate sets: {name}": misses(getattr(found, name), 0) for name in ("correct", "calls")
    }


def one_step() -> Iterator[Job]:
    plain = [
        Setting(1, 0.95, 200, policy="retry"),
        Setting(1, 0.7, 50, policy="retry", hard=0.5),
        Setting(1, 0.99, 50, policy="retry"),
        Setting(1, 0.8, 500, policy="false alarms", hard=0.5),
    ]
    for setting, name in product(plain, CHANGES):
        if name != "extra retry" or setting.policy == "retry":
            yield Job(what_if, (setting, name, 1), MOST_MISSES)


def several_steps() -> Iterator[Job]:
    plain = [Setting(3, 0.9, 100, 5, 0.5, "retry", sets="shared"), Setting(5, 0.95, 100, policy="retry")]
    yield from (Job(what_if, (setting, name, 1), MOST_MISSES) for setting, name in product(plain, CHANGES))
    for setting, name in product(plain, ("lower accuracy", "recall", "prompt fix")):
        yield Job(what_if, (setting, name, setting.steps), MOST_MISSES)
    yield from (Job(paired_sets, (replace(plain[1], cases=cases),), MOST_MISSES) for cases in (30, 200))
    small = Setting(2, 0.8, 30, hard=0.5, policy="retry", sets="shared")
    yield from (Job(what_if, (small, name, 1), MOST_MISSES) for name in CHANGES)


def rules() -> Iterator[Job]:
    goals = [Goal("correct", {CORRECT: 1}), Goal("silent_wrong", {SILENT: -1})]
    goals.append(Goal("money", {SILENT: -10, ESCALATED: -1}))
    for goal, cases in product(goals, (50, 500)):
        yield Job(winner, (Setting(2, 0.8, cases, policy="retry"), goal, 0.5), MOST_WRONG)
        # One step, whose check fix is made as good as its prompt fix.
        alone = Setting(1, 0.8, cases, policy="false alarms")
        yield Job(winner, (alone, goal, _equal_share(alone, goal)), MOST_WRONG)
    yield Job(winner, (Setting(5, 0.9, 200, policy="retry", sets="shared"), goals[0], 0.5), MOST_WRONG)
    for count, cases in ((3, 50), (5, 200)):
        yield Job(contest, (Setting(1, 0.8, cases), count), 0.06)
    for steps, count, cases in ((1, 2, 100), (1, 5, 50), (4, 2, 100)):
        yield Job(policy, (Setting(steps, 0.9, cases, sets="shared"), count), MOST_WRONG)


def _equal_share(setting: Setting, goal: Goal) -> float:
    shares = np.linspace(0, 1, 1001)

    def worth(change: Change) -> float:
        return float(sum(each * truth(setting, {0: change})[one] for one, each in goal.worth.items()))

    prompt = worth(Change(errors_removed=0.5))
    return float(min(shares, key=lambda share: abs(worth(Change(misses_caught=share)) - prompt)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rules, one_step, several_steps)}
    sys.exit(max([study(list(parts[name]())) for name in sys.argv[1:] or parts]))
