"""Steps that share their cases. They are composed within each case, and only then averaged."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from harnesslab.stats.arrays import (
    CALLS,
    CORRECT,
    COST,
    ESCALATED,
    NOT_RUN,
    Array,
    Index,
    Mask,
)
from harnesslab.stats.cache import Cache
from harnesslab.stats.columns import Columns
from harnesslab.stats.outcomes import Outcomes
from harnesslab.stats.paths import Imputation, Paths
from harnesslab.stats.policy import FLAT_COST, ChangedStep
from harnesslab.stats.quantities import Chances
from harnesslab.stats.sample import Sample


@dataclass(frozen=True, eq=False)
class Node:
    """A step as a flow sees it.

    Attributes
    ----------
    by_case
        Its five quantities on each case.
    pseudo
        The same for its pseudo-observations: a clean case, a missed mistake, and then those with a
        rejection, of which the last spends most.
    paths
        For a measured step, what a what-if needs.
    needs_rejection
        Which of its pseudo-observations have a rejection, if not all after the first two.
    """

    by_case: Callable[[Imputation], Array]
    pseudo: Array
    has_unknowns: bool = False
    paths: Paths | None = None
    needs_rejection: Mask | None = None

    @classmethod
    def measured(cls, paths: Paths) -> "Node":
        has_unknowns = paths.episodes.outcomes.has_unknowns
        return cls(lambda how: paths.by_case(how.order), paths.pseudo, has_unknowns, paths)

    @classmethod
    def counted(cls, outcomes: Outcomes, pseudo: Array) -> "Node":
        return cls(lambda how: outcomes.by_case(outcomes.imputed(how.order)), pseudo, outcomes.has_unknowns)

    @classmethod
    def constant(cls, quantities: Array) -> "Node":
        return cls(lambda how: quantities, quantities)


def times(first: Array, second: Array) -> Array:
    """A product in which zero wins over unknown: nothing matters after a sure escalation."""
    product = first * second
    return np.where((first == 0) | (second == 0), 0.0, product) if np.isnan(product).any() else product


def in_a_row(steps: Sequence[Array]) -> Array:
    """The five quantities of several steps as those of one. A step spends only if it is reached."""
    correct = reached = np.ones(1)
    spent = np.zeros(1)
    for step in steps:
        spent = spent + times(reached, step[CALLS:])
        correct, reached = times(correct, step[CORRECT]), times(reached, 1 - step[ESCALATED])
    return np.vstack([correct, reached - correct, 1 - reached, spent])


def pseudo_picks(counts: Sequence[int]) -> Index:
    """For steps with that many pseudo-observations, the one that each step has in each of the task's.

    Those are: every step clean; one step at an extreme; and with several steps, all at their longest, all
    wrong, and one rejected with the others wrong, which a what-if could turn into a silent error.
    """
    steps = len(counts)
    alone = [(step, kind) for step, count in enumerate(counts) for kind in range(1, count)]
    picks = [np.zeros(steps), *(kind * np.eye(steps)[step] for step, kind in alone)]
    if steps > 1:
        picks += [np.subtract(counts, 1), np.ones(steps)]
        picks += [1 + (kind - 1) * np.eye(steps)[step] for step, kind in alone if kind > 1]
    return np.array(picks, dtype=np.intp).T


class Slopes(NamedTuple):
    """How a cohort's columns move with one step's paths. They are linear in each step, so this is exact.

    `columns` has the paths' shares, and then for each of the `terms`, those shares times a slope. A term
    is a quantity of the step, and the column of the cohort that it moves.
    """

    columns: Columns
    terms: list[tuple[int, int]]


@dataclass(frozen=True, eq=False)
class Cohort:
    """The `nodes` are keyed by their position in the task.

    Attributes
    ----------
    sample
        None for assumed steps. Their "cases" are kinds of task, which have the `shares`.
    routes
        For an assumed step that only some tasks reach, the kinds that do.
    origin
        The cohort as it was run, if some of these nodes are changed.
    fates
        For a step, the shares of its silent mistakes that later steps survive, and that they catch; by case.
    """

    sample: Sample | None
    nodes: Mapping[int, Node]
    origin: "Cohort | None" = None
    shares: Array = field(default_factory=lambda: np.ones(1))
    routes: Mapping[int, Mask] = field(default_factory=dict)
    fates: Mapping[int, Array] = field(default_factory=dict)
    cached: Cache = field(default_factory=Cache, init=False)

    @classmethod
    def of_branches(cls, nodes: Mapping[int, Node], reached: Mapping[int, float]) -> "Cohort":
        """Assumed steps that each take a share of the tasks, with as little overlap as those allow."""
        ends = np.cumsum([0, *reached.values()])
        cuts = np.unique(np.append(ends % 1, 1).round(12))
        middles = (cuts[1:] + cuts[:-1]) / 2
        routes = {n: (middles - start) % 1 < reached[n] for n, start in zip(reached, ends, strict=False)}
        return cls(None, nodes, None, np.diff(cuts), routes)

    @property
    def should_escalate(self) -> Mask | None:
        return self.sample.should_escalate if self.sample else None

    @cached_property
    def has_unknowns(self) -> bool:
        return any(node.has_unknowns for node in self.nodes.values())

    @cached_property
    def stretch_ends(self) -> list[int]:
        """The last position of each unbroken stretch of its steps. Other cohorts' steps lie between."""
        return [position for position in self.nodes if position + 1 not in self.nodes]

    @cached_property
    def _picks(self) -> Index:
        if self.origin:
            return self.origin._picks
        picks = pseudo_picks([node.pseudo.shape[1] for node in self.nodes.values()])
        if self.should_escalate is None:
            return picks
        # The last two should be escalated. One gets through, and the other is stopped if any step can.
        stopped = [node.pseudo[ESCALATED].argmax() for node in self.nodes.values()]
        return np.column_stack([picks, picks[:, 0], stopped])

    @cached_property
    def needs_rejection(self) -> Mask:
        by_step = [
            picks > 1 if node.needs_rejection is None else node.needs_rejection[picks]
            for node, picks in zip(self.nodes.values(), self._picks, strict=True)
        ]
        return np.asarray(np.any(by_step, axis=0))

    def by_case(self, imputation: Imputation) -> list[Array]:
        return [self.routed(position, node.by_case(imputation)) for position, node in self.nodes.items()]

    def routed(self, position: int, quantities: Array) -> Array:
        return np.where(self.routes[position], quantities, NOT_RUN) if position in self.routes else quantities

    @cached_property
    def pseudo(self) -> list[Array]:
        return [node.pseudo[:, picks] for node, picks in zip(self.nodes.values(), self._picks, strict=True)]

    def composed(self, steps: Sequence[Array], quantity: int, *, is_pseudo: bool = False) -> Array:
        """The columns from which a flow gets that quantity, for the cases or the pseudo-observations.

        For an outcome, they are the first two of `Chances`, or all four if some cases should be escalated.
        For calls or cost, they are each stretch's spending, and the chance to get past it.
        """
        reached = total = np.ones(1)
        columns, spent = list[Array](), np.zeros(1)
        for position, step in zip(self.nodes, steps, strict=True):
            correct, escalated = step[CORRECT], step[ESCALATED]
            if quantity < CALLS and position in self.fates:
                fates = self.fates[position]
                survived, caught = fates.mean(axis=1) if is_pseudo else fates
                silent = 1 - correct - escalated
                correct, escalated = correct + times(silent, survived), escalated + times(silent, caught)
            if quantity < CALLS:
                total = times(total, correct)
            else:
                spent = spent + times(reached, step[quantity])
            reached = times(reached, 1 - escalated)
            if quantity >= CALLS and position in self.stretch_ends:
                columns, spent = [*columns, spent, reached], np.zeros(1)
        if quantity < CALLS and (should := self.should_escalate) is not None:
            ordinary = np.where(np.arange(self._picks.shape[1])[::-1] < 2 if is_pseudo else should, 0.0, 1.0)
            columns = list(Chances(times(ordinary, total), times(ordinary, reached), reached, ordinary))
        return np.array(np.broadcast_arrays(*(columns or [total, reached])))

    def assumed_means(self, quantity: int) -> Array:
        def make() -> Array:
            columns = self.composed(self.by_case(Imputation()), quantity)
            return np.asarray(times(columns, self.shares).sum(axis=1, keepdims=True))

        return self.cached(quantity, make)

    def columns_of(self, cases: Array, pseudo: Array, spending: Array | None = None) -> Columns:
        assert self.sample is not None
        return Columns(self.sample, cases, pseudo, self.needs_rejection, self.origin or self, spending)

    def columns(self, quantity: int, imputation: Imputation) -> Columns:
        def make() -> Columns:
            cases = self.composed(self.by_case(imputation), quantity)
            spending = cases[::2].sum(axis=0) if quantity >= CALLS else None
            return self.columns_of(cases, self.composed(self.pseudo, quantity, is_pseudo=True), spending)

        return self.cached(("columns", quantity, imputation), make)

    def slopes(self, position: int, step: ChangedStep, quantity: int, imputation: Imputation) -> Slopes:
        moving, index = step.quantities_for([quantity]), list(self.nodes).index(position)

        def slopes_of(steps: list[Array], size: Array | float, is_pseudo: bool) -> Array:
            """By moving quantity, column and case."""
            units = (np.zeros((5, 1)), np.eye(5)[:, [quantity]], np.eye(5)[:, [ESCALATED]])
            base, moved, escalated = (
                self.composed([*steps[:index], unit, *steps[index + 1 :]], quantity, is_pseudo=is_pseudo)
                for unit in units
            )
            slopes = np.broadcast_arrays((moved - base) * size, escalated - base, moved - base)
            return np.array(slopes[: len(moving)])

        def make() -> Slopes:
            size = step.size(imputation)[quantity - CALLS] if quantity >= CALLS else 1.0
            pseudo_size = step.paths.pseudo_sizes[self._picks[index]] if quantity == COST else 1.0
            cases, pseudo = (
                slopes_of(self.by_case(imputation), size, False),
                slopes_of(self.pseudo, pseudo_size, True),
            )
            terms = np.argwhere(cases.any(axis=2) | pseudo.any(axis=2)).tolist()
            shares = step.paths.shares(imputation), np.eye(len(step.paths.listed))[:, self._picks[index]]
            values = (
                np.vstack([share, *(share * slope[row, column] for row, column in terms)])
                for share, slope in zip(shares, (cases, pseudo), strict=True)
            )
            return Slopes(self.columns_of(*values), [(moving[row], column) for row, column in terms])

        return self.cached(("slopes", position, *moving, imputation), make)

    def with_changes(self, steps: Mapping[int, ChangedStep], imputation: Imputation) -> "Cohort":
        """With those steps changed at their measured rates, under one imputation."""
        if not steps:
            return self

        def node(step: ChangedStep) -> Node:
            by_case, table = (
                step.by_case(imputation),
                step.observed(imputation)[:, : len(step.paths.extremes)],
            )
            return Node(
                lambda how: by_case,
                np.vstack([table[:COST], table[COST] * step.paths.pseudo_sizes + table[FLAT_COST]]),
            )

        nodes = {**self.nodes, **{n: node(step) for n, step in steps.items()}}
        return Cohort(self.sample, nodes, self, fates=self.fates)

    def before(self, position: int) -> "Cohort":
        nodes = {n: node for n, node in self.nodes.items() if n < position}
        if len(nodes) == len(self.nodes):
            return self
        return self.cached(("before", position), lambda: replace(self, nodes=nodes))

    def up_to_gate(self, position: int) -> "Cohort":
        """Its steps before that one, and then a gate that sends away the tasks which skip it."""
        if position not in self.nodes:
            return self.before(position)
        skips = np.where(self.routes.get(position, [True]), 0.0, 1.0)
        if paths := self.nodes[position].paths:
            skips = paths.on_sample(paths.episodes.skipped[None].astype(float))[0]

        def gate(skips: Array) -> Array:
            return np.array([1 - skips, 0 * skips, skips, 0 * skips, 0 * skips])

        node = Node(
            lambda how: gate(skips), gate(np.array([0.0, skips.any()])), needs_rejection=np.zeros(2, bool)
        )
        routes = {n: route for n, route in self.routes.items() if n != position}
        return replace(self, nodes={**self.before(position).nodes, position: node}, routes=routes)
