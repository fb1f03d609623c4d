"""A step's episodes as paths: the grade of each attempt, and the verdict on the last."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from harnesslab.stats.arrays import (
    CALLS,
    CORRECT,
    COST,
    ESCALATED,
    SILENT,
    Array,
    Index,
    Mask,
    distinct,
    sum_by,
)
from harnesslab.stats.cache import Cache
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.outcomes import Order
from harnesslab.stats.rows import ARMS
from harnesslab.stats.sample import Sample

WRONG, RIGHT, _UNKNOWN, _NOT_MADE = range(4)
ACCEPTED, REJECTED, FATAL = range(3)


class Path(NamedTuple):
    """It `cannot_be_right` if a person is needed, or it was handed a mistake. It is then in no rate."""

    grades: tuple[int, ...]
    verdict: int
    escalates: bool
    cannot_be_right: bool = False

    @property
    def outcome(self) -> int:
        if self.verdict != ACCEPTED and self.escalates:
            return ESCALATED
        return CORRECT if self.grades[-1] == RIGHT else SILENT

    @property
    def attempts(self) -> tuple[tuple[int, int], ...]:
        """The grade and the verdict of each."""
        return (*((grade, REJECTED) for grade in self.grades[:-1]), (self.grades[-1], self.verdict))


class Imputation(NamedTuple):
    """How to read what the table leaves open: unknown outcomes, and rejected attempts with no grade."""

    order: Order | None = None
    ungraded: int = WRONG


def _completed(facts: list[int], outcome: int, ungraded: int, most: int) -> Path:
    """The shortest path that fits an episode's facts. If its outcome is unknown, it ends in `outcome`."""
    *made, passed, fatal, escalates, is_unknown, cannot_be_right = facts
    if cannot_be_right:
        path = _completed([*facts[:-1], False], outcome, ungraded, most)
        return path._replace(grades=(WRONG,) * len(path.grades), cannot_be_right=True)
    *earlier, last = (grade for grade in made if grade != _NOT_MADE)
    grades, wanted = [ungraded if grade == _UNKNOWN else grade for grade in earlier], int(outcome == CORRECT)
    room = 0 if fatal else most - len(grades) - 1
    if not is_unknown:
        grades.append(ungraded if last == _UNKNOWN else last)
    elif outcome == ESCALATED:
        grades, passed = [*grades, WRONG if last == _UNKNOWN else last, *[WRONG] * room], 0
    elif room and (passed == 0 or last == 1 - wanted):
        grades, passed = [*grades, ungraded if last == _UNKNOWN else last, wanted], 1
    else:
        grades.append(wanted)
    if passed:
        return Path(tuple(grades), ACCEPTED, bool(escalates))
    return Path(tuple(grades), FATAL if fatal or len(grades) < most else REJECTED, bool(escalates))


