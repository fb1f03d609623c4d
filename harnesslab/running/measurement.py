"""One measurement under way: its queue of episodes, their grades, and the rows so far."""

import traceback
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import BaseModel

from harnesslab.data.cases import Case
from harnesslab.data.keys import redacted
from harnesslab.data.values import as_text
from harnesslab.errors import InputError, RunStopped
from harnesslab.graders.common import is_common, right_output
from harnesslab.graders.forms import Graded, require_fitting_grader
from harnesslab.graders.judge import seeing
from harnesslab.harness.attempt import UNGRADED, Attempt, Job, decide, together
from harnesslab.harness.episode import Episode, run_episode
from harnesslab.harness.exact import default_grader, exact
from harnesslab.harness.inputs import EVERYTHING
from harnesslab.harness.pipeline import Pipeline
from harnesslab.harness.prompt import without_reasoning
from harnesslab.harness.step import Step
from harnesslab.harness.template import Unfilled
from harnesslab.harness.verdict import Decision
from harnesslab.harness.walk import walk
from harnesslab.models.base import Reply, Truth
from harnesslab.running.answers import answer_for, labels_of
from harnesslab.running.calls.gateway import Gateway
from harnesslab.running.calls.spending import CapReached
from harnesslab.running.one_sided import require_both_verdicts
from harnesslab.running.rows import Row, input_shown, row_of, transcript
from harnesslab.running.stopping import Stopping
from harnesslab.running.typed import golden_output, like
from harnesslab.tools.loop import Trace

SAME_CRASHES = 10
FORMS_SEEN = 200
"""The cases whose outputs show whether the default grader fits."""


@dataclass(slots=True)
class _Slot:
    """A case, in its place in the random order."""

    case: Case
    labels: dict[str, Any]
    golden: dict[str, Any]
    left: int
    rows: list[Row] = field(default_factory=list)
    read: dict[int, dict[str, set[str]]] = field(default_factory=lambda: defaultdict(dict))
    """For each repeat of a whole task, what each step read in it."""


def _first(output: Any) -> Any:
    return output[0] if isinstance(output, list) and output else output


