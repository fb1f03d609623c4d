"""Tasks that were run end to end. Each is reduced to one outcome, and those are counted.

A task consists of the rows that it has. It is correct if it is not escalated, and all the results that it
produced are right. In a loop, each step's last visit counts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from harnesslab.analysis.designs.design import Design, Group
from harnesslab.analysis.designs.steps_alone import StepsAlone
from harnesslab.analysis.designs.task_endings import judged_by, reduced
from harnesslab.analysis.designs.task_grid import ABSENT, UNKNOWN, TaskGrid, states_of
from harnesslab.analysis.steps.rates import Share, share_of
from harnesslab.errors import InputError
from harnesslab.stats.arrays import CALLS, CORRECT, ESCALATED, SILENT, Array, Index, Mask
from harnesslab.stats.cache import Cache
from harnesslab.stats.change import Change
from harnesslab.stats.cohort import Cohort, Node, in_a_row
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.flow import Flow
from harnesslab.stats.outcomes import Outcomes
from harnesslab.stats.paths import Paths
from harnesslab.stats.sample import Precision, Sample


@dataclass(frozen=True, eq=False)
class WholeTasks(TaskGrid, Design):
    precision: Precision
    _cached: Cache = field(default_factory=Cache, init=False)

    def _flow(self, tasks: Outcomes, steps: int) -> Flow:
        nodes = {n: Node.measured(Paths(step, step.sample)) for n, step in enumerate(self.episodes[:steps])}
        cohort = Cohort(tasks.sample, nodes)
        pseudo = in_a_row(cohort.pseudo)
        if any(map(self.is_conditional, range(steps))):  # The cleanest task takes the shortest route.
            pseudo[CALLS:, 0] = np.fmin(pseudo[CALLS:, 0], tasks.values[CALLS:].min(axis=1))
        node = replace(Node.counted(tasks, pseudo), needs_rejection=cohort.needs_rejection)
        return Flow(
            [Cohort(tasks.sample, {0: node})],
            self.precision,
            is_finished=not any(step.can_escalate for step in self.episodes[steps:]),
        )

    @cached_property
    def _as_they_ended(self) -> Outcomes:
        lacks_result = ~self.is_result.any(axis=0) & ~self.should_escalate
        return reduced(self, judged_by(self, self.is_result), lacks_result)

    @cached_property
    def tasks(self) -> Outcomes:
        return self._as_they_ended.judged()

    @cached_property
    def endings(self) -> Index:
        """Each task's outcome, or UNKNOWN."""
        return states_of(self.tasks)

    @property
    def is_rightly_escalated(self) -> Mask:
        return np.asarray(self.should_escalate & (self.endings == CORRECT))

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
                " those of these steps that it ran"
                if any(map(self.is_conditional, range(len(self.episodes))))
                else ""
            )
            notes.append(
                "Whole tasks were counted. One is correct if it is not sent to a person and is right in"
                f"{those}: {', '.join(self.results)}."
            )
        if looping := [step.name for step in self.measured if step.is_revisit.any()]:
            notes.append(
                f"Some tasks came back to: {', '.join(looping)}. A task is judged on its last visit, and its "
                "calls and cost are those of all. A step's own rates are those of its first visits."
            )
        ran = self.visits > 0
        took_a_branch = ran[~ran[:, ran[-1]].any(axis=1)].any(axis=0)
        ends_early = (self.endings == CORRECT) & ~self.should_escalate & ~ran[-1] & ~took_a_branch
        if not last.skipped.any() and not self.superseded.any() and (short := int(ends_early.sum())):
            notes.append(
                f"Of the correct tasks, {short:,} did not run “{last.name}”. They are judged by the steps "
                "that they ran. If they broke off and should have gone on, they are failures."
            )
        return notes

    def reached(self, position: int) -> Estimate:
        ran = 1.0 * (self.visits[position] > 0)
        if position == 0 and ran.all():
            return Estimate.exact(1.0)
        return self.share(ran)

    def share(self, event: Array, given: Mask | None = None) -> Estimate:
        """Of the tasks, or of the `given` ones. The event is 1, 0 or NaN for each."""
        share = Share.of_all(event) if given is None else Share(event, given.astype(float))
        return share_of(self.tasks, share, self.precision)

    def is_conditional(self, position: int) -> bool:
        return bool(((self.visits[position] == 0) & self.went_through).any())

    def mapped(self, change: Callable[[Group, Sample], Group | None]) -> "WholeTasks | None":
        marked = {  # So that some of the tasks are judged as they are among all.
            n: step.with_attempts(
                result=1.0 * self.is_result[n][task][np.cumsum(~step.is_revisit) - 1][step.episode]
            )
            for n, (step, task) in enumerate(zip(self.measured, self.task_of, strict=True))
        }
        steps = change(marked, self.sample)
        return WholeTasks(list(steps.values()), self.precision) if steps else None

    def can_change(self, position: int) -> bool:
        return len(self.episodes) == 1 and self.visits.max() <= 1

    def changeable(self) -> StepsAlone:
        if not self.can_change(0):
            raise InputError(
                "Whole runs do not show what later steps would do if an earlier one went otherwise. Give the "
                "steps golden answers, and measure without end_to_end. With final answers alone, "
                "hl.labels.sample_failures helps to find where the failures begin."
            )
        return self._only_step

    def changed(self, position: int, change: Change) -> Design:
        return self.changeable().changed(position, change)

    @cached_property
    def _only_step(self) -> StepsAlone:
        return StepsAlone.of(self.steps, True, self.precision)

    def _first_steps(self, steps: Sequence[Episodes]) -> Outcomes:
        return reduced(self, steps, np.zeros(len(self.endings), bool))

    def after(self, steps: int) -> Flow:
        """As if the tasks ended with that step, and were judged by it."""
        if steps == len(self.episodes):
            return self.flow
        counts = self.is_result[:steps].copy()
        counts[-1] |= self.episodes[steps - 1].is_graded
        return self._flow(self._first_steps(judged_by(self, counts)), steps)

    def so_far(self, steps: int) -> Flow | None:
        """A mistake counts from its step on, unless its task ended correct. Ungraded ones are not known."""
        if steps == len(self.episodes):
            return self.flow
        if not self.episodes[steps - 1].is_graded:
            return None
        return self._cached(("flow", steps), lambda: self._flow(self.endings_so_far(steps), steps))

    def endings_so_far(self, steps: int) -> Outcomes:
        """How each task stands after that many steps. Those that should be escalated are not yet judged."""
        if steps == len(self.episodes):
            return self._as_they_ended
        return self._cached(steps, lambda: self._first_steps(self._unless_repaired[:steps]))

    @cached_property
    def _unless_repaired(self) -> list[Episodes]:
        is_graded = np.array([[step.is_graded] for step in self.episodes])
        steps = judged_by(self, self.is_result | (is_graded & (self.endings != CORRECT)))
        for j, (step, task) in enumerate(zip(steps, self.task_of, strict=True)):
            is_open = ((self.endings == UNKNOWN) & ~self.is_result[j])[task][step.episode] & (
                step.attempts.right == 0
            )
            if is_open.any():  # Nobody knows whether a later step would have repaired it.
                steps[j] = step.with_attempts(right=np.where(is_open, np.nan, step.attempts.right))
        return steps

    def needs_truth(self, position: int) -> bool:
        return self.episodes[position].is_graded or bool(self.is_result[position].any())

    def is_alone(self, position: int) -> bool:
        return position == 0

    def first_failures(self) -> dict[str | None, float]:
        """The share of failures that began at each step; under None, where an ungraded step came first."""
        has_failed = np.isin(self.endings, (SILENT, ESCALATED))
        states, weights = (
            np.where(self.superseded, ABSENT, self.states)[:, has_failed],
            self.tasks.weights[has_failed],
        )
        first = np.isin(states, (SILENT, ESCALATED, UNKNOWN)).argmax(axis=0)
        first[~np.isin(states[first, np.arange(len(first))], (SILENT, ESCALATED))] = len(states)
        shares = np.bincount(first, weights / weights.sum(), len(states) + 1)
        names = [*(step.name for step in self.episodes), None]
        return {name: float(share) for name, share in zip(names, shares, strict=True) if share}
