"""Rates of one step: the share of some episodes in which something happened."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harnesslab.stats.episodes import Episodes, Turn
from harnesslab.stats.estimate import Estimate, Precision
from harnesslab.stats.interval import OTHER, Array, Block, Side, limits, method, share_limits
from harnesslab.stats.outcomes import Mask

HIT_OR_MISS = [[1, 1], [0, 1]]
"""The phantoms of a share."""


@dataclass(frozen=True)
class Share:
    """How often `event` happens where `given` holds. Both are 1, 0 or NaN for each episode."""

    event: Array
    given: Array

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
    return Share(retry.right, np.where(retry.made, 1 - first.right, 0.0))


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
    hits, total = episodes.weights @ rows
    count, known = share.counts
    return Estimate(
        float(hits / total) if total and not bounds_only else None,
        lambda: share_limits(lambda side: episodes.block(share.columns(side), HIT_OR_MISS), precision),
        method(episodes.is_sequential),
        precision.level,
        count=count,
        total=known,
    )


def gap(episodes: Episodes, retry: Share, first: Share, precision: Precision) -> Estimate:
    """A share of retries minus a share of first attempts, on the same cases."""

    def blocks(side: Side | None) -> list[Block]:
        columns = np.column_stack([retry.columns(side), first.columns(side and OTHER[side])])
        # A clean first attempt; then a failed one, with a retry that fails or works.
        return [episodes.block(columns, [[0, 0, 1, 1], [0, 1, 0, 1], [1, 1, 0, 1]])]

    def difference(means: Sequence[Array]) -> Array:
        return means[0][..., 0] / means[0][..., 1] - means[0][..., 2] / means[0][..., 3]

    means = blocks(None)[0].mean
    return Estimate(
        float(difference([means])) if means[1] and means[3] else None,
        lambda: limits(difference, blocks, precision),
        method(episodes.is_sequential),
        precision.level,
        "difference",
    )