def _traces_to_unwrap(step: Step, output: Any, label: Any) -> list[Trace]:
    """The common graders compare a tool loop's answer, unless the label has the fields of a trace."""
    if not isinstance(_first(output), Trace) or not is_common(step.grade):
        return []
    if isinstance(wanted := _first(label), Mapping) and wanted and wanted.keys() <= Trace.model_fields.keys():
        return []
    elements = output if isinstance(output, list) else [output]
    return [element for element in elements if isinstance(element, Trace)]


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
            golden = {step.name: golden_output(step, labels[step.name], case, pipeline) for step in steps}
            self._slots.append(_Slot(case, labels, golden, repeats))
        self._graded = {name for slot in self._slots for name in slot.labels}
        self._first_cases = {case.id for case in cases[:SAME_CRASHES]}
        self._crashes: dict[str, list[Exception]] = defaultdict(list)
        self._latest_output: dict[str, Any] = {}
        """Each step's latest output, which shows its type."""
        self.read: dict[str, set[str]] = defaultdict(set)
        self._always_read: dict[str, set[str]] = {}
        self._by_default: dict[str, dict[str, Graded | None]] = {
            step.name: dict.fromkeys(case.id for case in cases[:FORMS_SEEN])
            for step in pipeline.steps
            if step.grade is default_grader
        }
        """The first outputs of each step that has the default grader, by case."""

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
            self._require_fair_grades()

    def _require_fair_grades(self) -> None:
        for name, by_case in self._by_default.items():
            require_fitting_grader(name, list(filter(None, by_case.values())))
        for step in self.pipeline.steps:
            rows = [row for slot in self._slots for row in slot.rows if row["step"] == step.name]
            require_both_verdicts(step, rows)

    def _is_settled(self) -> bool:
        """Judge the cases in their random order, and not as they finish: the easy ones finish first."""
        if not (stopping := self.stopping):
            return False
        while not stopping.verdict and stopping.cases < len(self._slots):
            if (slot := self._slots[stopping.cases]).left:
                break
            stopping.add(slot.rows, self._results(slot, 1) if self.end_to_end else self._graded)
        return bool(stopping.verdict)

    async def _task(self, slot: _Slot, repeat: int) -> None:
        """One repeat of a case. End to end, real outputs feed later steps; otherwise golden answers do."""
        outputs: dict[str, Any] = {}
        wrong: set[str] = set()
        for step, inputs in walk(self.pipeline, slot.case.inputs, outputs):
            job = Job(self.gateway, step, inputs, slot.case.id, repeat)
            if step.name in slot.labels:
                upstream_right = wrong.isdisjoint(self.pipeline.upstream[step.name])
                job.truth = Truth(right_output(step.grade, slot.labels[step.name]), upstream_right)
            episode, correct = await self._episode(slot, job)
            if not self.end_to_end:
                self._require_fit(episode, outputs)
                if step.name in slot.golden:
                    outputs[step.name] = self._typed_like(episode, slot.golden[step.name], correct)
                continue
            slot.read[repeat][step.name] = job.read
            if episode.passes_on:
                outputs[step.name] = episode.last.output
                self._always_read[step.name] = self._always_read.get(step.name, job.read) & job.read
            if correct is False:
                wrong.add(step.name)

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
            real, given = _first(self._latest_output.get(name)), _first(outputs[name])
            if isinstance(real, BaseModel) and not isinstance(given, BaseModel | list | None):
                raise InputError(
                    f"Case {job.case!r}: expected.{name} is no {type(real).__name__}, so {job.step.name!r} "
                    f"cannot be measured on it. Use end_to_end=True, or have {name!r} return only what "
                    "later steps need."
                )

    async def _episode(self, slot: _Slot, job: Job) -> tuple[Episode, bool | None]:
        """Run a step, and add its rows. Returns the episode and its last grade."""
        step, case, label = job.step, slot.case, slot.labels.get(job.step.name)
        episode = await run_episode(job, blind=self.blind)
        self.read[step.name] |= job.read
        if job.repeat == 1 and case.id in self._first_cases and (crash := episode.attempts[0].exception):
            self._note_crash(step, crash)
        for attempt in filter(None, [episode.probe, *episode.attempts]):
            row = row_of(episode, attempt)
            row["tags"], row["correct"] = ", ".join(case.tags), None
            if job.truth:
                row |= await self._grade(attempt, job, label, case)
            has_failed = row["correct"] is False or attempt.rejected_by or row["error"]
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
        return episode, row["correct"]

    async def _grade(self, attempt: Attempt, job: Job, label: Any, case: Case) -> Row:
        step = job.step
        if attempt.error and not attempt.error.startswith("check"):
            return {}
        if attempt.flaw or attempt.rejected_by in UNGRADED:
            return {"correct": False, "truth_from": "grader"}
        output, traces = attempt.output, _traces_to_unwrap(step, attempt.output, label)
        if any(trace.stopped for trace in traces):
            return {"correct": False, "truth_from": "grader"}
        if traces:
            output = [trace.answer for trace in traces] if isinstance(output, list) else traces[0].answer
        expected = answer_for(output, label, case, step, alone=len(self.pipeline.steps) == 1)
        verdict: Decision | str
        if step.grade in (exact, default_grader) and type(output) is type(expected) is str:
            verdict, replies = exact(output, expected), list[Reply]()  # Not worth a thread.
        else:
            place, grade = replace(attempt.place, step=f"{step.name}: grader"), seeing(step.grade, job.inputs)
            verdict, replies = await decide(self.gateway, place, grade, output, expected)
        if isinstance(verdict, str):
            return {"error": attempt.error or redacted(f"grader crashed: {verdict}")}
        if job.repeat == attempt.place.attempt == 1 and case.id in self._by_default.get(step.name, ()):
            self._by_default[step.name][case.id] = Graded(output, expected, job.inputs, bool(verdict))
        return {"correct": bool(verdict), "truth_from": "judge" if replies else "grader"}

    def _note_crash(self, step: Step, crash: Exception) -> None:
        crashes = self._crashes[step.name]
        crashes.append(crash)
        if len(crashes) == SAME_CRASHES and len({type(error).__name__ for error in crashes}) == 1:
            trace = redacted("".join(traceback.format_exception(crash)))
            raise RunStopped(
                f"Step {step.name!r} raised {type(crash).__name__} on each of the first {SAME_CRASHES} "
                f"cases, so its code is probably broken:\n\n{trace}"
            ) from crash

    def _results(self, slot: _Slot, repeat: int) -> set[str]:
        """The steps by which one whole task is judged: the graded ones that no graded step built on in it.

        Where the task broke off, the remaining steps count as reading what they read in every other task.
        """
        if self.pipeline.results is not None:
            return set(self.pipeline.results)
        used: set[str] = set()
        for step in reversed(self.pipeline.steps):
            always = self._always_read.get(step.name, self.read[step.name])
            names = always.union(slot.read[repeat].get(step.name, ()))
            # Taking all the inputs at once does not show that a step builds on any one of them.
            if (step.name in slot.labels or step.name in used) and EVERYTHING not in names:
                used |= names & self.pipeline.upstream[step.name]
        return self._graded - used

    def take_rows(self) -> list[Row]:
        """Hand over the rows of the cases before the first unfinished one.

        Later cases may have finished too, but quick cases are the easy ones, so they are left out.
        """
        unfinished = next((n for n, slot in enumerate(self._slots) if slot.left), len(self._slots))
        count = self.stopping.cases if self.stopping and self.stopping.verdict else unfinished
        slots, self._slots = self._slots[:count], []
        for slot in slots if self.end_to_end else ():
            results = {repeat: self._results(slot, repeat) for repeat in slot.read}
            for row in slot.rows:
                row["result"] = row["step"] in results[row["repeat"]]
        return [row for slot in slots for row in slot.rows]
