"""Tasks that were run end to end. Each is reduced to one outcome, and those are counted.

A task consists of the rows that it has. It is correct if it is not escalated, and all the results that it
produced are right. In a loop, each step's last visit counts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations, product

import numpy as np
import pandas as pd

from harnesslab.analysis.designs.design import Design, Group
from harnesslab.analysis.designs.steps_alone import StepsAlone, shared_sample
from harnesslab.analysis.steps.rates import Share, share_of
from harnesslab.errors import InputError
from harnesslab.stats.arrays import CALLS, CORRECT, COST, ESCALATED, NOT_RUN, SILENT, Array, Index, Mask
from harnesslab.stats.cohort import Cohort, Node, in_a_row
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.flow import Flow
from harnesslab.stats.outcomes import Outcomes
from harnesslab.stats.paths import Paths
from harnesslab.stats.sample import Precision, Sample

UNKNOWN, ABSENT = 3, 4
"""What else a step's part in a task can be, beside the three outcomes."""


def _states(outcomes: Outcomes) -> Index:
    return np.where(outcomes.is_unknown, UNKNOWN, outcomes.possible.argmax(axis=0))


def _is_lost(step: Episodes) -> Mask:
    """The episodes that an error ended before they had an output with a verdict."""
    rows = step.attempts
    return np.asarray(np.isnan(step.last.passed) | (rows.errored & ~rows.grader_crashed)[step.is_last])


def _as_task(steps: Array) -> Array:
    """The quantities of several steps as those of one. They all ran, so all that they spent counts."""
    return np.vstack([in_a_row(list(steps))[:CALLS], steps[:, CALLS:].sum(axis=0)])


def _excused(step: Episodes, excused: Mask, superseded: Mask) -> Episodes:
    """The step as if those episodes' outputs were right, and the superseded ones went on too."""
    if not (chosen := (excused | superseded)[step.episode]).any():
        return step
    rows = step.attempts
    answered = chosen & (~rows.errored | rows.grader_crashed)
    return step.with_attempts(
        right=np.where(chosen, np.where(answered, 1.0, np.nan), rows.right),
        errored=rows.errored & ~answered,
        escalates=rows.escalates & ~superseded[step.episode],
    )


