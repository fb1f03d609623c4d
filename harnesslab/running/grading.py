"""Grading the attempts of a measurement against their expected answers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from harnesslab.data.cases import ESCALATE, Case
from harnesslab.data.keys import redacted
from harnesslab.graders.common import is_common
from harnesslab.graders.forms import Graded, require_fitting_grader
from harnesslab.graders.seeing import seeing, takes_inputs
from harnesslab.harness.attempt import UNGRADED, Attempt, Job, decide
from harnesslab.harness.exact import default_grader, exact
from harnesslab.harness.meter import Meter, is_async
from harnesslab.harness.pipeline import Pipeline
from harnesslab.harness.step import Step
from harnesslab.harness.verdict import Decision, Grader, Verdict
from harnesslab.models.base import Reply
from harnesslab.running.answers import (
    answer_for,
)
from harnesslab.running.calls.gateway import Gateway
from harnesslab.running.one_sided import require_both_verdicts
from harnesslab.running.parts import Parts
from harnesslab.running.rows import Row
from harnesslab.running.typed import as_graded
from harnesslab.tools.loop import Trace

FORMS_SEEN = 200
"""The cases whose outputs show whether the default grader fits."""


def first_item(output: Any) -> Any:
    return output[0] if isinstance(output, list) and output else output


def _traces_to_unwrap(step: Step, output: Any, label: Any) -> list[Trace]:
    """The common graders compare a tool loop's answer, unless the label has the fields of a trace."""
    if not isinstance(first_item(output), Trace) or not is_common(step.grade):
        return []
    if (
        isinstance(wanted := first_item(label), Mapping)
        and wanted
        and wanted.keys() <= Trace.model_fields.keys()
    ):
        return []
    elements = output if isinstance(output, list) else [output]
    return [element for element in elements if isinstance(element, Trace)]


def _grade_with_inputs(grader: Grader, output: Any, expected: Any, inputs: Mapping[str, Any]) -> Any:
    return seeing(grader, inputs)(output, expected)


class Grading:
    def __init__(self, pipeline: Pipeline, cases: Sequence[Case], gateway: Gateway) -> None:
        self.pipeline, self.gateway = pipeline, gateway
        self._by_default: dict[str, dict[str, Graded | None]] = {
            step.name: dict.fromkeys(case.id for case in cases[:FORMS_SEEN])
            for step in pipeline.steps
            if step.grade is default_grader
        }
        """The first outputs of each step that has the default grader, by case."""
        self._sync_with_inputs: dict[str, Grader] = {
            step.name: partial(_grade_with_inputs, step.grade)
            for step in pipeline.steps
            if takes_inputs(step.grade) and not is_async(step.grade)
        }
        """One function a step, and not one an attempt, since an executor pickles and keeps each."""

    async def _decide(
        self, attempt: Attempt, job: Job, output: Any, expected: Any
    ) -> tuple[Verdict | str, Meter]:
        place = replace(attempt.place, step=f"{job.step.name}: grader")
        if grade := self._sync_with_inputs.get(job.step.name):
            return await decide(self.gateway, place, grade, output, expected, dict(job.inputs))
        return await decide(self.gateway, place, seeing(job.step.grade, job.inputs), output, expected)

    async def grade(self, attempt: Attempt, job: Job, label: Any, case: Case) -> Row:
        step = job.step
        if attempt.error and not attempt.error.startswith("check"):
            return {}
        is_alone = len(self.pipeline.steps) == 1
        if attempt.flaw or attempt.rejected_by in UNGRADED or label is ESCALATE:
            row: Row = {"correct": False, "truth_from": "grader"}
            if attempt.has_output and label is not ESCALATE:
                expected = answer_for(attempt.output, label, case, step, alone=is_alone)
                row["fields"] = await Parts(self.gateway, job, attempt, expected).cell(attempt.output, None)
            return row
        if not attempt.has_output:  # A library rejected it, and it cannot be seen.
            return {}
        output, traces = attempt.output, _traces_to_unwrap(step, attempt.output, label)
        if any(trace.stopped for trace in traces):
            return {"correct": False, "truth_from": "grader"}
        if traces:
            output = [trace.answer for trace in traces] if isinstance(output, list) else traces[0].answer
        expected = answer_for(output, label, case, step, alone=is_alone)
        output = as_graded(step, output, expected)
        verdict: Decision | str
        if step.grade in (exact, default_grader) and type(output) is type(expected) is str:
            verdict, replies = exact(output, expected), list[Reply]()  # Not worth a thread.
        else:
            verdict, meter = await self._decide(attempt, job, output, expected)
            replies = meter.replies
        if isinstance(verdict, str):
            return {"error": attempt.error or redacted(f"grader crashed: {verdict}")}
        is_unseen = self._by_default.get(step.name, {}).get(case.id, True) is None
        if job.repeat == attempt.place.attempt == 1 and is_unseen:
            self._by_default[step.name][case.id] = Graded(output, expected, job.inputs, bool(verdict))
        return {
            "correct": bool(verdict),
            "truth_from": "judge" if replies else "grader",
            "fields": await Parts(self.gateway, job, attempt, expected).cell(output, bool(verdict)),
        }

    def require_fair(self, rows: Sequence[Row]) -> None:
        """Refuse grades that say more about the grader than about the step."""
        for name, by_case in self._by_default.items():
            require_fitting_grader(name, list(filter(None, by_case.values())))
        ordinary = [row for row in rows if not (row["misrouted"] or row["should_escalate"])]
        for step in self.pipeline.steps:
            require_both_verdicts(step, [row for row in ordinary if row["step"] == step.name])
