"""The walk through one task: which step runs next, and on what."""

import inspect
from collections.abc import Iterator, Mapping, Set
from typing import Any, NamedTuple

import numpy as np

from harnesslab.data.keys import redacted
from harnesslab.data.values import spelling
from harnesslab.errors import InputError, choices
from harnesslab.harness.inputs import Inputs, JoinedInputs
from harnesslab.harness.pipeline import Pipeline
from harnesslab.harness.step import Step


class NotABool(TypeError):
    """A `when` returned something else, such as the text "False" of a cell."""


class Turn(NamedTuple):
    """A step with its inputs, and what its `when` said of them."""

    step: Step
    inputs: JoinedInputs
    is_skipped: bool = False
    failure: Exception | None = None
    read: Set[str] = frozenset()
    """The names that `when` looked at, whether or not they were there."""


class _Asked(Inputs):
    """Asking whether a name is there counts as reading it."""

    def __contains__(self, name: object) -> bool:
        self.read.add(self._spelt(name))
        return super().__contains__(name)


def unknown_name(turn: Turn, name: object) -> InputError:
    return InputError(
        f"Step {turn.step.name!r}: its `when` reads {name!r}, which is no input and no earlier step. "
        f"{choices(str(name), turn.inputs)}"
    )


def failed_when(turn: Turn, owner: str) -> InputError:
    cause = turn.failure if isinstance(turn.failure, NotABool) else f"it raised {turn.failure!r:.200}"
    return InputError(redacted(f"Step {turn.step.name!r}: its `when` failed on {owner}: {cause}."))


def turn_of(pipeline: Pipeline, step: Step, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Turn:
    """Refuses a `when` that could not work on any outputs."""
    upstream = pipeline.upstream[step.name]
    joined = JoinedInputs(inputs, {name: value for name, value in outputs.items() if name in upstream})
    if step.when is None:
        return Turn(step, joined)
    asked = _Asked(joined)
    try:
        runs: object = step.when(asked)
        if not isinstance(runs, bool | np.bool_):
            if inspect.iscoroutine(runs):
                runs.close()
                raise InputError(f"Step {step.name!r}: its `when` returns a coroutine, and cannot be async.")
            raise NotABool(f"it returned {runs!r:.60}, not True or False")
        turn = Turn(step, joined, not runs, read=asked.read)
    except InputError:
        raise
    except Exception as error:
        turn = Turn(step, joined, failure=error, read=asked.read)
    for name in asked.read - joined.keys():
        if other := spelling(name, pipeline.upstream):
            raise InputError(
                f"Step {step.name!r}: its `when` reads {other!r}, a step that does not come before it. "
                "It can read the task's inputs, and the earlier steps that it needs."
            )
        if isinstance(turn.failure, KeyError) and turn.failure.args == (name,):
            raise unknown_name(turn, name)
    return turn


def walk(pipeline: Pipeline, inputs: Mapping[str, Any], outputs: dict[str, Any]) -> Iterator[Turn]:
    """Each step's turn.

    Unless it is skipped, the caller runs the step, and puts in `outputs` what later steps are to get: the
    real output, or a golden answer. If it puts nothing there, the task ends. A skipped step's output is
    None. A step whose output is there from the start has no turn.

    Examples
    --------
    >>> outputs = {"a": "saved"}
    >>> turns = walk(Pipeline(Step(name, str) for name in "abc"), {"text": "hi"}, outputs)
    >>> [(turn.step.name, turn.inputs) for turn in turns]
    [('b', {'text': 'hi', 'a': 'saved'})]
    """
    for step in pipeline.steps:
        if step.name in outputs:
            continue
        turn = turn_of(pipeline, step, inputs, outputs)
        if turn.is_skipped:
            outputs[step.name] = None
        yield turn
        if step.name not in outputs:
            return


def is_finished(pipeline: Pipeline, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> bool:
    """Whether every step that is left would be skipped."""
    return all(turn.is_skipped for turn in walk(pipeline, inputs, dict(outputs)))
