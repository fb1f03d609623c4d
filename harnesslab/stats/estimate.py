"""A number with its interval."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from harnesslab.errors import InputError, require_count
from harnesslab.stats.display import Displayed

Unit = Literal["share", "difference", "correlation", "calls", "dollars"]


@dataclass(frozen=True)
class Precision:
    """How intervals are drawn."""

    level: float = 0.95
    draws: int = 3999
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0.5 <= self.level < 1:
            raise InputError(f"level must be from 0.5 to below 1, such as 0.95, not {self.level!r}.")
        require_count("draws", self.draws, round(2 / (1 - self.level)))
        require_count("seed", self.seed, 0)


@dataclass(frozen=True, repr=False, eq=False)
class Estimate(Displayed):
    """A `value` with the limits `low` and `high` of its interval, which are computed on first use.

    `value` is None where missing truth leaves only the limits. `count` of `total` is what was
    observed, where the quantity is a rate that can be counted.
    """

    value: float | None
    _limits: Callable[[], tuple[float, float]]
    method: str = "phantom bootstrap"
    level: float = 0.95
    unit: Unit = "share"
    count: int | None = None
    total: int | None = None

    @classmethod
    def exact(cls, value: float, unit: Unit = "share") -> "Estimate":
        return cls(value, lambda: (value, value), method="exact", unit=unit)

    @cached_property
    def _interval(self) -> tuple[float, float]:
        low, high = self._limits()
        return (low, high) if self.value is None else (min(low, self.value), max(high, self.value))

    @property
    def low(self) -> float:
        return self._interval[0]

    @property
    def high(self) -> float:
        return self._interval[1]

    @property
    def complement(self) -> "Estimate":
        """One minus a share."""
        value = None if self.value is None else 1 - self.value
        return Estimate(value, lambda: (1 - self.high, 1 - self.low), self.method, self.level)

    def excludes(self, value: float) -> bool:
        return not self.low - 1e-12 <= value <= self.high + 1e-12

    def to_dict(self) -> dict[str, Any]:
        counts = {} if self.total is None else {"count": self.count, "total": self.total}
        return {"value": self.value, "low": self.low, "high": self.high, **counts, "method": self.method}


def as_dict(estimate: Estimate | None) -> dict[str, Any] | None:
    return estimate.to_dict() if estimate else None
