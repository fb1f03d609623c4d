"""Intervals and tests that need no draws. SciPy is imported where it is used, since it loads slowly."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from harnesslab.stats.arrays import Array, Mask

_MOST_FOR_EXACT_SIGN_FLIP = 100_000
_FLIP_PRIOR = 0.25
"""The part of a case that is taken to flip outright, before any difference is seen."""


def clopper_pearson(hits: ArrayLike, misses: ArrayLike, level: float) -> Array:
    """The lower limit of a share (Clopper and Pearson, 1934). The upper is 1 minus that of the misses."""
    from scipy.special import betaincinv

    right = np.asarray(hits, dtype=float)
    return np.where(right > 0, betaincinv(right, np.asarray(misses, dtype=float) + 1, (1 - level) / 2), 0.0)


def paired_limits(differences: Array, counts: ArrayLike, level: float, weights: ArrayLike = 1.0) -> Array:
    """The limits for a mean of per-case differences from -1 to 1, each of which occurs `counts` times.

    Two pseudo-observations of the largest weight, at +s and -s, give it width when no case differs. Where
    cases differ by 0 or 1, s is 1 (Bonett and Price, 2012). Means over repeats or clusters differ by less,
    and s shrinks towards the larger ones as they add up. That rule's coverage is simulated, not proved.
    """
    scale = np.divide(weights, np.max(weights)) * np.ones_like(differences)
    total = np.sum(scale * counts, axis=-1) + 2
    centre = np.sum(scale * differences * counts, axis=-1) / total
    fourth, second = (np.sum(scale * differences**power * counts, axis=-1) + _FLIP_PRIOR for power in (4, 2))
    squares = np.sum((scale * (differences - centre[..., None])) ** 2 * counts, axis=-1)
    squares += 2 * fourth / second + 2 * centre**2
    reach = NormalDist().inv_cdf((1 + level) / 2) * np.sqrt(squares) / total
    return np.asarray(np.clip([centre - reach, centre + reach], -1, 1))


def evidence_against(share: float, hits: ArrayLike, misses: ArrayLike) -> Array:
    """The logarithm of how much better a Jeffreys mixture explains the counts than `share` does."""
    from scipy.special import betaln, xlog1py, xlogy

    right, wrong = np.asarray(hits, dtype=float), np.asarray(misses, dtype=float)
    mixture = betaln(right + 0.5, wrong + 0.5) - math.log(math.pi)
    return np.asarray(mixture - xlogy(right, share) - xlog1py(wrong, -share))


def is_above(share: float, hits: ArrayLike, misses: ArrayLike, level: float = 0.95) -> Mask:
    """Whether the beta-binomial confidence sequence (Robbins, 1970) lies wholly above `share`.

    It holds wherever a run stops, even if its results decided when. It also holds where a case adds a
    fraction, such as its mean over repeats, or adds nothing, as a right answer does to recall.
    """
    is_out = evidence_against(share, hits, misses) >= -math.log(1 - level)
    return np.asarray(is_out & (np.multiply(hits, 1 - share) > np.multiply(misses, share)))


def sequence_limit(hits: float, misses: float, level: float) -> float:
    """The confidence sequence's lower limit. The upper is 1 minus that of the misses."""
    from scipy.optimize import brentq

    def surplus(share: float) -> float:
        return float(evidence_against(share, hits, misses)) + math.log(1 - level)

    tiny = 1e-14
    if not is_above(tiny, hits, misses, level):
        return 0.0
    return float(brentq(surplus, tiny, hits / (hits + misses), xtol=tiny))


def discount(cases: int, level: float) -> float:
    """What a case of a stopped run counts for, so that a fixed-sample interval is as wide as the sequence.

    Examples
    --------
    >>> round(discount(100, 0.95), 2)
    0.35
    """
    boundary = math.log(math.pi * cases / 2) - 2 * math.log(1 - level)
    return NormalDist().inv_cdf((1 + level) / 2) ** 2 / boundary


def discounted(p: float, case_worth: float) -> float:
    """A fixed-sample p-value, where each case counts for only that much."""
    if case_worth == 1 or not 0 < p < 1:
        return p
    return math.erfc(-NormalDist().inv_cdf(p / 2) * math.sqrt(case_worth / 2))


def _log_choose(count: ArrayLike, chosen: ArrayLike) -> Array:
    from scipy.special import gammaln

    rest = np.subtract(count, chosen)
    return np.asarray(gammaln(np.add(count, 1)) - gammaln(np.add(chosen, 1)) - gammaln(rest + 1))


def fisher_above(hits: int, total: int, other_hits: int, other_total: int) -> float:
    """Fisher's one-sided exact test that the first share is above the other."""
    all_hits = hits + other_hits
    as_many = np.arange(hits, min(total, all_hits) + 1)
    ways = _log_choose(total, as_many) + _log_choose(other_total, all_hits - as_many)
    return min(1.0, float(np.exp(ways - _log_choose(total + other_total, all_hits)).sum()))


def sign_flip(differences: Array) -> float:
    """The two-sided chance of a sum this far from 0, if each case's whole number could have either sign.

    This is Fisher's randomisation test. With differences of 1 and -1 it is McNemar's exact test.

    Examples
    --------
    >>> round(sign_flip(np.ones(7)), 4)
    0.0156
    """
    sizes = np.abs(differences[differences != 0]).astype(int)
    unit = max(1, np.gcd.reduce(sizes))
    sizes, total = sizes // unit, abs(differences.sum()) / unit
    if sizes.sum() > _MOST_FOR_EXACT_SIGN_FLIP:
        return math.erfc(total / math.sqrt(2 * np.sum(sizes**2)))
    chances = np.ones(1)  # Of each sum of the positive differences, up to the one that was seen.
    smaller = round((sizes.sum() - total) / 2)
    for size, count in zip(*np.unique(sizes, return_counts=True), strict=True):
        binomial = np.exp(_log_choose(count, np.arange(count + 1)) - count * math.log(2))
        after = np.zeros(smaller + 1)
        for positives, chance in enumerate(binomial[: smaller // size + 1]):
            shifted = after[positives * size :][: len(chances)]
            shifted += chance * chances[: len(shifted)]
        chances = after
    return min(1.0, float(2 * chances.sum()))


def holm(p_values: list[float]) -> list[float]:
    """P-values adjusted for their number (Holm, 1979).

    Examples
    --------
    >>> holm([0.01, 0.04, 0.03])
    [0.03, 0.06, 0.06]
    """
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return [float(p) for p in np.minimum(adjusted, 1)]
