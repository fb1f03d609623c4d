"""What each cut of a check's scores would make of a step's first attempts."""

import math
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

import numpy as np

from harnesslab.stats.arrays import Array, Mask
from harnesslab.stats.episodes import Episodes


class Endings(NamedTuple):
    """For each episode, 1, 0 or NaN. A case that is rightly handed over is `correct`, and is `rejected`."""

    correct: Array
    silent_wrong: Array
    escalated: Array
    rejected: Array


def _both(first: Array, second: Array) -> Array:
    return np.where((first == 0) | (second == 0), 0.0, first * second)


@dataclass(frozen=True, eq=False)
class Cuts:
    """A step's first attempts, each with a score and a grade or NaN.

    Attributes
    ----------
    is_barred
        Whether something other than its score rejects it, at any cut.
    needs_person
        Whether the only right ending is a rejection.
    """

    step: Episodes
    score: Array
    right: Array
    is_barred: Mask
    needs_person: Mask

    @classmethod
    def of(cls, step: Episodes) -> "Cuts | None":
        """Of the first visits on the right route. None if none of them has a score."""
        kept = step.is_ordinary | (step.needs_person & ~step.is_revisit)
        score = step.column("check_score", step.is_first).to_numpy(float)
        if np.isnan(score[kept]).all():
            return None
        by_other = (step.column("rejected_by", step.is_first).fillna("check") != "check").to_numpy()
        is_barred = (step.first.passed == 0) & (np.isnan(score) | by_other)
        right = np.where(step.needs_person, 0.0, step.first.right)
        columns = score[kept], right[kept], is_barred[kept], step.needs_person[kept]
        return cls(step if kept.all() else step.only(kept), *columns)

    @cached_property
    def lacks_score(self) -> Mask:
        """Those that any finite cut might accept or reject."""
        return np.asarray(np.isnan(self.score) & ~self.is_barred)

    def at(self, cut: float) -> Endings:
        accepted = np.where(self.lacks_score & (cut < math.inf), np.nan, self.score >= cut)
        accepted[self.is_barred] = 0
        rejected = 1 - accepted
        return Endings(
            correct=np.where(self.needs_person, rejected, _both(accepted, self.right)),
            silent_wrong=_both(accepted, 1 - self.right),
            escalated=np.where(self.needs_person, 0.0, rejected),
            rejected=rejected,
        )

    @cached_property
    def _is_scored(self) -> Mask:
        return np.asarray(~self.lacks_score & ~self.is_barred)

    @cached_property
    def candidates(self) -> Array:
        """From lax to strict: minus infinity, the next score above each that may be wrong, and infinity."""
        seen = np.append(np.unique(self.score[self._is_scored]), math.inf)
        above = np.searchsorted(seen, self.score[self._is_scored & (self.right != 1)], side="right")
        return np.unique([-math.inf, *seen[above], math.inf])

    def threshold(self, cut: float) -> float:
        """A short number that accepts the same attempts as that candidate, and nearly as much as any can."""
        if math.isinf(cut):
            return cut
        return just_above(float(self.score[self._is_scored & (self.score < cut)].max()), cut)

    def worst_costs(self, silent_cost: float, escalation_cost: float) -> Array:
        """For each candidate, the mean cost if all that is unknown turns out badly."""
        weights, scored = self.step.outcomes.weights, self._is_scored
        if_accepted = silent_cost * (self.right != 1)
        if_unscored = np.where(self.is_barred, escalation_cost, np.maximum(if_accepted, escalation_cost))
        order = np.argsort(self.score[scored])
        changes = np.append(0, np.cumsum((weights * (escalation_cost - if_accepted))[scored][order]))
        totals = weights @ np.where(scored, if_accepted, if_unscored)
        totals = totals + changes[np.searchsorted(self.score[scored][order], self.candidates)]
        return np.append(totals[:-1] / weights.sum(), escalation_cost)


def just_above(low: float, high: float) -> float:
    """A number of few digits in the first hundredth of the gap, so that it can be copied as printed.

    Examples
    --------
    >>> just_above(0.8, 0.9), just_above(-3.0, 2.0), just_above(0.83951063, 0.85)
    (0.801, -2.99, 0.8396)
    """
    if math.isinf(low):
        return high
    start = Decimal(repr(low))
    unit = Decimal(1).scaleb((Decimal(repr(high)) - start).adjusted() - 2)
    return min(high, max(float((math.floor(start / unit) + 1) * unit), math.nextafter(low, math.inf)))
