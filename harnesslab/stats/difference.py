"""One task's outcomes minus another's, with intervals."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from harnesslab.stats.chain import NAMES, OUTCOMES, UNITS, Chain
from harnesslab.stats.estimate import Estimate, as_dict
from harnesslab.stats.interval import OTHER, SIDES, Array, Side, leaning_draws, method, tail
from harnesslab.stats.outcomes import CALLS, CORRECT, COST, ESCALATED, SILENT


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


@dataclass(frozen=True, eq=False)
class Difference:
    """`second` minus `first`, for each of a task's quantities. It is None where one is unknown."""

    first: Chain
    second: Chain

    @cached_property
    def is_paired(self) -> bool:
        """Whether both rest on the same cases, with the same weights, and their number was fixed."""
        one, other, *more = *self.first.groups, *self.second.groups
        if more or not all(group.is_measured and not group.is_sequential for group in (one, other)):
            return False
        return one.cases.equals(other.cases) and np.allclose(one.weights, other.weights)

    def _limit(self, quantity: int, side: Side) -> float:
        one, other = (getattr(chain, NAMES[quantity]) for chain in (self.first, self.second))
        if "exact" in (one.method, other.method):  # A side on paper only shifts the other's interval.
            return float(getattr(other, side) - getattr(one, OTHER[side]))
        (first, first_blocks), (second, second_blocks) = (
            self.first.model(quantity),
            self.second.model(quantity),
        )
        ones, others, precision = first_blocks(OTHER[side]), second_blocks(side), self.second.precision
        if self.is_paired and quantity < CALLS:
            gains = second([others[0].rows]) - first([ones[0].rows])
            return float(paired_limits(gains, 1, precision.level, ones[0].weights)[SIDES.index(side)])
        # Independent draws, each with its own phantom.
        apart = replace(precision, seed=precision.seed + 1)
        draws = leaning_draws(second, others, side, precision) - leaning_draws(
            first, ones, OTHER[side], apart
        )
        return tail(draws, side, precision)

    def _estimate(self, quantity: int) -> Estimate:
        first, second = (getattr(chain, NAMES[quantity]).value for chain in (self.first, self.second))
        return Estimate(
            None if first is None or second is None else second - first,
            lambda: (self._limit(quantity, "low"), self._limit(quantity, "high")),
            method="paired"
            if self.is_paired and quantity < CALLS
            else method(self.first.is_sequential or self.second.is_sequential),
            level=self.second.precision.level,
            unit=UNITS.get(quantity, "difference"),
        )

    @cached_property
    def correct(self) -> Estimate:
        return self._estimate(CORRECT)

    @cached_property
    def silent_wrong(self) -> Estimate:
        return self._estimate(SILENT)

    @cached_property
    def escalated(self) -> Estimate:
        return self._estimate(ESCALATED)

    @cached_property
    def calls(self) -> Estimate:
        return self._estimate(CALLS)

    @cached_property
    def cost(self) -> Estimate | None:
        return self._estimate(COST) if self.first.cost and self.second.cost else None

    @cached_property
    def differing(self) -> list[str]:
        """The outcomes that differ beyond chance, corrected for looking at all three (Bonferroni)."""
        found = [name for name in OUTCOMES if getattr(self, name).excludes(0)]
        if not found or not (self.first.escalated.high or self.second.escalated.high):
            return found  # With no escalations, the other two outcomes are one test.
        strict = Difference(self.first.stricter(len(OUTCOMES)), self.second.stricter(len(OUTCOMES)))
        return [name for name in found if getattr(strict, name).excludes(0)]

    def to_dict(self) -> dict[str, Any]:
        return {name: as_dict(getattr(self, name)) for name in NAMES.values()}
