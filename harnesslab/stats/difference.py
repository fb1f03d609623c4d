"""One task's quantities minus another's, and the verdict on that."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np

from harnesslab.stats.arrays import CALLS, CORRECT, Array
from harnesslab.stats.costs import Costs
from harnesslab.stats.estimate import (
    BOOTSTRAP,
    EXACT,
    OPPOSITE,
    SEQUENCE,
    SIDES,
    Estimate,
    Side,
    Weights,
    draws,
    estimate,
    independent,
    limit,
    quantile,
    worst_and_best,
)
from harnesslab.stats.exact import paired_limits, sign_flip
from harnesslab.stats.flow import Flow
from harnesslab.stats.paths import Imputation
from harnesslab.stats.power import cases_by_scaling, cases_for_differences
from harnesslab.stats.quantities import OUTCOMES, UNITS, Quantities, Worth
from harnesslab.views.formats import Unit

Conclusion = Literal["better", "worse", "cannot_tell"]


@dataclass(frozen=True, eq=False)
class Difference(Quantities):
    """`second` minus `first`. With `is_what_if`, they differ only by changes to the same attempts."""

    first: Flow
    second: Flow
    is_what_if: bool
    costs: Costs | None = field(default=None, kw_only=True)
    """With these, the verdict goes by money."""

    def solve(self, weights: Weights, worth: Worth) -> Array:
        return self.second.solve(weights, worth) - self.first.solve(weights, worth)

    @cached_property
    def is_paired(self) -> bool:
        """Whether both were measured on the same cases, with the same weights and a fixed number of them."""
        if self.is_what_if or self.first.changes or self.second.changes or not self.first.samples:
            return False
        first, second = self.first.samples, self.second.samples
        return len(first) == len(second) and all(
            before.key == after.key and before.cases.equals(after.cases)
            for before, after in zip(first, second, strict=True)
        )

    @property
    def _has_one_sample(self) -> bool:
        return self.is_paired and len(self.first.cohorts) == len(self.second.cohorts) == 1

    def _by_case(self, outcome: int, side: Side | None) -> Array:
        return self.second.by_case(outcome, side) - self.first.by_case(outcome, OPPOSITE[side])

    def _paired_limit(self, outcome: int, side: Side) -> float:
        """It leaves out 0 only if the exact test agrees, so that a verdict never differs from its range."""
        sample, level = self.first.samples[0], self.second.precision.level
        by_cluster = sample.by_cluster(self._by_case(outcome, side))
        limit = float(paired_limits(by_cluster, 1, level, sample.cluster_weights)[SIDES.index(side)])
        leaves_out_zero = limit > 0 if side == "low" else limit < 0
        return 0.0 if leaves_out_zero and self._sign_flip(outcome) >= 1 - level else limit

    def _sign_flip(self, outcome: int) -> float:
        """Errors count against a change. The cases of a cluster flip together."""
        sample = self.first.samples[0]
        # The test takes whole numbers, and 120 is a multiple of the usual numbers of repeats.
        scale = 120 * sample.cluster_weights / sample.weights.max()
        low, high = (np.round(scale * sample.by_cluster(self._by_case(outcome, side))) for side in SIDES)
        if low.sum() > 0:
            return sign_flip(low)
        return sign_flip(high) if high.sum() < 0 else 1.0

    def _limit(self, quantity: int, side: Side) -> float:
        before, after = (flow.estimate(quantity) for flow in (self.first, self.second))
        opposite = SIDES[side == "low"]
        if EXACT in (before.method, after.method):  # An assumed side only shifts the other's interval.
            return float(getattr(after, side) - getattr(before, opposite))
        if self._has_one_sample and quantity < CALLS:
            return self._paired_limit(quantity, side)
        return self._drawn_limit({quantity: 1}, side)

    def _drawn_limit(self, worth: Worth, side: Side) -> float:
        precision, opposite = self.second.precision, SIDES[side == "low"]
        if self.is_paired or not (self.first.samples and self.second.samples):
            return limit(partial(self.solve, worth=worth), side, precision)
        # Independent samples each get a pseudo-observation of their own.
        added = draws(partial(self.second.solve, worth=worth), side, precision)
        taken = draws(partial(self.first.solve, worth=worth), opposite, precision)
        return quantile(added - independent(taken, precision.draws // 2), side, precision)

    def bounds(self, worth: Worth) -> tuple[float, float]:
        """For a what-if, the worst and the best case of the change in a sum of quantities."""
        return worst_and_best(partial(self.solve, worth=worth))

    def of_sum(self, worth: Worth, unit: Unit) -> Estimate:
        """The change in a sum of quantities. On the same cases, both sides share every draw."""
        samples = self.first.samples or self.second.samples
        change = estimate(partial(self.solve, worth=worth), samples, self.second.precision, unit)
        if self.is_what_if or self.is_paired or not samples:
            return change
        return replace(
            change, _limits=lambda: (self._drawn_limit(worth, "low"), self._drawn_limit(worth, "high"))
        )

    @cached_property
    def saving(self) -> Estimate | None:
        """The dollars that `second` saves on each task, by `costs`."""
        if self.costs is None:
            return None
        return self.of_sum(self.costs.per_task(is_cost_known=self.is_cost_known, times=-1), "dollars")

    def estimate(self, quantity: int) -> Estimate:
        unit = UNITS.get(quantity, "difference")
        if self.is_what_if:
            return self.of_sum({quantity: 1}, unit)
        before, after = (flow.estimate(quantity) for flow in (self.first, self.second))
        unpaired = SEQUENCE if SEQUENCE in (before.method, after.method) else BOOTSTRAP
        return Estimate(
            None if before.value is None or after.value is None else after.value - before.value,
            lambda: (self._limit(quantity, "low"), self._limit(quantity, "high")),
            "paired" if self.is_paired else unpaired,
            self.second.precision.level,
            unit,
        )

    @property
    def is_cost_known(self) -> bool:
        return self.first.is_cost_known and self.second.is_cost_known

    @property
    def has_hand_offs(self) -> bool:
        return self.first.has_hand_offs or self.second.has_hand_offs

    def corrected_for(self, tests: int) -> "Difference":
        if tests == 1:
            return self
        first, second = self.first.corrected_for(tests), self.second.corrected_for(tests)
        return Difference(first, second, self.is_what_if, costs=self.costs)

    @cached_property
    def differing(self) -> list[str]:
        """The outcomes that differ beyond chance, corrected for looking at all three (Bonferroni)."""
        names = [name for name in OUTCOMES if getattr(self, name).excludes(0)]
        if not names or not (self.first.escalated.high or self.second.escalated.high):
            return names  # With no escalations, the other two outcomes are one test.
        corrected = self.corrected_for(len(OUTCOMES))
        return [name for name in names if getattr(corrected, name).excludes(0)]

    @cached_property
    def is_clear(self) -> bool:
        """Whether correct tasks differ beyond chance."""
        return self.correct.excludes(0)

    @property
    def verdict(self) -> Conclusion:
        """By money, given `costs`. Else by correct tasks, unless silent errors clearly move with them."""
        if saving := self.saving:
            return "cannot_tell" if not saving.excludes(0) else "better" if saving.low > 0 else "worse"
        if self.is_clear and self.correct.low > 0 and not self.silent_wrong.low > 0:
            return "better"
        if self.is_clear and self.correct.high < 0 and not self.silent_wrong.high < 0:
            return "worse"
        return "cannot_tell"

    @cached_property
    def is_identical(self) -> bool:
        """Whether each case has the same outcomes and calls on both sides."""
        if not self._has_one_sample:
            return not self.first.samples and not self.second.samples and not self.differing
        before, after = (
            np.vstack(
                [cohort.composed(cohort.by_case(Imputation()), quantity) for quantity in (CORRECT, CALLS)]
            )
            for cohort in (self.first.cohorts[0], self.second.cohorts[0])
        )
        return not np.nan_to_num(after - before).round(12).any()

    @cached_property
    def p_value(self) -> float | None:
        """The sign-flip test of correct tasks, on one shared golden set."""
        return self._sign_flip(CORRECT) if self._has_one_sample else None

    @cached_property
    def cases_needed(self) -> int | None:
        """The cases in all that have an 80% chance to show the change that decides, if it is real.

        None if it is shown, or if more cases would not show it: there is none, or errors hide it.
        """
        gain = self.saving or self.correct
        if not gain.value or gain.excludes(0):
            return None
        sign, side = (1, SIDES[0]) if gain.value > 0 else (-1, SIDES[1])
        cases = min(map(len, (*self.first.samples, *self.second.samples)))
        if self._has_one_sample and self.first.samples[0].is_simple and not self.costs:
            needed = cases_for_differences(sign * self._by_case(CORRECT, side), gain.level)
            return needed and max(needed, cases + 1)
        return cases_by_scaling(cases, sign * gain.value, sign * getattr(gain, side), gain.level)


def holm_verdicts(differences: Mapping[str, Difference]) -> dict[str, Conclusion]:
    """Verdicts by Holm's method (1979): those that hold leave, and the rest are corrected for fewer tests."""
    verdicts: dict[str, Conclusion] = dict.fromkeys(differences, "cannot_tell")
    while undecided := [name for name, verdict in verdicts.items() if verdict == "cannot_tell"]:
        candidates = (name for name in undecided if differences[name].verdict != "cannot_tell")
        corrected = {name: differences[name].corrected_for(len(undecided)).verdict for name in candidates}
        if set(corrected.values()) <= {"cannot_tell"}:
            break
        verdicts |= corrected
    return verdicts
