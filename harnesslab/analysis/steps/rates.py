"""Rates of one step: the share of some episodes in which something happened."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harnesslab.stats.episodes import Episodes, Turn
from harnesslab.stats.estimate import Estimate, Precision
from harnesslab.stats.interval import OTHER, Array, Block, Side, limits, method, p_beyond_zero, share_limits
from harnesslab.stats.outcomes import Mask

HIT_OR_MISS = [[1, 1], [0, 1]]
"""The phantoms of a share."""


@dataclass(frozen=True)
class Share:
    """How often `event` happens where `given` holds. Both are 1, 0 or NaN for each episode.

    `needs_rejection` says of a hit, and of a miss, whether only a rejected episode can be one.
    """

    event: Array
    given: Array
    needs_rejection: tuple[bool, bool] = (False, False)

    @property
    def known(self) -> Mask:
        return np.asarray((self.given == 1) & ~np.isnan(self.event))

    @property
    def counts(self) -> tuple[int, int]:
        """The hits, and the episodes that they are out of."""
        return int((self.event[self.known] == 1).sum()), int(self.known.sum())

    def columns(self, side: Side | None) -> Array:
        """Numerator and denominator. For a limit, what is unknown counts against the other side."""
        hit, miss = (self.known & (self.event == value) for value in (1, 0))
        if side == "low":
            miss = (self.given != 0) & (self.event != 1)
        if side == "high":
            hit = (self.given != 0) & (self.event != 0)
        return np.column_stack([hit, hit | miss]).astype(float)


def after_catch(first: Turn, retry: Turn) -> Share:
    """The retries that are right, of those that follow a wrong first attempt."""
    return Share(retry.right, np.where(retry.made, 1 - first.right, 0.0), (True, True))


def lacks_grades(first: Turn, retry: Turn) -> bool:
    """Logs tend to grade a retry only if it passed, so the graded ones are no sample of them all."""
    return bool((retry.made & (first.right == 0) & np.isnan(retry.right) & ~retry.lost).any())


def rate(
    episodes: Episodes, share: Share, precision: Precision, *, bounds_only: bool = False
) -> Estimate | None:
    """The share with its interval, or None if no episode is known to meet its condition."""
    if not (share.given == 1).any():
        return None
    rows = episodes.by_case(share.columns(None))
    if (share.given == 1).all():  # Each case counts once, however many of its repeats were graded.
        rows = np.divide(rows, rows[:, 1:], out=np.zeros_like(rows), where=rows[:, 1:] > 0)
        if (parts := episodes.parts) is not None:  # And each part keeps its weight.
            whole, graded = (np.bincount(parts, episodes.weights * one)[parts] for one in (1, rows[:, 1]))
            rows = rows * (whole / np.where(graded > 0, graded, np.nan))[:, None]
    hits, total = episodes.weights @ rows
    count, known = share.counts
    # A stratum's labels may overstate how many of its cases meet the condition at all.
    kinds = np.vstack([HIT_OR_MISS, *[(0, 0)] * (episodes.strata is not None)])
    return Estimate(
        float(hits / total) if total > 0 and not bounds_only else None,
        lambda: share_limits(
            lambda side: episodes.block(share.columns(side), kinds, (*share.needs_rejection, False)),
            precision,
        ),
        method(episodes.is_sequential),
        precision.level,
        count=count,
        total=known,
    )


def _difference(means: Sequence[Array]) -> Array:
    return means[0][..., 0] / means[0][..., 1] - means[0][..., 2] / means[0][..., 3]


@dataclass(frozen=True)
class Gap:
    """A share of retries minus a share of first attempts, on the same cases."""

    episodes: Episodes
    retry: Share
    first: Share
    precision: Precision

    def _blocks(self, side: Side | None) -> list[Block]:
        columns = np.column_stack([self.retry.columns(side), self.first.columns(side and OTHER[side])])
        # A clean first attempt; then a failed one, with a retry that fails or works.
        return [self.episodes.block(columns, [[0, 0, 1, 1], [0, 1, 0, 1], [1, 1, 0, 1]])]

    def estimate(self, *, bounds_only: bool = False) -> Estimate:
        means = self._blocks(None)[0].mean
        return Estimate(
            float(_difference([means])) if means[1] and means[3] and not bounds_only else None,
            lambda: limits(_difference, self._blocks, self.precision),
            method(self.episodes.is_sequential),
            self.precision.level,
            "difference",
        )

    def p_below_zero(self) -> float:
        return p_beyond_zero(_difference, self._blocks("high"), "high", self.precision)
