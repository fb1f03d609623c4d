"""Which of a case's expected answers belongs to which step."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from os import PathLike
from typing import Any

from harnesslab.data.cases import Case
from harnesslab.data.values import plain, spelling
from harnesslab.errors import InputError, choices
from harnesslab.files.golden import Golden, as_cases
from harnesslab.graders.common import needs_answer
from harnesslab.graders.judge import judges_in
from harnesslab.harness.pipeline import Pipeline
from harnesslab.harness.step import Step


def _keys(case: Case) -> tuple[str, ...]:
    return tuple(map(str, case.expected)) if isinstance(case.expected, Mapping) else ()


def labels_of(case: Case, pipeline: Pipeline) -> dict[str, Any]:
    """The expected answers by step. An answer that names no step is the last step's."""
    names = list(pipeline.upstream)
    keys = _keys(case)
    by_step = keys and {name: case.expected[key] for name in names if (key := spelling(name, keys))}
    judged = {step.name: None for step in pipeline.steps if not needs_answer(step.grade)}
    return judged | (by_step or {names[-1]: case.expected})


def _require_labels(cases: Sequence[Case], pipeline: Pipeline, *, end_to_end: bool) -> None:
    """Refuse a case that lacks an answer which is needed, or has one that no step would be held to."""
    names = list(pipeline.upstream)
    needed = (pipeline.results or []) if end_to_end else names
    alike: dict[object, Case] = {}
    for case in cases:
        keys = _keys(case)
        alike.setdefault(keys and (keys, *(answer is None for answer in case.expected.values())), case)
    for case in alike.values():
        labels, keys = labels_of(case, pipeline), _keys(case)
        spare = [key for key in keys if not spelling(key, names)]
        for name in names:
            lacking = f"Case {case.id!r} has no expected answer for step {name!r}."
            if not spelling(name, keys) and (close := get_close_matches(name, spare, 1, cutoff=0.85)):
                raise InputError(f"{lacking} Is {close[0]!r} a misspelling of it?")
            is_passed_on = not end_to_end and name != names[-1] and not needs_answer(pipeline[name].grade)
            if (name in needed and name not in labels) or (is_passed_on and labels[name] is None):
                advice = "It is a result." if end_to_end else f"Add expected.{name}, or use end_to_end=True."
                raise InputError(f"{lacking} {advice}")
        if spare and names[-1] not in labels:
            raise InputError(
                f"Case {case.id!r} has an expected answer {spare[0]!r}, which names no step, and none "
                f"for the last step. Put the final answer under expected.{names[-1]}."
            )


def _require_judges_inputs(pipeline: Pipeline, case: Case) -> None:
    for step in pipeline.steps:
        known = [*case.inputs, *sorted(pipeline.upstream[step.name]), "output", "expected"]
        for judge in (*judges_in(step.check), *judges_in(step.grade)):
            for name in (name for name in judge.names if not spelling(name, known)):
                raise InputError(
                    f"Step {step.name!r}: the judge's question has {{{name}}}, and case {case.id!r} has no "
                    f"such input. {choices(name, known)}"
                )


def cases_for(pipeline: Pipeline, golden: Golden, *, end_to_end: bool) -> list[Case]:
    """The golden set's cases, if they have the inputs and the answers that the pipeline needs."""
    graded = pipeline.steps[-1:] if end_to_end else pipeline.steps
    cases = as_cases(golden, needs_answers=any(needs_answer(step.grade) for step in graded))
    origin = f" in {golden}" if isinstance(golden, str | PathLike) else ""
    for names, case in {tuple(case.inputs): case for case in reversed(cases)}.items():
        pipeline.require_inputs(names, f"case {case.id!r}{origin}")
        _require_judges_inputs(pipeline, case)
    for case in cases:
        pipeline.require_values(case.inputs, f"case {case.id!r}{origin}")
    _require_labels(cases, pipeline, end_to_end=end_to_end)
    return cases


def answer_for(output: Any, label: Any, case: Case, step: Step, *, alone: bool) -> Any:
    """What to grade an output against.

    For a step on its own, {"total": 5, "currency": "EUR"} can be the answers of two steps, or one
    answer with a field that is named like the step. The output's own shape tells which.
    """
    if alone and label is not case.expected and not isinstance(label, Mapping):
        data = plain(output)
        if isinstance(data, dict) and spelling(step.name, data):
            return case.expected
    return label
