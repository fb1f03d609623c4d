"""What a check says about an output."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from numbers import Number
from typing import Any

import numpy as np

from harnesslab.data.keys import redacted
from harnesslab.errors import InputError


def _as_bool(result: object) -> bool:
    """A forgotten `return` or `await`, a word or a score must not pass for a decision."""
    if isinstance(result, Verdict) or (isinstance(result, int | np.integer | np.bool_) and result in (0, 1)):
        return bool(result)
    if isinstance(result, Number):
        raise InputError(
            f"A check or grader gave {result!r}, and a score is not a verdict. "
            "Compare it with a threshold, as in score >= 0.8."
        )
    raise TypeError(f"it returned {redacted(repr(result)):.80}, not True, False or a Verdict")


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
        A rejection that no retry can mend: the episode ends at once.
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


def as_verdict(result: object) -> Verdict:
    """What a check or grader returned, at any depth of combinators."""
    return result if isinstance(result, Verdict) else Verdict(_as_bool(result))
