"""The coverage of what-ifs and gains, and how often a wrong winner or policy is named, by simulation.

It exits 1 if a target is missed.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np

import harnesslab as hl
from simulation import OUTCOMES, POLICIES, Array, Setting
from trials import DRAWS, Job, command_line, misses, precision, study

Change = Mapping[str, Any]
"""The keywords of `what_if`."""

MOST_MISSES, MOST_WRONG = 0.07, 0.05
CHANGES: dict[str, Change] = {
    "prompt fix": {"errors_removed": 0.5},
    "check fix": {"misses_caught": 0.5},
    "extra retry": {"retries": 2},
    "no retry": {"retries": 0},
    "accuracy": {"accuracy": 0.97},
    "lower accuracy": {"accuracy": 0.6},
    "recall": {"recall": 0.95},
    "lower recall": {"recall": 0.3},
    "false alarms": {"false_alarm": 0.1},
    "fallback": {"fallback": 0.9},
}
GOALS: dict[str, dict[str, Any]] = {
    "correct": {"by": "correct"},
    "silent_wrong": {"by": "silent_wrong"},
    "money": {"silent_cost": 10, "escalation_cost": 1, "call_cost": 0, "volume": 1},
}
WORTH = {"correct": (1, 0, 0), "silent_wrong": (0, -1, 0), "money": (0, -10, -1)}
"""What each of the three outcomes is worth under a goal."""


def changed_step(setting: Setting, j: int, change: Change) -> Array:
    """A step's true chances of correct and of not escalated, worked out apart from the library.

    A case is easy, or always fails. A new accuracy swaps episodes for ones that began the other way.
    """
    old, errors = POLICIES[setting.policy], setting.step(j)[0]
    policy = replace(
        old,
        recall=1 - (1 - change.get("recall", old.recall)) * (1 - change.get("misses_caught", 0)),
        false_alarm=change.get("false_alarm", old.false_alarm),
        retries=change.get("retries", old.retries),
        fallback=change.get("fallback", old.fallback),
    )
    hard = setting.hard * errors
    easy = (1 - errors) / (1 - hard)
    after_wrong = setting.hard * policy.outcomes(0, first=0) + (1 - setting.hard) * policy.outcomes(
        easy, first=0
    )
    accuracy = 1 - (1 - change.get("accuracy", 1 - errors)) * (1 - change.get("errors_removed", 0))
    return np.asarray(accuracy * policy.outcomes(easy, first=1) + (1 - accuracy) * after_wrong)


def truth(setting: Setting, changes: dict[int, Change]) -> Array:
    correct, kept = np.prod([changed_step(setting, j, changes.get(j, {})) for j in range(setting.steps)], 0)
    return np.array([correct, kept - correct, 1 - kept])


def changed_task(task: hl.Task, change: Change, steps: int) -> hl.Task:
    for j in range(steps):
        task = task.what_if(f"s{j}", **change)
    return task


def what_if(setting: Setting, name: str, steps: int, rng: np.random.Generator) -> dict[str, bool]:
    """The change is made to that many steps."""
    before = setting.task(rng)
    after = changed_task(before, CHANGES[name], steps)
    true = truth(setting, dict.fromkeys(range(steps), CHANGES[name]))
    gain, true_gain = hl.compare(before, after), true - truth(setting, {})
    missed = {outcome: misses(getattr(after, outcome), true[n]) for n, outcome in enumerate(OUTCOMES)}
    for n, outcome in enumerate(OUTCOMES[:2]):
        missed[f"gain in {outcome}"] = misses(getattr(gain, outcome), true_gain[n])
    return missed


@cache
def best_fix(setting: Setting, goal: str, caught: float) -> tuple[str, Any] | None:
    """The step and kind of the fix that truly gains most, or None in a tie."""
    changes: dict[str, Change] = {
        "prompt": {"errors_removed": 0.5},
        "check": {"misses_caught": caught},
        "retry": {"retries": POLICIES[setting.policy].retries + 1},
    }
    worth = {
        (f"s{j}", kind): float(truth(setting, {j: change}) @ WORTH[goal])
        for j, (kind, change) in product(range(setting.steps), changes.items())
    }
    best = [fix for fix in worth if worth[fix] >= max(worth.values()) - 1e-9]
    return best[0] if len(best) == 1 else None


def winner(setting: Setting, goal: str, caught: float, rng: np.random.Generator) -> dict[str, bool]:
    """Naming one of several truly equal fixes counts as wrong too, which is the rule's hardest test."""
    ranking, best = (
        setting.task(rng).rank_fixes(misses_caught=caught, **GOALS[goal]),
        best_fix(setting, goal, caught),
    )
    is_wrong = ranking.winner is not None and (best is None or ranking.winner is not ranking[best])
    return {f"ranking by {goal}": is_wrong}


