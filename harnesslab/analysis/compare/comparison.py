"""Two variants of a task, side by side."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import pandas as pd

from harnesslab.analysis.compare.pairs import moved_cases, new_calls
from harnesslab.analysis.compare.variants import composed_on
from harnesslab.analysis.task import SCHEMA, Task
from harnesslab.data.cases import TUNE
from harnesslab.errors import InputError
from harnesslab.stats.difference import Difference, Verdict, holm_verdicts
from harnesslab.stats.display import Displayed

Side = Literal["before", "after"]


def _on_common_cases(before: Task, after: Task) -> tuple[Task, Task]:
    """Both on the cases that they share, if those are at least half of the smaller set."""
    ones, others = (task.chain.measured for task in (before, after))
    if len(ones) != len(others) or any(task.base or task.chain.is_sequential for task in (before, after)):
        return before, after
    if any(task.attempts and task.attempts.frame["stratum"].notna().any() for task in (before, after)):
        return before, after  # Cases that were drawn for labelling twice are a sample of neither side.
    common = [one.cases.intersection(other.cases) for one, other in zip(ones, others, strict=True)]
    sizes = [
        (len(cases), len(a.cases), len(b.cases)) for cases, a, b in zip(common, ones, others, strict=True)
    ]
    if all(shared == max(own) for shared, *own in sizes) or any(
        2 * shared < min(own) for shared, *own in sizes
    ):
        return before, after
    try:
        return composed_on(before, common), composed_on(after, common)
    except InputError:  # The common cases lack a tag of the mix.
        return before, after


def _are_alike(one: Task, other: Task) -> bool:
    """Whether they were composed from the same attempts and assumptions, in the same way."""

    def making(task: Task) -> list[object]:
        steps = [(step.name, None if step.cases else step.data) for step in task.steps]
        return [steps, task.mix, task.shared_cases, task.chain.precision]

    if one is other or making(one) != making(other) or not (one.attempts and other.attempts):
        return one is other
    ours, theirs = (
        task.attempts.frame.drop(columns=["reused", "seconds", "setup"])
        for task in (one, other)
        if task.attempts
    )
    return ours.equals(theirs)


def _ids(task: Task) -> set[str]:
    return {case for group in task.chain.measured for case in group.cases}


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Displayed, Difference):
    """What `compare` returns for two variants. `.correct` and the rest are after minus before.

    Attributes
    ----------
    before, after
        The tasks, on their common cases if they were paired.
    unmatched
        The ids of the cases that only "before" has, and only "after".
    """

    before: Task
    after: Task
    unmatched: dict[Side, list[str]]

    @classmethod
    def of(cls, before: Task, after: Task) -> "Comparison":
        ones, others = _ids(before), _ids(after)
        unmatched: dict[Side, list[str]] = {"before": sorted(ones - others), "after": sorted(others - ones)}
        if (before.base or after.base) and _are_alike(base := before.base or before, after.base or after):
            if (after.base or after) is not base:
                changes, after = {step.name: step.change for step in after.steps}, base
                for name, change in changes.items():
                    after = after.what_if(name, **change.to_dict()) if change else after
            return cls(before.scenario, after.scenario, before, after, unmatched)
        before, after = _on_common_cases(before, after)
        return cls(before.chain, after.chain, before, after, unmatched)

    @cached_property
    def steps(self) -> dict[str, "Comparison"]:
        """The same for each graded step that both have, by itself."""
        names = {step.name for step in self.before.steps if step.correct}
        found = {}
        for name in (step.name for step in self.after.steps if step.correct and step.name in names):
            if not (self.before.base or self.after.base):
                found[name] = Comparison.of(
                    *(composed_on(one, step=name) for one in (self.before, self.after))
                )
        return found

    @cached_property
    def step_verdicts(self) -> dict[str, Verdict]:
        """With Holm's correction for the number of steps that differ on any case."""
        moved = {name: step for name, step in self.steps.items() if not step.is_identical}
        verdicts = holm_verdicts(moved)
        return {name: verdicts.get(name, "cannot_tell") for name in self.steps}

    @cached_property
    def _moved(self) -> pd.DataFrame:
        return moved_cases(self.before, self.after, is_paired=self.is_paired)

    @property
    def fixed(self) -> pd.DataFrame:
        """The cases that end correct more often after, with both outputs of the step that had failed."""
        return self._moved[self._moved["after"] > self._moved["before"]].reset_index(drop=True)

    @property
    def broken(self) -> pd.DataFrame:
        """The cases that end correct less often after, with both outputs of the step that now fails."""
        return self._moved[self._moved["after"] < self._moved["before"]].reset_index(drop=True)

    @property
    def new_calls(self) -> int | None:
        """The model calls behind `after` whose replies were not those of `before`. None for a what-if."""
        if self.after.base or not (self.before.attempts and self.after.attempts):
            return None
        return new_calls(self.before.attempts, self.after.attempts)

    @property
    def is_tuned(self) -> bool:
        """Whether any of the cases are from the part that `split` set aside for tuning."""
        return any(task.cases_tagged(TUNE) for task in (self.before, self.after))

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "verdict": self.verdict,
            "paired": self.is_paired,
            **super().to_dict(),
            "p_value": self.p_value,
            "cases_needed": self.cases_needed,
            "tuned": self.is_tuned,
            "fixed": self.fixed["case"].tolist(),
            "broken": self.broken["case"].tolist(),
            "unmatched": self.unmatched,
            "steps": {
                name: {"verdict": self.step_verdicts[name], **Difference.to_dict(step)}
                for name, step in self.steps.items()
            },
        }
