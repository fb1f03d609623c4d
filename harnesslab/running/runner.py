"""Walking a golden case through its steps: alone, as a whole task, or with a step's answer put in."""

import traceback
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from pydantic import BaseModel

from harnesslab.analysis.kinds.wrapping import is_short
from harnesslab.data.attempts import END_TO_END, ISOLATED
from harnesslab.data.cases import ESCALATE, Case
from harnesslab.data.encoded import shown
from harnesslab.data.input_files import as_cell
from harnesslab.data.keys import redacted
from harnesslab.data.values import as_text
from harnesslab.errors import InputError, RunStopped
from harnesslab.graders.common import right_output
from harnesslab.harness.attempt import Job
from harnesslab.harness.episode import Episode, run_episode
from harnesslab.harness.pipeline import Pipeline
from harnesslab.harness.prompt import without_reasoning
from harnesslab.harness.step import Step
from harnesslab.harness.template import Unfilled
from harnesslab.harness.walk import Turn, failed_when, is_finished, walk
from harnesslab.models.base import Truth
from harnesslab.models.replay import NotRecorded
from harnesslab.running.answers import escalates_anywhere, has_final_answer_only, lacks_answer
from harnesslab.running.calls.gateway import Gateway
from harnesslab.running.case_runs import CaseRuns, GradedEpisode, Run
from harnesslab.running.failed_files import media_of, noted
from harnesslab.running.grading import Grading, first_item
from harnesslab.running.modes import Modes
from harnesslab.running.results import Results, ResultsOf
from harnesslab.running.rows import Row, input_shown, patched_row, row_of, skipped_row, transcript
from harnesslab.running.typed import like

SAME_CRASHES = 10
OnEpisode = Callable[[Episode, bool | None, Any], Awaitable[None]]
"""It is given each episode, its last grade and its expected answer."""


