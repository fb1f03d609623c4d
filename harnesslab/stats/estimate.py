"""From a statistic to its value and interval. This is the only code that makes a bootstrap interval.

The interval is a Bayesian bootstrap over cases (Rubin, 1981) with one pseudo-observation: an imaginary
case of the kind that moves the limit most, so that 30 of 30 still has width. For one yes-or-no rate it is
the Clopper-Pearson interval. Beyond that its coverage is simulated, not proved: see docs/methods.md.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from typing import Any, Literal, TypeVar

import numpy as np

from harnesslab.stats import exact
from harnesslab.stats.arrays import Array
from harnesslab.stats.columns import Columns
from harnesslab.stats.pseudo import Candidates
from harnesslab.stats.sample import Precision, Sample
from harnesslab.views import formats
from harnesslab.views.formats import Unit

Side = Literal["low", "high"]
SIDES: tuple[Side, Side] = ("low", "high")
OPPOSITE: dict[Side | None, Side | None] = {"low": "high", "high": "low", None: None}
BOOTSTRAP, SEQUENCE, EXACT = "phantom bootstrap", "confidence sequence", "exact"
"""The names of the methods, as summaries store them."""
Option = TypeVar("Option")


@dataclass(frozen=True, repr=False, eq=False)
class Estimate:
    """A `value` with the limits `low` and `high` of its interval, which are computed on first use.

    `value` is None where missing truth leaves only the limits. `count` of `total` is what was
    observed, where the quantity is a rate that can be counted.
    """

    value: float | None
    _limits: Callable[[], tuple[float, float]]
    method: str = BOOTSTRAP
    level: float = 0.95
    unit: Unit = "share"
    count: int | None = None
    total: int | None = None

    @classmethod
    def exact(cls, value: float, unit: Unit = "share") -> "Estimate":
        return cls(value, lambda: (value, value), EXACT, unit=unit)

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

    def times(self, factor: float) -> "Estimate":
        def limits() -> tuple[float, float]:
            low, high = sorted((factor * self.low, factor * self.high))
            return low, high

        return replace(self, value=None if self.value is None else factor * self.value, _limits=limits)

    def within(self, least: float, most: float) -> "Estimate":
        return replace(self, _limits=lambda: (max(self.low, least), min(self.high, most)))

    def settled(self) -> "Estimate":
        """With its limits computed, so that it no longer keeps the cases in memory."""
        interval = self._interval
        return replace(self, _limits=lambda: interval)

    def excludes(self, value: float) -> bool:
        return not self.low - 1e-12 <= value <= self.high + 1e-12

    def to_dict(self) -> dict[str, Any]:
        counts = {} if self.total is None else {"count": self.count, "total": self.total}
        low, high = (None if np.isinf(limit) else limit for limit in self._interval)  # JSON has no infinity.
        return {"value": self.value, "low": low, "high": high, **counts, "method": self.method}

    def __repr__(self) -> str:
        return formats.full(self)

    def _repr_html_(self) -> str:
        return f'<span class="tex2jax_ignore mathjax_ignore">{escape(repr(self))}</span>'


def as_dict(estimate: Estimate | None) -> dict[str, Any] | None:
    return estimate.to_dict() if estimate else None


@dataclass
class Weights:
    """What a statistic is given. It returns one number for each weighting of the cases.

    Attributes
    ----------
    mean
        `mean(columns)` gives each column's mean, with the weightings along the last axis.
    side
        The limit that is being computed, or None for the value.
    name
        Equal for equal weightings, so that a statistic can keep what it worked out. Random draws have none.
    """

    mean: Callable[[Columns], Array]
    side: Side | None
    name: Hashable = None
    chosen: dict[Hashable, Any] = field(default_factory=dict)
    offered: dict[Hashable, Sequence[Any]] = field(default_factory=dict)

    def assume(self, question: Hashable, options: Sequence[Option]) -> Option:
        """An answer to what the data leaves open, such as how a timed-out attempt would have ended.

        The statistic is tried with each of the options, and each limit gets the least favourable one.
        """
        self.offered[question] = options
        answer: Option = self.chosen.get(question, options[0])
        return answer


Statistic = Callable[[Weights], Array]


def _columns_used(statistic: Statistic, side: Side | None) -> list[Columns]:
    """Those that the statistic takes a mean of."""
    used: dict[Columns, None] = {}

    def mean(columns: Columns) -> Array:
        used[columns] = None
        return columns.observed_mean()

    statistic(Weights(mean, side))
    return list(used)


def _least_favourable(
    statistic: Statistic, weights: Weights, signs: Sequence[int]
) -> list[tuple[dict[Hashable, Any], Array]]:
    """For each sign, the assumptions that make sign * statistic largest, settled one at a time; and that."""
    tried: dict[frozenset[Any], Array] = {frozenset(): statistic(weights)}
    answers = []
    for sign in signs:
        chosen: dict[Hashable, Any] = {}
        best = sign * tried[frozenset()]
        for question, options in weights.offered.items():
            for option in options[1:]:
                candidate = chosen | {question: option}
                if (key := frozenset(candidate.items())) not in tried:
                    tried[key] = statistic(replace(weights, chosen=candidate, offered={}))
                if np.max(sign * tried[key]) > np.max(best) + 1e-15:
                    chosen, best = candidate, sign * tried[key]
        answers.append((chosen, best))
    return answers


def _rounded(number: float) -> float:
    return 0.0 if abs(number) < 1e-12 else round(float(number), 14)


def bounds(statistic: Statistic, side: Side | None = None) -> tuple[float, float]:
    """The statistic on the observed cases, from the worst to the best case of what is assumed.

    It is NaN if an unknown outcome has nothing to be imputed from. With a `side`, those take extremes.
    """
    (_, least), (_, most) = _least_favourable(
        statistic, Weights(Columns.observed_mean, side, "observed"), (-1, 1)
    )
    return _rounded(-least[0]), _rounded(most[0])


def worst_and_best(statistic: Statistic) -> tuple[float, float]:
    """The `bounds`, which here are never NaN."""
    least, most = bounds(statistic)
    return bounds(statistic, "low") if np.isnan(least) else (least, most)


def draws(statistic: Statistic, side: Side, precision: Precision) -> Array:
    """Bootstrap draws for one limit, under the least favourable pseudo-observation and assumptions."""
    candidates = Candidates(_columns_used(statistic, side))
    trials = Weights(candidates.mean, side, (*candidates.spans, *candidates.twins))
    [(assumed, tried)] = _least_favourable(statistic, trials, [-1 if side == "low" else 1])
    added = candidates.chosen(tried)

    def mean(columns: Columns) -> Array:
        stream, weighing = candidates.stream[columns.family], columns.sample.weighing(precision)
        means = list(columns.stratum_means(precision))
        for stratum, drawn in enumerate(means):
            if pseudo := added.get((stream, stratum)):
                weight = weighing.pseudo[stratum] * (pseudo.twin.weight if pseudo.twin else 1)
                share = weight / (weight + weighing.total[stratum])
                means[stratum] = drawn + share * (pseudo.in_columns(columns) - drawn)
        return independent(columns.combined(means, precision), stream)

    return statistic(Weights(mean, side, chosen=assumed))


def independent(drawn: Array, shift: int) -> Array:
    """Draws that are independent of those with another shift, though they read the same table of weights."""
    return np.roll(drawn, shift, axis=-1) if shift else drawn


def quantile(drawn: Array, side: Side, precision: Precision) -> float:
    """The limit: of 3,999 draws at 95%, the 100th from that end."""
    rank = (len(drawn) + 1) * (1 - precision.level) / 2 - 1
    rank = round(max(rank, 0) if side == "low" else len(drawn) - 1 - max(rank, 0), 9)
    below, above = int(np.floor(rank)), int(np.ceil(rank))
    ordered = np.partition(drawn, (below, above))
    return _rounded(ordered[below] + (rank - below) * (ordered[above] - ordered[below]))


def limit(statistic: Statistic, side: Side, precision: Precision) -> float:
    return quantile(draws(statistic, side, precision), side, precision)


def p_beyond_zero(statistic: Statistic, side: Side, precision: Precision) -> float:
    """A one-sided p-value: the level at which that limit is 0. For where no exact test holds."""
    drawn = draws(statistic, side, precision)
    return float((1 + np.sum(drawn <= 0 if side == "low" else drawn >= 0)) / (1 + len(drawn)))


def estimate(
    statistic: Statistic,
    samples: Sequence[Sample],
    precision: Precision,
    unit: Unit = "share",
    exact_limits: Callable[[], tuple[float, float] | None] = lambda: None,
) -> Estimate:
    """The statistic's value, if the data settles it, and its interval. With no samples it is exact.

    Examples
    --------
    >>> import pandas as pd
    >>> sample = Sample(pd.RangeIndex(30), np.ones(30))
    >>> right = Columns(sample, np.ones((1, 30)), pseudo=[[1, 0]])
    >>> estimate(lambda weights: weights.mean(right)[0], [sample], Precision())
    100% (88% to 100%)
    """
    least, most = bounds(statistic)
    if not samples:
        return Estimate.exact(least, unit)

    def limits() -> tuple[float, float]:
        low, high = exact_limits() or (limit(statistic, side, precision) for side in SIDES)
        return float(np.fmin(low, least)), float(np.fmax(high, most))

    method = SEQUENCE if any(sample.is_sequential for sample in samples) else BOOTSTRAP
    return Estimate(least if most - least < 1e-10 else None, limits, method, precision.level, unit)


def exact_share_limits(
    sample: Sample, counts: Callable[[Side], Array], level: float
) -> tuple[float, float] | None:
    """The limits of a share where they are known exactly, so that draws would only add noise.

    `counts` gives, for each limit, each case's hits and what they are out of, from 0 to 1.
    """
    if sample.is_weighted or sample.strata or (sample.is_clustered and not sample.is_sequential):
        return None
    low, high = counts("low"), counts("high")
    if sample.is_clustered:  # The sequence holds if no cluster adds more than 1.
        low, high = (side / np.bincount(sample.cluster).max() for side in (low, high))
    if not sample.is_sequential and ((low % 1).any() or (high % 1).any()):
        return None
    lower = exact.sequence_limit if sample.is_sequential else exact.clopper_pearson
    (few, of_few), (many, of_many) = low.sum(axis=1), high.sum(axis=1)
    return float(lower(few, of_few - few, level)), 1 - float(lower(of_many - many, many, level))
