"""Whole tasks under a what-if: as they were counted, plus what their patched reruns say of each change."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from harnesslab.stats.arrays import CALLS, SILENT, Array
from harnesslab.stats.estimate import Estimate, Weights, worst_and_best
from harnesslab.stats.flow import Flow
from harnesslab.stats.quantities import Worth
from harnesslab.stats.sequel import Sequel


@dataclass(frozen=True, eq=False, kw_only=True)
class PatchedFlow(Flow):
    """`sequels` has those of the changed steps that any task reached.

    A rerun patches one step, so none shows what several changes add to each other, as in a task that needs
    two fixes. That part is taken from `alone`: the steps measured alone, with the fates of their mistakes.
    """

    counted: Flow
    sequels: Mapping[int, Sequel] = field(default_factory=dict)
    alone: Flow | None = None

    @cached_property
    def _interaction(self) -> list[tuple[int, Flow]]:
        """Flows with their factors: all the changes together, less each by itself."""
        if self.alone is None or len(self.changes) < 2:
            return []
        singly = [(-1, replace(self.alone, changes={n: step})) for n, step in self.changes.items()]
        return [(1, replace(self.alone, changes=self.changes)), (len(singly) - 1, self.alone), *singly]

    @cached_property
    def _handed_on(self) -> dict[int, float]:
        """By changed step, the factor by which the changes before it multiply the mistakes that it gets."""
        factors = dict.fromkeys(self.changes, 1.0)
        if self.alone is None:
            return factors
        as_run = Flow([replace(cohort, fates={}) for cohort in self.alone.cohorts], self.precision)
        for position in sorted(self.changes)[1:]:
            before, after = (
                np.mean(worst_and_best(partial(flow.before(position).solve, worth={SILENT: 1})))
                for flow in (as_run, replace(as_run, changes=self.changes))
            )
            factors[position] = float(after / before) if before else 1.0
        return factors

    def solve(self, weights: Weights, worth: Worth) -> Array:
        total = np.zeros(1)
        for quantity, price in worth.items():
            amount = self.counted.solve(weights, {quantity: 1})
            for position, sequel in self.sequels.items():
                amount = amount + sequel.effect(
                    self.changes[position], quantity, weights, handed_on=self._handed_on[position]
                )
            for factor, flow in self._interaction:
                amount = amount + factor * flow.solve(weights, {quantity: 1})
            if weights.side is None:  # In a limit, that would hide what an unseen failure could gain.
                amount = np.clip(amount, 0, 1 if quantity < CALLS else np.inf)
            total = total + price * amount
        return total

    def estimate(self, quantity: int) -> Estimate:
        return self._cached(
            ("within bounds", quantity),
            lambda: Flow.estimate(self, quantity).within(0, 1 if quantity < CALLS else np.inf),
        )
