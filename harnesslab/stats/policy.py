"""What follows each verdict, and how a what-if changes that. No other code knows retries and fallbacks.

An episode keeps the attempts that it made. A changed check overturns a share of their verdicts, and an
attempt that the episode never made fares like those of the episodes that got as far from the same start.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from harnesslab.stats.arrays import CALLS, CORRECT, COST, ESCALATED, SILENT, Array
from harnesslab.stats.cache import Cache
from harnesslab.stats.change import Change, towards_one
from harnesslab.stats.paths import ACCEPTED, FATAL, REJECTED, RIGHT, WRONG, Imputation, Path, Paths
from harnesslab.stats.sample import Precision

FLAT_COST = 5
"""A sixth quantity: the given cost of a fallback, which does not grow with the size of the case."""
OUTLOOKS = (CORRECT, SILENT, ESCALATED)
"""Each pool of attempts that stands in for unmade ones gets a pseudo-observation with one of these ends."""
ONLY_IF_EMPTY = 1e-200
"""A weight for that pseudo-observation, at which it counts only in a pool with no other attempt."""
_SECOND_CHOICE = 1e-20
_CERTAIN = np.eye(6).reshape(2, 3, 2, 3, 1)
"""By grade and verdict, the chances of an attempt that is known to have had them."""
_UNCHANGED = np.zeros((2, 1))
_MISLED = 2
"""In place of a first grade: the episode was handed a mistake, so that all its attempts are wrong."""


class Stage(NamedTuple):
    """One attempt that a policy allows.

    Attributes
    ----------
    chances
        By the episode's first grade: the chance of each grade and verdict, in each draw.
    spend
        Its calls, cost and flat cost.
    measured
        Which of an episode's own attempts takes its place, if the episode made that one.
    """

    chances: Array
    spend: Sequence[float]
    measured: int | None = None


class Start(NamedTuple):
    """An episode as the policy meets it: its first grade, and the grade and verdict of its own attempts."""

    grade: int
    escalates: bool
    attempts: tuple[tuple[int, int], ...] = ()


def endings(
    stages: Sequence[Stage],
    starts: Sequence[Start],
    quantities: Sequence[int],
    newly_rejected: Array = _UNCHANGED,
    newly_accepted: Array = _UNCHANGED,
) -> list[Array]:
    """For each start, those quantities in each draw, worked out from the last attempt back.

    `newly_rejected` and `newly_accepted` are the shares of verdicts that are overturned, by grade.
    """
    unit = np.eye(6)[list(quantities)]
    delivered = unit[:, [SILENT, CORRECT]]  # By the grade of the output that goes on.
    escalated = unit[:, [ESCALATED]]
    later: dict[Start, Array] = {}
    for stage in reversed(stages):
        spend = np.array([0, 0, 0, *stage.spend])[list(quantities), None]
        by_rest: dict[tuple[Any, ...], Array] = {}
        for start in dict.fromkeys(starts):
            made = () if stage.measured is None else start.attempts[stage.measured : stage.measured + 1]
            after = later.get(start)
            if (key := (made or start.grade, start.escalates, id(after))) not in by_rest:
                chances = _CERTAIN[made[0]] if made else stage.chances[start.grade]
                passed, rejected, fatal = chances[:, ACCEPTED], chances[:, REJECTED], chances[:, FATAL]
                if newly_rejected is not _UNCHANGED:
                    stands = 1 - newly_accepted
                    passed, rejected, fatal = (
                        passed * (1 - newly_rejected) + (rejected + fatal) * newly_accepted,
                        passed * newly_rejected + rejected * stands,
                        fatal * stands,
                    )
                stopped = fatal + rejected if after is None else fatal
                if start.escalates:
                    ending = spend + delivered @ passed + escalated * (stopped[WRONG] + stopped[RIGHT])
                else:
                    ending = spend + delivered @ (passed + stopped)
                if after is not None and rejected.any():
                    ending = ending + (rejected[WRONG] + rejected[RIGHT]) * after
                by_rest[key] = ending
            later[start] = by_rest[key]
    return [later[start] for start in starts]


def _moves(rate: Array, wanted: float | None, share: float) -> tuple[Array, Array]:
    """The share of misses that must become hits, and of hits that must become misses, to change a rate."""
    if wanted is None:
        return np.full(1, share), np.zeros(1)
    up = np.clip((wanted - rate) / np.maximum(1 - rate, 1e-12), wanted == 1, 1)
    down = np.clip((rate - wanted) / np.maximum(rate, 1e-12), wanted == 0, 1)
    return towards_one(up, share), down * (1 - share)


def _normalised(pool: Array) -> Array:
    return np.asarray(pool * (1 / pool.sum(axis=(1, 2), keepdims=True)))


def _with_misled(stage: Stage, first: Stage) -> Stage:
    """Their attempts meet the check as the stage's wrong ones do, or else as wrong first attempts do."""
    verdicts = stage.chances[WRONG, WRONG] + _SECOND_CHOICE * first.chances[WRONG, WRONG]
    misled = _normalised(np.array([[verdicts, 0 * verdicts]]))
    return stage._replace(
        chances=np.concatenate([np.broadcast_to(stage.chances, (2, *misled.shape[1:])), misled])
    )


