"""One measurement under way: its queue of episodes, and the rows so far."""

import traceback
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from harnesslab.data.cases import ESCALATE, Case
from harnesslab.data.keys import redacted
from harnesslab.data.values import as_text
from harnesslab.errors import InputError, RunStopped
from harnesslab.graders.common import right_output
from harnesslab.harness.attempt import Job, together
from harnesslab.harness.episode import Episode, run_episode
from harnesslab.harness.pipeline import Pipeline
from harnesslab.harness.prompt import without_reasoning
from harnesslab.harness.step import Step
from harnesslab.harness.template import Unfilled
from harnesslab.harness.walk import Turn, failed_when, is_finished, walk
from harnesslab.models.base import Truth
from harnesslab.running.answers import (
    escalates_anywhere,
    has_final_answer_only,
    labels_of,
    lacks_answer,
)
from harnesslab.running.calls.gateway import Gateway
from harnesslab.running.calls.spending import CapReached
from harnesslab.running.grading import Grading, first_item
from harnesslab.running.results import Results, TaskReads
from harnesslab.running.rows import Row, input_shown, row_of, skipped_row, transcript
from harnesslab.running.stopping import Stopping
from harnesslab.running.typed import golden_output, like

SAME_CRASHES = 10


@dataclass(slots=True)
class _Slot:
    """A case, in its place in the random order."""

    case: Case
    labels: dict[str, Any]
    golden: dict[str, Any]
    left: int
    rows: list[Row] = field(default_factory=list)
    tasks: dict[int, TaskReads] = field(default_factory=dict)
    """By repeat."""


def _about(case: Case) -> Row:
    """The cells that are the same in all of a case's rows, unless one is misrouted."""
    return {
        "tags": ", ".join(case.tags),
        "cluster": case.cluster,
        "should_escalate": case.should_escalate,
        "misrouted": False,
    }


