"""Which of a case's expected answers belongs to which step."""

from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from os import PathLike
from typing import Any

from harnesslab.data.cases import ANY_STEP, ESCALATE, Case, is_blank
from harnesslab.data.values import fold, plain, spelling
from harnesslab.errors import InputError, choices
from harnesslab.files.golden import Golden, as_cases
from harnesslab.graders.common import needs_answer
from harnesslab.graders.judge import judges_in
from harnesslab.harness.inputs import EVERYTHING
from harnesslab.harness.pipeline import Pipeline
from harnesslab.harness.step import Step
from harnesslab.harness.walk import NotABool, Turn, failed_when, turn_of, unknown_name
from harnesslab.running.rehearsal import rehearse

_NOT_APPLICABLE = {"n/a", "na", "-", "--", "\u2013", "\u2014", "skip", "skipped"}
_MANY_CONTRADICTIONS = 10
"""A few cases that skip a step with an answer may show a faulty `when`, and count as wrong."""


def _keys(case: Case) -> tuple[str, ...]:
    return tuple(map(str, case.expected)) if isinstance(case.expected, Mapping) else ()


def has_final_answer_only(case: Case, pipeline: Pipeline) -> bool:
    keys = _keys(case)
    names_a_step = bool(keys) and any(spelling(name, keys) for name in pipeline.upstream)
    return not (names_a_step or case.should_escalate or case.expected is None)


def labels_of(case: Case, pipeline: Pipeline) -> dict[str, Any]:
    """The expected answers by step. An answer that names no step is the last step's.

    A step with `when`, or of observed code, has none where its answer is blank.
    """
    names = list(pipeline.upstream)
    keys = _keys(case)
    by_step = keys and {name: case.expected[key] for name in names if (key := spelling(name, keys))}
    answers = by_step or ({} if case.should_escalate else {names[-1]: case.expected})
    for step in pipeline.steps:
        if (step.when or pipeline.is_observed) and is_blank(answers.get(step.name)):
            answers.pop(step.name, None)
    return {step.name: None for step in pipeline.steps if not needs_answer(step.grade)} | answers


def lacks_answer(case: Case, name: str, *, end_to_end: bool) -> InputError:
    advice = (
        "It is a result."
        if end_to_end
        else f"Add expected.{name}. Without it, `measure` can run only whole tasks, with end_to_end=True."
    )
    return InputError(f"Case {case.id!r} has no expected answer for step {name!r}. {advice}")


def _require_labels(cases: Sequence[Case], pipeline: Pipeline, *, end_to_end: bool) -> None:
    """Refuse a case that lacks an answer which is needed, or has one that no step would be held to."""
    names = list(pipeline.upstream)
    needed = (pipeline.results or []) if end_to_end else names
    alike: dict[object, Case] = {}
    for case in cases:
        keys = _keys(case)
        blanks = tuple(answer is None for answer in case.expected.values()) if keys else ()
        alike.setdefault((keys, blanks, case.should_escalate), case)
    for case in alike.values():
        labels, keys = labels_of(case, pipeline), _keys(case)
        spare = [key for key in keys if not spelling(key, names)]
        is_open_ended = pipeline.steps[-1].when is not None and has_final_answer_only(case, pipeline)
        for step in pipeline.steps:
            name = step.name
            if not spelling(name, keys) and (close := get_close_matches(name, spare, 1, cutoff=0.85)):
                raise InputError(
                    f"Case {case.id!r} has no expected answer for step {name!r}. "
                    f"Is {close[0]!r} a misspelling of it?"
                )
            if step.when or case.should_escalate or (end_to_end and is_open_ended):
                continue
            is_passed_on = not end_to_end and name != names[-1] and not needs_answer(step.grade)
            if (name in needed and name not in labels) or (is_passed_on and labels[name] is None):
                raise lacks_answer(case, name, end_to_end=end_to_end)
        if spare and names[-1] not in labels and not (pipeline.steps[-1].when or case.should_escalate):
            raise InputError(
                f"Case {case.id!r} has an expected answer {spare[0]!r}, which names no step, and none "
                f"for the last step. Put the final answer under expected.{names[-1]}."
            )


def escalates_anywhere(case: Case, labels: Mapping[str, Any]) -> bool:
    """Whether a case should be escalated, and does not say by which step."""
    names_the_step = any(label is ESCALATE for label in labels.values())
    return case.should_escalate and (not names_the_step or ANY_STEP in _keys(case))


def _require_spelling(skipped: Turn, case: Case, pipeline: Pipeline) -> None:
    """A grader may forgive "Refund" for "refund", but `when` gets the golden answer as it was typed."""
    answers = {name: skipped.inputs[name] for name in skipped.inputs.outputs}
    for name in (name for name in skipped.read if isinstance(answers.get(name), str)):
        for respelt in (answers[name].lower(), answers[name].upper(), answers[name].capitalize()):
            if not turn_of(pipeline, skipped.step, case.inputs, answers | {name: respelt}).is_skipped:
                raise InputError(
                    f"Case {case.id!r} has an answer for {skipped.step.name!r}, but its `when` skips it on "
                    f"expected.{name} {answers[name]!r}, and would run it on {respelt!r}. Write the answer "
                    "as the step gives it, or let `when` ignore letter case."
                )


