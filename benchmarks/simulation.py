"""Simulated pipelines whose true outcomes are known, as the arrays that `compose` works on."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from harnesslab.analysis.designs.steps_alone import grouped
from harnesslab.stats.episodes import Episodes, Turn
from harnesslab.stats.estimate import Precision
from harnesslab.stats.flow import Chain
from harnesslab.stats.interval import Array
from harnesslab.stats.outcomes import Mask
from harnesslab.stats.sequence import is_above

RARE_SHARE, RARE_ERRORS = 0.1, 3
"""With a mix, half the golden set is of a kind that is this rare in production and errs this much more."""


@dataclass(frozen=True)
class Policy:
    recall: float = 0
    false_alarm: float = 0
    retries: int = 0
    fallback: float | None = None
    """The accuracy of one last attempt by another model, on any case."""
    votes: int = 1

    @property
    def attempts(self) -> int:
        return 1 + self.retries + (self.fallback is not None)

    def outcomes(self, accuracy: float, first: float | None = None) -> Array:
        """The exact chances that a case of this accuracy ends correct, and that it is not escalated.

        `first` is another accuracy for the first attempt.
        """
        voted = accuracy if self.votes == 1 else accuracy**2 * (3 - 2 * accuracy)
        correct, waiting = 0.0, 1.0
        later = [voted] * self.retries + ([] if self.fallback is None else [self.fallback])
        for right in [voted if first is None else first, *later]:
            correct += waiting * right * (1 - self.false_alarm)
            waiting *= right * self.false_alarm + (1 - right) * self.recall
        return np.array([correct, 1 - waiting])


POLICIES = {
    "no check": Policy(),
    "retry": Policy(0.8, 0.02, 1),
    "check only": Policy(0.9, 0.02),
    "false alarms": Policy(0.5, 0.1, 3),
    "fallback": Policy(0.8, 0.02, fallback=0.9),
    "vote": Policy(0.5, 0.01, 1, votes=3),
}


@cache
def _ids(start: int, count: int) -> pd.Index:
    return pd.Index(np.arange(start, start + count))


_NO_TABLE = pd.DataFrame()
_QUADRATURE = np.polynomial.hermite_e.hermegauss(150)


@dataclass(frozen=True)
class Sample:
    """One step's simulated attempts: a row an episode, and a column for each attempt that it could make."""

    policy: Policy
    cases: pd.Index
    repeats: int
    weights: Array
    right: Mask
    passed: Mask
    is_sequential: bool = False

    @cached_property
    def last(self) -> np.ndarray:
        return np.where(self.passed.any(axis=1), self.passed.argmax(axis=1), self.policy.attempts - 1)

    @cached_property
    def endings(self) -> Mask:
        right, passed = (one[np.arange(len(one)), self.last] for one in (self.right, self.passed))
        return np.column_stack([right & passed, ~right & passed, ~passed])

    def cut(self, cases: int) -> "Sample":
        """The run as if it had stopped early."""
        right, passed = self.right[:cases], self.passed[:cases]
        return Sample(self.policy, self.cases[:cases], 1, self.weights[:cases], right, passed, True)

    def turn(self, number: int, made: Mask) -> Turn:
        number = min(number, self.policy.attempts - 1)
        right, passed = (np.where(made, one[:, number], np.nan) for one in (self.right, self.passed))
        return Turn(made, right, passed, np.zeros(len(made), bool))

    def episodes(self, name: str) -> Episodes:
        case, repeat = np.divmod(np.arange(len(self.right)), self.repeats)
        has_check, retry = bool(self.policy.recall), self.turn(1, self.last > 0)
        return Episodes(
            name=name,
            attempts=_NO_TABLE,
            cases=self.cases,
            weights=self.weights,
            case=case,
            repeat=repeat,
            first=self.turn(0, self.last >= 0),
            retry=retry,
            blind=retry,
            possible=self.endings,
            vectors=np.column_stack([self.endings, self.last + 1.0, np.full(len(case), np.nan)]),
            has_check=has_check,
            max_attempts=self.policy.attempts,
            can_escalate=has_check,
            spend=np.array([1, np.nan]),
            arm="blind",
            is_sequential=self.is_sequential,
        )

    def rows(self) -> pd.DataFrame:
        """The columns that what-ifs read, as `compose` would have prepared them."""
        episode, number = np.nonzero(np.arange(self.policy.attempts) <= self.last[:, None])
        case, repeat = np.divmod(episode, self.repeats)
        rows = {"correct": self.right[episode, number], "check_passed": self.passed[episode, number]}
        policy = {"fatal": False, "on_fail": "escalate", "arm": "blind", "calls": 1.0, "cost": np.nan}
        return pd.DataFrame({"case_number": case, "repeat": repeat, **rows, **policy})

    def table(self, name: str) -> pd.DataFrame:
        """The same attempts as a user's file would hold them."""
        episode, number = np.nonzero(np.arange(self.policy.attempts) <= self.last[:, None])
        case, repeat = np.divmod(episode, self.repeats)
        rows = {
            "step": name,
            "case": [f"{one:06}" for one in self.cases[case]],
            "repeat": repeat,
            "attempt": number + 1,
            "correct": self.right[episode, number],
            "check_passed": self.passed[episode, number] if self.policy.recall else None,
            "max_attempts": self.policy.attempts,
            "sequential": self.is_sequential,
            "tags": np.where(case % 2, "rare", "usual"),
        }
        return pd.DataFrame(rows)


