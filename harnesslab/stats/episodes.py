"""One step's attempts, gathered into episodes: a first attempt with its retries."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from harnesslab.stats.arrays import CORRECT, Array, Index, Mask, positions, sum_by
from harnesslab.stats.outcomes import Outcomes, Progress, impute
from harnesslab.stats.rows import ARMS, Rows, Table
from harnesslab.stats.sample import Sample

MOST_UNSEEN_ATTEMPTS = 100
"""A larger `max_attempts`, as in a log that means "no limit", is read as this unless an episode made more."""


class NthAttempt(NamedTuple):
    """One kind of attempt, such as the first retry, in each episode. Grades and verdicts are 1, 0 or NaN."""

    made: Mask
    right: Array
    passed: Array
    errored: Mask

    @classmethod
    def of(cls, count: int, episode: Index, right: Array, passed: Array, errored: Mask) -> "NthAttempt":
        nth = cls(
            np.zeros(count, bool), np.full(count, np.nan), np.full(count, np.nan), np.zeros(count, bool)
        )
        nth.made[episode], nth.errored[episode] = True, errored
        nth.right[episode], nth.passed[episode] = right, passed
        return nth

    @property
    def is_graded_by_verdict(self) -> bool:
        """Whether the check's verdict mostly decided which attempts have a grade, so they are no sample."""
        ungraded = [np.isnan(self.right[self.passed == verdict]) for verdict in (0, 1)]
        return all(map(len, ungraded)) and bool(abs(ungraded[0].mean() - ungraded[1].mean()) > 0.5)