@dataclass(frozen=True, eq=False)
class Paths:
    """The paths that a step's episodes took or could have taken, on the cases of `sample`."""

    episodes: Episodes
    sample: Sample
    cannot_be_right: Mask | None = None
    """For each episode. By default, those of the cases that should be escalated."""
    _cached: Cache = field(default_factory=Cache, init=False)

    @cached_property
    def _chosen(self) -> Index | slice:
        cases = self.episodes.sample.cases
        return slice(None) if len(cases) == len(self.sample) else cases.get_indexer(self.sample.cases)

    def on_sample(self, values: Array) -> Array:
        """From values for each episode, or for each of the step's own cases."""
        return self.episodes.outcomes.by_case(values)[:, self._chosen]

    def by_case(self, order: Order | None) -> Array:
        """The five quantities of each case, as it was run."""
        outcomes = self.episodes.outcomes
        order = order if outcomes.has_unknowns else None
        return self._cached(("by case", order), lambda: self.on_sample(outcomes.imputed(order)))

    @cached_property
    def has_path(self) -> Mask:
        """The episodes that a what-if can change.

        It cannot change a step that did not run, a wrong route, or a step that merely passed on a case
        which another should hand to a person.
        """
        step = self.episodes
        passed_on = step.should_escalate & (step.first.right == 1) & (step.first.passed == 1)
        return np.asarray(~(step.skipped | step.attempts.misrouted[step.is_first] | passed_on))

    @cached_property
    def extremes(self) -> list[Path]:
        """The pseudo-observations: a clean episode, a miss, and what a check adds, the longest last."""
        step, most = self.episodes, self.episodes.max_attempts
        escalates = bool(step.attempts.escalates.all())
        paths = [Path((RIGHT,), ACCEPTED, escalates), Path((WRONG,), ACCEPTED, escalates)]
        for first in (RIGHT, WRONG) if step.has_check else ():
            paths.append(Path((first, *[WRONG] * (most - 1)), REJECTED, step.can_escalate))
            if most > 1:
                paths += [Path((first, last), ACCEPTED, escalates) for last in (WRONG, RIGHT)]
        if step.has_check and most > 2:
            paths.append(Path((*[WRONG] * (most - 1), RIGHT), ACCEPTED, escalates))
        return paths

    @cached_property
    def spend(self) -> Array:
        """In an average case, the calls and cost of each attempt. Cases that get a retry may cost more."""
        step = self.episodes
        stage, weights = step.number - 1, step.sample.weights[step.attempts.case] * ~step.attempts.skipped
        if not weights.any():  # No case reached it. Some unseen one may, for one call.
            return np.repeat([[1.0], [0.0]], step.max_attempts, axis=1)
        spent = np.array([step.attempts.calls, step.attempts.cost])
        at_stage, at_first, total = (
            sum_by(stage, values * weights, stage.max() + 1)
            for values in (spent, spent[:, step.is_first][:, step.episode], np.ones((1, len(stage))))
        )
        means = at_stage / total
        scaled = np.divide(at_stage * means[:, :1], at_first, out=means.copy(), where=at_first > 0)
        return np.asarray(scaled[:, np.minimum(np.arange(step.max_attempts), stage.max())])

    def as_run(self, paths: list[Path]) -> Array:
        """The five quantities of each of those paths."""
        outcomes = [path.outcome for path in paths]
        last = [min(len(path.grades), self.episodes.max_attempts) - 1 for path in paths]
        return np.vstack([np.eye(3)[:, outcomes], self.spend.cumsum(axis=1)[:, last]])

    @cached_property
    def pseudo_sizes(self) -> Array:
        """How expensive the calls of each of the `extremes` are, against those of an average case.

        Expensive cases carry most of the cost, so one with a rejection has the cost-weighted size.
        """
        step = self.episodes
        ran = step.is_first & ~step.attempts.skipped
        costs, weights = np.nan_to_num(step.attempts.cost[ran]), step.sample.weights[step.attempts.case[ran]]
        size = (weights @ costs**2) * weights.sum() / (weights @ costs) ** 2 if costs.any() else 1.0
        return np.array(
            [1.0 if path.attempts == ((path.grades[0], ACCEPTED),) else size for path in self.extremes]
        )

    @cached_property
    def pseudo(self) -> Array:
        """The quantities of the `extremes`. Where the step can be skipped, the clean one spends nothing."""
        pseudo = self.as_run(self.extremes)
        pseudo[COST] *= self.pseudo_sizes
        if self.episodes.skipped.any():
            pseudo[CALLS:, 0] = 0
        return pseudo

    @cached_property
    def has_fallback(self) -> bool:
        step = self.episodes
        return step.max_attempts > 1 and bool((step.attempts.arm == ARMS.index("fallback")).any())

    @property
    def retries(self) -> int:
        return self.episodes.max_attempts - 1 - self.has_fallback

    @cached_property
    def _taken(self) -> tuple[list[Path], Index, dict[int, Index]]:
        """The paths; each episode's kind; and by the grade given to ungraded attempts, each kind's paths."""
        step, rows = self.episodes, self.episodes.attempts
        grades = np.full((len(step), step.number.max()), _NOT_MADE, np.int8)
        grades[step.episode, step.number - 1] = np.nan_to_num(rows.right, nan=_UNKNOWN)
        passed = np.nan_to_num(step.passed, nan=_UNKNOWN).astype(np.int8)
        ending = [column[step.is_last] for column in (passed, rows.fatal, rows.escalates)]
        cannot_be_right = step.should_escalate if self.cannot_be_right is None else self.cannot_be_right
        kinds, kind = distinct(np.column_stack([grades, *ending, step.outcomes.is_unknown, cannot_be_right]))
        numbers, taken = {path: n for n, path in enumerate(self.extremes)}, {}
        for ungraded in (WRONG, RIGHT):
            paths = (
                _completed(facts, end, ungraded, step.max_attempts) for end in range(3) for facts in kinds
            )
            taken[ungraded] = np.reshape([numbers.setdefault(path, len(numbers)) for path in paths], (3, -1))
        return list(numbers), kind, taken

    @property
    def listed(self) -> list[Path]:
        """The `extremes`, and then all the others that were taken."""
        return self._taken[0]

    @cached_property
    def has_ungraded_rejections(self) -> bool:
        return not np.array_equal(self._taken[2][WRONG], self._taken[2][RIGHT])

    @cached_property
    def attempts(self) -> Array:
        """By attempt, first grade, grade, verdict and path: 1 where the path has such an attempt."""
        table = np.zeros((self.episodes.max_attempts, 2, 2, 3, len(self.listed)))
        for n, path in enumerate(self.listed):
            for stage, (grade, verdict) in enumerate(() if path.cannot_be_right else path.attempts):
                table[stage, path.grades[0], grade, verdict, n] = 1
        return table

    def shares(self, imputation: Imputation) -> Array:
        """By path and case, the share of the case's episodes that took the path."""
        return self._cached(("shares", imputation), lambda: self._shares(imputation))

    def _shares(self, imputation: Imputation) -> Array:
        step = self.episodes
        sums = self._taken_in(imputation, step.case, len(step.sample))
        return np.asarray((sums / np.bincount(step.case))[:, self._chosen])

    def by_episode(self, imputation: Imputation) -> Array:
        """By path and episode, the chance that it took the path."""
        return self._taken_in(imputation, np.arange(len(self.episodes)), len(self.episodes))

    def _taken_in(self, imputation: Imputation, groups: Index, count: int) -> Array:
        _, kind, taken = self._taken
        chances = np.where(self.has_path, self.episodes.outcomes.imputed(imputation.order)[:CALLS], 0.0)
        cells = taken[imputation.ungraded][:, kind] * count + groups
        sums = np.bincount(cells.ravel(), chances.ravel(), len(self.listed) * count)
        return np.asarray(sums.reshape(-1, count), dtype=float)
