"""Rates of one step: the share of some episodes in which something happened."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from harnesslab.stats.arrays import Array, Index, Mask, ratio
from harnesslab.stats.columns import Columns
from harnesslab.stats.episodes import Episodes, NthAttempt
from harnesslab.stats.estimate import (
    OPPOSITE,
    Estimate,
    Side,
    Statistic,
    Weights,
    estimate,
    exact_share_limits,
)
from harnesslab.stats.outcomes import Outcomes
from harnesslab.stats.sample import Precision

HIT_OR_MISS = [[1, 0, 0], [1, 1, 0]]
"""The pseudo-observations of a share, as numerators and then denominators: a hit, a miss, and a case that the
share does not cover, such as a right answer for recall. The last matters only in a labelled sample."""


@dataclass(frozen=True)
class Share:
    """How often `event` happens where `given` holds. Both are 1, 0 or NaN for each episode.

    `needs_rejection` says of a hit, and of a miss, whether only a rejected episode can be one.
    """

    event: Array
    given: Array
    needs_rejection: tuple[bool, bool] = (False, False)

    @classmethod
    def of_all(cls, event: Array) -> "Share":
        return cls(event, np.ones(len(event)))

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
        return np.array([hit, hit | miss], dtype=float)


def after_catch(first: NthAttempt, retry: NthAttempt) -> Share:
    """The retries that are right, of those that follow a wrong first attempt."""
    return Share(retry.right, np.where(retry.made, 1 - first.right, 0.0), (True, True))


def lacks_grades(first: NthAttempt, retry: NthAttempt) -> bool:
    """Logs tend to grade a retry only if it passed, so the graded ones are no sample of them all."""
    return bool((retry.made & (first.right == 0) & np.isnan(retry.right) & ~retry.errored).any())


def rate(step: Episodes, share: Share, precision: Precision, *, bounds_only: bool = False) -> Estimate | None:
    """The share with its interval, or None if no episode is known to meet its condition."""
    if not (share.given == 1).any():
        return None
    return share_of(step.outcomes, share, precision, parts=step.parts, bounds_only=bounds_only)


def share_of(
    entries: Outcomes,
    share: Share,
    precision: Precision,
    *,
    parts: Index | None = None,
    bounds_only: bool = False,
) -> Estimate:
    """A share of episodes or of whole tasks. `parts` are those of production's mix, by case."""
    sample = entries.sample

    def by_case(side: Side | None) -> Array:
        counts = entries.by_case(share.columns(side))
        if side is None and (share.given == 1).all():
            # Each case counts once however many of its repeats were graded, and each part keeps its weight.
            counts = np.nan_to_num(ratio(counts, counts[1]))
            if parts is not None:
                whole, graded = (
                    np.bincount(parts, sample.weights * cases)[parts] for cases in (1, counts[1])
                )
                counts = counts * ratio(whole.astype(float), graded.astype(float))
        return counts

    @cache
    def columns(side: Side | None) -> Columns:
        return Columns(sample, by_case(side), HIT_OR_MISS, (*share.needs_rejection, False))

    def statistic(weights: Weights) -> Array:
        if bounds_only and weights.side is None:
            return np.full(1, np.nan)
        return ratio(*weights.mean(columns(weights.side)))

    result = estimate(
        statistic, [sample], precision, "share", lambda: exact_share_limits(sample, by_case, precision.level)
    )
    return replace(result, count=share.counts[0], total=share.counts[1])


def gap(step: Episodes, second: Share, first: Share, *, bounds_only: bool = False) -> Statistic:
    """A share of second attempts minus a share of first ones, on the same cases."""

    @cache
    def columns(side: Side | None) -> Columns:
        counts = np.vstack([second.columns(side), first.columns(OPPOSITE[side])])
        # A clean first attempt; then a failed one, with a retry that fails or works.
        pseudo = np.transpose([[0, 0, 1, 1], [0, 1, 0, 1], [1, 1, 0, 1]])
        return Columns(step.sample, step.outcomes.by_case(counts), pseudo)

    def statistic(weights: Weights) -> Array:
        if bounds_only and weights.side is None:
            return np.full(1, np.nan)
        means = weights.mean(columns(weights.side))
        return ratio(*means[:2]) - ratio(*means[2:])

    return statistic
