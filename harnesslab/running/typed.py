"""An expected answer in the type of its step's real outputs."""

from datetime import date, datetime
from functools import cache, partial
from types import GenericAlias
from typing import Any, get_origin, get_type_hints

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from harnesslab.data.cases import Case
from harnesslab.errors import InputError
from harnesslab.graders.common import is_common, right_output
from harnesslab.graders.paths import data_of, leaves
from harnesslab.harness.adapt import Adapted
from harnesslab.harness.pipeline import Pipeline
from harnesslab.harness.prompt import Prompt
from harnesslab.harness.step import Step
from harnesslab.tools.loop import ToolLoop, Trace


def golden_output(step: Step, label: Any, case: Case, pipeline: Pipeline) -> Any:
    """An expected answer in the type that later steps get from a real run."""
    label = right_output(step.grade, label)
    if isinstance(label, str) and any(other.when for other in pipeline.steps):
        label = label.strip()  # A space that graders forgive must not change the route.
    if not isinstance(step.run, Prompt) or not step.run.output or step.run.parse:
        return label
    if not any(step.name in upstream for upstream in pipeline.upstream.values()):
        return label
    schema = step.run.output

    try:
        return as_type(label, GenericAlias(list, schema) if step.each else schema)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(
            f"Case {case.id!r}: expected.{step.name} is passed to later steps, but is not a valid "
            f"{schema.__name__}: {'.'.join(map(str, problem['loc']))} {problem['msg']}."
        ) from None


def output_type(step: Step) -> Any:
    """By the step's schema, or its function's return annotation."""
    work = step.run.function if isinstance(step.run, Adapted) else step.run
    work = work.func if isinstance(work, partial) else work
    if isinstance(work, ToolLoop):
        kind: Any = Trace
    elif isinstance(work, Prompt) and not work.parse:
        kind = work.output or Any
    else:
        kind = get_type_hints(work.parse if isinstance(work, Prompt) else work).get("return", Any)
    return GenericAlias(list, kind) if step.each and not (step.batch and get_origin(kind) is list) else kind


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def as_type(label: Any, kind: Any) -> Any:
    try:
        return _adapter(kind).validate_python(label, by_name=True)
    except ValidationError:
        if not isinstance(label, str):
            raise
        return _adapter(kind).validate_json(label, by_name=True)


def as_graded(step: Step, output: Any, answer: Any) -> Any:
    """A grader of the user's own gets the output as it is."""
    return named_like(output, answer) if is_common(step.grade) else output


def named_like(output: Any, answer: Any) -> Any:
    """A pydantic output is read by its aliases, unless the answer has its field names."""
    if not isinstance(output[0] if isinstance(output, list) and output else output, BaseModel):
        return output
    by_name, by_alias = (_adapter(Any).dump_python(output, by_alias=each) for each in (False, True))
    if repr(by_name) == repr(by_alias):
        return output
    wanted, names, aliases = (
        {path for path, _ in leaves(data_of(each))} for each in (answer, by_name, by_alias)
    )
    return by_name if len(wanted & names) > len(wanted & aliases) else output


def like(output: Any, label: Any, *, is_right: bool) -> Any:
    """The label in the type of a real output of its step.

    A CSV cell is text, and a later step must not be measured on "False" where production gives it False.
    """
    if isinstance(label, datetime) and type(output) is date:
        return label.date()
    if isinstance(label, date) and isinstance(output, str):
        return output if is_right else label.isoformat().removesuffix("T00:00:00")
    if isinstance(output, str):
        return str(label) if is_right and isinstance(label, int | float) else label
    kind: Any = type(output)
    if isinstance(output, list) and output and isinstance(output[0], BaseModel):
        kind = GenericAlias(list, type(output[0]))
    elif isinstance(label, kind) or not (is_right or isinstance(label, str | dict)):
        return label
    try:
        return as_type(label, kind)
    except (ValidationError, PydanticUserError):
        return output if is_right else label
