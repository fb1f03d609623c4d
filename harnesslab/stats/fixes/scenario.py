"""A task in which some steps are changed."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import product

import numpy as np

from harnesslab.stats import sequence
from harnesslab.stats.change import Change
from harnesslab.stats.estimate import Estimate, Precision
from harnesslab.stats.fixes.joint import Joint, Measure, family
from harnesslab.stats.flow import LEANS, UNITS, Chain, Group, Link
from harnesslab.stats.interval import Array, Side, patterns
from harnesslab.stats.outcomes import CALLS, CORRECT, COST, mean_by
from harnesslab.stats.paths import RIGHT, WRONG, Paths, Reading
from harnesslab.stats.policy import HOPES, ONLY_IF_EMPTY, Rerun

MANY_CASES, _SPENDING_BINS = 5000, 64
_LEANS = list(dict.fromkeys(lean for sides in LEANS.values() for lean in sides.values()))


@dataclass(frozen=True, eq=False)
class Changed:
    """A measured step, with a change that may be none."""

    paths: Paths
    change: Change = field(default_factory=Change)
    _tables: dict[tuple[Reading, int], Array] = field(default_factory=dict, init=False)
    _last: dict[str, "Changed"] = field(default_factory=dict, init=False)

    def then(self, change: Change) -> "Changed":
        """With a further change. The last one is kept, since sliders ask for it again and again."""
        if (key := repr(change)) not in self._last:  # A fallback of 0 and of False are equal otherwise.
            self._last.clear()
            both = self.change.then(change)
            if both == Change(retries=self.paths.retries):  # As it was run, so nothing has to be guessed.
                both = Change()
            self._last[key] = Changed(self.paths, both)
        return self._last[key]

    @cached_property
    def as_run(self) -> Array:
        """The outcome vector of each path, with no change."""
        return Rerun(self.paths, Change(), np.ones(len(self.paths.listed)), CORRECT, 1).table()

    def table(self, reading: Reading, hope: int | None) -> Array:
        """The same after the change, at the measured rates. With no `hope`, the mean of all three."""
        if not self.change:
            return self.as_run
        if hope is None:
            return np.asarray(np.mean([self.table(reading, one) for one in HOPES], axis=0))
        if (reading, hope) not in self._tables:
            shares = np.average(
                self.paths.shares(reading), axis=0, weights=self.paths.weights * self.paths.counts
            )
            self._tables[reading, hope] = Rerun(self.paths, self.change, shares, hope, ONLY_IF_EMPTY).table()
        return self._tables[reading, hope]

    def scale(self, vectors: Array, reading: Reading) -> Array:
        """For each case, how dear its own attempts were against an average case's; and 1 for the outcomes."""
        usual, found = self.paths.shares(reading) @ self.as_run[:, CALLS:], np.ones_like(vectors)
        np.divide(vectors[:, CALLS:], usual, out=found[:, CALLS:], where=usual > 0)
        return found

    @cached_property
    def _with_free_fallback(self) -> "Changed":
        return (
            Changed(self.paths, replace(self.change, fallback_cost=0)) if self.change.fallback_cost else self
        )

    def applied(self, vectors: Array, reading: Reading, hope: int | None) -> Array:
        """The cases' outcome vectors after the change. A fallback's given cost is the same for every case."""
        shares, free = self.paths.shares(reading), self._with_free_fallback.table(reading, hope)
        moved = shares @ (free - self.as_run) * self.scale(vectors, reading)
        return np.asarray(vectors + moved + shares @ (self.table(reading, hope) - free))

    def drawn(self, shares: Array, hope: int, level: float) -> Array:
        """The same at drawn rates, where the imaginary attempts weigh as much as a case."""
        paths = self.paths
        worth = sequence.discount(len(paths.cases), level) if paths.step.is_sequential else 1.0
        weight = paths.weights.max() / (paths.weights @ paths.counts) / worth
        return Rerun(paths, self.change, shares, hope, weight).table()


