"""Intervals for anything that follows from several what-ifs on the same attempts.

A change depends on the step's rates, which are uncertain too, so it is worked out again in every draw.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from harnesslab.stats.estimate import Estimate, Precision, Unit
from harnesslab.stats.flow import Columns, Group, picks
from harnesslab.stats.interval import Array, Block, Side, leaning_draws, method, nudges, tail
from harnesslab.stats.outcomes import CALLS, CORRECT, ESCALATED
from harnesslab.stats.paths import Reading
from harnesslab.stats.policy import HOPES

if TYPE_CHECKING:
    from harnesslab.stats.fixes.scenario import Changed, Scenario

Values = Mapping[int, Array]
"""One scenario's quantities."""
Combine = Callable[[Sequence[Values]], Array]
_NUDGE = 3.7
"""A phantom's weight at a 95% limit. Lighter, it may not take a rate past the one that a change sets."""


def _imagined(counts: Sequence[int]) -> list[list[int]]:
    """The task's phantoms; then each rejection with the other steps wrong, which a rescue makes silent."""
    rejections = [(j, kind) for j, count in enumerate(counts) for kind in range(2, count) if len(counts) > 1]
    return [
        [*usual, *(kind if j == own else 1 for j, kind in rejections)]
        for own, usual in enumerate(picks(counts))
    ]


@dataclass(frozen=True, eq=False)
class _Part:
    """One scenario's columns in the block of a group.

    First come the group's usual columns, with each change worked out at the measured rates. They are
    linear in a step's outcome vectors. So for each changed step, its shares of the paths and the
    slopes on each path follow, from which a draw can correct them.
    """

    scenario: "Scenario"
    group: Group
    columns: Columns
    quantity: int
    reading: Reading

    @cached_property
    def _used(self) -> list[int]:
        return [self.quantity, ESCALATED]

    def rows(self) -> list[Array]:
        """The cases, and below them the phantoms, in the pieces that `means` takes."""
        group, reading = self.group, self.reading
        vectors = self.scenario.vectors(group, reading, None)
        if not group.is_measured:
            return [self.columns(vectors).repeat(2, axis=0)]
        steps = [self.scenario.steps[link.position] for link in group.links]
        imagined = _imagined([step.paths.phantoms for step in steps])
        for j, step in enumerate(steps):
            vectors[j] = np.vstack([vectors[j], step.table(reading, None)[imagined[j]]])
        found = [self.columns(vectors)]
        for j, step in enumerate(steps):
            if step.change:
                shares = np.vstack([step.paths.shares(reading), np.eye(len(step.as_run))[imagined[j]]])
                zero, *ones = (
                    self.columns([*vectors[:j], np.broadcast_to(one, vectors[j].shape), *vectors[j + 1 :]])
                    for one in (np.zeros(5), *np.eye(5)[self._used])
                )
                scale = step.scale(group.links[j].vectors(reading.lean), reading)[:, [self.quantity]]
                scale = np.vstack([scale, np.ones((len(imagined[j]), 1))])
                slopes = np.hstack([(ones[0] - zero) * scale, ones[1] - zero])
                found += [shares, (shares[:, :, None] * slopes[:, None]).reshape(len(shares), -1)]
        return found

    def means(self, pieces: Sequence[Array], table: Callable[[int, "Changed", Array], Array]) -> Array:
        """The usual columns, corrected. The corrections multiply, as they would for independent steps."""
        base = found = pieces[0] + 1e-14
        changed = [link.position for link in self.group.links if self.scenario.is_changed(link.position)]
        for position, shares, slopes in zip(changed, pieces[1::2], pieces[2::2], strict=True):
            step = self.scenario.steps[position]
            moved = (table(position, step, shares) - step.table(self.reading, None))[..., self._used]
            shift = moved.reshape(len(moved), 1, -1) @ slopes.reshape(len(moved), -1, base.shape[-1])
            found = found * np.maximum(1 + shift[:, 0] / base, 0)
        return found


