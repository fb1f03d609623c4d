"""A step's episodes as paths: the grade of each attempt, and the verdict on the last."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from harnesslab.stats.episodes import Episodes, Lean, among
from harnesslab.stats.interval import Array, patterns
from harnesslab.stats.outcomes import CALLS, CORRECT, ESCALATED, Index, mean_by, positions

WRONG, RIGHT, _UNKNOWN, _NOT_MADE = range(4)
ACCEPTED, REJECTED, FATAL = range(3)


class Path(NamedTuple):
    grades: tuple[int, ...]
    verdict: int
    escalates: bool


class Reading(NamedTuple):
    """How to read what the table leaves open: unknown outcomes, and rejected attempts with no grade."""

    lean: Lean | None = None
    ungraded: int = WRONG


def _finished(facts: list[int], outcome: int, ungraded: int, most: int) -> Path:
    """The shortest path that fits an episode's facts. If its outcome is open, it ends in `outcome`."""
    *made, passed, fatal, escalates, is_open = facts
    *earlier, last = (grade for grade in made if grade != _NOT_MADE)
    grades, wanted = [ungraded if grade == _UNKNOWN else grade for grade in earlier], int(outcome == CORRECT)
    has_room = len(grades) + 1 < most and not fatal
    if not is_open:
        grades.append(ungraded if last == _UNKNOWN else last)
    elif outcome == ESCALATED:
        grades += [WRONG if last == _UNKNOWN else last] + [WRONG] * (most - len(grades) - 1) * has_room
        passed = 0
    elif has_room and (passed == 0 or last == 1 - wanted):
        grades, passed = [*grades, ungraded if last == _UNKNOWN else last, wanted], 1
    else:
        grades.append(wanted)
    verdict = ACCEPTED if passed else FATAL if fatal or len(grades) < most else REJECTED
    return Path(tuple(grades), verdict, bool(escalates))


def _imaginable(step: Episodes, escalates: bool) -> list[Path]:
    """The phantoms: a clean episode, a miss, and each kind that the check can produce, the costliest last."""
    most = step.max_attempts
    paths: list[tuple[tuple[int, ...], int]] = [((RIGHT,), ACCEPTED), ((WRONG,), ACCEPTED)]
    for first in (RIGHT, WRONG) * step.has_check:
        if most > 1:
            paths += [((first, last), ACCEPTED) for last in (RIGHT, WRONG)]
        paths.append(((first, *[WRONG] * (most - 1)), REJECTED))
    return [Path(*path, escalates) for path in paths]


def _spend(spent: Array, episode: Index, stage: Index, weights: Array) -> Array:
    """What each attempt would spend in an average case. The cases that get a retry may be dearer ones."""
    own, first = (
        mean_by(stage, one * weights[episode, None], stage.max() + 1)
        for one in (spent, spent[stage == 0][episode])
    )
    means = own / mean_by(stage, weights[episode, None], stage.max() + 1)
    return np.asarray(np.divide(own * means[0], first, out=means.copy(), where=first > 0))


@dataclass(frozen=True, eq=False)
class Paths:
    """The paths that a step's episodes took or could have taken, and each case's share of them."""

    step: Episodes
    cases: pd.Index
    weights: Array
    listed: list[Path]
    """The first `phantoms` of them are the imaginable ones."""
    phantoms: int
    taken: dict[int, Index]
    """For each reading of ungraded attempts: an episode's path, if it had each of the three outcomes."""
    spend: Array
    """In an average case, the calls and cost of the first attempt, of the second, and so on."""
    has_fallback: bool
    bins: Index | None = None
    """For each case, the row that it shares with cases like it. `weights` are then those of the rows."""
    _shares: dict[Reading, Array] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, step: Episodes) -> "Paths":
        rows, most = step.attempts, step.max_attempts
        changes = np.diff(rows[["case_number", "repeat"]].to_numpy(np.intp), axis=0).any(axis=1)
        episode, is_last = np.append(0, np.cumsum(changes)), np.append(changes, True)
        stage = positions(episode)
        grades = np.full((len(step.case), stage.max() + 1), _NOT_MADE, np.int8)
        grades[episode, stage] = rows["correct"].to_numpy(np.int8, na_value=_UNKNOWN)
        passed = rows["check_passed"].to_numpy(np.int8, na_value=_UNKNOWN if step.has_check else 1)[is_last]
        fatal, escalates = rows["fatal"].to_numpy(bool), (rows["on_fail"] == "escalate").to_numpy()
        facts = np.column_stack([grades, passed, fatal[is_last], escalates[is_last], step.unresolved])
        kind = patterns(facts)
        distinct = facts[np.unique(kind, return_index=True)[1]].tolist()

        numbers = {path: n for n, path in enumerate(_imaginable(step, bool(escalates.all())))}
        phantoms, taken = len(numbers), {}
        for ungraded in (WRONG, RIGHT):
            found = [_finished(one, outcome, ungraded, most) for one in distinct for outcome in range(3)]
            listed = np.reshape([numbers.setdefault(path, len(numbers)) for path in found], (-1, 3))
            taken[ungraded] = listed[kind]
        if np.array_equal(taken[WRONG], taken[RIGHT]):
            del taken[RIGHT]
        spend = _spend(rows[["calls", "cost"]].to_numpy(float), episode, stage, step.weights[step.case])
        spend = spend[np.minimum(np.arange(most), stage.max())]
        has_fallback = most > 1 and bool((rows["arm"] == "fallback").any())
        return cls(step, step.cases, step.weights, list(numbers), phantoms, taken, spend, has_fallback)

    def on(self, cases: pd.Index, weights: Array, bins: Index | None = None) -> "Paths":
        return replace(self, cases=cases, weights=weights, bins=bins)

    @cached_property
    def counts(self) -> Array:
        return np.ones(len(self.cases)) if self.bins is None else np.bincount(self.bins).astype(float)

    @property
    def retries(self) -> int:
        return self.step.max_attempts - 1 - self.has_fallback

    @cached_property
    def attempts(self) -> Array:
        """By attempt and path, a 1 at that attempt's grade and verdict; or all 0 if it was not made."""
        found = np.zeros((self.step.max_attempts, len(self.listed), 2, 3))
        for n, path in enumerate(self.listed):
            for stage, grade in enumerate(path.grades):
                found[stage, n, grade, path.verdict if stage + 1 == len(path.grades) else REJECTED] = 1
        return found

    def shares(self, reading: Reading) -> Array:
        """For each case, the share of its episodes on each path."""
        if reading not in self._shares:
            step, count = self.step, len(self.listed)
            cells = step.case[:, None] * count + self.taken.get(reading.ungraded, self.taken[WRONG])
            chances = step.leaning(reading.lean)[:, :CALLS]
            sums = np.bincount(cells.ravel(), chances.ravel(), len(step.cases) * count).reshape(-1, count)
            found = (sums / np.bincount(step.case)[:, None])[among(step, self.cases)]
            self._shares[reading] = (
                found if self.bins is None else mean_by(self.bins, found, len(self.weights))
            )
        return self._shares[reading]