@dataclass(frozen=True, eq=False)
class Episodes:
    """A measured step. Its episodes are sorted by case and repeat.

    Attributes
    ----------
    attempts, probes
        The attempts that count, and the blind retries that were made only for diagnosis.
    parts
        For each case, its part of production's mix. Only that part stands in for its unknown outcomes.
    rejecting_strata
        The strata in which the step rejected something, if the table says.
    """

    name: str
    frame: pd.DataFrame
    sample: Sample
    attempts: Rows
    probes: Rows
    has_check: bool
    parts: Index | None = None
    rejecting_strata: frozenset[str] | None = None
    is_labelled_sample: bool = False

    @classmethod
    def read(cls, name: str, table: Table, chosen: Mask | None = None) -> "Episodes":
        """From the chosen rows of a table, which are those of one step."""
        every = table.rows if chosen is None else table.rows.take(chosen)
        sample, rows = table.sampled(name, every)
        has_check = bool((~rows.probe & (~np.isnan(rows.passed) | rows.check_crashed)).any())
        probes = rows.take(rows.probe & (rows.arm == ARMS.index("blind")) & (rows.attempt == 2))
        attempts, strata = table.counted(rows, has_check), table.rejecting_strata(every)
        is_labelled = bool((table.stratum[rows.row] >= 0).any())
        return cls(name, table.frame, sample, attempts, probes, has_check, None, strata, is_labelled)

    def column(self, name: str, chosen: Mask | slice = slice(None)) -> "pd.Series[Any]":
        """A column of the table, for the chosen attempts."""
        return self.frame[name].iloc[self.attempts.row[chosen]].reset_index(drop=True)

    def subset(self, kept: Mask) -> "Episodes":
        """On some of its cases. Only they stand in for their unknown outcomes."""
        renumbered = np.cumsum(kept) - 1
        attempts, probes = (rows.take(kept[rows.case]) for rows in (self.attempts, self.probes))
        attempts, probes = (rows._replace(case=renumbered[rows.case]) for rows in (attempts, probes))
        return replace(self, sample=self.sample.subset(kept), attempts=attempts, probes=probes, parts=None)

    def reweighted(self, weights: Array, parts: Index) -> "Episodes":
        """With each case's new weight, and its part of the mix. Cases of weight 0 stand for nothing."""
        step = self.subset(kept := weights > 0)
        return replace(step, sample=replace(step.sample, weights=weights[kept]), parts=parts[kept])

    def with_attempts(self, **columns: Any) -> "Episodes":
        return replace(self, attempts=self.attempts._replace(**columns))

    def cut_to(self, attempts: int) -> "Episodes":
        """As they would have ended if a rejection escalated after that many attempts."""
        rows = self.attempts
        allowed = np.minimum(rows.max_attempts, rows.attempt - self.number + attempts)
        rows = rows._replace(max_attempts=allowed, escalates=np.ones_like(rows.escalates))
        return replace(self, attempts=rows.take(self.number <= attempts))

    @cached_property
    def is_first(self) -> Mask:
        return self.attempts.is_first

    @cached_property
    def is_last(self) -> Mask:
        return self.attempts.is_last

    @cached_property
    def episode(self) -> Index:
        """Each attempt's episode."""
        return np.cumsum(self.is_first) - 1

    @cached_property
    def number(self) -> Index:
        """Each attempt's place in its episode, from 1."""
        return positions(self.episode) + 1

    @cached_property
    def case(self) -> Index:
        """Each episode's case."""
        return self.attempts.case[self.is_first]

    def __len__(self) -> int:
        return len(self.case)

    @cached_property
    def passed(self) -> Array:
        """Each attempt's verdict. One that was retried was rejected, and with no check all are accepted."""
        if not self.has_check:
            return np.ones(len(self.episode))
        return np.where(self.is_last, self.attempts.passed, 0.0)

    @cached_property
    def _may_retry(self) -> Mask:
        rows = self.attempts
        return np.asarray(((rows.attempt < rows.max_attempts) & ~rows.fatal)[self.is_last])

    @cached_property
    def last(self) -> Progress:
        """Each episode's last attempt. Where a retry is due and missing, it is that retry."""
        right, passed = self.attempts.right[self.is_last], self.passed[self.is_last]
        is_due = (passed == 0) & self._may_retry
        right, passed = (np.where(is_due, np.nan, column) for column in (right, passed))
        return Progress(np.arange(len(self)), self.number[self.is_last] + is_due, right, passed)

    @cached_property
    def outcomes(self) -> Outcomes:
        rows, last = self.attempts, self.last
        escalates = rows.escalates[self.is_last]
        may_go_on, may_pass_on = (last.passed != 1) & self._may_retry, (last.passed != 0) | ~escalates
        correct, silent = (may_go_on | (may_pass_on & (last.right != other)) for other in (0, 1))
        possible = np.array([correct, silent, (last.passed != 1) & escalates])
        values = np.vstack([possible, sum_by(self.episode, np.array([rows.calls, rows.cost]), len(self))])
        is_ungraded = (possible.sum(axis=0) > 1) & np.isnan(self.first.right) & (self.first.passed != 0)
        known = Outcomes(self.sample, self.case, rows.repeat[self.is_first], possible, values, is_ungraded)
        if not known.has_unknowns:
            return known
        if self.parts is None:
            attempts = Progress(self.episode, self.number, rows.right, self.passed)
            return replace(known, values=impute(known, attempts, last))
        for part in np.unique(self.parts):
            values[:, self.parts[self.case] == part] = self.subset(self.parts == part).outcomes.values
        return known

    def _nth(self, chosen: Mask) -> NthAttempt:
        rows = self.attempts
        return NthAttempt.of(
            len(self), self.episode[chosen], rows.right[chosen], self.passed[chosen], rows.errored[chosen]
        )

    @cached_property
    def first(self) -> NthAttempt:
        return self._nth(self.is_first)

    @cached_property
    def retry(self) -> NthAttempt:
        retry = self._nth(self.number == 2)
        is_missing = (self.last.number == 2) & ~retry.made
        retry.made[is_missing] = retry.errored[is_missing] = True
        return retry

    @cached_property
    def blind(self) -> NthAttempt:
        """The probes; or with none, the first retries that were blind."""
        probes = self.probes
        if not len(probes.row):
            return self._nth((self.number == 2) & (self.attempts.arm == ARMS.index("blind")))
        episodes = pd.MultiIndex.from_arrays([self.case, self.outcomes.repeat])
        episode = episodes.get_indexer(pd.MultiIndex.from_arrays([probes.case, probes.repeat]))
        probes = probes.take(episode >= 0)
        right, passed = (np.where(probes.errored, np.nan, column) for column in (probes.right, probes.passed))
        return NthAttempt.of(len(self), episode[episode >= 0], right, passed, probes.errored)

    @cached_property
    def arm(self) -> str | None:
        """What kind of retry most often comes first, if the table says."""
        counts = np.bincount(self.attempts.arm[self.number == 2] + 1, minlength=1 + len(ARMS))[1:]
        return ARMS[counts.argmax()] if counts.any() else None

    @cached_property
    def max_attempts(self) -> int:
        allowed = np.nan_to_num(self.attempts.max_attempts[self.is_last]).max()
        return int(max(self.last.number.max(), min(allowed, MOST_UNSEEN_ATTEMPTS)))

    @property
    def can_escalate(self) -> bool:
        return self.has_check and bool(self.attempts.escalates[self.is_last].any())

    @cached_property
    def is_graded(self) -> bool:
        return not np.isnan(self.attempts.right).all()

    @property
    def failed(self) -> Array:
        """Whether each episode did not end correct, or NaN."""
        return np.where(self.outcomes.is_unknown, np.nan, ~self.outcomes.possible[CORRECT])
