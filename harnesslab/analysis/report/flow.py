"""The pipeline as the report draws it: its steps and branches, with the tasks that are lost at each."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from harnesslab.analysis.report.subject import Subject
from harnesslab.stats.difference import Difference
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.flow import Flow
from harnesslab.views.formats import Tally, capitalised, full, losses, percent
from harnesslab.views.sheet import Cell, Sheet


@dataclass(frozen=True)
class Box:
    """One step. `lost` is the share of all tasks that stop being correct at it, and `said` that in words."""

    name: str
    description: str
    facts: str
    lost: Estimate | None
    said: tuple[str, str]


Lane = list[Box]
Stage = list[Lane]
"""Lanes side by side, of which a task takes at most one."""


def _lost_between(before: Flow | None, after: Flow) -> Estimate:
    if before is None:
        return after.correct.complement
    lost = Difference(after, before, True).correct
    lost = lost.within(0, 1) if (lost.value or 0) >= 0 else lost
    return Estimate(lost.value, lambda: (lost.low, lost.high))


def _said(tally: Tally, *, is_any: bool, follows_ungraded: bool) -> tuple[str, str]:
    low, value, high = tally
    where = "here or before" if follows_ungraded else "here"
    if value is None:
        return f"{low} to {high} lost {where}", ""
    if value == "0" and is_any:
        value = "A few"
    if value.startswith("-"):
        return f"{value[1:]} won back {where}", ""
    return f"{value} lost {where}", "" if low == high else f"could be {low} to {high}"


@dataclass(frozen=True, eq=False)
class Drawing:
    subject: Subject

    @cached_property
    def _lost(self) -> dict[str, Estimate]:
        """At each step after which the failures are known."""
        lost, before = {}, None
        for name, after in self.subject.task.so_far.items():
            if after:
                lost[name], before = _lost_between(before, after), after
        return lost

    @cached_property
    def _episodes(self) -> dict[str, Episodes]:
        task = self.subject.task
        return {
            step.name: step for step in (task.whole_tasks.measured if task.whole_tasks else task.measured)
        }

    def _facts(self, name: str) -> str:
        step, record, facts = self.subject.task[name], self.subject.records.get(name), []
        if step.is_conditional and step.reached.value is not None:
            facts.append(f"Runs in {percent(step.reached.value)} of tasks.")
        if name in self._episodes and self._episodes[name].is_revisit.any():
            facts.append("Some tasks loop back to it.")
        if record and record.setup:
            facts.append(f"{capitalised(record.setup.policy.replace(', only for some cases', ''))}.")
        else:
            facts.append("It has a check." if step.has_check else "No check.")
        return " ".join(facts)

    @cached_property
    def boxes(self) -> list[Box]:
        task, volume = self.subject.task, self.subject.volume
        counts = losses(task, self._lost, volume)
        boxes, follows_ungraded = [], False
        for name in task.parts:
            lost, sent = self._lost.get(name), task[name].escalated
            if lost:
                said = _said(counts[name], is_any=bool(lost.value), follows_ungraded=follows_ungraded)
            else:
                said = (
                    "not graded",
                    f"Of its tasks it sends {full(sent)} to a person." if sent and sent.value else "",
                )
            boxes.append(Box(name, self.subject.description_of(name), self._facts(name), lost, said))
            follows_ungraded = name not in counts
        return boxes

    @property
    def axis(self) -> float:
        """The share of tasks at which every bar ends."""
        most = max(lost.high for lost in self._lost.values())
        return next(share for share in (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1) if share >= min(most, 1))

    @cached_property
    def _tasks(self) -> dict[str, pd.Index]:
        """Those that ran each measured step."""
        tasks: dict[str, pd.Index] = {}
        for name, step in self._episodes.items():
            ran = ~step.skipped
            cases = step.sample.cases[step.case[ran]]
            tasks[name] = pd.MultiIndex.from_arrays([cases, step.outcomes.repeat[ran]])
        return tasks

    def _meet(self, first: str, second: str) -> bool:
        """Whether some task may run both steps."""
        task = self.subject.task
        for cohort in task.flow.cohorts:
            if {task.position(first), task.position(second)} <= set(cohort.routes):
                return False
        ours, theirs = self._tasks.get(first), self._tasks.get(second)
        return ours is None or theirs is None or bool(ours.isin(theirs).any())

    @cached_property
    def stages(self) -> list[Stage]:
        """Steps that only some tasks run share a lane if a task runs both, and else lie side by side."""
        stages: list[Stage] = []
        is_open = False
        for box in self.boxes:
            is_branch = self.subject.task[box.name].is_conditional
            lanes = stages[-1] if is_open and is_branch else []
            met = [lane for lane in lanes if any(self._meet(box.name, other.name) for other in lane)]
            if not lanes or len(met) > 1:
                stages.append([[box]])
            elif met:
                met[0].append(box)
            else:
                lanes.append([box])
            is_open = is_branch
        return stages

    def table(self) -> Sheet:
        """The same, where it cannot be drawn."""
        rows: dict[str, list[Cell]] = {
            box.name: [f"{box.description} {box.facts}".strip(), "\n".join(filter(None, box.said))]
            for box in self.boxes
        }
        return Sheet(
            "", "", ["Step", "What it does", f"Of {self.subject.volume:,} tasks"], rows, is_text=True
        )
