"""Whole tasks under a what-if: as they were counted, plus what their patched reruns say of each change."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from harnesslab.stats.arrays import CALLS, CORRECT, ESCALATED, SILENT, Array
from harnesslab.stats.estimate import Estimate, Weights, worst_and_best
from harnesslab.stats.flow import Flow
from harnesslab.stats.policy import ChangedStep
from harnesslab.stats.quantities import Worth
from harnesslab.stats.sequel import Sequel


@dataclass(frozen=True, eq=False, kw_only=True)
class PatchedFlow(Flow):
    """`sequels` has those of the changed steps that any task reached.

    A rerun patches one step, so several changes are composed in `alone`: the steps measured alone, with the
    fates of their mistakes. That is corrected by how far it is from the count, and from each change's own
    reruns. All such gaps come from mistakes that steps pass on, so they shrink with those.
    """

    counted: Flow
    sequels: Mapping[int, Sequel] = field(default_factory=dict)
    alone: Flow | None = None

    @cached_property
    def _changed_alone(self) -> dict[int | None, Flow]:
        """With each change by itself; and under None, with all."""
        assert self.alone is not None
        singly = {n: replace(self.alone, changes={n: step}) for n, step in self.changes.items()}
        return {None: replace(self.alone, changes=self.changes)} | singly

    @cached_property
    def _gaps_left(self) -> dict[int | None, float]:
        """The share of a change's gap that the changes before it leave; and under None, of all the gaps."""
        assert self.alone is not None
        product = Flow([replace(cohort, fates={}) for cohort in self.alone.cohorts], self.precision)

        def passed_on(position: int, changes: Mapping[int, ChangedStep]) -> float:
            flow = replace(product, changes=changes).before(position)
            return (
                float(np.mean(worst_and_best(partial(flow.solve, worth={SILENT: 1})))) if flow.cohorts else 0
            )

        def ratio(after: float, before: float) -> float:
            return after / before if before > 1e-12 else 1.0

        last = max(product.nodes)
        fewest = min(passed_on(last, {n: step}) for n, step in self.changes.items())
        left = {n: ratio(passed_on(n, self.changes), passed_on(n, {})) for n in self.changes}
        return {None: min(1.0, ratio(passed_on(last, self.changes), fewest))} | left

    def _amount(self, weights: Weights, quantity: int) -> Array:
        counted = self.counted.solve(weights, {quantity: 1})
        effects = {n: sequel.effect(self.changes[n], quantity, weights) for n, sequel in self.sequels.items()}
        if self.alone is None:
            return sum(effects.values(), start=counted)
        as_run = self.alone.solve(weights, {quantity: 1})
        changed = {n: flow.solve(weights, {quantity: 1}) for n, flow in self._changed_alone.items()}
        gaps = {n: self._gaps_left[n] * (effect - (changed[n] - as_run)) for n, effect in effects.items()}
        of_last_step = gaps.pop(max(self.alone.nodes), 0)  # Its own share already allows for every change.
        earlier = sum(gaps.values(), start=counted - as_run)
        return np.asarray(changed[None] + self._gaps_left[None] * earlier + of_last_step)

    def _value(self, weights: Weights, quantity: int) -> Array:
        """A correction can overshoot. In a limit that stays: it is what an unseen failure could gain."""
        if quantity not in (CORRECT, SILENT, ESCALATED):
            return np.maximum(self._amount(weights, quantity), 0)
        shares = [np.maximum(self._amount(weights, outcome), 0) for outcome in (CORRECT, SILENT, ESCALATED)]
        return np.asarray(shares[quantity] / sum(shares))

    def solve(self, weights: Weights, worth: Worth) -> Array:
        amount = self._amount if weights.side or self.alone is None else self._value
        return sum(
            (price * amount(weights, quantity) for quantity, price in worth.items()), start=np.zeros(1)
        )

    def estimate(self, quantity: int) -> Estimate:
        return self._cached(
            ("within bounds", quantity),
            lambda: Flow.estimate(self, quantity).within(0, 1 if quantity < CALLS else np.inf),
        )
