"""Whole tasks together with their steps alone and their patched reruns, so that each mistake is followed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from harnesslab.analysis.designs.design import Design, Group
from harnesslab.analysis.designs.reruns import reruns_of
from harnesslab.analysis.designs.steps_alone import StepsAlone
from harnesslab.analysis.designs.task_grid import ABSENT, UNKNOWN, states_of
from harnesslab.analysis.designs.whole_tasks import WholeTasks
from harnesslab.errors import InputError
from harnesslab.stats.arrays import CALLS, CORRECT, ESCALATED, NOT_RUN, SILENT, Array, Index
from harnesslab.stats.cache import Cache
from harnesslab.stats.change import Change
from harnesslab.stats.cohort import Cohort
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.exact import sign_flip
from harnesslab.stats.flow import Flow
from harnesslab.stats.outcomes import Outcomes
from harnesslab.stats.patched import PatchedFlow
from harnesslab.stats.paths import Paths
from harnesslab.stats.policy import ChangedStep
from harnesslab.stats.rows import Table
from harnesslab.stats.sample import Sample
from harnesslab.stats.sequel import Reruns, Sequel, Unknowns


@dataclass(frozen=True, eq=False)
class Followed(Design):
    """The outcomes are those of the `whole` tasks, and the steps' rates those measured alone, if any were.

    `names` are all the steps, in order. The whole tasks lack those that none of them reached.
    """

    names: Sequence[str]
    whole: WholeTasks
    _alone: Callable[[], StepsAlone | None]
    patched: Table | None
    _cached: Cache = field(default_factory=Cache, init=False)

    @cached_property
    def alone(self) -> StepsAlone | None:
        return self._alone()

    @property
    def flow(self) -> Flow:
        return self.whole.flow

    @property
    def groups(self) -> Sequence[Group]:
        return self.whole.groups

    @property
    def steps(self) -> dict[int, Episodes]:
        if self.alone:
            return self.alone.steps
        return {self.names.index(step.name): step for step in self.whole.measured}

    @property
    def tasks(self) -> Outcomes:
        return self.whole.tasks

    @property
    def notes(self) -> list[str]:
        if not self.alone:
            return self.whole.notes
        return [*self.whole.notes, "Each step's own rates were measured on right inputs."]

    def mapped(self, change: Callable[[Group, Sample], Group | None]) -> "Followed | None":
        if (whole := self.whole.mapped(change)) is None:
            return None
        return Followed(self.names, whole, lambda: self.alone and self.alone.mapped(change), self.patched)

    def place(self, position: int) -> int | None:
        """That of a step among the steps of the whole tasks."""
        names = [step.name for step in self.whole.measured]
        return names.index(self.names[position]) if self.names[position] in names else None

    def _places_before(self, steps: int) -> int:
        return sum(step.name in self.names[:steps] for step in self.whole.measured)

    def reached(self, position: int) -> Estimate:
        place = self.place(position)
        return (
            self.whole.share(np.zeros(len(self.whole.case))) if place is None else self.whole.reached(place)
        )

    def is_conditional(self, position: int) -> bool:
        place = self.place(position)
        return place is not None and self.whole.is_conditional(place)

    def after(self, steps: int) -> Flow:
        return self.whole.after(self._places_before(steps))

    def so_far(self, steps: int) -> Flow | None:
        return self.whole.so_far(self._places_before(steps))

    def needs_truth(self, position: int) -> bool:
        place = self.place(position)
        if self.alone:
            return self.alone.needs_truth(position)
        return place is None or self.whole.needs_truth(place)

    def is_alone(self, position: int) -> bool:
        return bool(self.alone) or position == 0

    def changeable(self) -> "Followed":
        return self

    def can_change(self, position: int) -> bool:
        if self.alone:
            return self.alone.can_change(position)
        sequel = self.sequel(position)
        return bool(sequel and sequel.step.is_graded and (sequel.reruns or not sequel.lacks_rerun.any()))

    def changed(self, position: int, change: Change) -> "FollowedWhatIf":
        return FollowedWhatIf(self, {}).changed(position, change)

    def paths(self, position: int) -> Paths:
        """Those behind the step's rates, from which a what-if starts."""
        step = self.steps[position]
        of_alone = self.alone.flow.nodes[position].paths if self.alone else None
        return of_alone or self._cached(("paths", position), lambda: Paths(step, step.sample))

    @cached_property
    def states_alone(self) -> Index:
        """By step and task, how the step ended alone on the task's case."""
        states = np.full((len(self.names), len(self.whole.case)), UNKNOWN)
        for position, step in self.alone.steps.items() if self.alone else ():
            task = self.whole.tasks_of(step.outcomes)
            states[position, task[task >= 0]] = states_of(step.as_it_bears.outcomes)[task >= 0]
        return states

    def failures_on_real_inputs(self, position: int) -> int:
        """The tasks that a step failed on right inputs, and not alone. 0 if the reverse is as common."""
        if (place := self.place(position)) is None:
            return 0
        whole, states = self.whole, np.array([self.whole.states[place], self.states_alone[position]])
        is_fair = whole.ran_as_it_should(place) & ~whole.follows_mistake(place) & ~whole.should_escalate
        in_task, alone = np.isin(states, (SILENT, ESCALATED))[:, is_fair & (states < UNKNOWN).all(axis=0)]
        worse = 1.0 * in_task - alone
        is_clear = position and worse.sum() > 0 and sign_flip(worse) < 1 - whole.precision.level
        return int((worse > 0).sum()) if is_clear else 0

    def _patched_steps(self, position: int) -> list[Episodes]:
        """The later steps' episodes in the reruns of that one."""
        if (table := self.patched) is None:
            return []
        is_its = (table.frame["patched"] == self.names[position]).to_numpy() & ~table.rows.probe
        later = (name for name in self.names[position + 1 :] if name in table.steps)
        rows = {name: is_its & (table.step == table.steps.index(name)) for name in later}
        return [Episodes.read(name, table, chosen) for name, chosen in rows.items() if chosen.any()]

    def _reruns(self, position: int, place: int, steps: int) -> list[Reruns]:
        """As they stood after that many steps."""

        def make() -> list[WholeTasks]:
            alone = [step for n, step in self.steps.items() if n > position and self.alone]
            states = self.states_alone[position + 1 :]
            return reruns_of(self.whole, place, self._patched_steps(position), alone, states)

        endings = (
            tasks.endings_so_far(sum(step.name in self.names[:steps] for step in tasks.measured))
            for tasks in self._cached(("reruns", position), make)
        )
        return [Reruns(each, self.whole.tasks_of(each)) for each in endings]

    def sequel(self, position: int, steps: int | None = None) -> Sequel | None:
        """Up to the end, or the end of that many steps. None if no task reached the step."""
        place, steps = self.place(position), steps or len(self.names)
        if place is None:
            return None
        return self._cached(("sequel", position, steps), lambda: self._sequel(position, place, steps))

    def _sequel(self, position: int, place: int, steps: int) -> Sequel:
        whole, count, alone = self.whole, self._places_before(steps), self.states_alone[position]
        states = np.where(whole.ran_as_it_should(place) & ~whole.superseded[place], whole.states[place], -1)
        has_failed, earlier = np.isin(states, (SILENT, ESCALATED)), whole.states[:place]
        is_ungraded = [[not (step.is_graded or self.alone)] for step in whole.episodes[:place]]
        is_in_doubt = ((earlier != ABSENT) & np.reshape(is_ungraded, (-1, 1)).astype(bool)).any(axis=0)
        follows_mistake = whole.follows_mistake(place)
        # How often the step copes with an earlier mistake shows in the cases that it gets right alone.
        is_test = follows_mistake & (alone == CORRECT) & (has_failed | (states == CORRECT))
        copes = np.average(~has_failed[is_test], weights=whole.tasks.weights[is_test]) if is_test.any() else 0
        is_escape = follows_mistake & (states == CORRECT) & np.isin(alone, (SILENT, ESCALATED))
        is_escape &= ~whole.should_escalate
        spent = whole.by_task([step.outcomes.values for step in whole.episodes], NOT_RUN)[place + 1 :, CALLS:]
        counted = self.so_far(steps)
        assert counted is not None
        return Sequel(
            counted,
            whole.endings_so_far(count),
            whole.episodes[place],
            whole.task_of[place],
            states,
            spent.sum(axis=0),
            self._reruns(position, place, steps),
            is_own=has_failed & ~follows_mistake & ~is_in_doubt,
            may_be_own=has_failed & (follows_mistake | is_in_doubt) & (alone != CORRECT),
            escaped=np.where(is_escape, alone, -1),
            own_shares=(0.0, 1.0) if (is_in_doubt & has_failed).any() else (float(copes),),
            can_survive=bool((~whole.is_result[place] & (states >= 0)).any()),
            can_be_caught=any(step.can_escalate for step in whole.episodes[place + 1 : count]),
        )

    @cached_property
    def alone_with_fates(self) -> Flow | None:
        """The steps alone. A mistake is harmless if its task ends correct, as run or with another patched."""
        if not self.alone:
            return None
        sequels = {n: sequel for n in range(len(self.names)) if (sequel := self.sequel(n))}
        is_saved = {
            n: sequel.is_own & sequel.has_rerun & (sequel.endings(Unknowns())[1][CORRECT] == 1)
            for n, sequel in sequels.items()
        }

        def fate(cohort: Cohort, position: int) -> Array:
            paths = cohort.nodes[position].paths
            assert paths is not None
            survived, delivered, caught = (
                sequels[position].fates[0] if position in sequels else np.eye(3)[SILENT]
            )
            others = [saved for n, saved in is_saved.items() if n != position]
            is_harmless = np.any([self.whole.endings == CORRECT, *others], axis=0)
            task = self.whole.tasks_of(paths.episodes.outcomes)
            is_seen = (task >= 0) & (self.states_alone[position][task] == SILENT)
            survives = np.where(is_seen, is_harmless[task], survived)
            return paths.on_sample(
                np.array([survives, (1 - survives) * caught / max(caught + delivered, 1e-300)])
            )

        return self.alone.flow.with_fates(fate)


