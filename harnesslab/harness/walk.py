"""The walk through one task: which step runs next, and on what."""

from collections.abc import Iterator, Mapping
from typing import Any

from harnesslab.harness.inputs import JoinedInputs
from harnesslab.harness.pipeline import Pipeline
from harnesslab.harness.step import Step


def walk(
    pipeline: Pipeline, inputs: Mapping[str, Any], outputs: Mapping[str, Any]
) -> Iterator[tuple[Step, JoinedInputs]]:
    """Each step to run, with its inputs.

    The caller runs the step, and puts in `outputs` what later steps are to get: the real output, or a
    golden answer. If it puts nothing there, the task ends. A step whose output is there from the
    start does not run.

    Examples
    --------
    >>> outputs = {"a": "saved"}
    >>> steps = walk(Pipeline(Step(name, str) for name in "abc"), {"text": "hi"}, outputs)
    >>> [(step.name, inputs) for step, inputs in steps]
    [('b', {'text': 'hi', 'a': 'saved'})]
    """
    for step in pipeline.steps:
        if step.name in outputs:
            continue
        upstream = pipeline.upstream[step.name]
        yield step, JoinedInputs(inputs, {name: value for name, value in outputs.items() if name in upstream})
        if step.name not in outputs:
            return
