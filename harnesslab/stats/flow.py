"""Steps in a row: the outcomes of the whole task, from groups of steps that share their cases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.stats.episodes import Episodes, Lean, among, strata_of
from harnesslab.stats.estimate import Estimate, Precision, Unit, as_dict
from harnesslab.stats.interval import (
    Array,
    Block,
    Side,
    Strata,
    Target,
    leaning_draws,
    limits,
    method,
    share_limits,
)
from harnesslab.stats.outcomes import CALLS, CORRECT, COST, ESCALATED, SILENT, Index, mean_by

# For each quantity and limit, how an unknown outcome is read.
LEANS: dict[int, dict[Side, Lean]] = {
    CORRECT: {"low": (SILENT, ESCALATED, CORRECT), "high": (CORRECT, SILENT, ESCALATED)},
    SILENT: {"low": (ESCALATED, CORRECT, SILENT), "high": (SILENT, CORRECT, ESCALATED)},
    ESCALATED: {"low": (CORRECT, SILENT, ESCALATED), "high": (ESCALATED, SILENT, CORRECT)},
}
LEANS[CALLS] = LEANS[COST] = {"low": LEANS[ESCALATED]["high"], "high": LEANS[ESCALATED]["low"]}
NAMES = {CORRECT: "correct", SILENT: "silent_wrong", ESCALATED: "escalated", CALLS: "calls", COST: "cost"}
OUTCOMES = ("correct", "silent_wrong", "escalated")
UNITS: dict[int, Unit] = {CALLS: "calls", COST: "dollars"}
Columns = Callable[[Sequence[Array]], Array]
"""From the outcome vectors of a group's steps to the columns of its block."""


@dataclass(frozen=True)
class Link:
    """A step within a group: its outcome vector for each of the group's units, and its phantoms."""

    position: int
    vectors: Callable[[Lean | None], Array]
    kinds: Array


@dataclass(frozen=True, eq=False)
class Group:
    """Steps on the same cases. They are multiplied within each unit, and only then averaged.

    A unit is a case, or for steps that were run end to end, one repeat of the case `unit_case`.
    Cases of weight 0 are left out.
    """

    links: Sequence[Link]
    cases: pd.Index
    weights: Array
    unit_case: Index | None = None
    is_measured: bool = True
    is_sequential: bool = False
    has_unknowns: bool = True
    strata: Strata | None = None
    _blocks: dict[tuple[Columns, Lean | None], Block] = field(default_factory=dict, init=False)

    def block(self, columns: Columns, lean: Lean | None) -> Block:
        lean = lean if self.has_unknowns else None
        if (columns, lean) not in self._blocks:
            rows = columns([link.vectors(lean) for link in self.links])
            if self.unit_case is not None:
                rows = mean_by(self.unit_case, rows, len(self.cases))
            kept = slice(None) if self.weights.all() else self.weights > 0
            block = Block(rows[kept], columns(self._phantoms), self.weights[kept], self.is_sequential)
            if self.weights.all() and self.strata is not None:
                kinds = np.max(picks([len(link.kinds) for link in self.links]), axis=0)
                block = replace(block, strata=replace(self.strata, needs_rejection=list(kinds > SILENT)))
            self._blocks[columns, lean] = block
        return self._blocks[columns, lean]

    @cached_property
    def _phantoms(self) -> list[Array]:
        chosen = picks([len(link.kinds) for link in self.links])
        return [link.kinds[kinds] for link, kinds in zip(self.links, chosen, strict=True)]

    def before(self, position: int) -> "Group":
        return replace(self, links=[link for link in self.links if link.position < position])


def picks(counts: Sequence[int]) -> list[list[int]]:
    """For steps with that many kinds of case, the kind that each has in each of their group's phantoms.

    These are: all steps clean; one step bad in each way; every step at its most costly; every step wrong.
    """
    found = [{}, *({j: kind} for j, count in enumerate(counts) for kind in range(1, count))]
    if len(counts) > 1:
        found.append({j: count - 1 for j, count in enumerate(counts)})
        found.append({j: 1 for j, count in enumerate(counts) if count > 1})
    return [[pick.get(j, 0) for pick in found] for j in range(len(counts))]