def _merged(group: Group, paths: Mapping[int, Paths]) -> tuple[Group, dict[int, Changed]]:
    """A group with its steps. In a large one, cases with the same paths and a like cost share a row."""
    own = {link.position: paths[link.position].on(group.cases, group.weights) for link in group.links}
    if len(group.cases) <= MANY_CASES:
        return group, {n: Changed(one) for n, one in own.items()}
    spent = np.nan_to_num(sum(link.vectors(None)[:, CALLS:] for link in group.links))
    ranks = [np.searchsorted(np.quantile(one, np.linspace(0, 1, _SPENDING_BINS)), one) for one in spent.T]
    kinds = [patterns(one.shares(Reading())) for one in own.values()]
    bins = patterns(np.column_stack([*kinds, *ranks, group.weights]))
    weights = mean_by(bins, group.weights[:, None], bins.max() + 1)[:, 0]

    def merged(link: Link) -> Link:
        return replace(link, vectors=cache(lambda lean: mean_by(bins, link.vectors(lean), len(weights))))

    steps = {n: Changed(one.on(group.cases, weights, bins)) for n, one in own.items()}
    return replace(group, links=list(map(merged, group.links)), weights=weights, strata=None), steps


@dataclass(frozen=True, eq=False)
class Scenario(Chain):
    """`groups` hold the measured steps as they were run, and `steps` what is changed about each."""

    steps: Mapping[int, Changed]

    @classmethod
    def of(cls, chain: Chain, paths: Mapping[int, Paths]) -> "Scenario":
        found = [_merged(group, paths) if group.is_measured else (group, {}) for group in chain.groups]
        steps = {n: step for _, own in found for n, step in own.items()}
        return cls([group for group, _ in found], chain.precision, steps)

    def counts(self, group: Group) -> Array:
        return self.steps[group.links[0].position].paths.counts if group.is_measured else np.ones(1)

    def changed(self, position: int, change: Change) -> "Scenario":
        return replace(self, steps={**self.steps, position: self.steps[position].then(change)})

    def is_changed(self, position: int) -> bool:
        return position in self.steps and bool(self.steps[position].change)

    def vectors(self, group: Group, reading: Reading, hope: int | None) -> list[Array]:
        """Each step's outcome vector on each of the group's cases."""
        found = [link.vectors(reading.lean) for link in group.links]
        for j, link in enumerate(group.links):
            if self.is_changed(link.position):
                found[j] = self.steps[link.position].applied(found[j], reading, hope)
        return found

    def readings(self, *, for_limits: bool) -> list[Reading]:
        """Ungraded rejections count as wrong in a value, unless rejections are hardly ever graded."""
        is_open = any(
            RIGHT in step.paths.taken and (for_limits or step.paths.step.first.is_graded_by_verdict)
            for step in self.steps.values()
            if step.change
        )
        has_unknowns = for_limits and any(step.paths.step.unresolved.any() for step in self.steps.values())
        leans = _LEANS if has_unknowns else [None]
        return [Reading(*one) for one in product(leans, (WRONG, RIGHT)[: 1 + is_open])]

    @cached_property
    def _means(self) -> dict[tuple[int, Reading, int], list[Array]]:
        return {}

    def at(self, quantity: int, reading: Reading, hope: int) -> Array:
        """The quantity at the measured rates."""
        (target, columns), key = self.formula(quantity), (family(quantity), reading, hope)
        if key not in self._means:
            weights = [group.weights * self.counts(group) for group in self.groups]
            rows = [one(self.vectors(g, reading, hope)) for g, one in zip(self.groups, columns, strict=True)]
            self._means[key] = [own @ one / own.sum() for own, one in zip(weights, rows, strict=True)]
        return target(self._means[key])

    @cached_property
    def _alone(self) -> Joint:
        return Joint([self])

    def measure(self, quantity: int) -> Measure:
        return Measure(self._alone, [quantity], lambda values: values[0][quantity])

    def estimate(self, quantity: int) -> Estimate:
        return self.measure(quantity).estimate(UNITS.get(quantity, "share"))

    def draws(self, quantity: int, side: Side, precision: Precision) -> Array:
        return self.measure(quantity).draws(side, precision)

    @cached_property
    def cost(self) -> Estimate | None:
        reading = self.readings(for_limits=True)[0]
        costs = (step[:, COST] for group in self.groups for step in self.vectors(group, reading, CORRECT))
        return None if any(np.isnan(cost).any() for cost in costs) else self.estimate(COST)
