"""Intervals that hold wherever a run stops, even if its results decided when.

For a share this is Robbins's beta-binomial confidence sequence: the shares that a Jeffreys mixture
has not beaten by 1 / (1 - level). It also holds where a case adds a fraction, such as its mean over
repeats, or adds nothing, as a right answer does to recall.
"""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def evidence_against(share: float, hits: ArrayLike, misses: ArrayLike) -> NDArray[Any]:
    """The logarithm of how much better the mixture explains the counts than `share` does."""
    from scipy.special import betaln, xlog1py, xlogy

    right, wrong = np.asarray(hits, dtype=float), np.asarray(misses, dtype=float)
    mixture = betaln(right + 0.5, wrong + 0.5) - math.log(math.pi)
    return np.asarray(mixture - xlogy(right, share) - xlog1py(wrong, -share))


def is_above(share: float, hits: ArrayLike, misses: ArrayLike, level: float = 0.95) -> NDArray[np.bool_]:
    """Whether the whole sequence lies above `share`."""
    is_out = evidence_against(share, hits, misses) >= -math.log(1 - level)
    return np.asarray(is_out & (np.multiply(hits, 1 - share) > np.multiply(misses, share)))


def lower_limit(hits: float, misses: float, level: float) -> float:
    """The sequence's lower limit. The upper one is 1 minus this, with hits and misses exchanged."""
    from scipy.optimize import brentq

    tiny = 1e-14
    if not is_above(tiny, hits, misses, level):
        return 0.0
    return float(
        brentq(
            lambda share: float(evidence_against(share, hits, misses)) + math.log(1 - level),
            tiny,
            hits / (hits + misses),
            xtol=tiny,
        )
    )


def discount(cases: int, level: float) -> float:
    """What a case of a stopped run counts for, so that a fixed-sample interval is as wide as the sequence.

    Examples
    --------
    >>> round(discount(100, 0.95), 2)
    0.35
    """
    boundary = math.log(math.pi * cases / 2) - 2 * math.log(1 - level)
    return NormalDist().inv_cdf((1 + level) / 2) ** 2 / boundary


def after_stop(p: float, cases: int, level: float) -> float:
    """A fixed-sample p-value, with its evidence discounted in the same way."""
    if not 0 < p < 1:
        return p
    return math.erfc(-NormalDist().inv_cdf(p / 2) * math.sqrt(discount(cases, level) / 2))