def on_paper(position: int, step: Assumed) -> Group:
    vector = np.array(
        [[step.correct, step.silent_wrong, step.escalated, step.calls, step.spent]], dtype=float
    )
    return Group([Link(position, lambda lean: vector, vector)], pd.Index([""]), np.ones(1), is_measured=False)


def on_common_cases(steps: dict[int, Episodes], cases: pd.Index) -> Group:
    """Steps that were each measured alone, by their position in the task."""

    def link(position: int, step: Episodes) -> Link:
        chosen = among(step, cases)

        @cache
        def vectors(lean: Lean | None) -> Array:
            if lean is not None and not step.unresolved.any():
                return vectors(None)
            return step.by_case(step.leaning(lean))[chosen]

        return Link(position, vectors, step.kinds)

    weighted = max(steps.values(), key=lambda step: (step.strata is not None, bool(np.ptp(step.weights))))
    weights = weighted.weights[among(weighted, cases)]
    return Group(
        [link(*item) for item in steps.items()],
        cases,
        weights,
        is_sequential=any(step.is_sequential for step in steps.values()),
        has_unknowns=any(step.unresolved.any() for step in steps.values()),
        strata=strata_of(weighted, steps.values(), cases),
    )


def _times(one: Array, other: Array) -> Array:
    """A product in which zero wins over unknown: nothing matters after a sure escalation."""
    return np.where((one == 0) | (other == 0), 0.0, one * other)


def in_a_row(vectors: Sequence[Array]) -> Array:
    """The outcome vectors of several steps as those of one. A step spends only if it is reached."""
    correct, kept = np.ones((2, len(vectors[0])))
    spent = np.zeros((len(correct), 2))
    for step in vectors:
        spent = spent + _times(kept[:, None], step[:, CALLS:])
        correct, kept = _times(correct, step[:, CORRECT]), _times(kept, 1 - step[:, ESCALATED])
    return np.column_stack([correct, kept - correct, 1 - kept, spent])


def _chances(vectors: Sequence[Array]) -> Array:
    """The chances that a unit is correct, and that it is not escalated."""
    steps = np.stack([step[:, [CORRECT, ESCALATED]] for step in vectors])
    steps[..., 1] = 1 - steps[..., 1]
    return np.where((steps == 0).any(axis=0), 0.0, steps.prod(axis=0))


