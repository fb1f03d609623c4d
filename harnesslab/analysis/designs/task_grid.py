"""What each step did in each whole task, and which of its outputs the task is judged by."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations

import numpy as np
import pandas as pd

from harnesslab.analysis.designs.steps_alone import shared_sample
from harnesslab.stats.arrays import CORRECT, ESCALATED, SILENT, Array, Index, Mask
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.outcomes import Outcomes
from harnesslab.stats.sample import Sample

UNKNOWN, ABSENT = 3, 4
"""What else a step's part in a task can be, beside the three outcomes."""
_ENOUGH_IN_ORDER = 10


def states_of(outcomes: Outcomes) -> Index:
    return np.where(outcomes.is_unknown, UNKNOWN, outcomes.possible.argmax(axis=0))


def is_lost(step: Episodes) -> Mask:
    """The episodes that an error ended before they had an output with a verdict."""
    rows = step.attempts
    return np.asarray(np.isnan(step.last.passed) | (rows.errored & ~rows.grader_crashed)[step.is_last])


@dataclass(frozen=True, eq=False)
class TaskGrid:
    """Arrays lie by step and task."""

    measured: Sequence[Episodes]

    @cached_property
    def episodes(self) -> list[Episodes]:
        return [step.last_visits for step in self.measured]

    @cached_property
    def _cases(self) -> tuple[Sample, list[Index], Index]:
        """The tasks' sample, where each step's cases lie in it, and each case's part of a mix."""
        steps = self.episodes
        cases = reduce(pd.Index.union, (step.sample.cases for step in steps))
        places = [
            np.arange(len(cases)) if len(step.sample) == len(cases) else cases.get_indexer(step.sample.cases)
            for step in steps
        ]
        weights, parts = np.ones(len(cases)), np.zeros(len(cases), np.intp)
        for step, place in zip(steps[::-1], places[::-1], strict=True):
            weights[place], parts[place] = step.sample.weights, 0 if step.parts is None else step.parts
        sample = Sample(cases, weights, is_sequential=any(step.sample.is_sequential for step in steps))
        sample = sample.with_facts_of([step.sample for step in steps])
        if len(steps[0].sample) == len(cases) and steps[0].sample.strata:
            with_first = [replace(step, sample=steps[0].sample) for step in steps]
            sample = replace(sample, strata=shared_sample(with_first).strata)
        return sample, places, parts

    @cached_property
    def _keys(self) -> tuple[Index, Index, list[Index]]:
        """Each task's case and repeat, and the task of each step's episodes."""
        case = np.concatenate(
            [place[step.case] for step, place in zip(self.episodes, self._cases[1], strict=True)]
        )
        repeat, repeats = pd.factorize(
            np.concatenate([step.outcomes.repeat for step in self.episodes]), sort=True
        )
        keys, task = np.unique(case * len(repeats) + repeat, return_inverse=True)
        starts = np.cumsum([len(step) for step in self.episodes])[:-1]
        return keys // len(repeats), repeats[keys % len(repeats)], np.split(task, starts)

    @property
    def sample(self) -> Sample:
        return self._cases[0]

    @property
    def parts(self) -> Index:
        return self._cases[2]

    @property
    def case(self) -> Index:
        return self._keys[0]

    @property
    def repeat(self) -> Index:
        return self._keys[1]

    @property
    def task_of(self) -> list[Index]:
        return self._keys[2]

    def tasks_of(self, entries: Outcomes) -> Index:
        """The task with each entry's case and repeat, or -1."""
        case, span = self.sample.cases.get_indexer(entries.sample.cases)[entries.case], self.repeat.max() + 1
        keys, wanted = self.case * span + self.repeat, case * span + entries.repeat
        task = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        return np.where((keys[task] == wanted) & (case >= 0) & (entries.repeat < span), task, -1)

    def by_task(self, by_episode: Sequence[np.ndarray], absent: object) -> np.ndarray:
        table = np.empty((len(by_episode), *by_episode[0].shape[:-1], len(self.case)), by_episode[0].dtype)
        table[...] = absent
        for row, values, task in zip(table, by_episode, self.task_of, strict=False):
            row[..., task] = values
        return table

    @cached_property
    def visits(self) -> Index:
        """How often each task ran each step."""
        return self.by_task([step.attempts.visit[step.is_first] * ~step.skipped for step in self.episodes], 0)

    @cached_property
    def states(self) -> Index:
        """An outcome, UNKNOWN or ABSENT. A skipped step is absent, unless it should have run."""
        states = self.by_task([states_of(step.outcomes) for step in self.episodes], ABSENT)
        return np.where((self.visits == 0) & (states == CORRECT), ABSENT, states)

    def ran_as_it_should(self, place: int) -> Mask:
        """The tasks that ran that step, and not by a wrong route."""
        step, ran = self.episodes[place], self.visits[place] > 0
        ran[self.task_of[place]] &= ~step.attempts.misrouted[step.is_first]
        return np.asarray(ran)

    def follows_mistake(self, place: int) -> Mask:
        """The tasks in which a step before that one passed on a wrong output."""
        return np.asarray((self.states[:place] == SILENT).any(axis=0))

    @cached_property
    def _moments(self) -> tuple[Array, Array] | None:
        """When each step first and last ran in each task, by its rows. None if they are in no such order.

        They are if a step's rows never go back in its visits and attempts, and either a task's rows are
        together or there are enough of those to tell. Some logs put the newest row first.
        """
        rows = [step.attempts.row.astype(float) for step in self.measured]
        begins = [step.is_first & ~step.is_revisit[step.episode] for step in self.measured]
        first = self.by_task([row[begin] for row, begin in zip(rows, begins, strict=True)], np.nan)
        last = self.by_task([step.attempts.row[step.is_last].astype(float) for step in self.episodes], np.nan)
        direction = -1 if np.nansum(np.sign(np.diff(first, axis=0))) < 0 else 1
        onwards = np.concatenate([np.diff(row)[~begin[1:]] for row, begin in zip(rows, begins, strict=True)])
        both = np.vstack([first, last])
        starts, ends = np.sort(np.nanmin(both, axis=0)), np.sort(np.nanmax(both, axis=0))
        are_together = (starts[1:] > ends[:-1]).all()
        if (direction * onwards < 0).any() or not (are_together or len(onwards) >= _ENOUGH_IN_ORDER):
            return None
        return direction * first, direction * last

    def _came_back(self, earlier: int, later: int) -> Mask:
        """The tasks that ran the earlier step after the later one's last visit."""
        if self._moments:
            first, last = self._moments
            if (last[earlier] > first[later]).any():  # Otherwise the rows may be sorted by step.
                return np.asarray(last[earlier] > last[later])
        # Two revisited steps are in one loop if every return to the first went through the second.
        lead = self.visits[earlier] - self.visits[later]
        is_one_loop = (self.visits[[earlier, later]].max(axis=1) > 1).all() and lead.max() <= 1
        return np.asarray((lead > 0) & is_one_loop)

    @cached_property
    def is_followed(self) -> Mask:
        """Whether another step ran after this one's last visit."""
        ran, followed = self.visits > 0, np.zeros(self.visits.shape, bool)
        for earlier, later in combinations(range(len(ran)), 2):
            came_back = self._came_back(earlier, later) & ran[earlier]
            followed[earlier] |= ran[later] & ~came_back
            followed[later] |= came_back
        return followed

    @cached_property
    def superseded(self) -> Mask:
        """Where a rejected output was followed by another step, as in a cascade. That is no escalation."""
        return np.asarray((self.states == ESCALATED) & self.is_followed)

    @cached_property
    def is_result(self) -> Mask:
        """As the table says, where a blank goes with the rest of its step; or else every graded step."""
        marks = [step.attempts.result[step.is_last] for step in self.episodes]
        by_step = [bool((mark == 1).any()) for mark in marks]
        if all(np.isnan(mark).all() for mark in marks):
            by_step = [step.is_graded for step in self.episodes]
        if not any(by_step):
            by_step[-1], marks[-1] = True, np.ones(len(marks[-1]))
        is_result = [
            np.nan_to_num(mark, nan=default) == 1 for mark, default in zip(marks, by_step, strict=True)
        ]
        table = self.by_task(is_result, False) & ~self.superseded
        # Where all the results were skipped, as on a route with no reply, the last step that ran is one.
        was_skipped = self.by_task([step.skipped for step in self.episodes], False) & (self.states == ABSENT)
        could_be = was_skipped & (table | np.array(by_step)[:, None])
        table &= ~was_skipped
        is_last_answer = (self.visits > 0) & ~self.is_followed & (self.states != ESCALATED)
        return np.asarray(table | (could_be.any(axis=0) & ~table.any(axis=0) & is_last_answer))

    @property
    def results(self) -> list[str]:
        return [
            step.name
            for step, is_result in zip(self.episodes, self.is_result, strict=True)
            if is_result.any()
        ]

    @cached_property
    def should_escalate(self) -> Mask:
        should, case = self.sample.should_escalate, self.case
        return np.zeros(len(case), bool) if should is None else should[case]

    @cached_property
    def went_through(self) -> Mask:
        """The tasks that no escalation or error cut short."""
        was_cut = (self.states == ESCALATED) | self.by_task([is_lost(step) for step in self.episodes], False)
        return np.asarray(~(was_cut & ~self.is_followed).any(axis=0))
