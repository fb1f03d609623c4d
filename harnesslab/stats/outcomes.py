"""How each episode ended, or what can be said where an error or a missing grade hides it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harnesslab.stats.interval import Array

CORRECT, SILENT, ESCALATED, CALLS, COST = range(5)
"""The columns of an outcome vector: three chances, and what was spent."""
Index = NDArray[np.intp]
Mask = NDArray[np.bool_]
_UNKNOWN = 2


def mean_by(groups: Index, values: Array, count: int) -> Array:
    """The mean of each column in each group; NaN for a group with no rows."""
    sizes = np.bincount(groups, minlength=count).astype(float)
    sizes[sizes == 0] = np.nan
    return np.column_stack([np.bincount(groups, column, count) / sizes for column in values.T])


def positions(groups: Index) -> Index:
    """For sorted groups, how many rows of the same group come before each row."""
    return np.asarray(np.arange(len(groups)) - np.searchsorted(groups, groups))


@dataclass(frozen=True)
class History:
    """What is known of each attempt. Truths and verdicts are 1, 0 or NaN."""

    episode: Index
    number: Index
    right: Array
    passed: Array


@dataclass(frozen=True)
class Endings:
    """What is known of each episode's last attempt, and of the policy at that point."""

    number: Index
    right: Array
    passed: Array
    may_retry: Mask
    escalates: Mask

    def possible(self) -> Mask:
        """Which of the three outcomes each episode may have had."""
        may_go_on = (self.passed != 1) & self.may_retry
        may_pass_on = (self.passed != 0) | ~self.escalates
        correct, silent = (may_go_on | (may_pass_on & (self.right != other)) for other in (0, 1))
        return np.column_stack([correct, silent, (self.passed != 1) & self.escalates])


def estimated(history: History, ends: Endings, spent: Array, case: Index, case_weights: Array) -> Array:
    """Outcome vectors, each unknown one filled in from the episodes that got as far with the same facts.

    Dropping them would flatter the step, since a lost retry follows a rejection. The deepest are
    filled first, so that they can stand in for shallower ones. With nothing alike, NaN stays.
    """
    possible = ends.possible()
    unknown = possible.sum(axis=1) > 1
    vectors = np.column_stack([possible.astype(float), spent])
    if not unknown.any():
        return vectors
    vectors[unknown, :CALLS] = np.nan
    weights = (case_weights / np.bincount(case))[case]
    is_checked = not (history.passed == 1).all()
    blank = unknown & (ends.number == 1) & np.isnan(ends.right) & (np.isnan(ends.passed) | (not is_checked))

    facts = np.nan_to_num(np.column_stack([ends.number, ends.right, ends.passed]), nan=_UNKNOWN)
    for fact in sorted(
        set(map(tuple, facts[unknown & ~blank])), key=lambda f: (-f[0], f[1:].count(_UNKNOWN), f)
    ):
        number, right, passed = fact
        alike = history.number == number
        alike &= ((history.right == right) | (right == _UNKNOWN)) & (
            (history.passed == passed) | (passed == _UNKNOWN)
        )
        donors = history.episode[alike]
        donors = donors[~np.isnan(vectors[donors, CORRECT])]
        if len(donors):
            # An episode that lacks only its grade ran to its end, and keeps what it spent.
            columns = slice(None if passed == _UNKNOWN else CALLS)
            takers = unknown & ~blank & (facts == fact).all(axis=1)
            vectors[takers, columns] = np.average(vectors[donors, columns], axis=0, weights=weights[donors])

    if np.isnan(history.right).all():  # A log with no truth still shows what went to a person.
        vectors[~possible[:, ESCALATED], ESCALATED] = 0

    # Where nothing at all is known, the case's other repeats stand in, or else the other cases.
    if blank.any() and not blank.all():
        columns = slice(None if is_checked else CALLS)
        means = mean_by(case[~blank], vectors[~blank, columns], len(case_weights))
        seen = np.bincount(case[~blank], minlength=len(means)) > 0
        means[~seen] = np.average(means[seen], axis=0, weights=case_weights[seen])
        vectors[blank, columns] = means[case[blank]]
    vectors[np.isnan(spent[:, -1]), COST] = np.nan
    return vectors