class Runner:
    def __init__(
        self,
        pipeline: Pipeline,
        cases: Sequence[CaseRuns],
        gateway: Gateway,
        modes: Modes,
        *,
        blind: bool,
        on_episode: OnEpisode | None,
    ) -> None:
        self.pipeline, self.gateway, self.modes = pipeline, gateway, modes
        self.blind, self.on_episode = blind, on_episode
        self.grading = Grading(pipeline, [runs.case for runs in cases], gateway)
        self._examples = {
            name: label for runs in cases for name, label in runs.labels.items() if label is not ESCALATE
        }
        """An answer of each step that has any."""
        self._reads = Results(pipeline, set(self._examples))
        self._results: ResultsOf = self._reads
        self._first_mode = ISOLATED if modes.alone else END_TO_END
        self._first_cases = {runs.case.id for runs in cases[:SAME_CRASHES]}
        self._crashes: dict[str, list[Exception]] = defaultdict(list)
        self._latest_output: dict[str, Any] = {}
        """Each step's latest output, which shows its type."""

    def names_read(self, step: str) -> set[str]:
        return self._reads.read[step] | self._reads.read_by_when[step]

    def opened(self) -> AbstractAsyncContextManager[None]:
        """Around the whole measurement."""
        return nullcontext()

    @property
    def steps(self) -> Sequence[Step]:
        """Those of the table, in the order in which they ran."""
        return self.pipeline.steps

    @property
    def notes(self) -> list[str]:
        return []

    def require_fair(self, rows: Sequence[Row], *, is_complete: bool) -> None:
        self.grading.require_fair(rows)

    async def repeat(self, runs: CaseRuns, repeat: int, modes: Modes) -> bool:
        """One repeat of a case, in each mode. False if a recording has only the steps alone."""
        has_several = modes.whole and (modes.alone or modes.patched)
        with self.gateway.sharing(runs.case.id, repeat) if has_several else nullcontext():
            alone = await self.walk(Run(runs, repeat, ISOLATED)) if modes.alone else None
            try:
                if modes.whole:
                    whole = await self.walk(Run(runs, repeat, END_TO_END, made=alone.made if alone else {}))
                    for name in whole.steps_to_patch(alone) if modes.patched else ():
                        await self.rerun(whole, name, alone)
            except NotRecorded:
                if not alone:
                    raise
                return False
        return True

    async def walk(self, run: Run) -> Run:
        """Alone, golden answers feed the later steps. Otherwise real outputs do.

        A case that should be escalated goes on with real outputs where its golden answers end, or after a
        mistake, since that could lose the hand-off.
        """
        runs, case, outputs, is_on_golden = run.of, run.of.case, run.outputs, run.mode == ISOLATED
        for turn in walk(self.pipeline, case.inputs, outputs):
            name = turn.step.name
            self._reads.add_turn(run.task, turn)
            if turn.is_skipped:
                runs.rows.append(skipped_row(turn.step, case.id, run.repeat) | run.cells)
                continue
            if is_on_golden:
                self._require_route(runs, turn)
            graded = run.episodes[name] = run.shared(turn) or await self._new_episode(run, turn)
            episode, correct = graded.episode, graded.is_right
            self._reads.add_episode(run.task, episode)
            runs.rows += graded.rows
            if is_on_golden:
                self._require_fit(episode, outputs)
            elif run.patched and not self.modes.alone:
                self._require_fit(episode, {run.patched: outputs[run.patched]})
            if case.should_escalate and not (episode.passes_on or episode.last.error):
                break
            if is_on_golden and name in runs.golden and not (case.should_escalate and correct is False):
                outputs[name] = self._typed_like(episode, runs.golden[name], correct)
            elif is_on_golden and not case.should_escalate:  # A result, which later steps can do without.
                outputs[name] = episode.last.output
            else:
                is_on_golden = False
                if episode.passes_on:
                    outputs[name] = episode.last.output
                if correct is False:
                    run.wrong.add(name)
        if run.mode == ISOLATED:  # Every step keeps every case.
            unreached = [step for step in self.pipeline.steps if step.name not in run.task.read]
            runs.rows += [skipped_row(step, case.id, run.repeat) | run.cells for step in unreached]
        if run.mode == END_TO_END and any(graded.has_failed for graded in run.episodes.values()):
            first = next(iter(run.episodes.values()))  # Somebody may look for where this task went wrong.
            first.rows[0]["input"] = input_shown(first.episode, is_whole=True)
        return run

    async def rerun(self, whole: Run, name: str, alone: Run | None) -> None:
        """Run the rest of a whole task again, on that step's golden answer."""
        runs = whole.of
        answer = whole.task.labels[name]
        if name in runs.golden and alone and name in alone.episodes and not runs.case.should_escalate:
            answer = alone.outputs[name]
        elif name in runs.golden:
            answer = self._typed_like(whole.episodes[name].episode, runs.golden[name], correct=False)
        rerun = whole.with_patch(name, answer)
        runs.rows.append(patched_row(self.pipeline[name], runs.case.id, whole.repeat, answer) | rerun.cells)
        await self.walk(rerun)

    async def _new_episode(self, run: Run, turn: Turn) -> GradedEpisode:
        runs, case, step, is_first_mode = run.of, run.of.case, turn.step, run.mode == self._first_mode
        job = Job(self.gateway, step, turn.inputs, case.id, run.repeat, when_failure=turn.failure)
        job.truth = self._truth(runs, step, run.wrong.isdisjoint(self.pipeline.upstream[step.name]))
        episode = await run_episode(job, blind=self.blind and is_first_mode)
        if self._takes_final_answer(case, episode, run.outputs):
            run.task.move_final_answer(self.pipeline.steps[-1].name, step.name)
        crash = episode.attempts[0].exception
        if crash and is_first_mode and run.repeat == 1 and case.id in self._first_cases:
            self._note_crash(step, crash)
        graded = GradedEpisode(episode, await self._graded_rows(run, episode))
        run.made.setdefault(step.name, []).append(graded)
        if self.on_episode:
            await self.on_episode(episode, graded.is_right, run.task.labels.get(step.name))
        return graded

    def _require_route(self, runs: CaseRuns, turn: Turn) -> None:
        """What `cases_for` could not tell before real outputs showed the types of the golden answers."""
        name, case = turn.step.name, runs.case
        if turn.failure:
            raise failed_when(turn, f"the golden answers of case {case.id!r}")
        if turn.step.when and runs.labels.get(name) is None and not case.should_escalate:
            is_judged = name in runs.labels or self._is_misrouted(runs, turn.step)
            if not (is_judged and self.pipeline.may_be_result(name)):
                raise lacks_answer(case, name, end_to_end=False)

    def _is_misrouted(self, runs: CaseRuns, step: Step) -> bool:
        """Whether the case should not have come to this step."""
        if step.when is None or step.name in runs.labels or runs.case.should_escalate:
            return False
        is_graded = step.name in self._examples or step.name in (self.pipeline.results or ())
        return is_graded and not has_final_answer_only(runs.case, self.pipeline)

    def _is_open_ended(self, case: Case) -> bool:
        """Whether its one answer belongs to whichever step runs last."""
        is_branching = not self.modes.alone and self.pipeline.steps[-1].when is not None
        return is_branching and has_final_answer_only(case, self.pipeline)

    def _takes_final_answer(self, case: Case, episode: Episode, outputs: Mapping[str, Any]) -> bool:
        step = episode.job.step
        if not self._is_open_ended(case) or step.name not in (self.pipeline.results or [step.name]):
            return False
        if not episode.last.has_output:
            return step.when is not None and self.pipeline.may_be_result(step.name)
        return is_finished(self.pipeline, case.inputs, {**outputs, step.name: episode.last.output})

    def _truth(self, runs: CaseRuns, step: Step, upstream_right: bool) -> Truth | None:
        """What a simulated model needs. Where no output is right, it spoils another case's answer."""
        label = runs.labels.get(step.name, ESCALATE)
        if label is not ESCALATE:
            return Truth(right_output(step.grade, label), upstream_right)
        if step.when and self._is_open_ended(runs.case) and self.pipeline.may_be_result(step.name):
            return Truth(right_output(step.grade, runs.case.expected), upstream_right)
        if runs.case.should_escalate or self._is_misrouted(runs, step):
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

    async def _graded_rows(self, run: Run, episode: Episode) -> list[Row]:
        job, case, labels = episode.job, run.of.case, run.task.labels
        step, label, rows = job.step, labels.get(job.step.name), []
        for attempt in filter(None, [episode.probe, *episode.attempts]):
            row = row_of(episode, attempt) | run.cells
            row["correct"], row["misrouted"] = None, self._is_misrouted(run.of, step)
            if step.name in labels or attempt.rejected_by == "handoff":
                row |= await self.grading.grade(attempt, job, label, case)
            is_unwanted = row["misrouted"] or (case.should_escalate and step.name not in labels)
            has_failed = row["correct"] is False or attempt.rejected_by or row["error"] or is_unwanted
            if has_failed or row.get("truth_from") == "judge":  # Somebody will read these.
                row["input"] = input_shown(episode, is_whole=row.get("truth_from") == "judge")
                row["expected"] = None if label is None else shown(label)
            elif row["correct"] and is_short(label):  # A confusion matrix needs it.
                row["expected"] = shown(label)
            has_reasoning = any(
                without_reasoning(reply.text).strip() != reply.text.strip() for reply in attempt.replies
            )
            names = {}
            if has_failed and (media := media_of(job, attempt)):
                files = await self.gateway.in_thread(noted, media, self.gateway.store_path)
                row["input_files"] = as_cell(files)
                names = {file.sha256: file.name for file in files if file.path}
            if has_failed or attempt.place.attempt > 1 or has_reasoning:
                row["transcript"] = transcript(attempt, names)
            rows.append(row)
        return rows

    def _note_crash(self, step: Step, crash: Exception) -> None:
        crashes = self._crashes[step.name]
        crashes.append(crash)
        if len(crashes) == SAME_CRASHES and len({type(error).__name__ for error in crashes}) == 1:
            trace = redacted("".join(traceback.format_exception(crash)))
            raise RunStopped(
                f"Step {step.name!r} raised {type(crash).__name__} on each of the first {SAME_CRASHES} "
                f"cases, so its code is probably broken:\n\n{trace}"
            ) from crash

    def settled_rows(self, runs: CaseRuns) -> list[Row]:
        """A finished case's rows, with the grades that depend on which steps are its results."""
        case, steps = runs.case, self.pipeline.steps
        if len(steps) == 1 and not (self.modes.whole or case.should_escalate or steps[0].when):
            return runs.rows
        return self._with_results(runs, list(map(dict, runs.rows)))

    def _with_results(self, runs: CaseRuns, rows: list[Row]) -> list[Row]:
        results = {run: self._results.of(task) for run, task in runs.tasks.items()}
        is_any_result_wrong = escalates_anywhere(runs.case, runs.labels)
        for row in rows:
            run = row["repeat"], row["mode"], row.get("patched")
            name, task = row["step"], runs.tasks[run]
            is_result = name in results[run]
            if row["skipped"]:
                is_result = is_result and name in task.skipped and task.labels.get(name) is not None
                if is_result:
                    row |= {"misrouted": True, "reason": "it was skipped, but the case has an answer for it"}
                    row |= {"correct": False, "expected": as_text(task.labels[name])}
            elif row["misrouted"]:
                if is_result or row["mode"] == ISOLATED:
                    row["correct"] = False
            elif is_any_result_wrong and is_result and name not in task.labels and not row["error"]:
                row |= {"correct": False, "truth_from": "grader", "expected": as_text(ESCALATE)}
            row.setdefault("result", is_result)
        return rows
