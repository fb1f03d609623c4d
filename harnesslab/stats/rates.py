"""Rates of one step: the share of some episodes in which something happened."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate, Precision
from harnesslab.stats.interval import Array, Block, Side, limits
from harnesslab.stats.outcomes import CORRECT, ESCALATED, SILENT, Mask


@dataclass(frozen=True)
class Share:
    """How often `event` happens where `given` holds. Both are 1, 0 or NaN for each episode."""

    event: Array
    given: Array

    @property
    def known(self) -> Mask:
        return np.asarray((self.given == 1) & ~np.isnan(self.event))

    def columns(self, side: Side | None) -> Array:
        """Numerator and denominator. For a limit, what is unknown counts against the other side."""
        hit, miss = (self.known & (self.event == value) for value in (1, 0))
        if side == "low":
            miss = (self.given != 0) & (self.event != 1)
        if side == "high":
            hit = (self.given != 0) & (self.event != 0)
        return np.column_stack([hit, hit | miss]).astype(float)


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

    def blocks(side: Side) -> list[Block]:
        return [Block(episodes.by_case(share.columns(side)), np.array([[1.0, 1], [0, 1]]), episodes.weights)]

    return Estimate(
        float(hits / total) if total and not bounds_only else None,
        lambda: limits(lambda means: means[0][..., 0] / means[0][..., 1], blocks, precision),
        level=precision.level,
        count=int((share.event[share.known] == 1).sum()),
        total=int(share.known.sum()),
    )


def gap(episodes: Episodes, one: Share, other: Share, precision: Precision) -> tuple[float, float]:
    """The interval for one share minus another, on the same cases."""

    def blocks(side: Side) -> list[Block]:
        columns = np.column_stack([one.columns(side), other.columns("high" if side == "low" else "low")])
        # A clean first attempt; then a failed one, with a retry that fails or works.
        phantoms = np.array([[0.0, 0, 1, 1], [0, 1, 0, 1], [1, 1, 0, 1]])
        return [Block(episodes.by_case(columns), phantoms, episodes.weights)]

    def difference(means: Sequence[Array]) -> Array:
        return means[0][..., 0] / means[0][..., 1] - means[0][..., 2] / means[0][..., 3]

    return limits(difference, blocks, precision)


MOST_REPEATS = 100


def over_repeats(episodes: Episodes, precision: Precision, *, every: bool) -> dict[int, Estimate]:
    """pass^k if `every` one of k episodes of a case must be correct, or pass@k if any one will do.

    For x correct of R repeats these are C(x,k)/C(R,k) and 1 - C(R-x,k)/C(R,k).
    """
    repeats = np.bincount(episodes.case)
    most = min(int(repeats.min()), MOST_REPEATS)
    position = np.arange(len(episodes.case)) - (np.cumsum(repeats) - repeats)[episodes.case]

    @cache
    def table(side: Side | None) -> Array:
        """Column k: the mean, over all sets of k repeats, of the product of their chances."""
        lean = {"low": (SILENT, ESCALATED, CORRECT), "high": (CORRECT, SILENT, ESCALATED), None: None}[side]
        chance = episodes.leaning(lean)[:, CORRECT]
        chance = chance if every else 1 - chance
        means, k = np.eye(1, most + 1).repeat(len(repeats), axis=0), np.arange(1, most + 1)
        order = np.argsort(position, kind="stable")
        for n, chosen in enumerate(np.split(order, np.cumsum(np.bincount(position))[:-1]), start=1):
            case = episodes.case[chosen]
            means[case, 1:] = ((n - k) * means[case, 1:] + k * chance[chosen, None] * means[case, :-1]) / n
        return np.round(means if every else 1 - means, 12)

    def estimate(k: int) -> Estimate:
        def blocks(side: Side) -> list[Block]:
            return [Block(table(side)[:, k : k + 1], np.array([[1.0], [0.0]]), episodes.weights)]

        value = float(np.average(table(None)[:, k], weights=episodes.weights))
        interval = lambda: limits(lambda means: means[0][..., 0], blocks, precision)  # noqa: E731
        return Estimate(None if np.isnan(value) else value, interval, level=precision.level)

    return {k: estimate(k) for k in range(1, most + 1)}