@dataclass(frozen=True)
class Setting:
    """A pipeline and its golden sets.

    Attributes
    ----------
    hard
        The share of a step's errors that come from cases which always fail.
    sizes
        "equal"; "alternating", with 5 times the cases in every other step; or "one weak", where
        the steps after the first have 5 times the cases and an accuracy of 0.995.
    sets
        "separate", "shared", or "overlapping", where every other step has only half its cases in common.
    correlation
        Of a case's normally distributed difficulty, between any two steps.
    design
        "fixed"; "mix", on shared cases; "even mix", with the same weights but equal accuracies;
        or "stopped" by the sequence at a target 2 points below the truth.
    """

    steps: int
    accuracy: float
    cases: int
    repeats: int = 1
    hard: float = 0
    policy: str = "no check"
    sizes: str = "equal"
    sets: str = "separate"
    correlation: float = 0
    design: str = "fixed"

    def step(self, j: int) -> tuple[float, int]:
        """A step's error rate and cases."""
        is_strong = self.sizes == "one weak" and j > 0
        is_large = is_strong or (self.sizes == "alternating" and j % 2)
        return 0.005 if is_strong else 1 - self.accuracy, self.cases * (5 if is_large else 1)

    def outcomes(self, steps: int, errors_times: float = 1) -> Array:
        """The chances of correct and of not escalated, by quadrature over the steps' common difficulty."""
        common, weights = _QUADRATURE
        policy, task = POLICIES[self.policy], np.ones((len(common), 2))
        for j in range(steps):
            errors = errors_times * self.step(j)[0]
            hard = self.hard * errors
            chance = ndtr((ndtri(hard) - self.correlation**0.5 * common) / (1 - self.correlation) ** 0.5)[
                :, None
            ]
            task *= chance * policy.outcomes(0) + (1 - chance) * policy.outcomes((1 - errors) / (1 - hard))
        return np.asarray(weights @ task / weights.sum())

    @cached_property
    def truth(self) -> Array:
        """Correct, silently wrong and escalated."""
        rare = RARE_SHARE * (self.design == "mix")
        usual = self.outcomes(self.steps)
        correct, kept = (1 - rare) * usual + rare * self.outcomes(self.steps, RARE_ERRORS) if rare else usual
        return np.array([correct, kept - correct, 1 - kept])

    @cached_property
    def _target(self) -> float:
        """Shared cases stop on the task; of separate sets, the first step stops."""
        return max(0.01, self.outcomes(self.steps if self.sets == "shared" else 1)[0] - 0.02)

    def sample(self, rng: np.random.Generator) -> list[Sample]:
        policy, common, found = POLICIES[self.policy], rng.standard_normal(6 * self.cases), []
        for j in range(self.steps):
            errors, count = self.step(j)
            start = self.cases // 2 * (self.sets == "overlapping" and j % 2)
            is_rare = (np.arange(count) % 2 == 1) & self.design.endswith("mix")
            own = np.where(is_rare & (self.design == "mix"), RARE_ERRORS * errors, errors)
            difficulty = self.correlation**0.5 * common[start : start + count]
            difficulty += (1 - self.correlation) ** 0.5 * rng.standard_normal(count)
            accuracy = np.where(ndtr(difficulty) < self.hard * own, 0, (1 - own) / (1 - self.hard * own))
            shape = (count * self.repeats, policy.attempts)
            votes = rng.random((policy.votes, *shape)) < accuracy.repeat(self.repeats)[:, None]
            right = 2 * votes.sum(axis=0) > policy.votes
            if policy.fallback is not None:
                right[:, -1] = rng.random(len(right)) < policy.fallback
            passed = rng.random(shape) >= np.where(right, policy.false_alarm, policy.recall)
            weights = 2 * np.where(is_rare, RARE_SHARE, 1 - RARE_SHARE) if is_rare.any() else np.ones(count)
            found.append(Sample(policy, _ids(start, count), self.repeats, weights, right, passed))
        if self.design != "stopped":
            return found
        judged = found if self.sets == "shared" else found[:1]
        cases = stopping_point(np.all([one.endings[:, 0] for one in judged], axis=0), self._target)
        return [one.cut(cases) for one in judged] + found[len(judged) :]

    def chain(self, samples: list[Sample], precision: Precision) -> Chain:
        steps = {j: sample.episodes(f"s{j}") for j, sample in enumerate(samples)}
        return Chain(grouped(steps, self.sets != "separate"), precision)


def stopping_point(correct: Mask, target: float) -> int:
    hits, misses = np.cumsum(correct), np.cumsum(~correct)
    is_clear = is_above(target, hits, misses) | is_above(1 - target, misses, hits)
    return int(is_clear.argmax()) + 1 if is_clear.any() else len(correct)
