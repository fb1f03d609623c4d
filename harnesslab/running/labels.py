"""Which of a case's expected answers belongs to which step."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from harnesslab.cases import Case
from harnesslab.errors import InputError, choices
from harnesslab.harness.pipeline import Pipeline
from harnesslab.harness.prompt import Prompt
from harnesslab.harness.step import Step
from harnesslab.values import plain, spelling


def labels_of(case: Case, pipeline: Pipeline) -> dict[str, Any]:
    """The expected answers by step. An answer that names no step is the last step's."""
    names = list(pipeline.upstream)
    keys = list(map(str, case.expected)) if isinstance(case.expected, Mapping) else []
    found = {name: case.expected[key] for name in names if (key := spelling(name, keys))}
    return found or {names[-1]: case.expected}


def require_labels(cases: Sequence[Case], pipeline: Pipeline, *, end_to_end: bool) -> None:
    names = list(pipeline.upstream)
    for case in cases:
        labels = labels_of(case, pipeline)
        keys = list(map(str, case.expected)) if isinstance(case.expected, Mapping) else []
        spare = [key for key in keys if not spelling(key, names)]
        needed = (pipeline.results or []) if end_to_end else names
        for name in names:
            hint = choices(name, spare)
            misspelt = hint.startswith("Did") and (len(spare) < len(keys) or name not in labels)
            if (name not in labels and name in needed) or (misspelt and not spelling(name, keys)):
                advice = hint if misspelt else f"Add expected.{name}, or measure with end_to_end=True."
                if end_to_end and not misspelt:
                    advice = "It is one of the pipeline's results."
                raise InputError(f"Case {case.id!r} has no expected answer for step {name!r}. {advice}")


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


def golden_output(step: Step, label: Any, case: Case, pipeline: Pipeline) -> Any:
    """An expected answer in the type that later steps get from a real run."""
    is_used = any(step.name in upstream for upstream in pipeline.upstream.values())
    if not is_used or not isinstance(step.run, Prompt) or not step.run.output or step.run.parse:
        return label
    schema = step.run.output

    def typed(value: Any) -> Any:
        return schema.model_validate_json(value) if isinstance(value, str) else schema.model_validate(value)

    try:
        return [typed(one) for one in label] if step.each and isinstance(label, list) else typed(label)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(
            f"Case {case.id!r}: expected.{step.name} is passed to later steps, but is not a valid "
            f"{schema.__name__}: {'.'.join(map(str, problem['loc']))} {problem['msg']}."
        ) from None
