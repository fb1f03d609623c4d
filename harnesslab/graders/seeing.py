"""Showing the step's inputs to the graders that take them: judges, and functions that ask for them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from harnesslab.graders.combined import Combined, combined
from harnesslab.graders.common import needs_answer
from harnesslab.graders.judge import Judge
from harnesslab.harness.inputs import Inputs
from harnesslab.harness.meter import is_async
from harnesslab.harness.verdict import AsyncCheck, Grader, inputs_signature


def takes_inputs(grader: Grader) -> bool:
    """Whether the grader, or a part of it at any depth, does."""
    if isinstance(grader, Combined):
        return any(map(takes_inputs, grader.parts.values()))
    return isinstance(grader, Judge) or inputs_signature(grader) is not None


def seeing(grader: Grader, inputs: Mapping[str, Any]) -> Grader:
    """The grader as a function of (output, expected), whose parts get the step's inputs if they take them."""
    if not takes_inputs(grader):
        return grader
    if isinstance(grader, Combined):
        return combined(grader.rule, {name: seeing(part, inputs) for name, part in grader.parts.items()})
    return (_AsyncSeeing if is_async(grader) else _Seeing)(grader, inputs)


@dataclass(frozen=True)
class _Seeing:
    grader: Grader
    inputs: Mapping[str, Any]

    @property
    def needs_expected(self) -> bool:
        return needs_answer(self.grader)

    def __call__(self, output: Any, expected: Any, /) -> Any:
        if (signature := inputs_signature(self.grader)) is None:  # A judge, whose question names its inputs.
            return self.grader(output, {**self.inputs, "expected": expected})
        arguments = signature.bound(output, expected, Inputs(self.inputs))
        return self.grader(*arguments.args, **arguments.kwargs)


class _AsyncSeeing(AsyncCheck, _Seeing):
    async def decide(self, output: Any, expected: Any) -> Any:
        return await _Seeing.__call__(self, output, expected)
