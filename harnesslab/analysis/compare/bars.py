"""One bar of a gate, and whether a range clears it."""

import math
from dataclasses import dataclass
from typing import Literal

from harnesslab.stats.estimate import Estimate
from harnesslab.views.formats import (
    OUTCOME_NAMES,
    capitalised,
    dollars,
    number,
)

Status = Literal["met", "missed", "undecided"]

_LABELS = OUTCOME_NAMES | {"cost": "model cost a task", "p95": "latency, p95", "total": "total cost a task"}
_WHY_UNKNOWN = {
    "cost": "The cost of some model calls is not known. Give the model a price.",
    "total": "Some model calls have a price and some have none, so the change in cost is not known.",
    "p95": "No latency is known: that takes whole tasks with the column seconds.",
}


@dataclass(frozen=True)
class Bar:
    """A limit on a figure or on its change: a floor for correct tasks, and a ceiling for all else."""

    outcome: Literal["correct", "silent_wrong", "escalated", "cost", "p95", "total"]
    estimate: Estimate | None
    limit: float
    is_change: bool = False

    @property
    def _margins(self) -> list[float]:
        """The least and the most by which its range is on the good side of 0."""
        ends = (self.estimate.low, self.estimate.high) if self.estimate else (-math.inf, math.inf)
        return sorted(end if self.outcome == "correct" else -end for end in ends)

    @property
    def status(self) -> Status:
        """A change that is clearly for the worse is missed, however small."""
        (least, most), needed = self._margins, self.limit if self.outcome == "correct" else -self.limit
        if most < (0 if self.is_change else needed) - 1e-12:
            return "missed"
        return "met" if least >= needed - 1e-12 else "undecided"

    @property
    def label(self) -> str:
        return f"Change in {_LABELS[self.outcome]}" if self.is_change else capitalised(_LABELS[self.outcome])

    def _shown(self, amount: float) -> str:
        if self.outcome in ("cost", "total"):
            return dollars(amount)
        return (
            f"{amount:g} s"
            if self.outcome == "p95"
            else f"{100 * amount:g}{' points' if self.is_change else '%'}"
        )

    @property
    def requirement(self) -> str:
        is_floor, size = self.outcome == "correct", self._shown(abs(self.limit))
        if self.is_change:
            return f"no clear {'fall' if is_floor else 'rise'}, and at most {size}"
        return f"at {'least' if is_floor else 'most'} {size}"

    @property
    def doubt(self) -> str:
        """For an undecided bar, how bad it could be."""
        if self.estimate is None:
            return _WHY_UNKNOWN[self.outcome]
        if math.isinf(worst := self._margins[0]):
            return "An upper limit on the p95 latency takes 72 cases, and more if some have errors."
        name, size = capitalised(_LABELS[self.outcome]), number(self.estimate, abs(worst)).lstrip("+")
        if not self.is_change:
            return f"{name} could be as {'low' if self.outcome == 'correct' else 'high'} as {size}."
        unit, move = (
            "" if self.outcome == "total" else " points",
            "fall" if self.outcome == "correct" else "rise",
        )
        return f"{name}: a {move} of up to {size}{unit} could have been missed."
