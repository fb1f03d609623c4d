"""Exact tests, and the correction for making several."""

import numpy as np

from harnesslab.stats.interval import Array

_EXACT_UP_TO = 100_000


def fisher_above(hits: int, total: int, other_hits: int, other_total: int) -> float:
    """Fisher's one-sided test that the first share is above the other."""
    from scipy.stats import hypergeom

    if not (hits and other_total):
        return 1.0
    return float(hypergeom.sf(hits - 1, total + other_total, hits + other_hits, total))


def sign_flip(differences: Array) -> float:
    """The two-sided chance of a sum this far from 0, if each case's whole number could have either sign.

    With differences of 1 and -1 this is McNemar's exact test.

    Examples
    --------
    >>> round(sign_flip(np.ones(7)), 4)
    0.0156
    """
    from scipy.signal import convolve
    from scipy.stats import binom, norm

    sizes = np.abs(differences[differences != 0]).astype(int)
    unit = max(1, np.gcd.reduce(sizes))
    sizes, differences = sizes // unit, differences / unit
    if sizes.sum() > _EXACT_UP_TO:
        return float(2 * norm.sf(abs(differences.sum()) / np.sqrt(np.sum(sizes**2))))
    chances = np.ones(1)  # Of each sum of the positive differences.
    for size, count in zip(*np.unique(sizes, return_counts=True), strict=True):
        own = np.zeros(size * count + 1)
        own[::size] = binom.pmf(np.arange(count + 1), count, 0.5)
        chances = convolve(chances, own)
    smaller = round((sizes.sum() - abs(differences.sum())) / 2)
    return float(np.clip(2 * chances[: smaller + 1].sum(), 0, 1))


def holm(p_values: list[float]) -> list[float]:
    """P-values adjusted for their number, by Holm's method.

    Examples
    --------
    >>> holm([0.01, 0.04, 0.03])
    [0.03, 0.06, 0.06]
    """
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return [float(p) for p in np.minimum(adjusted, 1)]
