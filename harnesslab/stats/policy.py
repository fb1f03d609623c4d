"""How each path of a step would end after a change.

An episode keeps the attempts that it made. A changed check overturns a share of their verdicts, and
an attempt that the episode never made is borrowed from those that got as far from the same start.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harnesslab.stats.change import Change, closer
from harnesslab.stats.interval import Array
from harnesslab.stats.outcomes import CORRECT, ESCALATED, SILENT, Index
from harnesslab.stats.paths import ACCEPTED, FATAL, REJECTED, RIGHT, WRONG, Paths

HOPES = (CORRECT, SILENT, ESCALATED)
"""Every pool of attempts that is borrowed from gets an imaginary one, which heads for one of these."""
ONLY_IF_EMPTY = 1e-200
"""A weight for that attempt, at which it counts only in a pool with no other."""
_SECOND_CHOICE = 1e-20


def _moves(rate: Array, wanted: float | None, share: float) -> tuple[Array, Array]:
    """The share of misses that must become hits, and of hits that must become misses, to change a rate."""
    up = down = np.zeros_like(rate)
    if wanted is not None:
        up = np.clip((wanted - rate) / np.maximum(1 - rate, 1e-12), wanted == 1, 1)
        down = np.clip((rate - wanted) / np.maximum(rate, 1e-12), wanted == 0, 1)
    return closer(up, share), down * (1 - share)


def _scaled(pool: Array) -> Array:
    return np.asarray(pool / pool.sum(axis=(-2, -1), keepdims=True))


@dataclass(frozen=True, eq=False)
class Rerun:
    """`shares` holds the share of all episodes on each path, in its last axis.

    A *law* is the chance of each grade and verdict, in the last two axes.
    """

    paths: Paths
    change: Change
    shares: Array
    hope: int
    weight: float

    @cached_property
    def _starts(self) -> Index:
        """Each path's first grade. Two more paths stand for any episode that starts wrong, or right."""
        return np.array([*(path.grades[0] for path in self.paths.listed), WRONG, RIGHT])

    def _seen(self, stage: int) -> Array:
        """The attempts made at a stage, by the grade of their episode's first."""
        by_start = np.eye(2)[self._starts[:-2], :, None, None] * self.paths.attempts[stage, :, None]
        seen = np.tensordot(self.shares, by_start, 1)
        if stage:  # With no retry after a false alarm, those after a catch stand in.
            seen[..., RIGHT, :, :] += _SECOND_CHOICE * seen[..., WRONG, :, :]
        if 1 < stage <= self.paths.retries:  # And with no such retry, the one before it.
            seen += _SECOND_CHOICE * self._seen(stage - 1)
        return seen

    def _imagined(self, stage: int) -> Array:
        found = np.zeros((2, 2, 3))
        if stage:
            found[:, int(self.hope == CORRECT), REJECTED if self.hope == ESCALATED else ACCEPTED] = 1
        else:
            for grade, welcome in ((WRONG, SILENT), (RIGHT, CORRECT)):
                is_stopped = self.paths.step.has_check and self.hope != welcome
                found[grade, grade, REJECTED if is_stopped else ACCEPTED] = 1
        return found

    def _pool(self, stage: int) -> Array:
        return _scaled(self._seen(stage) + self.weight * self._imagined(stage))

    def _measured(self, stage: int) -> Array:
        own = np.concatenate([self.paths.attempts[stage], np.zeros((2, 2, 3))])
        is_borrowed = 1 - own.sum(axis=(1, 2), keepdims=True)
        return np.asarray(own + is_borrowed * self._pool(stage)[..., self._starts, :, :])

    def _assumed(self, accuracy: float) -> Array:
        """An attempt of that accuracy, checked as first attempts are."""
        pool = self._pool(0)
        return np.asarray(pool[..., [RIGHT], :, :] * accuracy + pool[..., [WRONG], :, :] * (1 - accuracy))

    def _never_run(self) -> Array:
        """A retry beyond those measured: at best like the last of them, and at worst never right."""
        if not (last := self.paths.retries):
            return self._imagined(1)[self._starts]
        pool = self._seen(last) + self.weight * self._imagined(last)
        pool[..., RIGHT, :] *= self.hope == CORRECT
        return _scaled(pool)[..., self._starts, :, :]

    def _stages(self) -> Iterator[tuple[Array, Array]]:
        """For each attempt of the changed policy, its law on each path, and its calls and cost."""
        paths, change = self.paths, self.change
        yield self._measured(0), paths.spend[0]
        for stage in range(1, 1 + (paths.retries if change.retries is None else change.retries)):
            if change.retry_accuracy is not None:
                law = self._assumed(change.retry_accuracy)
            else:
                law = self._measured(stage) if stage <= paths.retries else self._never_run()
            yield law, paths.spend[min(stage, paths.retries)]
        if change.fallback is None and paths.has_fallback:
            yield self._measured(paths.retries + 1), paths.spend[-1]
        elif change.fallback is not None and change.fallback is not False:
            cost = np.nan if change.fallback_cost is None else change.fallback_cost
            yield self._assumed(change.fallback), np.array([paths.spend[0, 0], cost])

    def table(self) -> Array:
        """The outcome vector of each path."""
        change, first = self.change, np.tensordot(self.shares, self.paths.attempts[0], 1)
        starts = first.sum(axis=-1)
        rejected = first[..., REJECTED:].sum(axis=-1) / np.maximum(starts, 1e-300)
        stricter, laxer = (
            np.stack(pair, axis=-1)[..., None, :]
            for pair in zip(
                _moves(rejected[..., WRONG], change.recall, change.misses_caught),
                _moves(rejected[..., RIGHT], change.false_alarm, 0),
                strict=True,
            )
        )
        waiting = np.ones((*self.shares.shape[:-1], len(self._starts), 1))
        accepted, stopped, spent = np.zeros((3, *waiting.shape[:-1], 2))
        for law, spend in self._stages():
            spent += waiting * spend
            passed, turned_down, fatal = (waiting * law[..., one] for one in (ACCEPTED, REJECTED, FATAL))
            accepted += passed * (1 - stricter) + (turned_down + fatal) * laxer
            stopped += fatal * (1 - laxer)
            left = passed * stricter + turned_down * (1 - laxer)
            waiting = (left[..., WRONG] + left[..., RIGHT])[..., None]
        stopped += left
        listed = self.paths.listed
        escalates = np.array([path.escalates for path in (*listed, listed[0], listed[0])])
        accepted += stopped * ~escalates[:, None]
        escalated = (stopped[..., WRONG] + stopped[..., RIGHT]) * escalates
        table = np.concatenate([accepted[..., ::-1], escalated[..., None], spent], axis=-1)

        accuracy = starts[..., RIGHT] / (starts[..., WRONG] + starts[..., RIGHT])
        moved = np.stack(_moves(accuracy, change.accuracy, change.errors_removed), axis=-1)
        own, other = table[..., :-2, :], table[..., -1 - self._starts[:-2], :]
        return np.asarray(own + moved[..., self._starts[:-2], None] * (other - own))
