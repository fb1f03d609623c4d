"""What a check says about an output."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Verdict:
    """A check's decision.

    Parameters
    ----------
    passed
        Whether the output is accepted.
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
        if self.items is not None and not isinstance(self.items, Mapping):
            raise TypeError("a Verdict's items must map positions to reasons")

    def __bool__(self) -> bool:
        return bool(self.passed)


Decision = bool | Verdict
Check = Callable[[Any, Any], Decision | Awaitable[Decision]]
Grader = Callable[[Any, Any], Decision | Awaitable[Decision]]


def as_verdict(result: object) -> Verdict:
    """What a check or grader returned. A forgotten `return` or a score must not pass for an answer."""
    if isinstance(result, Verdict):
        return result
    if isinstance(result, int | np.bool_) and result in (0, 1):
        return Verdict(bool(result))
    raise TypeError(f"it returned {result!r:.80}, not True, False or a Verdict")
