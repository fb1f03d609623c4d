"""The interval: a Bayesian bootstrap over cases, plus one phantom case.

The phantom is an imaginary case of the kind that moves the estimate most, so 30 of 30 still has
width. For one yes-or-no quantity this is the Clopper-Pearson interval. Beyond that its coverage is
simulated, not proved. docs/methods.md has the whole method.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harnesslab.stats import sequence
from harnesslab.stats.estimate import Precision

Array = NDArray[np.float64]
Target = Callable[[Sequence[Array]], Array]
"""From each block's column means, in the last axis, to the quantity of interest."""
Side = Literal["low", "high"]
SIDES: tuple[Side, Side] = ("low", "high")
OTHER: dict[Side, Side] = {"low": "high", "high": "low"}

MOST_GROUPS = 600
FEW_LABELS = 10
_CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True, eq=False)
class Strata:
    """For rows that are a sample of more cases, the stratum of each. Its weights add up to its cases.

    A phantom that `needs_rejection` cannot be in a stratum other than those `with_rejections`.
    """

    names: NDArray[np.str_]
    with_rejections: frozenset[str]
    needs_rejection: Sequence[bool] = ()

    def allows(self, name: str, phantom: int) -> bool:
        return name in self.with_rejections or not (self.needs_rejection and self.needs_rejection[phantom])


@dataclass(frozen=True, eq=False)
class Block:
    """Cases that were sampled together: one row a case, holding its means over repeats.

    `phantoms` are the extreme rows that a case could have. The first of them is the clean one.
    `is_sequential` says that the results could decide how many cases there are. `counts` are the
    cases that each row stands for, if that is not 1. `nudge` is the cases that a phantom weighs
    while the worst one is looked for.
    """

    rows: Array
    phantoms: Array
    weights: Array
    is_sequential: bool = False
    counts: Array | float = 1.0
    strata: Strata | None = None
    nudge: float = 1.0
    _drawn: dict[tuple[Precision, int], Any] = field(default_factory=dict, init=False)

    @cached_property
    def mean(self) -> Array:
        weights = self.weights * self.counts
        return np.asarray(weights @ self.rows / weights.sum())

    @cached_property
    def _parts(self) -> list[tuple["Block", Array]]:
        """Each stratum, and how far its phantoms move the whole. The first moves most with a clean one."""
        assert self.strata is not None
        found = []
        for name in np.unique(self.strata.names):
            own = self.strata.names == name
            part = Block(self.rows[own], self.phantoms, self.weights[own])
            allowed = np.array([[self.strata.allows(name, n)] for n in range(len(self.phantoms))])
            found.append(
                (part, allowed * (part.nudged - part.mean) * part.weights.sum() / self.weights.sum())
            )
        return sorted(found, key=lambda one: -np.abs(one[1][0]).sum())

    @cached_property
    def nudged(self) -> Array:
        """The mean with each of the phantoms in turn, in each stratum in turn."""
        if self.strata is not None:
            return np.asarray(self.mean + np.vstack([shifts for _, shifts in self._parts]))
        weight = self.nudge * self.weights.max()
        share = weight / (np.sum(self.weights * self.counts) + weight)
        return np.asarray(self.mean + share * (self.phantoms - self.mean))

    def drawn(
        self, precision: Precision, stream: int, phantom: int | None, pulls: Array | None = None
    ) -> Array:
        """Draws of the mean, with that phantom if any. All quantities and both limits share the weights.

        `pulls` says how far each of the `nudged` means moves the target towards the limit.
        """
        if self.strata is not None:
            return self._drawn_by_stratum(precision, stream, phantom, pulls)
        if (precision, stream) not in self._drawn:
            self._drawn[precision, stream] = _resample(self, precision, stream)
        means, share = self._drawn[precision, stream]
        return np.asarray(means if phantom is None else means + share * (self.phantoms[phantom] - means))

    def _drawn_by_stratum(
        self, precision: Precision, stream: int, phantom: int | None, pulls: Array | None
    ) -> Array:
        """The strata's shares are drawn from all the cases, and their means from the rows.

        A few labels that happen to agree would have no spread, so such a stratum has a phantom of its own.
        """
        if (precision, stream) not in self._drawn:
            rng, sizes = (
                np.random.default_rng([precision.seed, stream]),
                [p.weights.sum() for p, _ in self._parts],
            )
            self._drawn[precision, stream] = rng.dirichlet(sizes, precision.draws).T[:, :, None]
        chosen = dict([divmod(phantom, len(self.phantoms))] if phantom is not None else [])
        for n, own in enumerate(() if pulls is None else pulls.reshape(-1, len(self.phantoms))):
            if len(self._parts[n][0].rows) < FEW_LABELS and own.max() > 0:
                chosen.setdefault(n, int(own.argmax()))
        means = [
            part.drawn(
                precision,
                1_000_000 * (n + 1) + stream,
                chosen[n] if n in chosen and shifts[chosen[n]].any() else None,
            )
            for n, (part, shifts) in enumerate(self._parts)
        ]
        return np.asarray(np.sum(self._drawn[precision, stream] * means, axis=0))


