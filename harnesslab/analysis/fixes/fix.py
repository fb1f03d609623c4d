"""One change to one step, and what it would gain."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from harnesslab.analysis.reliability import Reliability
from harnesslab.stats.change import Change, towards_one
from harnesslab.stats.difference import Difference
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.quantities import Worth
from harnesslab.views.formats import Unit, percent

Kind = Literal["prompt", "check", "retry"]
NO_GAIN = 1e-10
_NAMES = {
    "prompt": "a better prompt",
    "code": "better code",
    "check": "a better check",
    "retry": "one more retry",
}


@dataclass(frozen=True)
class Goal:
    """What counts as gain: a sum of the task's quantities, each with its worth."""

    by: Literal["correct", "silent_wrong", "money"]
    worth: Worth
    volume: int = 1

    @property
    def unit(self) -> Unit:
        return "dollars" if self.by == "money" else "difference"

    @property
    def label(self) -> str:
        labels = {"correct": "More correct tasks", "silent_wrong": "Fewer silently wrong"}
        return labels.get(self.by, f"Saved on {self.volume:,} tasks")


@dataclass(frozen=True, repr=False, eq=False)
class Fix(Difference):
    """`.correct`, `.silent_wrong` and the rest are what it would add to the task's."""

    task: Reliability
    step: str
    kind: Kind
    change: Change
    goal: Goal

    @cached_property
    def gain(self) -> Estimate:
        """In what the ranking goes by. It has only bounds if it depends on retries that were never run."""
        return self.correct if self.goal.by == "correct" else self.of_sum(self.goal.worth, self.goal.unit)

    @cached_property
    def _bounds(self) -> tuple[float, float]:
        value = self.gain.value
        return self.bounds(self.goal.worth) if value is None else (value, value)

    @property
    def guess(self) -> float:
        """The gain's value; or lacking one, its worst case. What was never run earns no rank."""
        return self._bounds[0]

    @property
    def best_case(self) -> float:
        return self._bounds[1]

    @property
    def _target(self) -> str:
        """A step that calls no model has code where others have a prompt."""
        return "code" if self.kind == "prompt" and self.task[self.step].is_code else self.kind

    @property
    def name(self) -> str:
        return f"{_NAMES[self._target]} for “{self.step}”"

    @property
    def label(self) -> str:
        return f"{self.step}: {self._target}"

    @property
    def size(self) -> str:
        if self.change.retries is not None:
            return f"retries {self.change.retries - 1} → {self.change.retries}"
        name, share = "recall", self.change.misses_caught
        if self.kind == "prompt":
            name, share = "accuracy", self.change.errors_removed
        rate: Estimate | None = getattr(self.task[self.step], name)
        if rate is None or rate.value is None:
            return f"{name} not measured"
        if rate.value == 1 and self.kind == "check" and self.task.has_hand_offs:
            return "more of the cases that need a person are caught"
        return f"{name} {percent(rate.value, 1)} → {percent(towards_one(rate.value, share), 1)}"

    def __repr__(self) -> str:
        return f"Fix({self.step!r}, {self.kind!r})"
