"""How cases were drawn, and the random weights of the Bayesian bootstrap (Rubin, 1981)."""

from bisect import bisect
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from harnesslab.errors import InputError, require_count
from harnesslab.stats import exact
from harnesslab.stats.arrays import Array, Index, Mask, sum_by

MOST_UNITS = 1000
"""More cases or clusters than this are dealt at random into this many groups, with one weight each."""
MOST_DRAWS = 10_000_000
_DRAWS_AT_ONCE = 4000


@dataclass(frozen=True)
class Precision:
    """The coverage of intervals, and the number and seed of the draws behind them."""

    level: float = 0.95
    draws: int = 3999
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0.5 <= self.level < 1:
            raise InputError(f"level must be from 0.5 to below 1, such as 0.95, not {self.level!r}.")
        require_count("draws", self.draws, round(2 / (1 - self.level)))
        require_count("seed", self.seed, 0)
        if self.draws > MOST_DRAWS:
            raise InputError(f"draws can be at most {MOST_DRAWS:,}, not {self.draws:,}.")

    def corrected_for(self, tests: int) -> "Precision":
        """For intervals that hold for that many tests at once (Bonferroni)."""
        outside = (1 - self.level) / tests
        return Precision(1 - outside, max(self.draws, round(20 / outside)), self.seed)


class Strata(NamedTuple):
    """Those of a labelled sample: each case's, and the names of those in which any case had a rejection."""

    names: Sequence[str]
    of_case: Index
    with_rejections: frozenset[str]


class Twin(NamedTuple):
    """A pseudo-observation that is like an observed case or cluster, on both sides of a comparison."""

    stratum: int
    unit: int
    weight: float


@lru_cache(4)
def _random_weights(seed: int, chunk: int, units: int, draws: int, shape: float) -> Array:
    """Every sample reads its weights from this one table, so they are drawn once for all statistics."""
    return np.random.default_rng([seed, chunk]).standard_gamma(shape, (units, draws))