def patterns(rows: Array) -> NDArray[np.intp]:
    """A number for each distinct row, that does not depend on the order of rows."""
    order = np.lexsort(rows.T)
    ordered = rows[order]
    numbers = np.empty(len(rows), dtype=np.intp)
    numbers[order] = np.concatenate([[0], np.cumsum((ordered[1:] != ordered[:-1]).any(axis=1))])
    return numbers


def _groups(rows: Array) -> NDArray[np.intp]:
    """Identical rows; or if those are too many, as with costs, rows that are alike."""
    groups, bins = patterns(rows), 256
    while groups.max() >= MOST_GROUPS:
        span = np.ptp(rows, axis=0)
        groups = patterns(np.floor((rows - rows.min(axis=0)) / np.where(span > 0, span, 1) * bins * 0.999))
        bins //= 4
    return groups


def _resample(block: Block, precision: Precision, stream: int) -> tuple[Array, Array]:
    """Draws of the block's means under Exp(1) weights, and of a phantom's share of the weight.

    The weights of n identical rows add up to one Gamma(n) draw, so the work does not grow with the
    number of cases. What differs within a group is drawn as one normal term with the same variance.
    """
    rng, draws = np.random.default_rng([precision.seed, stream]), precision.draws
    counts = np.broadcast_to(block.counts, len(block.rows))
    worth = sequence.discount(int(counts.sum()), precision.level) if block.is_sequential else 1.0
    phantom = rng.standard_exponential((draws, 1)) * block.weights.max()
    rows = np.column_stack([block.rows * block.weights[:, None], block.weights])
    groups = _groups(rows)
    sizes = np.bincount(groups, counts)
    centres = np.column_stack([np.bincount(groups, column * counts) / sizes for column in rows.T])
    chunk = max(1, _CELLS_AT_ONCE // len(sizes))
    shapes = [(min(chunk, draws - start), len(sizes)) for start in range(0, draws, chunk)]
    sums = np.concatenate([rng.standard_gamma(worth * sizes, shape) @ centres for shape in shapes])
    rest = rows - centres[groups]
    if np.abs(rest).max() > 1e-9 * np.abs(rows).max():
        spread = worth * (rest.T * counts) @ rest
        sums += rng.multivariate_normal(np.zeros(len(spread)), spread, draws, check_valid="ignore")
    means = np.clip(sums[:, :-1] / sums[:, -1:], block.rows.min(axis=0), block.rows.max(axis=0))
    return means, phantom / (phantom + sums[:, -1:])


def nudges(blocks: Sequence[Block]) -> list[Array]:
    """The blocks' means with each candidate phantom: a clean case in every block, then a bad one in one."""
    count, tried, start = sum(len(block.nudged) - 1 for block in blocks), [], 1
    for block in blocks:
        means, end = np.repeat(block.mean[None], 1 + count, axis=0), start + len(block.nudged) - 1
        means[0], means[start:end], start = block.nudged[0], block.nudged[1:], end
        tried.append(means)
    return tried


def leaning_draws(target: Target, blocks: Sequence[Block], side: Side, precision: Precision) -> Array:
    """Draws of the target, with the phantom that pulls it furthest to one side."""
    plans = [(j, kind) for j, block in enumerate(blocks) for kind in range(1, len(block.nudged))]
    with np.errstate(divide="ignore", invalid="ignore"):  # A ratio may have no denominator under one plan.
        moved = target(nudges(blocks))
    best = int(np.nanargmin(moved) if side == "low" else np.nanargmax(moved))
    plan = dict([plans[best - 1]]) if best else dict.fromkeys(range(len(blocks)), 0)

    def pulls(j: int) -> Array | None:
        if blocks[j].strata is None:
            return None
        still = [np.repeat(block.mean[None], len(blocks[j].nudged), axis=0) for block in blocks]
        with np.errstate(divide="ignore", invalid="ignore"):
            change = target([*still[:j], blocks[j].nudged, *still[j + 1 :]]) - target(still)
        return np.nan_to_num(-change if side == "low" else change)

    return target([block.drawn(precision, j, plan.get(j), pulls(j)) for j, block in enumerate(blocks)])


def tail(draws: Array, side: Side, precision: Precision) -> float:
    outside = (1 - precision.level) / 2
    return float(np.quantile(draws, outside if side == "low" else 1 - outside, method="weibull"))


def limits(
    target: Target, blocks: Callable[[Side], Sequence[Block]], precision: Precision
) -> tuple[float, float]:
    """Both limits. `blocks` gives the data for each, since unknown outcomes lean to that side."""
    low, high = (
        tail(leaning_draws(target, blocks(side), side, precision), side, precision) for side in SIDES
    )
    return low, high


def p_beyond_zero(target: Target, blocks: Sequence[Block], side: Side, precision: Precision) -> float:
    """A one-sided p-value: the level at which that limit is 0. For where no exact test holds."""
    draws = leaning_draws(target, blocks, side, precision)
    return float((1 + np.sum(draws <= 0 if side == "low" else draws >= 0)) / (1 + len(draws)))


def clopper_pearson(hits: ArrayLike, misses: ArrayLike, level: float) -> Array:
    """The exact lower limit of a share. The upper one is 1 minus this, with hits and misses exchanged."""
    from scipy.special import betaincinv

    right = np.asarray(hits, dtype=float)
    return np.where(right > 0, betaincinv(right, np.asarray(misses, dtype=float) + 1, (1 - level) / 2), 0.0)


def paired_limits(differences: Array, counts: ArrayLike, level: float, weights: ArrayLike = 1.0) -> Array:
    """The limits for a mean of per-case differences from -1 to 1, each of which occurs `counts` times.

    Two imaginary cases of the largest weight, at +1 and -1, give it width when no case differs.
    """
    scale = np.divide(weights, np.max(weights)) * np.ones_like(differences)
    total = np.sum(scale * counts, axis=-1) + 2
    centre = np.sum(scale * differences * counts, axis=-1) / total
    squares = np.sum((scale * (differences - centre[..., None])) ** 2 * counts, axis=-1) + 2 + 2 * centre**2
    reach = NormalDist().inv_cdf((1 + level) / 2) * np.sqrt(squares) / total
    return np.asarray(np.clip([centre - reach, centre + reach], -1, 1))


def share_limits(block: Callable[[Side], Block], precision: Precision) -> tuple[float, float]:
    """Both limits of a share. Its block has two columns from 0 to 1: the hits, and what they are out of.

    Where each case is a plain yes or no, the draws would only add noise to limits that are known exactly.
    """
    blocks = {side: block(side) for side in SIDES}
    is_sequential, is_counted = (
        blocks["low"].is_sequential,
        not any((one.rows % 1).any() for one in blocks.values()),
    )
    if np.ptp(blocks["low"].weights) or blocks["low"].strata is not None or not (is_sequential or is_counted):
        return limits(
            lambda means: means[0][..., 0] / means[0][..., 1], lambda side: [blocks[side]], precision
        )
    lower = sequence.lower_limit if is_sequential else clopper_pearson
    (few, of_few), (many, of_many) = (blocks[side].rows.sum(axis=0) for side in SIDES)
    low, high = lower(few, of_few - few, precision.level), 1 - lower(of_many - many, many, precision.level)
    possible = blocks["low"].phantoms[:, 0]
    return max(float(low), float(possible.min())), min(float(high), float(possible.max()))


def method(is_sequential: bool) -> str:
    return "confidence sequence" if is_sequential else "phantom bootstrap"