def _variants(setting: Setting, count: int, rng: np.random.Generator) -> dict[str, hl.Task]:
    return {f"v{n}": setting.compose(setting.sample(rng), draws=DRAWS) for n in range(count)}


def contest(setting: Setting, count: int, rng: np.random.Generator) -> dict[str, bool]:
    """All the variants are equally good."""
    result = hl.compare(_variants(setting, count, rng))
    differs = any(verdict != "cannot_tell" for verdict in result.verdicts.values())
    return {
        "a winner among equal variants": result.winner is not None,
        "a verdict on equal variants": differs,
    }


def policy(setting: Setting, count: int, rng: np.random.Generator) -> dict[str, bool]:
    """Equal variants with no check, and a target that each just misses."""
    frontier = hl.plan.cheapest(_variants(setting, count, rng), setting.truth[0] + 1e-6)
    return {"a policy that misses its target": frontier.cheapest is not None}


def paired_sets(setting: Setting, rng: np.random.Generator) -> dict[str, bool]:
    """Only the first step differs, by chance, and each step has a golden set of its own."""
    samples, options = setting.sample(rng), precision(rng)
    before = setting.compose(samples, **options)
    change = hl.compare(before, setting.compose([setting.sample(rng)[0], *samples[1:]], **options))
    return {
        f"paired on separate sets: {name}": misses(getattr(change, name), 0) for name in ("correct", "calls")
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


def rankings() -> Iterator[Job]:
    for goal, cases in product(GOALS, (50, 500)):
        yield Job(winner, (Setting(2, 0.8, cases, policy="retry"), goal, 0.5), MOST_WRONG)
        # One step, whose check fix is made as good as its prompt fix.
        alone = Setting(1, 0.8, cases, policy="false alarms")
        yield Job(winner, (alone, goal, _equal_share(alone, goal)), MOST_WRONG)
    yield Job(winner, (Setting(5, 0.9, 200, policy="retry", sets="shared"), "correct", 0.5), MOST_WRONG)


def contests() -> Iterator[Job]:
    for count, cases in ((3, 50), (5, 200)):
        yield Job(contest, (Setting(1, 0.8, cases), count), 0.06)


def policies() -> Iterator[Job]:
    for steps, count, cases in ((1, 2, 100), (1, 5, 50), (4, 2, 100)):
        yield Job(policy, (Setting(steps, 0.9, cases, sets="shared"), count), MOST_WRONG)


def _equal_share(setting: Setting, goal: str) -> float:
    def worth(**change: float) -> float:
        return float(truth(setting, {0: change}) @ WORTH[goal])

    prompt = worth(errors_removed=0.5)
    return float(min(np.linspace(0, 1, 1001), key=lambda share: abs(worth(misses_caught=share) - prompt)))


if __name__ == "__main__":
    families = {jobs.__name__: jobs() for jobs in (one_step, several_steps, rankings, contests, policies)}
    sys.exit(not study(families, command_line(__doc__, families)))
