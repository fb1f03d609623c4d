"""How episodes or whole tasks ended, and the imputation of those whose ending is not known."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from harnesslab.stats.arrays import (
    CALLS,
    CORRECT,
    COST,
    ESCALATED,
    RIGHTLY_ESCALATED,
    SILENT,
    WORKLOAD,
    Array,
    Index,
    Mask,
    mean_by,
)
from harnesslab.stats.estimate import Side
from harnesslab.stats.sample import Sample

Order = tuple[int, int, int]
"""For a limit, an unknown outcome is taken to be the first of these three that it could be."""
_ADVERSE: dict[int, dict[Side, Order]] = {
    CORRECT: {"low": (SILENT, ESCALATED, CORRECT), "high": (CORRECT, SILENT, ESCALATED)},
    SILENT: {"low": (ESCALATED, CORRECT, SILENT), "high": (SILENT, CORRECT, ESCALATED)},
    ESCALATED: {"low": (CORRECT, SILENT, ESCALATED), "high": (ESCALATED, SILENT, CORRECT)},
}
_ADVERSE[RIGHTLY_ESCALATED] = _ADVERSE[CORRECT]
_ADVERSE[WORKLOAD] = {"low": _ADVERSE[SILENT]["high"], "high": _ADVERSE[ESCALATED]["high"]}
ORDERS = list(dict.fromkeys(order for sides in _ADVERSE.values() for order in sides.values()))
_ANY = 2


def adverse(outcome: int, side: Side | None) -> Order | None:
    """The order that takes an outcome's share furthest to that side. None for the value."""
    return None if side is None else _ADVERSE[outcome][side]


@dataclass(frozen=True, eq=False)
class Outcomes:
    """One entry for each episode or whole task, sorted by case and repeat.

    Attributes
    ----------
    possible
        Which of the three outcomes it may have had.
    values
        Its five quantities. An unknown outcome is imputed from similar entries, or is NaN.
    is_ungraded
        Whether an error or a missing grade hides even how it began.
    unspent
        The calls and cost in `values` that were imputed, and that an escalation would have saved.
    """

    sample: Sample
    case: Index
    repeat: Index
    possible: Mask
    values: Array
    is_ungraded: Mask
    unspent: Array | float = 0.0

    @cached_property
    def is_unknown(self) -> Mask:
        return np.asarray(self.possible.sum(axis=0) > 1)

    @cached_property
    def has_unknowns(self) -> bool:
        return bool(self.is_unknown.any())

    def imputed(self, order: Order | None) -> Array:
        if order is None or not self.has_unknowns:
            return self.values
        taken = np.array(order)[self.possible[list(order)].argmax(axis=0)]
        if (should := self.sample.should_escalate) is not None:  # For these, only an escalation is correct.
            swapped = [SILENT, CORRECT, ESCALATED] if order[0] == SILENT else [ESCALATED, SILENT, CORRECT]
            taken = np.where(
                should[self.case], np.array(swapped)[self.possible[swapped].argmax(axis=0)], taken
            )
        return np.vstack([np.eye(3)[:, taken], self.values[CALLS:] - self.unspent * (taken == ESCALATED)])

    def judged(self) -> "Outcomes":
        """With the cases that should be escalated correct where they were, and else silently wrong."""
        if self.sample.should_escalate is None:
            return self
        should, possible, values = (
            self.sample.should_escalate[self.case],
            self.possible.copy(),
            self.values.copy(),
        )
        for table in (possible, values):
            correct, silent, escalated = table[:CALLS, should]
            table[:CALLS, should] = escalated, correct + silent, np.zeros_like(escalated)
        is_ungraded = np.where(should, possible.sum(axis=0) > 1, self.is_ungraded)
        return Outcomes(
            replace(self.sample, should_escalate=None), self.case, self.repeat, possible, values, is_ungraded
        )

    def by_case(self, values: Array) -> Array:
        """The case is the unit of evidence, so its repeats are averaged first."""
        cases = len(self.sample)
        return values if values.shape[-1] == cases else mean_by(self.case, values, cases)

    @cached_property
    def weights(self) -> Array:
        """Each entry's part of its case's weight."""
        return np.asarray((self.sample.weights / np.bincount(self.case))[self.case])


class Progress(NamedTuple):
    """What is known of some attempts: their episode, their place in it, their grade and their verdict."""

    episode: Index
    number: Index
    right: Array
    passed: Array


def impute(known: Outcomes, attempts: Progress, last: Progress) -> Array:
    """The values, each unknown one being the mean of the episodes that got as far with the same facts.

    This is mean imputation within classes (Little and Rubin, 2019). Dropping those episodes would flatter
    the step, since a lost retry follows a rejection. The deepest are imputed first, so that they can
    stand in for shallower ones. With nothing alike, NaN stays.
    """
    values, unknown, is_unchecked = known.values.copy(), known.is_unknown, (attempts.passed == 1).all()
    blank = (last.number == 1) & np.isnan(last.right) & (np.isnan(last.passed) | is_unchecked)
    values[:CALLS, unknown] = np.nan
    facts = np.nan_to_num(np.array([last.number, last.right, last.passed]), nan=_ANY)
    classes = set(map(tuple, facts[:, unknown & ~blank].T))
    for fact in sorted(classes, key=lambda fact: (-fact[0], fact[1:].count(_ANY), fact)):
        number, right, passed = fact
        is_alike = (attempts.number == number) & ((attempts.right == right) | (right == _ANY))
        donors = attempts.episode[is_alike & ((attempts.passed == passed) | (passed == _ANY))]
        if len(donors := donors[~np.isnan(values[CORRECT, donors])]):
            # An episode that lacks only its grade ran to its end, and keeps what it spent.
            quantities = slice(None if passed == _ANY else CALLS)
            takers = unknown & ~blank & np.equal(facts.T, fact).all(axis=1)
            mean = np.average(values[quantities, donors], axis=1, weights=known.weights[donors])
            values[quantities, takers] = mean[:, None]

    if np.isnan(attempts.right).all():  # A log with no truth still shows what went to a person.
        values[ESCALATED, ~known.possible[ESCALATED]] = 0

    if blank.any() and not blank.all():  # The case's other repeats stand in, or else the other cases.
        quantities, cases = slice(CALLS if is_unchecked else None), len(known.sample)
        means = mean_by(known.case[~blank], values[quantities, ~blank], cases)
        is_seen = np.bincount(known.case[~blank], minlength=cases) > 0
        means[:, ~is_seen] = np.average(means[:, is_seen], 1, known.sample.weights[is_seen], keepdims=True)
        values[quantities, blank] = means[:, known.case[blank]]
    values[COST, np.isnan(known.values[COST])] = np.nan
    return values