@dataclass(frozen=True, eq=False)
class FollowedWhatIf(Design):
    base: Followed
    changes: Mapping[int, ChangedStep]
    _cached: Cache = field(default_factory=Cache, init=False)

    @property
    def flow(self) -> Flow:
        return self.after(len(self.base.names))

    @property
    def groups(self) -> Sequence[Group]:
        return ()

    @property
    def notes(self) -> list[str]:
        return self.base.notes

    @cached_property
    def alone(self) -> StepsAlone | None:
        return self.base.alone and StepsAlone(replace(self.base.alone.flow, changes=self.changes))

    def mapped(self, change: Callable[[Group, Sample], Group | None]) -> None:
        return None

    def reached(self, position: int) -> Estimate:
        return (self.alone or self.base).reached(position)

    def is_conditional(self, position: int) -> bool:
        return self.base.is_conditional(position)

    def changeable(self) -> "FollowedWhatIf":
        return self

    def can_change(self, position: int) -> bool:
        return self.base.can_change(position)

    def changed(self, position: int, change: Change) -> "FollowedWhatIf":
        if not self.can_change(position):
            raise InputError(
                f"Step {self.base.names[position]!r} has no golden answers, so nothing shows what a change "
                "to it would do."
            )
        step = self.changes.get(position, ChangedStep(self.base.paths(position), Change())).then(change)
        changes = {n: step for n, step in {**self.changes, position: step}.items() if step.change}
        if len(changes) > 1 and not self.base.alone:
            raise InputError(
                "Changes to several steps at once need each step measured alone, and so golden answers for "
                "every step. Change one at a time."
            )
        return FollowedWhatIf(self.base, changes)

    def so_far(self, steps: int) -> Flow | None:
        return self.base.so_far(steps) and self.after(steps)

    def after(self, steps: int) -> Flow:
        """The failures within that many steps."""
        return self._cached(steps, lambda: self._after(steps))

    def _after(self, steps: int) -> Flow:
        base, changes = self.base, {n: step for n, step in self.changes.items() if n < steps}
        counted = base.so_far(steps)
        assert counted is not None
        if not changes:
            return counted
        alone = base.alone_with_fates if len(changes) > 1 else None
        return PatchedFlow(
            counted.cohorts,
            counted.precision,
            changes,
            counted=counted,
            sequels={n: sequel for n in changes if (sequel := base.sequel(n, steps))},
            alone=alone and (alone if steps == len(base.names) else alone.before(steps)),
        )
