"""A task as probability that flows through its steps. No other code composes a task.

    correct = the product of the steps' chances to end correct
    escalated = 1 - the product of their chances not to escalate
    calls, cost = the sum of what each step spends, times the chance that no earlier step escalated

A task that should go to a person is correct if it is escalated, and otherwise silently wrong.
A step's silent mistake spoils the task, unless its cohort gives it another fate.
Within a cohort the products are taken case by case. Cohorts are taken to be independent.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import NamedTuple, Self

import numpy as np

from harnesslab.stats.arrays import CALLS, CORRECT, COST, ESCALATED, SILENT, Array
from harnesslab.stats.cache import Cache
from harnesslab.stats.change import Change
from harnesslab.stats.cohort import Cohort, Node
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate, Side, Weights, estimate, exact_share_limits
from harnesslab.stats.outcomes import ORDERS, adverse
from harnesslab.stats.paths import RIGHT, WRONG, Imputation, Paths
from harnesslab.stats.policy import OUTLOOKS, ChangedStep
from harnesslab.stats.quantities import UNITS, Chances, Quantities, Worth
from harnesslab.stats.sample import Precision, Sample


class _Request(NamedTuple):
    """One call of `Flow.solve`. Its `quantities` share the `tables` of the changed steps, which are slow."""

    weights: Weights
    imputation: Imputation
    quantities: list[int]
    tables: dict[ChangedStep, list[Array]]


@dataclass(frozen=True, eq=False)
class Flow(Quantities):
    """The `cohorts` hold the steps as they were run, and `changes` the what-ifs on them, by position.

    Where cohorts overlap in part, `overlap` has two flows on their common cases: with the steps composed
    case by case, and as if they were independent. The ratio of the two corrects this one for dependence.
    Until a flow `is_finished`, a task that should be escalated has not failed, since a later step may do it.
    """

    cohorts: Sequence[Cohort]
    precision: Precision
    changes: Mapping[int, ChangedStep] = field(default_factory=dict)
    overlap: tuple["Flow", ...] = ()
    is_finished: bool = True
    _cached: Cache = field(default_factory=Cache, init=False)

    @classmethod
    def of(cls, node: Node, sample: Sample | None, precision: Precision) -> "Flow":
        return cls([Cohort(sample, {0: node})], precision)

    @cached_property
    def measured(self) -> tuple[Cohort, ...]:
        return tuple(cohort for cohort in self.cohorts if cohort.sample)

    @cached_property
    def samples(self) -> list[Sample]:
        return [cohort.sample for cohort in self.cohorts if cohort.sample]

    @cached_property
    def nodes(self) -> dict[int, Node]:
        return dict(sorted(item for cohort in self.cohorts for item in cohort.nodes.items()))

    def solve(self, weights: Weights, worth: Worth) -> Array:
        """That sum of the task's quantities, under each weighting of the cases."""
        outcomes = [quantity for quantity in worth if quantity < CALLS]
        spending = [quantity for quantity in worth if quantity >= CALLS]
        request = _Request(
            weights, self.imputation(weights), [CORRECT, *spending] if outcomes else spending, {}
        )
        total = np.zeros(1)
        if outcomes:
            chances = self._chances(request)
            total = total + sum(worth[outcome] * self.share(chances, outcome) for outcome in outcomes)
        for quantity in spending:
            total = total + worth[quantity] * self._spent(quantity, request)
        return total

    def of_sum(self, worth: Worth) -> Estimate:
        """A sum of its quantities, in dollars."""
        return estimate(partial(self.solve, worth=worth), self.samples, self.precision, "dollars")

    def share(self, chances: Chances, outcome: int) -> Array:
        if not self.is_finished and outcome in (CORRECT, SILENT):
            chances = chances._replace(answered=chances.ordinary_and_answered)
        return chances.share(outcome)

    @cached_property
    def mixes_branches(self) -> bool:
        """Whether some branches are assumed and some measured. Its limits allow that they never overlap."""
        has_measured = any(node.paths and node.paths.episodes.skipped.any() for node in self.nodes.values())
        return has_measured and any(cohort.routes for cohort in self.cohorts)

    def _chances(self, request: _Request) -> Chances:
        by_cohort = [Chances.of(self._means(cohort, CORRECT, request)) for cohort in self.cohorts]
        if len(by_cohort) == 1:
            return by_cohort[0]
        factors = list(zip(*by_cohort, strict=True))
        totals = [math.prod(chance[1:], start=chance[0]) for chance in factors]
        if (
            self.mixes_branches
            and request.weights.side
            and request.weights.assume("exclusive", (False, True))
        ):
            assumed = by_cohort[[bool(cohort.routes) for cohort in self.cohorts].index(True)]
            totals = [
                np.maximum(total / (chance + 1e-15) + chance - 1, 0)
                for total, chance in zip(totals, assumed, strict=True)
            ]
        if self.overlap:
            together, apart = (flow._chances(request) for flow in self.overlap)
            totals = [
                reduce(np.minimum, chance, total * (joint + 1e-15) / (product + 1e-15))  # Frechet's bound.
                for chance, total, joint, product in zip(factors, totals, together, apart, strict=True)
            ]
            totals[0] = np.minimum(totals[0], totals[1])
        return Chances(*totals)

    def _spent(self, quantity: int, request: _Request) -> Array:
        total = self._spending([self._means(cohort, quantity, request) for cohort in self.cohorts])
        if not self.overlap:
            return total
        together, apart = (flow._spent(quantity, request) + 1e-15 for flow in self.overlap)
        return np.asarray(total * together / apart)

    def _spending(self, by_cohort: Sequence[Array]) -> Array:
        stretches = {}
        for cohort, means in zip(self.cohorts, by_cohort, strict=True):
            for end, spent, passed in zip(cohort.stretch_ends, means[::2], means[1::2], strict=True):
                stretches[end] = cohort, spent, passed
        total, reached, passed_so_far = np.zeros(1), np.ones(1), dict[Cohort, Array]()
        for _, (cohort, spent, passed) in sorted(stretches.items()):
            if passed_so_far.pop(cohort, None) is not None:  # Its own earlier steps are in its columns.
                reached = math.prod(passed_so_far.values(), start=np.ones(1))
            total, reached, passed_so_far[cohort] = total + reached * spent, reached * passed, passed
        return total

    @cached_property
    def _lacks_donors(self) -> bool:
        return any(np.isnan(step.paths.by_case(None)[:CALLS]).any() for step in self.changes.values())

    def imputation(self, weights: Weights) -> Imputation:
        order = None
        # With nothing to impute from, a what-if has a value only where the unknown outcomes do not matter.
        if (weights.side or self._lacks_donors) and any(cohort.has_unknowns for cohort in self.measured):
            order = weights.assume(("unknown outcomes", self.measured), ORDERS)
        # Ungraded rejections count as wrong in a value, unless rejections are hardly ever graded.
        if any(
            paths.has_ungraded_rejections and (weights.side or paths.episodes.first.is_graded_by_verdict)
            for paths in (step.paths for step in self.changes.values())
        ):
            return Imputation(order, weights.assume(("ungraded rejections", self.measured), (WRONG, RIGHT)))
        return Imputation(order)

    def _means(self, cohort: Cohort, quantity: int, request: _Request) -> Array:
        weights, imputation = request.weights, request.imputation
        if cohort.sample is None:
            return cohort.assumed_means(quantity)
        changed = [position for position in self.changes if position in cohort.nodes]
        if not changed:
            return weights.mean(cohort.columns(quantity, Imputation(imputation.order)))
        redrawn = []
        for position in changed:
            outlook = weights.assume(("attempts never made", position), OUTLOOKS)
            make = partial(self._redrawn, cohort, position, quantity, outlook, request)
            key = (weights.name, weights.side is None, cohort, position, quantity, imputation, outlook)
            redrawn.append(self._cached(key, make) if weights.name else make())
        if len(redrawn) == 1:
            return redrawn[0]
        # Each is exact while the other changes keep their measured rates. Their corrections multiply.
        base = weights.mean(self._context(cohort, None, imputation).columns(quantity, imputation)) + 1e-15
        return math.prod(((means + 1e-15) / base for means in redrawn), start=base)

    def _context(self, cohort: Cohort, position: int | None, imputation: Imputation) -> Cohort:
        """The cohort with every change but the one at that position."""
        others = {n: step for n, step in self.changes.items() if n in cohort.nodes and n != position}
        return self._cached((cohort, position, imputation), lambda: cohort.with_changes(others, imputation))

    def _redrawn(
        self, cohort: Cohort, position: int, quantity: int, outlook: int, request: _Request
    ) -> Array:
        """The cohort's means, with one step's change worked out again from each weighting's own rates."""
        weights, imputation = request.weights, request.imputation
        step, context = self.changes[position], self._context(cohort, position, imputation)
        slopes, paths = context.slopes(position, step, quantity, imputation), step.paths
        shares, *sloped = weights.mean(slopes.columns).reshape(1 + len(slopes.terms), len(paths.listed), -1)
        needed = step.quantities_for(request.quantities)
        if weights.side is None:
            table = list(step.observed(imputation, outlook)[needed].T[:, :, None])
        elif step in request.tables:
            table = request.tables[step]
        else:
            table = request.tables[step] = step.drawn(shares, outlook, needed, self.precision)
        means = weights.mean(context.columns(quantity, imputation)).copy()
        for (moving, column), by_path in zip(slopes.terms, sloped, strict=True):
            row = needed.index(moving)
            for slope, ending, as_run in zip(by_path, table, step.as_run[moving], strict=True):
                means[column] += slope * (ending[row] - as_run)
        return np.maximum(means, 0)

    def by_case(self, outcome: int, side: Side | None, cohort: Cohort | None = None) -> Array:
        """An outcome's share in each case of a cohort, as it was run. The default is the only cohort."""
        cohort = cohort or self.cohorts[0]
        columns = cohort.composed(cohort.by_case(Imputation(adverse(outcome, side))), CORRECT)
        return self.share(Chances.of(columns), outcome)

    def _exact_limits(self, quantity: int) -> tuple[float, float] | None:
        cohort, sample = self.cohorts[0], self.cohorts[0].sample
        if self.changes or self.overlap or len(self.cohorts) > 1 or quantity >= CALLS or sample is None:
            return None

        def counts(side: Side) -> Array:
            return np.array([self.by_case(quantity, side), np.ones(len(sample))])

        if (limits := exact_share_limits(sample, counts, self.precision.level)) is None:
            return None
        can_happen = self.share(
            Chances.of(cohort.composed(cohort.pseudo, CORRECT, is_pseudo=True)), quantity
        ).any()
        return round(limits[0], 14), round(limits[1], 14) if can_happen else 0.0

    def estimate(self, quantity: int) -> Estimate:
        statistic, unit = partial(self.solve, worth={quantity: 1}), UNITS.get(quantity, "share")
        exact_limits = partial(self._exact_limits, quantity)
        return self._cached(
            quantity, lambda: estimate(statistic, self.samples, self.precision, unit, exact_limits)
        )

    @cached_property
    def has_hand_offs(self) -> bool:
        return any(sample.should_escalate is not None for sample in self.samples)

    @cached_property
    def is_cost_known(self) -> bool:
        if any(step.change.adds_unknown_cost for step in self.changes.values()):
            return False
        return not any(np.isnan(node.by_case(Imputation())[COST]).any() for node in self.nodes.values())

    def changed(self, position: int, change: Change) -> "Flow":
        """With a further change to a measured step."""
        paths = self.nodes[position].paths
        assert paths is not None
        step = self.changes.get(position, ChangedStep(paths, Change())).then(change)
        changes = {n: step for n, step in {**self.changes, position: step}.items() if step.change}
        overlap = tuple(flow.changed(position, change) for flow in self.overlap)
        return Flow(self.cohorts, self.precision, changes, overlap)

    def replaced(self, position: int, node: Node) -> "Flow":
        """With another assumed step."""
        cohorts = [
            replace(cohort, nodes={**cohort.nodes, position: node}) if position in cohort.nodes else cohort
            for cohort in self.cohorts
        ]
        overlap = tuple(flow.replaced(position, node) for flow in self.overlap)
        return Flow(cohorts, self.precision, self.changes, overlap)

    def with_fates(self, fate: Callable[[Cohort, int], Array]) -> "Flow":
        """Where later steps survive or catch some mistakes. `fate` gives a step's `Cohort.fates`."""
        cohorts = [
            replace(cohort, fates={n: fate(cohort, n) for n in cohort.nodes}) for cohort in self.cohorts
        ]
        return replace(self, cohorts=cohorts, overlap=tuple(flow.with_fates(fate) for flow in self.overlap))

    def _cut(self, position: int, cut: Callable[[Cohort, int], Cohort]) -> "Flow":
        cohorts = [part for cohort in self.cohorts if (part := cut(cohort, position)).nodes]
        changes = {n: step for n, step in self.changes.items() if n < position}
        overlap = tuple(flow._cut(position, cut) for flow in self.overlap)
        may_escalate = any(node.pseudo[ESCALATED].any() for n, node in self.nodes.items() if n >= position)
        is_finished = not may_escalate and all(n < position for n in self.changes)
        return Flow(cohorts, self.precision, changes, overlap, is_finished)

    def before(self, position: int) -> "Flow":
        return self._cut(position, Cohort.before)

    def reached(self, position: int) -> Estimate:
        """The share of tasks that run that step: they are not escalated before it, and do not skip it."""
        return self._cut(position, Cohort.up_to_gate).workload.complement

    def corrected_for(self, tests: int) -> Self:
        return replace(self, precision=self.precision.corrected_for(tests))


def step_flow(step: Episodes, precision: Precision) -> Flow:
    """One measured step as a task."""
    return Flow.of(Node.measured(Paths(step, step.sample)), step.sample, precision)
