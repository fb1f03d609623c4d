"""A walk through a case on its golden answers, with no step run."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic import PydanticUserError

from harnesslab.data.cases import ESCALATE, Case
from harnesslab.harness.inputs import EVERYTHING
from harnesslab.harness.pipeline import Pipeline
from harnesslab.harness.prompt import Prompt
from harnesslab.harness.step import Step
from harnesslab.harness.walk import Turn, walk
from harnesslab.running.typed import as_type, golden_output, output_type

_MAY_BE_NO_TEXT = re.compile(r"(?is)\s*([-+.\d\[{(].*|true|false|yes|no|on|off|[tfyn])\s*")


def _in_its_type(step: Step, answer: Any) -> tuple[Any, bool]:
    """And whether that is certain. Only a real output would show if a cell's "7" stands for a number."""
    if isinstance(step.run, Prompt) and not step.run.parse:
        return answer, True
    with suppress(ValueError, TypeError, NameError, PydanticUserError):
        if (kind := output_type(step)) is not Any:
            return as_type(answer, kind), True
    return answer, not (isinstance(answer, str) and _MAY_BE_NO_TEXT.fullmatch(answer))


def rehearse(pipeline: Pipeline, case: Case, labels: Mapping[str, Any]) -> Iterator[tuple[Turn, bool]]:
    """Each turn, and whether its `when` saw what it would see if the earlier steps were right."""
    outputs: dict[str, Any] = {}
    guessed: set[str] = set()
    has_routes = any(step.when for step in pipeline.steps)
    for turn in walk(pipeline, case.inputs, outputs):
        step, label = turn.step, labels.get(turn.step.name)
        is_certain = guessed.isdisjoint(turn.inputs.outputs if EVERYTHING in turn.read else turn.read)
        yield turn, is_certain
        is_known = turn.is_skipped
        if not turn.is_skipped:
            outputs[step.name] = ""
            if label is not None and label is not ESCALATE:
                outputs[step.name] = golden_output(step, label, case, pipeline)
                if has_routes:
                    outputs[step.name], is_known = _in_its_type(step, outputs[step.name])
        if not (is_certain and is_known) or turn.failure:
            guessed.add(step.name)