@dataclass(frozen=True, eq=False)
class WholeTasks(Design):
    """Arrays lie by step and task."""

    measured: Sequence[Episodes]
    precision: Precision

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

    def _by_task(self, by_episode: Sequence[np.ndarray], absent: object) -> np.ndarray:
        table = np.empty(
            (len(by_episode), *by_episode[0].shape[:-1], len(self._keys[0])), by_episode[0].dtype
        )
        table[...] = absent
        for by_task, values, task in zip(table, by_episode, self._keys[2], strict=False):
            by_task[..., task] = values
        return table

    @cached_property
    def visits(self) -> Index:
        """How often each task ran each step."""
        return self._by_task(
            [step.attempts.visit[step.is_first] * ~step.skipped for step in self.episodes], 0
        )

    @cached_property
    def states(self) -> Index:
        """An outcome, UNKNOWN or ABSENT. A skipped step is absent, unless it should have run."""
        states = self._by_task([_states(step.outcomes) for step in self.episodes], ABSENT)
        return np.where((self.visits == 0) & (states == CORRECT), ABSENT, states)

    @cached_property
    def _is_followed(self) -> Mask:
        """Whether another step ran after this one's last visit. The order of the rows is not used."""
        visits = self.visits
        followed, loops = np.zeros(visits.shape, bool), visits.max(axis=1) > 1
        for earlier, later in combinations(range(len(visits)), 2):
            lead = visits[earlier] - visits[later]
            # Two steps are in one loop if every return to the first went through the second.
            is_one_loop = loops[earlier] and loops[later] and lead.max() <= 1
            came_back = (lead > 0) & is_one_loop
            followed[earlier] |= (visits[later] > 0) & ~came_back
            followed[later] |= came_back
        return followed

    @cached_property
    def _superseded(self) -> Mask:
        """Where a rejected output was followed by another step, as in a cascade. That is no escalation."""
        return np.asarray((self.states == ESCALATED) & self._is_followed)

    @cached_property
    def _is_result(self) -> Mask:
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
        table = self._by_task(is_result, False) & ~self._superseded
        # Where all the results were skipped, as on a route with no reply, the last step that ran is one.
        was_skipped = self._by_task([step.skipped for step in self.episodes], False) & (self.states == ABSENT)
        could_be = was_skipped & (table | np.array(by_step)[:, None])
        table &= ~was_skipped
        return np.asarray(
            table | (could_be.any(axis=0) & ~table.any(axis=0) & (self.visits > 0) & ~self._is_followed)
        )

    @property
    def results(self) -> list[str]:
        return [
            step.name
            for step, is_result in zip(self.episodes, self._is_result, strict=True)
            if is_result.any()
        ]

    def _judged_by(self, counts: Mask) -> list[Episodes]:
        """The first steps as they bear on each task. An output that does not count can only escalate."""
        return [
            _excused(step, ~counted[task], superseded[task])
            for step, counted, superseded, task in zip(
                self.episodes, counts, self._superseded, self._keys[2], strict=False
            )
        ]

    def _reduced(self, steps: Sequence[Episodes], lacks_result: Mask) -> Outcomes:
        """Each task's outcome from those of its first steps."""
        sample, (case, repeat, _) = self._cases[0], self._keys
        may = self._by_task([step.outcomes.possible for step in steps], NOT_RUN[:CALLS] == 1)
        values = self._by_task([step.outcomes.values for step in steps], NOT_RUN)
        broke_at = self._by_task([_is_lost(step) for step in steps], False) & ~self._is_followed[: len(steps)]
        # The steps that an error kept a task from.
        pending = broke_at.cumsum(axis=0) > broke_at
        can_escalate = np.array([[step.can_escalate] for step in steps])
        goes_through = (may[:, CORRECT] | may[:, SILENT]).all(axis=0)
        silent = goes_through & (may[:, SILENT].any(axis=0) | pending.any(axis=0) | lacks_result)
        escalated = may[:, ESCALATED].any(axis=0) | (pending & can_escalate).any(axis=0)
        possible = np.array([may[:, CORRECT].all(axis=0), silent, escalated])
        is_ungraded = goes_through & ((may.sum(axis=1) > 1).any(axis=0) | lacks_result)
        recorded = _as_task(values)
        known = Outcomes(sample, case, repeat, possible, recorded, is_ungraded)
        if not (pending.any() or lacks_result.any()):
            return known
        imputed = self._imputed(known, values, steps, broke_at & pending.any(axis=0), lacks_result)
        usual = np.array([step.outcomes.values[CALLS:].mean(axis=1) for step in steps]).T @ pending
        imputed[CALLS:] = np.where(np.isnan(imputed[CALLS:]), recorded[CALLS:] + usual, imputed[CALLS:])
        return replace(known, values=imputed, unspent=imputed[CALLS:] - recorded[CALLS:])

    def _imputed(
        self, known: Outcomes, values: Array, steps: Sequence[Episodes], broke_at: Mask, lacks_result: Mask
    ) -> Array:
        """Give each unfinished task the mean ending of the finished ones that began as it did."""
        part, is_finished = 2 * self._cases[2][known.case] + self._should_escalate, ~known.is_ungraded
        states = self.states[: len(steps)]
        was_rejected = self._by_task([step.first.passed == 0 for step in steps], False)

        def mean(quantities: Array, donors: Mask) -> Array | float:
            return (
                np.average(quantities[:, donors], 1, known.weights[donors], keepdims=True)
                if donors.any()
                else np.nan
            )

        for j in np.flatnonzero(broke_at.any(axis=1)):
            was_wrong, rest = (states[:j] == SILENT).any(axis=0), _as_task(values[j:])
            for this_part, wrong, rejected in product(np.unique(part), (False, True), (False, True)):
                is_alike = (part == this_part) & (was_wrong == wrong)
                takers = is_alike & broke_at[j] & (was_rejected[j] == rejected)
                donors = is_alike & is_finished & (states[j] != ABSENT) & (was_rejected[j] | (not rejected))
                values[j][:, takers] = mean(rest, donors)
                values[j, COST, takers & np.isnan(rest[COST])] = np.nan
        tasks, was_wrong = _as_task(values), (states == SILENT).any(axis=0)
        for this_part, wrong in product(np.unique(part), (False, True)):
            is_alike = (part == this_part) & (was_wrong == wrong)
            takers = is_alike & lacks_result & known.is_unknown & ~broke_at.any(axis=0)
            delivered = mean(tasks[:ESCALATED], is_alike & is_finished & ~known.possible[ESCALATED])
            tasks[:ESCALATED, takers] = delivered * (1 - tasks[ESCALATED, takers])
        return tasks

    def _flow(self, tasks: Outcomes, steps: int) -> Flow:
        nodes = {n: Node.measured(Paths(step, step.sample)) for n, step in enumerate(self.episodes[:steps])}
        cohort = Cohort(tasks.sample, nodes)
        pseudo = in_a_row(cohort.pseudo)
        if any(map(self.is_conditional, range(steps))):  # The cleanest task takes the shortest route.
            pseudo[CALLS:, 0] = np.fmin(pseudo[CALLS:, 0], tasks.values[CALLS:].min(axis=1))
        node = replace(Node.counted(tasks, pseudo), needs_rejection=cohort.needs_rejection)
        return Flow(
            [Cohort(tasks.sample, {0: node})], self.precision, is_finished=steps == len(self.episodes)
        )

    @cached_property
    def _should_escalate(self) -> Mask:
        should, case = self._cases[0].should_escalate, self._keys[0]
        return np.zeros(len(case), bool) if should is None else should[case]

    @cached_property
    def _as_they_ended(self) -> Outcomes:
        lacks_result = ~self._is_result.any(axis=0) & ~self._should_escalate
        return self._reduced(self._judged_by(self._is_result), lacks_result)

    @cached_property
    def tasks(self) -> Outcomes:
        return self._as_they_ended.judged()

    @cached_property
    def endings(self) -> Index:
        """Each task's outcome, or UNKNOWN."""
        return _states(self.tasks)

    @property
    def is_rightly_escalated(self) -> Mask:
        return np.asarray(self._should_escalate & (self.endings == CORRECT))

    @cached_property
    def flow(self) -> Flow:
        return self._flow(self._as_they_ended, len(self.episodes))

    @property
    def groups(self) -> Sequence[Group]:
        return [dict(enumerate(self.measured))]

    @property
    def notes(self) -> list[str]:
        notes, last = [], self.episodes[-1]
        if len(self.episodes) > 1:
            those = (
                " those that it ran of" if any(map(self.is_conditional, range(len(self.episodes)))) else ""
            )
            notes.append(
                "Whole tasks were counted. One is correct if it is not escalated and is right in"
                f"{those}: {', '.join(self.results)}."
            )
        if looping := [step.name for step in self.measured if step.is_revisit.any()]:
            notes.append(
                f"Some tasks came back to: {', '.join(looping)}. A task is judged on its last visit, and its "
                "calls and cost are those of all. A step's own rates are those of its first visits."
            )
        ends_early = (self.endings == CORRECT) & ~self._should_escalate & (self.visits[-1] == 0)
        if not last.skipped.any() and not self._superseded.any() and (short := int(ends_early.sum())):
            notes.append(
                f"Of the correct tasks, {short:,} did not run “{last.name}”. They are judged by the steps "
                "that they ran. If they broke off and should have gone on, they are failures."
            )
        return notes

    def reached(self, position: int) -> Estimate:
        ran = 1.0 * (self.visits[position] > 0)
        if position == 0 and ran.all():
            return Estimate.exact(1.0)
        return share_of(self.tasks, Share.of_all(ran), self.precision)

    def is_conditional(self, position: int) -> bool:
        return bool(((self.visits[position] == 0) & self._went_through).any())

    @cached_property
    def _went_through(self) -> Mask:
        """The tasks that no escalation or error cut short."""
        was_cut = (self.states == ESCALATED) | self._by_task(
            [_is_lost(step) for step in self.episodes], False
        )
        return np.asarray(~(was_cut & ~self._is_followed).any(axis=0))

    def mapped(self, change: Callable[[Group, Sample], Group | None]) -> "WholeTasks | None":
        marked = {  # So that some of the tasks are judged as they are among all.
            n: step.with_attempts(
                result=1.0 * self._is_result[n][task][np.cumsum(~step.is_revisit) - 1][step.episode]
            )
            for n, (step, task) in enumerate(zip(self.measured, self._keys[2], strict=True))
        }
        steps = change(marked, self._cases[0])
        return WholeTasks(list(steps.values()), self.precision) if steps else None

    def changeable(self) -> StepsAlone:
        if len(self.episodes) > 1 or self.visits.max() > 1:
            raise InputError(
                "Whole runs do not show what later steps would do if an earlier one went otherwise. "
                "Measure each step alone, without end_to_end, and compose those attempts."
            )
        return self._only_step

    @cached_property
    def _only_step(self) -> StepsAlone:
        return StepsAlone.of(self.steps, True, self.precision)

    def _first_steps(self, steps: Sequence[Episodes]) -> Flow:
        return self._flow(self._reduced(steps, np.zeros(len(self.endings), bool)), len(steps))

    def after(self, steps: int) -> Flow:
        """As if the tasks ended with that step, and were judged by it."""
        if steps == len(self.episodes):
            return self.flow
        counts = self._is_result[:steps].copy()
        counts[-1] |= self.episodes[steps - 1].is_graded
        return self._first_steps(self._judged_by(counts))

    def so_far(self, steps: int) -> Flow | None:
        """A mistake counts from its step on, unless its task ended correct. Ungraded ones are not known."""
        if steps == len(self.episodes):
            return self.flow
        return (
            self._first_steps(self._unless_repaired[:steps]) if self.episodes[steps - 1].is_graded else None
        )

    @cached_property
    def _unless_repaired(self) -> list[Episodes]:
        is_graded = np.array([[step.is_graded] for step in self.episodes])
        steps = self._judged_by(self._is_result | (is_graded & (self.endings != CORRECT)))
        for j, (step, task) in enumerate(zip(steps, self._keys[2], strict=True)):
            is_open = ((self.endings == UNKNOWN) & ~self._is_result[j])[task][step.episode] & (
                step.attempts.right == 0
            )
            if is_open.any():  # Nobody knows whether a later step would have repaired it.
                steps[j] = step.with_attempts(right=np.where(is_open, np.nan, step.attempts.right))
        return steps

    def needs_truth(self, position: int) -> bool:
        return self.episodes[position].is_graded or bool(self._is_result[position].any())

    def is_alone(self, position: int) -> bool:
        return position == 0

    def first_failures(self) -> dict[str | None, float]:
        """The share of failures that began at each step; under None, where an ungraded step came first."""
        has_failed = np.isin(self.endings, (SILENT, ESCALATED))
        states, weights = (
            np.where(self._superseded, ABSENT, self.states)[:, has_failed],
            self.tasks.weights[has_failed],
        )
        first = np.isin(states, (SILENT, ESCALATED, UNKNOWN)).argmax(axis=0)
        first[~np.isin(states[first, np.arange(len(first))], (SILENT, ESCALATED))] = len(states)
        shares = np.bincount(first, weights / weights.sum(), len(states) + 1)
        names = [*(step.name for step in self.episodes), None]
        return {name: float(share) for name, share in zip(names, shares, strict=True) if share}
