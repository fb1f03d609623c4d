"""The interval: a Bayesian bootstrap over cases, plus one phantom case.

The phantom is an imaginary case of the kind that moves the estimate most, so 30 of 30 still has
width. For one yes-or-no quantity this is the Clopper-Pearson interval. Beyond that its coverage is
simulated, not proved. docs/methods.md has the whole method.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from harnesslab.stats.estimate import Precision

Array = NDArray[np.float64]
Target = Callable[[Sequence[Array]], Array]
"""From each block's column means, in the last axis, to the quantity of interest."""
Side = Literal["low", "high"]

MOST_GROUPS = 600
_CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Block:
    """Cases that were sampled together: one row a case, holding its means over repeats.

    `phantoms` are the extreme rows that a case could have. The first of them is the clean one.
    """

    rows: Array
    phantoms: Array
    weights: Array

    @property
    def mean(self) -> Array:
        return np.asarray(self.weights @ self.rows / self.weights.sum())


def _patterns(rows: Array) -> NDArray[np.intp]:
    """A number for each distinct row, that does not depend on the order of rows."""
    order = np.lexsort(rows.T)
    ordered = rows[order]
    numbers = np.empty(len(rows), dtype=np.intp)
    numbers[order] = np.concatenate([[0], np.cumsum((ordered[1:] != ordered[:-1]).any(axis=1))])
    return numbers


def _groups(rows: Array) -> NDArray[np.intp]:
    """Identical rows; or if those are too many, as with costs, rows that are alike."""
    groups, bins = _patterns(rows), 256
    while groups.max() >= MOST_GROUPS:
        span = np.ptp(rows, axis=0)
        groups = _patterns(np.floor((rows - rows.min(axis=0)) / np.where(span > 0, span, 1) * bins * 0.999))
        bins //= 4
    return groups


def _resample(block: Block, draws: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draws of the block's means under Exp(1) weights, and of a phantom's share of the weight.

    The weights of n identical rows add up to one Gamma(n) draw, so the work does not grow with the
    number of cases. What differs within a group is drawn as one normal term with the same variance.
    """
    phantom = rng.standard_exponential((draws, 1)) * block.weights.max()
    rows = np.column_stack([block.rows * block.weights[:, None], block.weights])
    groups = _groups(rows)
    sizes = np.bincount(groups)
    centres = np.column_stack([np.bincount(groups, column) / sizes for column in rows.T])
    chunk = max(1, _CELLS_AT_ONCE // len(sizes))
    shapes = [(min(chunk, draws - start), len(sizes)) for start in range(0, draws, chunk)]
    sums = np.concatenate([rng.standard_gamma(sizes, shape) @ centres for shape in shapes])
    rest = rows - centres[groups]
    if np.abs(rest).max() > 1e-9 * np.abs(rows).max():
        sums += rng.multivariate_normal(np.zeros(rows.shape[1]), rest.T @ rest, draws, check_valid="ignore")
    means = np.clip(sums[:, :-1] / sums[:, -1:], block.rows.min(axis=0), block.rows.max(axis=0))
    return means, phantom / (phantom + sums[:, -1:])


def leaning_draws(target: Target, blocks: Sequence[Block], side: Side, precision: Precision) -> Array:
    """Draws of the target, with the phantom that pulls it furthest to one side.

    The candidates are one bad case in one block, and one clean case in every block.
    """

    def haunted(means: Sequence[Array], shares: Sequence[Array], plan: dict[int, int]) -> Array:
        return target(
            [
                mean + shares[j] * (blocks[j].phantoms[plan[j]] - mean) if j in plan else mean
                for j, mean in enumerate(means)
            ]
        )

    plans = [dict.fromkeys(range(len(blocks)), 0)]
    plans += [{j: kind} for j, block in enumerate(blocks) for kind in range(1, len(block.phantoms))]
    means = [block.mean for block in blocks]
    shares = [np.array(block.weights.max() / (block.weights.sum() + block.weights.max())) for block in blocks]
    with np.errstate(divide="ignore", invalid="ignore"):  # A ratio may have no denominator under one plan.
        moved = np.array([haunted(means, shares, plan) for plan in plans])
    plan = plans[np.nanargmin(moved) if side == "low" else np.nanargmax(moved)]
    drawn = [
        _resample(block, precision.draws, np.random.default_rng([precision.seed, j]))
        for j, block in enumerate(blocks)
    ]
    return haunted([mean for mean, _ in drawn], [share for _, share in drawn], plan)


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


SIDES: tuple[Side, Side] = ("low", "high")