@dataclass(frozen=True, eq=False)
class ChangedStep:
    """A measured step under a change. The rates of its `paths` may be `applied_to` other episodes of it."""

    paths: Paths
    change: Change
    applied_to: Paths | None = None
    _cached: Cache = field(default_factory=Cache, init=False)

    @property
    def _listed(self) -> list[Path]:
        return (self.applied_to or self.paths).listed

    @cached_property
    def as_run(self) -> Array:
        """By quantity and path, with no change."""
        return np.vstack([self.paths.as_run(self._listed), np.zeros(len(self._listed))])

    @cached_property
    def _starts(self) -> list[Start]:
        """Each path; and then any episode that starts wrong, and any that starts right."""
        starts = [
            Start(
                _MISLED if self.applied_to and path.cannot_be_right else path.grades[0],
                path.escalates,
                path.attempts,
            )
            for path in self._listed
        ]
        return [*starts, Start(WRONG, starts[0].escalates), Start(RIGHT, starts[0].escalates)]

    def _pseudo(self, stage: int, outlook: int) -> Array:
        attempt = np.zeros((2, 2, 3, 1))
        if stage:
            attempt[:, int(outlook == CORRECT), REJECTED if outlook == ESCALATED else ACCEPTED] = 1
        else:
            for grade, if_accepted in ((WRONG, SILENT), (RIGHT, CORRECT)):
                is_rejected = self.paths.episodes.has_check and outlook != if_accepted
                attempt[grade, grade, REJECTED if is_rejected else ACCEPTED] = 1
        return attempt

    def _pools(self, shares: Array, outlook: int, weight: float) -> list[Array]:
        """For each stage, the attempts that were made there, by their episode's first grade."""
        attempts = self.paths.attempts
        seen = (attempts.reshape(-1, len(shares)) @ shares).reshape(*attempts.shape[:-1], -1)
        for stage in range(1, len(seen)):
            # With no retry after a false alarm, those after a catch stand in; with none, the retry before.
            seen[stage, RIGHT] += _SECOND_CHOICE * seen[stage, WRONG]
            if 1 < stage <= self.paths.retries:
                seen[stage] += _SECOND_CHOICE * seen[stage - 1]
        return [pool + weight * self._pseudo(stage, outlook) for stage, pool in enumerate(seen)]

    def _stages(self, pools: list[Array], outlook: int) -> Iterator[Stage]:
        paths, change, first = self.paths, self.change, _normalised(pools[0])

        def assumed(accuracy: float) -> Array:
            """An attempt of that accuracy, checked as first attempts are."""
            chances = first[RIGHT] * accuracy + first[WRONG] * (1 - accuracy)
            return np.broadcast_to(chances, first.shape)

        def measured(stage: int) -> Stage:
            return Stage(_normalised(pools[stage]) if stage else first, [*paths.spend[:, stage], 0], stage)

        def never_run() -> Array:
            """At best like the last retry that was run, and at worst never right."""
            if not paths.retries:
                return self._pseudo(1, outlook)
            return _normalised(pools[paths.retries] * np.array([1, outlook == CORRECT])[:, None, None])

        yield measured(0)
        for stage in range(1, 1 + (paths.retries if change.retries is None else change.retries)):
            spend = [*paths.spend[:, min(stage, paths.retries)], 0]
            if change.retry_accuracy is not None:
                yield Stage(assumed(change.retry_accuracy), spend)
            else:
                yield measured(stage) if stage <= paths.retries else Stage(never_run(), spend)
        if change.fallback is None and paths.has_fallback:
            yield measured(paths.retries + 1)
        elif change.fallback is not None and change.fallback is not False:
            yield Stage(assumed(change.fallback), [paths.spend[0, 0], 0, change.fallback_cost or 0])

    def quantities_for(self, of_task: Sequence[int]) -> list[int]:
        """Those of the step that bear on these quantities of the task."""
        has_flat_cost = COST in of_task and self.change.fallback_cost
        return [*of_task, ESCALATED, FLAT_COST] if has_flat_cost else [*of_task, ESCALATED]

    def table(self, shares: Array, outlook: int, weight: float, quantities: Sequence[int]) -> list[Array]:
        """For each path, those quantities in each draw of the paths' `shares`.

        A rate that is set, such as recall=0.9, is reached from each draw's own rate. `weight` is the share
        that a pool's pseudo-observation counts for.
        """
        change, starts = self.change, self._starts
        first = (self.paths.attempts[0].sum(axis=0).reshape(6, -1) @ shares).reshape(2, 3, -1)
        by_grade = first.sum(axis=1)
        overturned: list[Array] = []
        if change.changes_check:
            rejected = first[:, REJECTED:].sum(axis=1) / np.maximum(by_grade, 1e-300)
            moves = zip(
                _moves(rejected[WRONG], change.recall, change.misses_caught),
                _moves(rejected[RIGHT], change.false_alarm, 0),
                strict=True,
            )
            overturned = [np.array(np.broadcast_arrays(*pair)) for pair in moves]
        stages = list(self._stages(self._pools(shares, outlook, weight), outlook))
        if self.applied_to:
            stages = [_with_misled(stage, stages[0]) for stage in stages]
        *table, began_wrong, began_right = endings(stages, starts, quantities, *overturned)
        if not change.changes_accuracy:
            return table
        # That share of the episodes that began wrong fare like those that began right, or the reverse.
        moved = _moves(
            by_grade[RIGHT] / np.maximum(by_grade.sum(axis=0), 1e-300), change.accuracy, change.errors_removed
        )
        other = began_right, began_wrong
        for n, path in enumerate(self._listed):
            if (share := moved[path.grades[0]]).any() and not path.cannot_be_right:
                table[n] = table[n] + share * (other[path.grades[0]] - table[n])
        return table

    def drawn(
        self, shares: Array, outlook: int, quantities: Sequence[int], precision: Precision
    ) -> list[Array]:
        """The `table` for a limit, in which a pool's pseudo-observation counts as one case."""
        sample = self.paths.sample
        one_case = sample.unseen_weight / sample.weights.sum() / sample.case_worth(precision.level)
        return self.table(shares, outlook, one_case, quantities)

    def observed(self, imputation: Imputation, outlook: int | None = None) -> Array:
        """By quantity and path, at the measured rates. With no `outlook`, the mean of all three."""
        if outlook is None:
            return np.asarray(np.mean([self.observed(imputation, each) for each in OUTLOOKS], axis=0))

        def make() -> Array:
            shares = self.paths.sample.mean(self.paths.shares(imputation))[:, None]
            return np.hstack(self.table(shares, outlook, ONLY_IF_EMPTY, range(6)))

        return self._cached((imputation, outlook), make)

    def size(self, imputation: Imputation) -> Array:
        """For each case, its calls and its cost against those of an average case on the same paths."""
        usual = self.as_run[CALLS:FLAT_COST] @ self.paths.shares(imputation)
        spent = self.paths.by_case(imputation.order)[CALLS:]
        return np.asarray(np.divide(spent, usual, out=np.ones_like(usual), where=usual > 0))

    def by_case(self, imputation: Imputation, outlook: int | None = None) -> Array:
        """The five quantities of each case after the change, at the measured rates."""
        moved = (self.observed(imputation, outlook) - self.as_run) @ self.paths.shares(imputation)
        moved[CALLS:FLAT_COST] *= self.size(imputation)
        moved[COST] += moved[FLAT_COST]
        return np.asarray(self.paths.by_case(imputation.order) + moved[:FLAT_COST])

    def then(self, later: Change) -> "ChangedStep":
        both = self.change.then(later)
        is_as_run = both == Change(retries=self.paths.retries)
        return replace(self, change=Change() if is_as_run else both)