def _require_routes(cases: Sequence[Case], pipeline: Pipeline, *, end_to_end: bool) -> None:
    """Try each `when` on the golden inputs and answers."""
    labelled = [(case, labels_of(case, pipeline)) for case in cases]
    answered = {name for _, labels in labelled for name in labels}
    known = {*pipeline.upstream, EVERYTHING, *(name for case in cases for name in case.inputs)}
    contradicted: Counter[str] = Counter()
    for case, labels in labelled:
        is_open_ended = has_final_answer_only(case, pipeline)
        for turn, is_certain in rehearse(pipeline, case, labels):
            name = turn.step.name
            for unknown in (read for read in turn.read if not spelling(read, known)):
                raise unknown_name(turn, unknown)
            if turn.is_skipped and is_certain and labels.get(name) is not None and not is_open_ended:
                if not end_to_end:
                    _require_spelling(turn, case, pipeline)
                contradicted[name] += not turn.read.isdisjoint(turn.inputs.outputs)
                if contradicted[name] >= _MANY_CONTRADICTIONS or fold(labels[name]) in _NOT_APPLICABLE:
                    raise InputError(
                        f"Case {case.id!r} has the answer {labels[name]!r:.40} for {name!r}, but its own "
                        "inputs and answers skip that step, so no pipeline could get it right. Leave the "
                        "answer blank where a step should not run. For a cascade, give only a final answer, "
                        "and measure with end_to_end=True."
                    )
            if turn.step.when is None or turn.is_skipped or not is_certain:
                continue
            if turn.failure:
                if isinstance(turn.failure, NotABool) or turn.read.isdisjoint(turn.inputs.outputs):
                    raise failed_when(turn, f"case {case.id!r}")
            elif labels.get(name) is None and not case.should_escalate:
                if end_to_end:
                    is_needed = (
                        name in (pipeline.results or ()) and name not in answered and not is_open_ended
                    )
                else:
                    is_judged = name in labels or (name in answered and not is_open_ended)
                    is_needed = not (is_judged and pipeline.may_be_result(name))
                if is_needed:
                    raise lacks_answer(case, name, end_to_end=end_to_end)


def _require_judges_inputs(pipeline: Pipeline, case: Case) -> None:
    for step in pipeline.steps:
        known = [*case.inputs, *sorted(pipeline.upstream[step.name]), "output", "expected"]
        for judge in (*judges_in(step.check), *judges_in(step.grade)):
            for name in (name for name in judge.names if not spelling(name, known)):
                raise InputError(
                    f"Step {step.name!r}: the judge's question has {{{name}}}, and case {case.id!r} has no "
                    f"such input. {choices(name, known)}"
                )


def _require_no_typed_escalate(cases: Sequence[Case], pipeline: Pipeline) -> None:
    """A bare "ESCALATE" may be a router's real answer, so it is refused only for a step that hands off."""
    for case in cases:
        answers = case.expected.values() if isinstance(case.expected, Mapping) else [case.expected]
        if not any(isinstance(answer, str) and "ESCALATE" in answer for answer in answers):
            continue
        labels = labels_of(case, pipeline)
        for step in pipeline.steps:
            typed = str(labels.get(step.name)).strip()
            if isinstance(labels.get(step.name), str) and (
                typed == "hl.ESCALATE" or (typed == "ESCALATE" and step.escalates_on)
            ):
                raise InputError(
                    f"Case {case.id!r} has the text {typed!r} as the answer of {step.name!r}. If it should "
                    "go to a person, leave that blank and put yes in a column should_escalate. In Python, "
                    "use hl.ESCALATE with no quotes."
                )


def cases_in(pipeline: Pipeline, golden: Golden, *, end_to_end: bool) -> list[Case]:
    graded = pipeline.steps[-1:] if end_to_end else pipeline.steps
    may_skip_all = all(step.when for step in pipeline.steps)
    needs_answers = any(needs_answer(step.grade) for step in graded) and not may_skip_all
    return as_cases(golden, needs_answers=needs_answers)


def cases_for(pipeline: Pipeline, golden: Golden, *, end_to_end: bool) -> list[Case]:
    """The golden set's cases, if they have the inputs and the answers that the pipeline needs."""
    cases = cases_in(pipeline, golden, end_to_end=end_to_end)
    require_usable(pipeline, cases, golden, end_to_end=end_to_end)
    return cases


def require_usable(pipeline: Pipeline, cases: Sequence[Case], golden: Golden, *, end_to_end: bool) -> None:
    origin = f" in {golden}" if isinstance(golden, str | PathLike) else ""
    for names, case in {tuple(case.inputs): case for case in reversed(cases)}.items():
        pipeline.require_inputs(names, f"case {case.id!r}{origin}")
        _require_judges_inputs(pipeline, case)
    for case in cases:
        pipeline.require_values(case.inputs, f"case {case.id!r}{origin}")
    _require_labels(cases, pipeline, end_to_end=end_to_end)
    _require_no_typed_escalate(cases, pipeline)
    if any(step.when for step in pipeline.steps):
        _require_routes(cases, pipeline, end_to_end=end_to_end)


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
