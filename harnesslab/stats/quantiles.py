"""A quantile's interval, from those of the shares below each value (Woodruff, 1952)."""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import cache

import numpy as np

from harnesslab.stats.arrays import Array
from harnesslab.stats.estimate import Estimate


def quantile_of(values: Array, share: float, at_most: Callable[[float], Estimate], level: float) -> Estimate:
    """The least of the `values` that this share of all is within. `at_most` estimates the share within one.

    For independent cases the limits are the exact ones from order statistics. The upper one is infinite if
    too few cases rule out that it lies beyond them all, and the lower one is then 0 for the same reason.
    """
    steps, within = np.unique(values).tolist(), cache(at_most)

    def first(reading: Callable[[Estimate], float]) -> float:
        place = bisect_left(steps, True, key=lambda value: reading(within(value)) >= share - 1e-12)
        return float(steps[place]) if place < len(steps) else math.inf

    def limits() -> tuple[float, float]:
        low = 0.0 if within(-1.0).high >= share else first(lambda estimate: estimate.high)
        return min(low, steps[-1]), first(lambda estimate: estimate.low)

    value = first(lambda estimate: estimate.value or 0)
    return Estimate(value if value < math.inf else None, limits, "order statistics", level, "seconds")


def change_in(before: Estimate, after: Estimate) -> Estimate:
    """With limits from those of both, as if they were independent (Zou and Donner, 2008)."""
    if before.value is None or after.value is None:
        extremes = after.low - before.high, after.high - before.low
        return Estimate(None, lambda: extremes, after.method, after.level, after.unit)
    old, new = before.value, after.value

    def limits() -> tuple[float, float]:
        return (
            new - old - math.hypot(new - after.low, before.high - old),
            new - old + math.hypot(after.high - new, old - before.low),
        )

    return Estimate(new - old, limits, after.method, after.level, after.unit)
