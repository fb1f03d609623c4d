"""Two variants of a task, side by side."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from harnesslab.stats.compose import Part, composed_alike
from harnesslab.stats.difference import Difference
from harnesslab.stats.display import Displayed
from harnesslab.stats.task import SCHEMA, Task


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Displayed, Difference):
    """What `compare` returns. `.correct`, `.silent_wrong` and the rest are after minus before."""

    before: Task
    after: Task

    @property
    def verdict(self) -> Literal["better", "worse", "cannot_tell"]:
        """By the share of correct tasks, unless silent errors clearly move the other way."""
        if self.correct.low > 0 and not self.silent_wrong.low > 0:
            return "better"
        if self.correct.high < 0 and not self.silent_wrong.high < 0:
            return "worse"
        return "cannot_tell"

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, "verdict": self.verdict, "paired": self.is_paired, **super().to_dict()}


def compare(before: Part | Iterable[Part] | Task, after: Part | Iterable[Part] | Task) -> Comparison:
    """The change in a task's outcomes, calls and cost. Each side is a task, or what `compose` takes.

    On the same cases the outcomes are compared case by case, and otherwise as independent samples.
    """
    first, second = composed_alike(before, after)
    return Comparison(first.chain, second.chain, first, second)