class _Layout:
    """The blocks of several scenarios side by side, so that one draw reweights the cases of them all."""

    def __init__(self, scenarios: Sequence["Scenario"], families: Sequence[int], reading: Reading) -> None:
        self.scenarios, self.blocks = scenarios, []
        self._parts: dict[tuple[int, int, int], tuple[_Part, list[slice]]] = {}
        for g, group in enumerate(scenarios[0].groups):
            pieces: list[Array] = []
            for (s, scenario), kind in product(enumerate(scenarios), families):
                part = _Part(scenario, scenario.groups[g], scenario.formula(kind)[1][g], kind, reading)
                own, start = part.rows(), sum(one.shape[1] for one in pieces)
                edges = np.cumsum([start, *(one.shape[1] for one in own)])
                self._parts[s, kind, g] = part, list(map(slice, edges, edges[1:]))
                pieces += own
            rows, phantoms = np.split(np.hstack(pieces), [len(group.weights)])
            counts = scenarios[0].counts(group)
            self.blocks.append(
                Block(rows, phantoms, group.weights, group.is_sequential, counts, nudge=_NUDGE)
            )

    def values(
        self,
        quantities: Sequence[int],
        hopes: Mapping[int, int],
        means: Sequence[Array],
        tables: dict[tuple["Changed", int], Array],
    ) -> list[Values]:
        """Each scenario's quantities. `tables` keeps what was worked out for these same `means`."""

        def table(position: int, step: "Changed", shares: Array) -> Array:
            if (key := (step, hopes[position])) not in tables:
                tables[key] = step.drawn(shares, hopes[position], self.scenarios[0].precision.level)
            return tables[key]

        def value(s: int, quantity: int) -> Array:
            parts = (self._parts[s, family(quantity), g] for g in range(len(means)))
            corrected = [
                part.means([mean[:, place] for place in places], table)
                for (part, places), mean in zip(parts, means, strict=True)
            ]
            return self.scenarios[s].formula(quantity)[0](corrected)

        return [{quantity: value(s, quantity) for quantity in quantities} for s in range(len(self.scenarios))]


def family(quantity: int) -> int:
    """The three outcomes share their columns."""
    return quantity if quantity >= CALLS else CORRECT


@dataclass(frozen=True, eq=False)
class Joint:
    """Scenarios that rest on the same attempts."""

    scenarios: Sequence["Scenario"]
    _layouts: dict[tuple[tuple[int, ...], Reading], _Layout] = field(default_factory=dict, init=False)

    def layout(self, quantities: Sequence[int], reading: Reading) -> _Layout:
        key = tuple(sorted(set(map(family, quantities)))), reading
        if key not in self._layouts:
            self._layouts[key] = _Layout(self.scenarios, *key)
        return self._layouts[key]

    def readings(self, *, for_limits: bool) -> list[Reading]:
        return max((one.readings(for_limits=for_limits) for one in self.scenarios), key=len)

    def gain(self, worth: Mapping[int, float]) -> "Measure":
        """The second scenario minus the first, in a sum of quantities that each have a worth."""

        def combine(values: Sequence[Values]) -> Array:
            return np.asarray(sum(each * (values[1][one] - values[0][one]) for one, each in worth.items()))

        return Measure(self, list(worth), combine)


@dataclass(frozen=True, eq=False)
class Measure:
    """One number, which `combine` makes of those quantities of each scenario."""

    joint: Joint
    quantities: Sequence[int]
    combine: Combine

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The value, from the worst to the best case of whatever was not measured."""
        scenarios = self.joint.scenarios
        for for_limits in (False, True):
            found = [
                self.combine([{one: s.at(one, reading, hope) for one in self.quantities} for s in scenarios])
                for reading, hope in product(self.joint.readings(for_limits=for_limits), HOPES)
            ]
            if not np.isnan(found).any():
                break
        return round(float(np.min(found)), 12) + 0.0, round(float(np.max(found)), 12) + 0.0

    def draws(self, side: Side, precision: Precision) -> Array:
        """Draws that lean to one side: by the phantom, the reading, and each changed step's hope."""
        sign = -1 if side == "low" else 1
        changed = sorted({n for one in self.joint.scenarios for n in one.steps if one.is_changed(n)})
        options = []
        for reading in self.joint.readings(for_limits=True):
            layout, hopes = self.joint.layout(self.quantities, reading), dict.fromkeys(changed, CORRECT)
            values = partial(layout.values, self.quantities, means=nudges(layout.blocks), tables={})

            def reach(tried: dict[int, int], values: Callable[..., list[Values]] = values) -> float:
                return float(np.max(sign * self.combine(values(tried))))

            for position in changed:
                hopes = max((hopes | {position: hope} for hope in HOPES), key=reach)
            options.append((reach(hopes), layout, hopes))
        _, layout, hopes = max(options, key=lambda option: option[0])
        return leaning_draws(
            lambda means: self.combine(layout.values(self.quantities, hopes, means, {})),
            layout.blocks,
            side,
            precision,
        )

    def limit(self, side: Side) -> float:
        first = self.joint.scenarios[0]
        if not first.steps:
            return self.bounds[0]
        return round(tail(self.draws(side, first.precision), side, first.precision), 12) + 0.0

    def estimate(self, unit: Unit) -> Estimate:
        first, (low, high) = self.joint.scenarios[0], self.bounds
        if not first.steps:
            return Estimate.exact(low, unit)
        return Estimate(
            low if high - low < 1e-10 else None,
            lambda: (min(self.limit("low"), low), max(self.limit("high"), high)),
            method(first.is_sequential),
            first.precision.level,
            unit,
        )