@dataclass(frozen=True, eq=False)
class Sample:
    """Cases that were drawn together.

    Attributes
    ----------
    cases
        Their ids, sorted.
    weights
        How many cases of the population each stands for.
    is_sequential
        Whether the results could decide how many cases there are.
    copy
        Tells apart unrelated samples that happen to have the same ids.
    union
        For samples that overlap, all their cases. A case then has the same random weight in each.
    clusters
        Each case's, by name. The cases of a cluster were drawn together, and so get one random weight.
    should_escalate
        Which cases should end with a person, if any is marked so.
    """

    cases: pd.Index
    weights: Array
    strata: Strata | None = None
    is_sequential: bool = False
    copy: int = 0
    union: "Sample | None" = None
    clusters: pd.Index | None = None
    should_escalate: Mask | None = None

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def key(self) -> Hashable:
        """Samples with the same key get the same weights in every draw, so their statistics are paired."""
        if self.is_sequential:  # Each run chose its own size.
            return self
        if self.union:
            return self.union.key
        arrays = (self.weights.round(9), self._stratum, self.cluster)
        return self.copy, hash((*self.cases.tolist(), *(array.tobytes() for array in arrays)))

    @cached_property
    def is_weighted(self) -> bool:
        return bool(np.ptp(self.weights))

    @cached_property
    def cluster(self) -> Index:
        """Each case's cluster, by number. A case with none is a cluster by itself."""
        if self.clusters is None:
            return np.arange(len(self))
        codes = pd.factorize(self.clusters)[0]
        return pd.factorize(np.where(codes < 0, -1 - np.arange(len(self)), codes))[0]

    @cached_property
    def cluster_weights(self) -> Array:
        return np.bincount(self.cluster, self.weights).astype(float)

    @cached_property
    def is_clustered(self) -> bool:
        return self.clusters is not None and len(self.cluster_weights) < len(self)

    @property
    def is_simple(self) -> bool:
        """Whether the cases are independent and count alike, as exact methods need."""
        return not (self.is_weighted or self.is_clustered)

    def by_cluster(self, values: Array) -> Array:
        """From values by case, each cluster's mean."""
        if not self.is_clustered:
            return values
        return np.bincount(self.cluster, values * self.weights) / self.cluster_weights

    @cached_property
    def unseen_weight(self) -> float:
        """That of a pseudo-observation: of the heaviest case, or of the cluster around an average case."""
        totals = self.cluster_weights
        return max(float(self.weights.max()), float(totals @ totals / totals.sum()))

    def subset(self, kept: Mask) -> "Sample":
        """Some of the cases. The strata's sizes are not known for a subset."""
        should = None if self.should_escalate is None else self.should_escalate[kept]
        return replace(
            self,
            cases=self.cases[kept],
            weights=self.weights[kept],
            strata=None,
            union=None,
            clusters=None if self.clusters is None else self.clusters[kept],
            should_escalate=should if should is not None and should.any() else None,
        )

    def with_clusters_of(self, others: Iterable["Sample"]) -> "Sample":
        """With the clusters that any of the others gives its cases."""
        clusters = self.clusters
        for other in others:
            if other.clusters is None or other.clusters is clusters:
                continue
            given = pd.Index(pd.Series(other.clusters, other.cases).reindex(self.cases))
            if (
                clusters is not None
                and (differs := clusters.notna() & given.notna() & (clusters != given)).any()
            ):
                raise InputError(
                    f"Case {self.cases[differs][0]!r} is in two clusters, {clusters[differs][0]!r} and "
                    f"{given[differs][0]!r}. A case can be in only one."
                )
            clusters = given if clusters is None else clusters.where(clusters.notna(), given)
        return self if clusters is self.clusters else replace(self, clusters=clusters, strata=None)

    def with_facts_of(self, others: Sequence["Sample"]) -> "Sample":
        """With their clusters, and with the cases that any of them marks as ones to escalate."""
        sample = self.with_clusters_of(others)
        marked = [each.cases[each.should_escalate] for each in others if each.should_escalate is not None]
        if not marked:
            return sample
        should = self.cases.isin(marked[0].append(marked[1:]))
        return replace(sample, should_escalate=should if should.any() else None)

    def mean(self, values: Array) -> Array:
        return np.asarray(values @ self.weights / self.weights.sum())

    def case_worth(self, level: float) -> float:
        """What one case counts for. It is less than 1 in a run that could stop early."""
        return exact.discount(len(self.cluster_weights), level) if self.is_sequential else 1.0

    @cached_property
    def _stratum(self) -> Index:
        return self.strata.of_case if self.strata else np.zeros(len(self), np.intp)

    @cached_property
    def stratum_sizes(self) -> Index:
        return np.bincount(self._stratum)

    @cached_property
    def _units(self) -> tuple[Index | None, list[slice]]:
        """The unit that each case takes its weight from, unless it is its own; and each stratum's units."""
        if self.union:
            (unit, spans), place = self.union._units, self.union.cases.get_indexer(self.cases)
            return place if unit is None else unit[place], spans
        if self.is_clustered:
            count = len(self.cluster_weights)
            unit = np.random.default_rng(0).permutation(count) % MOST_UNITS
            return unit[self.cluster], [slice(0, min(count, MOST_UNITS))]
        if not self.strata and len(self) <= MOST_UNITS:
            return None, [slice(0, len(self))]
        unit, spans, start = np.empty(len(self), np.intp), [], 0
        for stratum, size in enumerate(self.stratum_sizes):
            count = min(size, max(50, MOST_UNITS // len(self.stratum_sizes)))
            unit[self._stratum == stratum] = start + np.random.default_rng(0).permutation(size) % count
            spans.append(slice(start, start := start + count))
        return unit, spans

    def unit_totals(self, values: Array) -> Array:
        unit, spans = self._units
        weighted = values * self.weights if self.is_weighted or self.weights[0] != 1 else values
        return weighted if unit is None else sum_by(unit, weighted, spans[-1].stop)

    @cached_property
    def unit_weights(self) -> Array:
        return self.unit_totals(np.ones((1, len(self))))

    def most_expensive(self, spending: Array) -> list[Twin]:
        """Twins of the top ten, since a change may spare the very top.

        They count up to double if the first is far above the tenth, since a long tail goes further.
        """
        means = np.nan_to_num(self.unit_totals(spending[None]) / np.maximum(self.unit_weights, 1e-300))[0]
        units, ends = np.argsort(-means, kind="stable")[:10], [span.stop for span in self._units[1]]
        weight = float(np.clip(means[units[0]] / max(2 * means[units[-1]], 1e-300), 1, 2))
        return [Twin(bisect(ends, unit), unit, weight) for unit in units.tolist()]

    def stratum_totals(self, unit_totals: Array, precision: Precision | None) -> Array:
        """By stratum, column and draw. With no `precision`, each unit has its observed weight."""
        _, spans = self._units
        if precision is None:
            return np.array([unit_totals[:, span].sum(axis=1, keepdims=True) for span in spans])
        units = 1 << max(5, int(spans[-1].stop - 1).bit_length())
        shape, chunks = self.case_worth(precision.level), []
        for chunk, start in enumerate(range(0, precision.draws, _DRAWS_AT_ONCE)):
            draws = min(_DRAWS_AT_ONCE, precision.draws - start)
            weights = _random_weights(precision.seed, chunk, units, draws, shape)
            chunks.append(np.array([unit_totals[:, span] @ weights[span] for span in spans]))
        return chunks[0] if len(chunks) == 1 else np.concatenate(chunks, axis=-1)

    @cached_property
    def _weighings(self) -> dict[Precision | None, "Weighing"]:
        return {}

    def weighing(self, precision: Precision | None) -> "Weighing":
        if precision not in self._weighings:
            totals, sizes = (self.stratum_totals(self.unit_weights, how)[:, 0] for how in (precision, None))
            pseudo = np.array([[self.weights[self._stratum == n].max()] for n in range(len(sizes))])
            if self.is_clustered:
                pseudo[:] = self.unseen_weight
            shares = sizes / sizes.sum()
            if precision:
                rng = np.random.default_rng([precision.seed, 0, 1])
                pseudo = pseudo * rng.standard_exponential(totals.shape)
                if self.strata:
                    shares = rng.dirichlet(sizes[:, 0], precision.draws).T
            self._weighings[precision] = Weighing(totals, pseudo, shares)
        return self._weighings[precision]


class Weighing(NamedTuple):
    """By stratum and draw: its cases' total weight, a pseudo-observation's, and its share of all cases."""

    total: Array
    pseudo: Array
    share: Array