@dataclass(frozen=True, eq=False)
class Chain:
    """The task's three outcomes, calls and cost. Groups are taken to be independent."""

    groups: Sequence[Group]
    precision: Precision

    def formula(self, quantity: int) -> tuple[Target, list[Columns]]:
        """The quantity as a function of block means, and each group's columns."""
        return self._spending(quantity) if quantity >= CALLS else self._outcome(quantity)

    def model(self, quantity: int) -> tuple[Target, Callable[[Side | None], list[Block]]]:
        """The same function, and the blocks for its value or a limit."""
        target, columns = self.formula(quantity)

        def blocks(side: Side | None) -> list[Block]:
            lean = LEANS[quantity][side] if side else None
            return [group.block(one, lean) for group, one in zip(self.groups, columns, strict=True)]

        return target, blocks

    def _outcome(self, quantity: int) -> tuple[Target, list[Columns]]:
        def target(means: Sequence[Array]) -> Array:
            product = np.prod(means, axis=0)
            correct, kept = product[..., 0], product[..., 1]
            return np.asarray(np.clip((correct, kept - correct, 1 - kept)[quantity], 0, 1))

        return target, [_chances] * len(self.groups)

    def _spending(self, quantity: int) -> tuple[Target, list[Columns]]:
        """A step spends only if no earlier one escalated.

        Each unbroken run of one group's steps gets two columns: its spending, and the chance to get past it.
        """
        owner = {link.position: g for g, group in enumerate(self.groups) for link in group.links}
        ends = [position for position in sorted(owner) if owner.get(position + 1) != owner[position]]

        def columns_of(group: Group) -> Columns:
            def columns(vectors: Sequence[Array]) -> Array:
                spent, reach, found = np.zeros(len(vectors[0])), np.ones(len(vectors[0])), []
                for link, step in zip(group.links, vectors, strict=True):
                    spent, reach = (
                        spent + _times(reach, step[:, quantity]),
                        _times(reach, 1 - step[:, ESCALATED]),
                    )
                    if link.position in ends:
                        found += [spent, reach]
                        spent = np.zeros_like(spent)
                return np.column_stack(found)

            return columns

        def target(means: Sequence[Array]) -> Array:
            total, passed = np.zeros(means[0].shape[:-1]), [0] * len(means)
            for g in (owner[position] for position in ends):
                reach = [means[h][..., 2 * n - 1] for h, n in enumerate(passed) if n and h != g]
                total = total + means[g][..., 2 * passed[g]] * np.prod(reach, axis=0)
                passed[g] += 1
            return total

        return target, [columns_of(group) for group in self.groups]

    def estimate(self, quantity: int) -> Estimate:
        target, blocks = self.model(quantity)
        value, unit = (
            round(float(target([block.mean for block in blocks(None)])), 14),
            UNITS.get(quantity, "share"),
        )
        if not self.measured:
            return Estimate.exact(value, unit)

        def as_share(side: Side) -> Block:
            [block] = blocks(side)
            rows, phantoms = (
                np.column_stack([target([part]), np.ones(len(part))]) for part in (block.rows, block.phantoms)
            )
            return replace(block, rows=rows, phantoms=phantoms)

        def interval() -> tuple[float, float]:
            if len(self.groups) == 1 and quantity < CALLS:
                low, high = share_limits(as_share, self.precision)
            else:
                low, high = limits(target, blocks, self.precision)
            return round(low, 14), round(high, 14)

        known = None if np.isnan(value) else value
        return Estimate(known, interval, method(self.is_sequential), self.precision.level, unit)

    def draws(self, quantity: int, side: Side, precision: Precision) -> Array:
        """The draws behind one limit."""
        target, blocks = self.model(quantity)
        return leaning_draws(target, blocks(side), side, precision)

    def before(self, position: int) -> Self:
        groups = (group.before(position) for group in self.groups)
        return replace(self, groups=[group for group in groups if group.links])

    def stricter(self, looks: int) -> Self:
        """The same, with intervals that hold for that many looks at once (Bonferroni)."""
        outside = (1 - self.precision.level) / looks
        draws = max(self.precision.draws, round(20 / outside))
        return replace(self, precision=replace(self.precision, level=1 - outside, draws=draws))

    @property
    def measured(self) -> list[Group]:
        return [group for group in self.groups if group.is_measured]

    @property
    def is_sequential(self) -> bool:
        return any(group.is_sequential for group in self.groups)

    @cached_property
    def correct(self) -> Estimate:
        return self.estimate(CORRECT)

    @cached_property
    def silent_wrong(self) -> Estimate:
        return self.estimate(SILENT)

    @cached_property
    def escalated(self) -> Estimate:
        return self.estimate(ESCALATED)

    @cached_property
    def calls(self) -> Estimate:
        return self.estimate(CALLS)

    @cached_property
    def cost(self) -> Estimate | None:
        """None if the cost of any call is unknown."""
        costs = (link.vectors(None)[:, COST] for group in self.groups for link in group.links)
        return None if any(np.isnan(cost).any() for cost in costs) else self.estimate(COST)

    def to_dict(self) -> dict[str, Any]:
        return {name: as_dict(getattr(self, name)) for name in NAMES.values()}
