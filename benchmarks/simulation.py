"""Simulated pipelines whose true outcomes are known, as tables of attempts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import betaln, ndtr, ndtri, xlog1py, xlogy

import harnesslab as hl
from trials import precision

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Columns = dict[str, NDArray[Any]]

OUTCOMES = ("correct", "silent_wrong", "escalated")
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


_QUADRATURE = np.polynomial.hermite_e.hermegauss(150)


@cache
def case_ids(start: int, count: int) -> NDArray[np.object_]:
    return np.array([f"{number:06}" for number in range(start, start + count)], dtype=object)


@cache
def _default_row() -> pd.DataFrame:
    return hl.read_attempts(pd.DataFrame({"case": ["a"], "correct": [True]})).frame


@cache
def _default_rows(count: int) -> pd.DataFrame:
    return _default_row().iloc[np.zeros(count, int)].reset_index(drop=True)


def as_attempts(*parts: Mapping[str, NDArray[Any]]) -> hl.Attempts:
    """What `read_attempts` makes of these rows, without its checks, which take longer than a run."""
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    count = len(columns["case"])
    defaults = _default_rows(1 << count.bit_length()).iloc[:count]
    dtypes: Any = defaults.dtypes
    typed = {name: pd.array(values, dtype=dtypes[name]) for name, values in columns.items()}
    return hl.Attempts(defaults.assign(**typed))


@dataclass(frozen=True)
class Sample:
    """One step's simulated attempts: a row an episode, and a column for each attempt that it could make."""

    step: str
    policy: Policy
    first_case: int
    repeats: int
    right: Mask
    passed: Mask
    is_sequential: bool = False

    @cached_property
    def last(self) -> NDArray[np.intp]:
        """The column of each episode's last attempt."""
        return np.where(self.passed.any(axis=1), self.passed.argmax(axis=1), self.policy.attempts - 1)

    @property
    def ends_correct(self) -> Mask:
        return np.asarray((self.right & self.passed)[np.arange(len(self.last)), self.last])

    def stopped_after(self, cases: int) -> Sample:
        return replace(self, right=self.right[:cases], passed=self.passed[:cases], is_sequential=True)

    def columns(self, reached: Mask | None = None, mode: str = "isolated") -> Columns:
        """The attempts that were made, in the episodes that were `reached`. Odd cases are tagged as rare."""
        is_made = np.arange(self.policy.attempts) <= self.last[:, None]
        episode, attempt = np.nonzero(is_made if reached is None else is_made & reached[:, None])
        case, repeat = np.divmod(episode, self.repeats)
        verdicts = self.passed[episode, attempt] if self.policy.recall else np.full(len(case), None)
        return {
            "step": np.full(len(case), self.step, dtype=object),
            "case": case_ids(self.first_case, len(self.right) // self.repeats)[case],
            "repeat": repeat + 1,
            "attempt": attempt + 1,
            "correct": self.right[episode, attempt],
            "check_passed": verdicts,
            "max_attempts": np.full(len(case), self.policy.attempts),
            "sequential": np.full(len(case), self.is_sequential),
            "mode": np.full(len(case), mode, dtype=object),
            "tags": np.array(["usual", "rare"], dtype=object)[case % 2],
        }


def whole_runs(samples: Sequence[Sample]) -> hl.Attempts:
    """The steps' episodes as tasks, each of which ends where it is escalated."""
    reached, parts = np.ones(len(samples[0].right), bool), []
    for sample in samples:
        parts.append(sample.columns(reached, "end_to_end"))
        reached = reached & sample.passed.any(axis=1)
    return as_attempts(*parts)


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
        rare = RARE_SHARE if self.design == "mix" else 0
        usual = self.outcomes(self.steps)
        correct, kept = (1 - rare) * usual + rare * self.outcomes(self.steps, RARE_ERRORS) if rare else usual
        return np.array([correct, kept - correct, 1 - kept])

    @cached_property
    def _target(self) -> float:
        """Shared cases stop on the task; of separate sets, the first step stops."""
        return max(0.01, self.outcomes(self.steps if self.sets == "shared" else 1)[0] - 0.02)

    def sample(self, rng: np.random.Generator) -> list[Sample]:
        policy, common, samples = POLICIES[self.policy], rng.standard_normal(6 * self.cases), []
        for j in range(self.steps):
            errors, count = self.step(j)
            start = self.cases // 2 if self.sets == "overlapping" and j % 2 else 0
            is_rare = (np.arange(count) % 2 == 1) & self.design.endswith("mix")
            error_rate = np.where(is_rare & (self.design == "mix"), RARE_ERRORS * errors, errors)
            difficulty = self.correlation**0.5 * common[start : start + count]
            difficulty += (1 - self.correlation) ** 0.5 * rng.standard_normal(count)
            hard = self.hard * error_rate
            accuracy = np.where(ndtr(difficulty) < hard, 0, (1 - error_rate) / (1 - hard))
            shape = (count * self.repeats, policy.attempts)
            votes = rng.random((policy.votes, *shape)) < accuracy.repeat(self.repeats)[:, None]
            right = 2 * votes.sum(axis=0) > policy.votes
            if policy.fallback is not None:
                right[:, -1] = rng.random(len(right)) < policy.fallback
            passed = rng.random(shape) >= np.where(right, policy.false_alarm, policy.recall)
            samples.append(Sample(f"s{j}", policy, start, self.repeats, right, passed))
        if self.design != "stopped":
            return samples
        judged = samples if self.sets == "shared" else samples[:1]
        cases = stopping_point(np.all([sample.ends_correct for sample in judged], axis=0), self._target)
        return [sample.stopped_after(cases) for sample in judged] + samples[len(judged) :]

    @property
    def mix(self) -> dict[str, float] | None:
        return {"rare": RARE_SHARE} if self.design.endswith("mix") else None

    def compose(self, samples: Sequence[Sample], **options: Any) -> hl.Task:
        attempts = as_attempts(*(sample.columns() for sample in samples))
        return hl.compose(attempts, shared_cases=self.sets != "separate", mix=self.mix, **options)

    def task(self, rng: np.random.Generator) -> hl.Task:
        return self.compose(self.sample(rng), **precision(rng))


def is_above(share: float, hits: NDArray[Any], misses: NDArray[Any]) -> Mask:
    """Whether Robbins's 95% confidence sequence, with a Jeffreys mixture, lies wholly above `share`."""
    mixture = betaln(hits + 0.5, misses + 0.5) - betaln(0.5, 0.5)
    evidence = mixture - xlogy(hits, share) - xlog1py(misses, -share)
    return np.asarray((evidence >= np.log(20)) & (hits > share * (hits + misses)))


def stopping_point(correct: Mask, target: float) -> int:
    hits, misses = np.cumsum(correct), np.cumsum(~correct)
    is_clear = is_above(target, hits, misses) | is_above(1 - target, misses, hits)
    return int(is_clear.argmax()) + 1 if is_clear.any() else len(correct)
