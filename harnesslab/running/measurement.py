"""One measurement under way: its queue of episodes, their grades, and the rows so far."""

import traceback
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import BaseModel

from harnesslab.cases import Case
from harnesslab.errors import InputError, RunStopped
from harnesslab.harness.attempt import Attempt, Job, decide, together
from harnesslab.harness.episode import Episode, run_episode
from harnesslab.harness.graders import exact
from harnesslab.harness.inputs import EVERYTHING
from harnesslab.harness.judge import Judge
from harnesslab.harness.pipeline import Pipeline
from harnesslab.harness.step import Step
from harnesslab.harness.tool_loop import Trace
from harnesslab.keys import redacted
from harnesslab.models.base import Truth
from harnesslab.running.answers import answer_for, labels_of
from harnesslab.running.gateway import Gateway
from harnesslab.running.rows import Row, input_shown, row_of, transcript
from harnesslab.running.spending import CapReached
from harnesslab.running.stopping import Stopping
from harnesslab.running.typed import golden_output, like
from harnesslab.values import as_text

SAME_CRASHES = 10


@dataclass(slots=True)
class _Slot:
    """A case, in its place in the random order."""

    case: Case
    labels: dict[str, Any]
    golden: dict[str, Any]
    left: int
    rows: list[Row] = field(default_factory=list)


def _first(output: Any) -> Any:
    return output[0] if isinstance(output, list) and output else output


