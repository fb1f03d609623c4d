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


def _with_shapes(rows: Rows, sample: Sample) -> Rows:
    """Fill in what needs no grade: a skipped step, and the outputs in a case that should be escalated."""
    if sample.should_escalate is not None:
        should = sample.should_escalate[rows.case]
        # A repeat that was escalated earlier says nothing of this step, if another repeat reached it.
        rows = rows._replace(right=np.where(should & np.isnan(rows.right) & ~rows.errored, 1.0, rows.right))
        rows = rows.take(~(should & rows.skipped & (np.bincount(rows.case, ~rows.skipped) > 0)[rows.case]))
    if not (skipped := rows.skipped).any():
        return rows
    return rows._replace(
        right=np.where(skipped, rows.right != 0, rows.right),
        passed=np.where(skipped, 1.0, rows.passed),
        errored=rows.errored & ~skipped,
        escalates=np.where(skipped, rows.escalates[~skipped].all(), rows.escalates),
        calls=np.where(skipped, 0.0, rows.calls),
        cost=np.where(skipped, 0.0, rows.cost),
    )


@dataclass(frozen=True, eq=False)
class Episodes:
    """A measured step. Its episodes are sorted by case, repeat and visit.

    A step that a task skipped has an episode that passes the task on and spends nothing, so that all steps
    can be composed on the same cases. The step's own rates are those of its `ordinary` episodes.

    Attributes
    ----------
    attempts, probes
        The attempts that count, and the blind retries that were made only for diagnosis.
    parts
        For each case, its part of production's mix. Only that part stands in for its unknown outcomes.
    rejecting_strata
        The strata in which the step rejected something, if the table says.
    numbered_in
        If its case ids are only row numbers, the golden set or table whose rows they are.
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
    numbered_in: str | None = None

    @classmethod
    def read(cls, name: str, table: Table, chosen: Mask | None = None) -> "Episodes":
        """From the chosen rows of a table, which are those of one step."""
        every = table.rows if chosen is None else table.rows.take(chosen)
        sample, rows = table.sampled(name, every)
        has_check = bool((~rows.probe & ~rows.skipped & (~np.isnan(rows.passed) | rows.check_crashed)).any())
        probes = rows.take(rows.probe & (rows.arm == ARMS.index("blind")) & (rows.attempt == 2))
        attempts, strata = _with_shapes(table.counted(rows, has_check), sample), table.rejecting_strata(every)
        is_labelled = bool((table.stratum[rows.row] >= 0).any())
        return cls(name, table.frame, sample, attempts, probes, has_check, None, strata, is_labelled)

    def column(self, name: str, chosen: Mask | slice = slice(None)) -> "pd.Series[Any]":
        """A column of the table, for the chosen attempts."""
        return self.frame[name].iloc[self.attempts.row[chosen]].reset_index(drop=True)

    def only(self, episodes: Mask) -> "Episodes":
        """Some of its episodes, on the cases that have one. Only they stand in for unknown outcomes."""
        kept = np.bincount(self.case, episodes) > 0
        renumbered = np.cumsum(kept) - 1
        attempts, probes = (
            self.attempts.take(episodes[self.episode]),
            self.probes.take(kept[self.probes.case]),
        )
        attempts, probes = (rows._replace(case=renumbered[rows.case]) for rows in (attempts, probes))
        return replace(self, sample=self.sample.subset(kept), attempts=attempts, probes=probes, parts=None)

    def subset(self, cases: Mask) -> "Episodes":
        return self.only(cases[self.case])

    @cached_property
    def skipped(self) -> Mask:
        return self.attempts.skipped[self.is_first]

    @cached_property
    def should_escalate(self) -> Mask:
        should = self.sample.should_escalate
        return np.zeros(len(self), bool) if should is None else should[self.case]

    @cached_property
    def is_revisit(self) -> Mask:
        return np.asarray(self.attempts.visit[self.is_first] > 1)

    @cached_property
    def needs_person(self) -> Mask:
        """The episodes that should be escalated, except where the step had an answer of its own to give.

        That shows in a step such as a router, which is graded right on some of those cases and rejects none.
        """
        ran = self.should_escalate & ~self.skipped
        if not ran.any():
            return ran
        grades = self.column("correct", self.is_first).to_numpy(float, na_value=np.nan)
        has_answers = (grades[ran] == 1).any() and not (self.first.passed[ran] == 0).any()
        return np.asarray(ran & np.isnan(grades)) if has_answers else ran

    @cached_property
    def is_ordinary(self) -> Mask:
        """Whether each is a first visit, on the right route, in which the step should give an answer."""
        return ~(self.skipped | self.attempts.misrouted[self.is_first] | self.needs_person | self.is_revisit)

    @cached_property
    def ordinary(self) -> "Episodes | None":
        if self.is_ordinary.all() and self.sample.should_escalate is None:
            return self
        if not self.is_ordinary.any():
            return None
        step = self.only(self.is_ordinary)
        parts = None if self.parts is None else self.parts[np.unique(self.case[self.is_ordinary])]
        return replace(step, sample=replace(step.sample, should_escalate=None), parts=parts)

    @cached_property
    def last_visits(self) -> "Episodes":
        """One episode for each task, which also spends what the visits before it did."""
        if not self.is_revisit.any():
            return self
        rows, task = self.attempts, np.cumsum(~self.is_revisit) - 1
        is_kept = np.append(~self.is_revisit[1:], True)[self.episode]
        spent = np.array([rows.calls, rows.cost])
        earlier = sum_by(task[self.episode][~is_kept], spent[:, ~is_kept], task[-1] + 1)
        spent[:, is_kept & self.is_first] += earlier
        return replace(self, attempts=rows._replace(calls=spent[0], cost=spent[1]).take(is_kept))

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
        parts = 0 if self.parts is None else self.parts[self.case]
        kinds = 4 * parts + 2 * self.should_escalate + self.skipped
        if not np.ptp(kinds):
            attempts = Progress(self.episode, self.number, rows.right, self.passed)
            return replace(known, values=impute(known, attempts, last))
        for kind in np.unique(kinds):
            values[:, kinds == kind] = self.only(kinds == kind).outcomes.values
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
        is_filled_in = (self.skipped | self.should_escalate)[self.episode] | self.attempts.misrouted
        if self.attempts.fatal.any():  # A hand-off is marked wrong even with no answer to go by.
            is_filled_in |= (self.column("rejected_by") == "handoff").to_numpy()
        return not np.isnan(self.attempts.right[~is_filled_in]).all()

    @cached_property
    def is_watched(self) -> bool:
        """Whether it has no answers to be graded by, and the table says that no task is judged by it."""
        rows = self.attempts
        is_no_result = (rows.result[~self.should_escalate[self.episode]] == 0).all()
        return bool(is_no_result and not (self.is_graded or rows.grader_crashed.any()))

    @cached_property
    def as_it_bears(self) -> "Episodes":
        """On a task. A watched step can escalate and spend, and its mistakes count as later steps'."""
        if not self.is_watched:
            return self
        return self.with_attempts(right=np.where(self.attempts.errored, np.nan, 1.0))

    @property
    def failed(self) -> Array:
        """Whether each episode did not end correct. NaN if that is not known, or it is not ordinary."""
        return np.where(
            self.outcomes.is_unknown | ~self.is_ordinary, np.nan, ~self.outcomes.possible[CORRECT]
        )
