"""How many cases a paired comparison needs, by simulating the interval that it will get."""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from harnesslab.errors import InputError
from harnesslab.stats.arrays import Array
from harnesslab.stats.exact import paired_limits

MOST_CASES = 100_000_000
SIMULATIONS = 20_000


def fewest(is_enough: Callable[[int], bool]) -> int:
    low, high = 0, 1
    while not is_enough(high):
        if high > MOST_CASES:
            raise InputError(f"That would take more than {MOST_CASES:,} cases.")
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high


def paired_cases(differences: Array, chances: Array, power: float, level: float) -> int:
    """The cases that show a gain with chance `power`, if a case has each difference with that chance."""
    from scipy.special import bdtr

    def is_enough(cases: int) -> bool:
        counts = np.random.default_rng(0).multinomial(cases, chances, SIMULATIONS)
        is_shown = paired_limits(differences, counts, level)[0] > 0
        if not (differences % 1).any():  # McNemar's test has to agree.
            is_shown &= 2 * bdtr(counts @ (differences < 0), counts @ (differences != 0), 0.5) < 1 - level
        return bool(np.mean(is_shown) >= power)

    return fewest(is_enough)


def cases_for_differences(differences: Array, level: float) -> int | None:
    """The cases on which a gain like this one, case by case, is found 80% of the time. None for no gain."""
    if differences.mean() < 1e-3 * differences.std() + 1e-12:
        return None
    values, counts = np.unique(differences.round(12), return_counts=True)
    if len(values) > 20:
        low = paired_limits(differences, 1, level)[0]
        return cases_by_scaling(len(differences), differences.mean(), low, level)
    return paired_cases(values, counts / counts.sum(), 0.8, level)


def cases_by_scaling(cases: int, gain: float, low: float, level: float) -> int | None:
    """The same from a gain and its lower limit, whose distance shrinks with the root of the cases."""
    if gain <= 1e-10:
        return None
    z = NormalDist().inv_cdf
    needed = cases * ((gain - low) / gain * (1 + z(0.8) / z((1 + level) / 2))) ** 2
    return math.ceil(needed) if needed <= MOST_CASES else None
