"""What a check says about an output."""

import re
from collections.abc import Awaitable, Callable, Coroutine, Generator, Mapping
from dataclasses import dataclass, field
from numbers import Number
from typing import Any

import numpy as np

from harnesslab.data.keys import redacted
from harnesslab.errors import InputError


class NotAVerdict(TypeError):
    """A check or grader returned something else, such as the None of a forgotten `return`."""


def _as_bool(result: object) -> bool:
    """A forgotten `return` or `await`, a word or a score must not pass for a decision."""
    if isinstance(result, Verdict) or (isinstance(result, int | np.integer | np.bool_) and result in (0, 1)):
        return bool(result)
    if isinstance(result, Number):
        raise InputError(
            f"A check or grader gave {result!r}, and a score is not a verdict. "
            "Compare it with a threshold, as in score >= 0.8."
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


Decision = bool | Verdict
Check = Callable[[Any, Any], Decision | Awaitable[Decision]]
Grader = Callable[[Any, Any], Decision | Awaitable[Decision]]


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
    return result if isinstance(result, Verdict) else Verdict(_as_bool(result))