def _traces_to_unwrap(step: Step, output: Any, label: Any) -> list[Trace]:
    """The common graders compare a tool loop's answer, unless the label has the fields of a trace."""
    if not isinstance(_first(output), Trace) or getattr(step.grade, "__module__", None) != exact.__module__:
        return []
    if isinstance(wanted := _first(label), Mapping) and wanted and wanted.keys() <= Trace.model_fields.keys():
        return []
    return [one for one in output if isinstance(one, Trace)] if isinstance(output, list) else [output]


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
        self._samples: dict[str, Any] = {}
        """Each step's latest output, which shows its type."""
        self.read: dict[str, set[str]] = defaultdict(set)

    async def run(self, concurrency: int) -> None:
        queue = ((slot, n + 1) for slot in self._slots for n in range(self.repeats))

        async def worker() -> None:
            for slot, repeat in queue:
                try:
                    await (self._whole if self.end_to_end else self._step_by_step)(slot, repeat)
                except CapReached as cap:  # Other cases may need no more calls, and still finish.
                    self.capped = cap
                    return
                slot.left -= 1
                self.done += not slot.left
                if self._is_settled() or self.capped:
                    return

        async with self.gateway.opened():
            await together(worker() for _ in range(concurrency))

    def _is_settled(self) -> bool:
        """Judge the cases in their random order, and not as they finish: the easy ones finish first."""
        if not (stopping := self.stopping):
            return False
        while not stopping.verdict and stopping.cases < len(self._slots):
            if (slot := self._slots[stopping.cases]).left:
                break
            stopping.add(slot.rows, self.results() if self.end_to_end else self._graded)
        return bool(stopping.verdict)

    async def _step_by_step(self, slot: _Slot, repeat: int) -> None:
        outputs: dict[str, Any] = {}
        for step in self.pipeline.steps:
            episode, correct = await self._episode(slot, repeat, step, outputs, upstream_right=True)
            if episode.attempts[0].exception:
                self._require_fit(episode.job, outputs)
            if step is self.pipeline.steps[-1]:
                return
            last, label = episode.last, slot.golden[step.name]
            if last.has_output and last.output is not None and last.rejected_by in (None, "check"):
                self._samples[step.name] = last.output
            sample = last.output if correct else self._samples.get(step.name, label)
            outputs[step.name] = like(sample, label, is_right=bool(correct))

    def _require_fit(self, job: Job, outputs: Mapping[str, Any]) -> None:
        """A step must not be blamed for crashing on a golden answer that is unlike any real input."""
        for name in job.read & outputs.keys():
            real, given = _first(self._samples.get(name)), _first(outputs[name])
            if isinstance(real, BaseModel) and not isinstance(given, BaseModel | list | None):
                raise InputError(
                    f"Case {job.case!r}: expected.{name} is no {type(real).__name__}, so {job.step.name!r} "
                    f"cannot be measured on it. Use end_to_end=True, or have {name!r} return only what "
                    "later steps need."
                )

    async def _whole(self, slot: _Slot, repeat: int) -> None:
        outputs: dict[str, Any] = {}
        wrong: set[str] = set()
        for step in self.pipeline.steps:
            upstream_right = not wrong & self.pipeline.upstream[step.name]
            episode, correct = await self._episode(slot, repeat, step, outputs, upstream_right=upstream_right)
            if not episode.passes_on:
                return
            outputs[step.name] = episode.last.output
            if correct is False:
                wrong.add(step.name)

    async def _episode(
        self, slot: _Slot, repeat: int, step: Step, outputs: Mapping[str, Any], *, upstream_right: bool
    ) -> tuple[Episode, bool | None]:
        case = slot.case
        truth = Truth(slot.labels[step.name], upstream_right) if step.name in slot.labels else None
        job = Job(
            self.gateway, step, self.pipeline.inputs_of(step, case.inputs, outputs), case.id, repeat, truth
        )
        episode = await run_episode(job, blind=self.blind)
        self.read[step.name] |= job.read
        if repeat == 1 and case.id in self._first_cases and (crash := episode.attempts[0].exception):
            self._note_crash(step, crash)
        for attempt in filter(None, [episode.probe, *episode.attempts]):
            row = row_of(episode, attempt)
            row["tags"], row["correct"] = ", ".join(case.tags), None
            if truth:
                row |= await self._grade(attempt, job, truth.expected, case)
            has_failed = row["correct"] is False or attempt.rejected_by or row["error"]
            if has_failed or row.get("truth_from") == "judge":  # Somebody will read these.
                row["input"] = input_shown(episode, is_whole=row.get("truth_from") == "judge")
                row["expected"] = None if not truth or truth.expected is None else as_text(truth.expected)
            if has_failed or attempt.place.attempt > 1:
                row["transcript"] = transcript(attempt)
            slot.rows.append(row)
        if self.on_episode:
            await self.on_episode(episode, row["correct"], truth and truth.expected)
        return episode, row["correct"]

    async def _grade(self, attempt: Attempt, job: Job, label: Any, case: Case) -> Row:
        step = job.step
        if attempt.error and not attempt.error.startswith("check"):
            return {}
        if attempt.flaw or attempt.rejected_by in ("schema", "exception", "budget"):
            return {"correct": False, "truth_from": "grader"}
        output, traces = attempt.output, _traces_to_unwrap(step, attempt.output, label)
        if any(trace.stopped for trace in traces):
            return {"correct": False, "truth_from": "grader"}
        if traces:
            output = [trace.answer for trace in traces] if isinstance(output, list) else traces[0].answer
        expected = answer_for(output, label, case, step, alone=len(self.pipeline.steps) == 1)
        if step.grade is exact and type(output) is type(expected) is str:  # Not worth a thread.
            return {"correct": exact(output, expected), "truth_from": "grader"}
        place = replace(attempt.place, step=f"{step.name}: grader")
        against = {**job.inputs, "expected": expected} if isinstance(step.grade, Judge) else expected
        verdict, replies = await decide(self.gateway, place, step.grade, output, against)
        if isinstance(verdict, str):
            return {"error": attempt.error or redacted(f"grader crashed: {verdict}")}
        return {"correct": bool(verdict), "truth_from": "judge" if replies else "grader"}

    def _note_crash(self, step: Step, crash: Exception) -> None:
        crashes = self._crashes[step.name]
        crashes.append(crash)
        if len(crashes) == SAME_CRASHES and len({type(one).__name__ for one in crashes}) == 1:
            trace = redacted("".join(traceback.format_exception(crash)))
            raise RunStopped(
                f"Step {step.name!r} raised {type(crash).__name__} on each of the first {SAME_CRASHES} "
                f"cases, so its code is probably broken:\n\n{trace}"
            ) from crash

    def results(self) -> set[str]:
        """The steps by which a whole task is judged: the graded ones that no graded step builds on."""
        if self.pipeline.results is not None:
            return set(self.pipeline.results)
        graded, used = self._graded, set[str]()
        for step in reversed(self.pipeline.steps):
            # Taking all the inputs at once does not show that a step builds on any one of them.
            if step.name in graded | used and EVERYTHING not in self.read[step.name]:
                used |= self.read[step.name] & self.pipeline.upstream[step.name]
        return graded - used

    def take_rows(self) -> list[Row]:
        """Hand over the rows of the cases before the first unfinished one.

        Later cases may have finished too, but quick cases are the easy ones, so they are left out.
        """
        unfinished = next((n for n, slot in enumerate(self._slots) if slot.left), len(self._slots))
        count = self.stopping.cases if self.stopping and self.stopping.verdict else unfinished
        slots, self._slots = self._slots[:count], []
        return [row for slot in slots for row in slot.rows]
