"""What a check or grader says about an output, and what a grader asks to be given."""

import inspect
import math
import re
from collections.abc import Awaitable, Callable, Coroutine, Generator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Number, Real
from typing import Any, NamedTuple

import numpy as np

from harnesslab.data.keys import redacted
from harnesslab.errors import InputError
from harnesslab.models.base import Reply


class NotAVerdict(TypeError):
    """A check or grader returned something else, such as the None of a forgotten `return`."""


def _as_bool(result: object) -> bool:
    """A forgotten `return` or `await`, a word or a score must not pass for a decision."""
    if isinstance(result, Verdict) or (isinstance(result, int | np.integer | np.bool_) and result in (0, 1)):
        return bool(result)
    if isinstance(result, Number):
        raise InputError(
            f"A check or grader gave {result!r}, and a score is not a verdict. "
            "Give the step threshold=0.8 if this is its check, or compare it, as in score >= 0.8."
        )
    raise NotAVerdict(f"it returned {redacted(repr(result)):.80}, not True, False or a Verdict")


@dataclass(frozen=True)
class Verdict:
    """A check's decision.

    Parameters
    ----------
    passed
        Whether the output is accepted. A score is refused.
    reason
        Why not. A retry is told this, and so is the person who gets an escalation.
    fatal
        A rejection that no retry can fix: the episode ends at once.
    items
        In a step that fans out, the reason for each element that is at fault, by its position. Only
        those, or their batches, are then done again.
    """

    passed: bool
    reason: str = ""
    fatal: bool = False
    items: Mapping[int, str] | None = field(default=None, kw_only=True, hash=False)

    def __post_init__(self) -> None:
        given: object = self.passed
        # What `re.search(...)` and `text and ...` give is as clear as a bool.
        is_clear = isinstance(given, re.Match | None) or (
            isinstance(given, str | list | dict | set) and not given
        )
        object.__setattr__(self, "passed", bool(given) if is_clear else _as_bool(given))
        if self.items is not None and not isinstance(self.items, Mapping):
            raise TypeError("a Verdict's items must map positions to reasons")

    def __bool__(self) -> bool:
        return self.passed


@dataclass(frozen=True)
class Scored(Verdict):
    """The verdict that a step's threshold makes of a score."""

    score: float = field(kw_only=True)


class Origin(NamedTuple):
    """How an output, or one item of it, came about: its last reply, and the margin of its vote."""

    reply: Reply | None
    margin: float | None


@dataclass(frozen=True)
class Scoring:
    """What holds while a check with a threshold runs. An output that no attempt made has no `origins`."""

    threshold: float
    origins: list[Origin] | None = None

    def verdict(self, score: float) -> Scored:
        if not score < math.inf:  # An infinite threshold must accept nothing.
            raise ValueError(f"its score is {score}")
        passed = score >= self.threshold
        # A retry is told the reason, and a number in it would make its request vary with the threshold.
        return Scored(passed, "" if passed else "its score was too low", score=score)


SCORING = ContextVar[Scoring | None]("harnesslab_scoring", default=None)
Decision = bool | Verdict
Check = Callable[[Any, Any], Decision | float | Awaitable[Decision | float]]
Grader = Callable[..., Decision | Awaitable[Decision]]
"""A function of (output, expected), (output, expected, inputs) or (output, inputs)."""


@dataclass(frozen=True)
class InputsSignature:
    """The parameters of a grader that takes the step's inputs. It may have none for the expected answer."""

    signature: inspect.Signature
    output: str
    expected: str | None
    inputs: str

    def bound(self, output: Any, expected: Any, inputs: Any) -> inspect.BoundArguments:
        arguments = self.signature.bind_partial()
        arguments.arguments.update({self.output: output, self.inputs: inputs})
        if self.expected:
            arguments.arguments[self.expected] = expected
        return arguments


def _with_inputs(signature: inspect.Signature) -> InputsSignature | None:
    """Raises TypeError if the grader cannot be called, or its names say that it expects another order."""
    parameters = [
        parameter
        for parameter in signature.parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    names = [parameter.name for parameter in parameters]
    required = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
    if "inputs" not in names and len(required) < 3:
        signature.bind("output", "expected")
        return None
    if names[0] in ("inputs", "expected") or "output" in names[1:]:
        raise TypeError("the output comes first")
    expected: str | None = names[1]
    if expected == "inputs":
        expected = next((name for name in names[2:] if name in (*required, "expected")), None)
    taken = InputsSignature(signature, names[0], expected, "inputs" if "inputs" in names else names[2])
    if taken.inputs == "expected":
        raise TypeError("the expected answer comes second")
    trial = taken.bound("output", "expected", "inputs")
    signature.bind(*trial.args, **trial.kwargs)
    return taken


def inputs_signature(grader: Grader) -> InputsSignature | None:
    """None for a grader of (output, expected). Refuses what is no grader."""
    try:
        with suppress(ValueError):  # Some built-ins have no signature.
            return _with_inputs(inspect.signature(grader))
    except TypeError:
        raise InputError(
            "grade must be a function of (output, expected), (output, expected, inputs) or "
            f"(output, inputs), and {redacted(repr(grader)):.80} is not."
        ) from None
    return None


class PendingVerdict(Coroutine[Any, Any, Decision]):
    """A decision that has yet to be awaited. A plain coroutine is truthy, and would pass every output."""

    def __init__(self, coroutine: Coroutine[Any, Any, Decision]) -> None:
        self._coroutine = coroutine

    def __bool__(self) -> bool:
        self.close()
        raise InputError(
            "The result of a judge, or of a check or grader with an async part, was used without await. "
            "Await it in an async function, or join the parts with hl.checks.all_of."
        )

    def __await__(self) -> Generator[Any, None, Decision]:
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()


class AsyncCheck:
    """A check or grader that runs in the event loop, whatever the executor. A subclass defines `decide`."""

    async def decide(self, output: Any, against: Any, /) -> Decision:
        raise NotImplementedError

    def __call__(self, output: Any, against: Any) -> PendingVerdict:
        return PendingVerdict(self.decide(output, against))


def as_verdict(result: object) -> Verdict:
    """What a check or grader returned, at any depth of combinators."""
    if (scoring := SCORING.get()) and isinstance(result, Real | Decimal) and not isinstance(result, bool):
        return scoring.verdict(float(result))
    return result if isinstance(result, Verdict) else Verdict(_as_bool(result))
