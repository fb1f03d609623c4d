"""One task's outcomes minus another's, with intervals."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from harnesslab.stats.chain import NAMES, UNITS, Chain
from harnesslab.stats.estimate import Estimate, as_dict
from harnesslab.stats.interval import Array, Side, leaning_draws, tail
from harnesslab.stats.outcomes import CALLS, CORRECT, COST, ESCALATED, SILENT

_OTHER: dict[Side, Side] = {"low": "high", "high": "low"}


def paired_limits(differences: Array, level: float) -> tuple[float, float]:
    """The interval for a mean of per-case differences from -1 to 1.

    Two imaginary cases, at +1 and -1, give it width when no case differs.
    """
    count = len(differences) + 2
    centre = float(differences.sum()) / count
    error = (((float(differences @ differences) + 2) / count - centre**2) / count) ** 0.5
    reach = NormalDist().inv_cdf((1 + level) / 2) * error
    return max(-1.0, centre - reach), min(1.0, centre + reach)


@dataclass(frozen=True, eq=False)
class Difference:
    """`second` minus `first`, for each of a task's quantities. It is None where one is unknown."""

    first: Chain
    second: Chain

    @cached_property
    def is_paired(self) -> bool:
        """Whether both rest on the same, unweighted cases."""
        groups = [*self.first.groups, *self.second.groups]
        alike = all(group.is_measured and not np.ptp(group.weights) for group in groups)
        return len(groups) == 2 and alike and groups[0].cases.equals(groups[1].cases)

    def _limit(self, quantity: int, side: Side) -> float:
        (first, first_blocks), (second, second_blocks) = (
            self.first.model(quantity),
            self.second.model(quantity),
        )
        ones, others, precision = first_blocks(_OTHER[side]), second_blocks(side), self.second.precision
        if self.is_paired and quantity < CALLS:
            return paired_limits(second([others[0].rows]) - first([ones[0].rows]), precision.level)[
                side == "high"
            ]
        # Independent draws, each with its own phantom.
        apart = replace(precision, seed=precision.seed + 1)
        draws = leaning_draws(second, others, side, precision) - leaning_draws(
            first, ones, _OTHER[side], apart
        )
        return tail(draws, side, precision)

    def _estimate(self, quantity: int) -> Estimate:
        first, second = (getattr(chain, NAMES[quantity]).value for chain in (self.first, self.second))
        return Estimate(
            None if first is None or second is None else second - first,
            lambda: (self._limit(quantity, "low"), self._limit(quantity, "high")),
            method="paired" if self.is_paired and quantity < CALLS else "phantom bootstrap",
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

    def to_dict(self) -> dict[str, Any]:
        return {name: as_dict(getattr(self, name)) for name in NAMES.values()}