class Measurement:
    def __init__(
        self,
        pipeline: Pipeline,
        cases: Sequence[Case],
        gateway: Gateway,
        *,
        repeats: int,
        end_to_end: bool = False,
        blind: bool = False,
        stopping: Stopping | None = None,
        on_episode: Callable[[Episode, bool | None, Any], Awaitable[None]] | None = None,
    ) -> None:
        """`on_episode` is given each episode, its last grade and its expected answer."""
        self.pipeline, self.gateway, self.on_episode = pipeline, gateway, on_episode
        self.repeats, self.end_to_end, self.blind = repeats, end_to_end, blind
        self.stopping, self.done = stopping, 0
        self.capped: CapReached | None = None
        self._slots = []
        for case in cases:
            labels = labels_of(case, pipeline)
            steps = () if end_to_end else pipeline.steps[:-1]
            golden = {
                step.name: golden_output(step, labels[step.name], case, pipeline)
                for step in steps
                if labels.get(step.name, ESCALATE) is not ESCALATE
                and (labels[step.name] is not None or not case.should_escalate)
            }
            self._slots.append(_Slot(case, labels, golden, repeats))
        self._examples = {
            name: label
            for slot in self._slots
            for name, label in slot.labels.items()
            if label is not ESCALATE
        }
        """An answer of each step that has any."""
        self._results = Results(pipeline, set(self._examples))
        self._first_cases = {case.id for case in cases[:SAME_CRASHES]}
        self._crashes: dict[str, list[Exception]] = defaultdict(list)
        self._latest_output: dict[str, Any] = {}
        """Each step's latest output, which shows its type."""
        self._grading = Grading(pipeline, cases, gateway)

    def names_read(self, step: str) -> set[str]:
        return self._results.read[step] | self._results.read_by_when[step]

    async def run(self, concurrency: int) -> None:
        queue = ((slot, n + 1) for slot in self._slots for n in range(self.repeats))

        async def worker() -> None:
            for slot, repeat in queue:
                try:
                    await self._task(slot, repeat)
                except CapReached as cap:  # Other cases may need no more calls, and still finish.
                    self.capped = cap
                    return
                slot.left -= 1
                self.done += not slot.left
                if self._is_settled() or self.capped:
                    return

        async with self.gateway.opened():
            await together(worker() for _ in range(concurrency))
        if not self.gateway.is_replaying:  # A replay shows what the run found.
            self._grading.require_fair([row for slot in self._slots for row in slot.rows])

    def _is_settled(self) -> bool:
        """Judge the cases in their random order, and not as they finish: the easy ones finish first."""
        if not (stopping := self.stopping):
            return False
        while not stopping.verdict and stopping.cases < len(self._slots):
            if (slot := self._slots[stopping.cases]).left:
                break
            stopping.add(slot.case, self._settled_rows(slot))
        return bool(stopping.verdict)

    async def _task(self, slot: _Slot, repeat: int) -> None:
        """One repeat of a case. End to end, real outputs feed later steps; otherwise golden answers do.

        A case that should be escalated goes on with real outputs where its golden answers end, or after a
        mistake, since that could lose the hand-off.
        """
        case, is_on_golden = slot.case, not self.end_to_end
        task = slot.tasks[repeat] = TaskReads(slot.labels, case.should_escalate)
        outputs: dict[str, Any] = {}
        wrong: set[str] = set()
        for turn in walk(self.pipeline, case.inputs, outputs):
            name = turn.step.name
            self._results.add_turn(task, turn)
            if turn.is_skipped:
                slot.rows.append(skipped_row(turn.step, case.id, repeat) | _about(case))
                continue
            if is_on_golden:
                self._require_route(slot, turn)
            job = Job(self.gateway, turn.step, turn.inputs, case.id, repeat, when_failure=turn.failure)
            job.truth = self._truth(slot, turn.step, wrong.isdisjoint(self.pipeline.upstream[name]))
            episode = await run_episode(job, blind=self.blind)
            self._results.add_episode(task, episode)
            if self._takes_final_answer(case, episode, outputs):
                task.move_final_answer(self.pipeline.steps[-1].name, name)
            correct = await self._record(slot, episode, task.labels)
            if is_on_golden:
                self._require_fit(episode, outputs)
            if case.should_escalate and not (episode.passes_on or episode.last.error):
                break
            if is_on_golden and name in slot.golden and not (case.should_escalate and correct is False):
                outputs[name] = self._typed_like(episode, slot.golden[name], correct)
            elif is_on_golden and not case.should_escalate:  # A result, which later steps can do without.
                outputs[name] = episode.last.output
            else:
                is_on_golden = False
                if episode.passes_on:
                    outputs[name] = episode.last.output
                if correct is False:
                    wrong.add(name)
        if not self.end_to_end:  # Every step keeps every case.
            unreached = [step for step in self.pipeline.steps if step.name not in task.read]
            slot.rows += [skipped_row(step, case.id, repeat) | _about(case) for step in unreached]

    def _require_route(self, slot: _Slot, turn: Turn) -> None:
        """What `cases_for` could not tell before real outputs showed the types of the golden answers."""
        name, case = turn.step.name, slot.case
        if turn.failure:
            raise failed_when(turn, f"the golden answers of case {case.id!r}")
        if turn.step.when and slot.labels.get(name) is None and not case.should_escalate:
            is_judged = name in slot.labels or self._is_misrouted(slot, turn.step)
            if not (is_judged and self.pipeline.may_be_result(name)):
                raise lacks_answer(case, name, end_to_end=False)

    def _is_misrouted(self, slot: _Slot, step: Step) -> bool:
        """Whether the case should not have come to this step."""
        if step.when is None or step.name in slot.labels or slot.case.should_escalate:
            return False
        is_graded = step.name in self._examples or step.name in (self.pipeline.results or ())
        return is_graded and not has_final_answer_only(slot.case, self.pipeline)

    def _is_open_ended(self, case: Case) -> bool:
        """Whether its one answer belongs to whichever step runs last."""
        is_branching = self.end_to_end and self.pipeline.steps[-1].when is not None
        return is_branching and has_final_answer_only(case, self.pipeline)

    def _takes_final_answer(self, case: Case, episode: Episode, outputs: Mapping[str, Any]) -> bool:
        step = episode.job.step
        if not self._is_open_ended(case) or step.name not in (self.pipeline.results or [step.name]):
            return False
        if not episode.last.has_output:
            return step.when is not None and self.pipeline.may_be_result(step.name)
        return is_finished(self.pipeline, case.inputs, {**outputs, step.name: episode.last.output})

    def _truth(self, slot: _Slot, step: Step, upstream_right: bool) -> Truth | None:
        """What a simulated model needs. Where no output is right, it spoils another case's answer."""
        label = slot.labels.get(step.name, ESCALATE)
        if label is not ESCALATE:
            return Truth(right_output(step.grade, label), upstream_right)
        if step.when and self._is_open_ended(slot.case) and self.pipeline.may_be_result(step.name):
            return Truth(right_output(step.grade, slot.case.expected), upstream_right)
        if slot.case.should_escalate or self._is_misrouted(slot, step):
            return Truth(right_output(step.grade, self._examples.get(step.name, "")), upstream_right=False)
        return None

    def _typed_like(self, episode: Episode, answer: Any, correct: bool | None) -> Any:
        """A golden answer in the type of its step's real outputs."""
        name, last = episode.job.step.name, episode.last
        if last.has_output and last.output is not None and last.rejected_by in (None, "check"):
            self._latest_output[name] = last.output
        example = last.output if correct else self._latest_output.get(name, answer)
        return like(example, answer, is_right=bool(correct))

    def _require_fit(self, episode: Episode, outputs: Mapping[str, Any]) -> None:
        """A step must not be blamed for crashing on a golden answer that is unlike any real input."""
        job, crash = episode.job, episode.attempts[0].exception
        if crash is None:
            return
        if isinstance(crash, Unfilled):
            raise InputError(f"Step {job.step.name!r}, case {job.case!r}: {crash}")
        for name in job.read & outputs.keys():
            real, given = first_item(self._latest_output.get(name)), first_item(outputs[name])
            if isinstance(real, BaseModel) and not isinstance(given, BaseModel | list | None):
                raise InputError(
                    f"Case {job.case!r}: expected.{name} is no {type(real).__name__}, so {job.step.name!r} "
                    f"cannot be measured on it. Use end_to_end=True, or have {name!r} return only what "
                    "later steps need."
                )

    async def _record(self, slot: _Slot, episode: Episode, labels: Mapping[str, Any]) -> bool | None:
        """Grade an episode, and add its rows. Returns its last grade."""
        job, case = episode.job, slot.case
        step, label = job.step, labels.get(job.step.name)
        if job.repeat == 1 and case.id in self._first_cases and (crash := episode.attempts[0].exception):
            self._note_crash(step, crash)
        for attempt in filter(None, [episode.probe, *episode.attempts]):
            row = row_of(episode, attempt) | _about(case)
            row["correct"], row["misrouted"] = None, self._is_misrouted(slot, step)
            if step.name in labels or attempt.rejected_by == "handoff":
                row |= await self._grading.grade(attempt, job, label, case)
            is_unwanted = row["misrouted"] or (case.should_escalate and step.name not in labels)
            has_failed = row["correct"] is False or attempt.rejected_by or row["error"] or is_unwanted
            if has_failed or row.get("truth_from") == "judge":  # Somebody will read these.
                row["input"] = input_shown(episode, is_whole=row.get("truth_from") == "judge")
                row["expected"] = None if label is None else as_text(label)
            has_reasoning = any(
                without_reasoning(reply.text).strip() != reply.text.strip() for reply in attempt.replies
            )
            if has_failed or attempt.place.attempt > 1 or has_reasoning:
                row["transcript"] = transcript(attempt)
            slot.rows.append(row)
        if self.on_episode:
            await self.on_episode(episode, row["correct"], label)
        correct: bool | None = row["correct"]
        return correct

    def _note_crash(self, step: Step, crash: Exception) -> None:
        crashes = self._crashes[step.name]
        crashes.append(crash)
        if len(crashes) == SAME_CRASHES and len({type(error).__name__ for error in crashes}) == 1:
            trace = redacted("".join(traceback.format_exception(crash)))
            raise RunStopped(
                f"Step {step.name!r} raised {type(crash).__name__} on each of the first {SAME_CRASHES} "
                f"cases, so its code is probably broken:\n\n{trace}"
            ) from crash

    def _settled_rows(self, slot: _Slot) -> list[Row]:
        """A finished case's rows, with the grades that depend on which steps are its results."""
        case = slot.case
        if not (self.end_to_end or case.should_escalate or any(step.when for step in self.pipeline.steps)):
            return slot.rows
        results = {repeat: self._results.of(task) for repeat, task in slot.tasks.items()}
        is_any_result_wrong = escalates_anywhere(case, slot.labels)
        rows = []
        for row in map(dict, slot.rows):
            name, task = row["step"], slot.tasks[row["repeat"]]
            is_result = name in results[row["repeat"]]
            if row["skipped"]:
                is_result = is_result and name in task.skipped and task.labels.get(name) is not None
                if is_result:
                    row |= {"misrouted": True, "reason": "it was skipped, but the case has an answer for it"}
                    row |= {"correct": False, "expected": as_text(task.labels[name])}
            elif row["misrouted"]:
                if is_result or not self.end_to_end:
                    row["correct"] = False
            elif is_any_result_wrong and is_result and name not in task.labels and not row["error"]:
                row |= {"correct": False, "truth_from": "grader", "expected": as_text(ESCALATE)}
            if self.end_to_end:
                row["result"] = is_result
            rows.append(row)
        return rows

    def take_rows(self) -> list[Row]:
        """Hand over the rows of the cases before the first unfinished one.

        Later cases may have finished too, but quick cases are the easy ones, so they are left out.
        """
        unfinished = next((n for n, slot in enumerate(self._slots) if slot.left), len(self._slots))
        count = self.stopping.cases if self.stopping and self.stopping.verdict else unfinished
        slots, self._slots = self._slots[:count], []
        rows: list[Row] = []
        for slot in slots:
            rows += self._settled_rows(slot)
            slot.rows.clear()
        return rows
