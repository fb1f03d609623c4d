"""Every step's prompt fix, check fix and extra retry, in order of their gain at the task."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from harnesslab.errors import InputError, require_amount, require_count, require_share
from harnesslab.stats.change import Change
from harnesslab.stats.difference import Difference
from harnesslab.stats.display import Displayed, views
from harnesslab.stats.estimate import Estimate, Unit
from harnesslab.stats.fixes.joint import Joint, Measure
from harnesslab.stats.fixes.scenario import Scenario
from harnesslab.stats.fixes.what_if import scenario_after
from harnesslab.stats.flow import NAMES
from harnesslab.stats.outcomes import CALLS, CORRECT, COST, ESCALATED, SILENT
from harnesslab.stats.power import cases_by_scaling

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from harnesslab.analysis.task import Task

Kind = Literal["prompt", "check", "retry"]


@dataclass(frozen=True)
class Goal:
    """What counts as gain: a sum of the task's quantities, each with its worth."""

    by: Literal["correct", "silent_wrong", "money"]
    worth: Mapping[int, float]
    volume: int = 1

    @property
    def unit(self) -> Unit:
        return "dollars" if self.by == "money" else "difference"


def goal_of(task: "Task", by: str | None, volume: int, **costs: float | None) -> Goal:
    """`costs` are `silent_cost`, `escalation_cost` and `call_cost`."""
    require_count("volume", volume, 1)
    given = {name: cost for name, cost in costs.items() if cost is not None}
    if not given and by in (None, "correct", "silent_wrong"):
        return Goal("silent_wrong", {SILENT: -1}) if by == "silent_wrong" else Goal("correct", {CORRECT: 1})
    if by is not None:
        raise InputError(
            f"by must be 'correct' or 'silent_wrong', and not be given with costs; it is {by!r}."
        )
    for name in ("silent_cost", "escalation_cost", *given):
        require_amount(name, given.get(name))
    if "call_cost" not in given and task.cost is None:
        raise InputError("The cost of this task's calls is not known. Give call_cost, in dollars a call.")
    worth = {SILENT: given["silent_cost"], ESCALATED: given["escalation_cost"]}
    worth |= {CALLS: given["call_cost"]} if "call_cost" in given else {COST: 1}
    return Goal("money", {quantity: -volume * cost for quantity, cost in worth.items()}, volume)


@dataclass(frozen=True, repr=False, eq=False)
class Fix(Difference):
    """One change. `.correct`, `.silent_wrong` and the rest are what it would add to the task's."""

    first: Scenario
    second: Scenario
    step: str
    kind: Kind
    change: Change
    goal: Goal
    is_code: bool = False
    """The step calls no model, so its "prompt" fix is one to its code."""

    @cached_property
    def _measure(self) -> Measure:
        assert self.joint
        return self.joint.gain(self.goal.worth)

    @cached_property
    def gain(self) -> Estimate:
        """In what the ranking goes by. It has only bounds if it depends on retries that were never run."""
        return self.correct if self.goal.by == "correct" else self._measure.estimate(self.goal.unit)

    @property
    def guess(self) -> float:
        """The gain's value; or lacking one, its worst case. What was never run earns no rank."""
        return self._measure.bounds[0]

    @property
    def best_case(self) -> float:
        return self._measure.bounds[1]

    def __repr__(self) -> str:
        return f"Fix({self.step!r}, {self.kind!r})"


def _leads(one: Fix, other: Fix) -> Measure:
    return Joint([other.second, one.second]).gain(one.goal.worth)


@dataclass(frozen=True, repr=False, eq=False)
class Ranking(Displayed):
    """What `rank_fixes` returns: a sequence of fixes, the best guess first."""

    task: "Task"
    fixes: Sequence[Fix]

    @classmethod
    def of(cls, task: "Task", goal: Goal, errors_removed: float, misses_caught: float) -> "Ranking":
        require_share("errors_removed", errors_removed)
        require_share("misses_caught", misses_caught)
        scenario, fixes = task.scenario, []
        for step in task.steps:
            changes: dict[Kind, Change] = {
                "prompt": Change(errors_removed=errors_removed),
                "check": Change(misses_caught=misses_caught),
                "retry": Change(retries=task.retries(step.name) + 1),
            }
            for kind, change in changes.items():
                after = scenario_after(task, step.name, change)
                fixes.append(Fix(scenario, after, step.name, kind, change, goal, step.is_code))
        return cls(
            task,
            sorted(
                fixes,
                key=lambda fix: (-round(fix.guess, 10), fix.gain.value is None, fix.silent_wrong.value or 0),
            ),
        )

    @property
    def first(self) -> Fix:
        """The best guess. There always is one."""
        return self.fixes[0]

    @cached_property
    def untried(self) -> list[Fix]:
        """The fixes whose gain only trying can tell, and that could beat the first. The best case leads."""
        unknown = (fix for fix in self.fixes if fix.gain.value is None and fix.guess <= 1e-10)
        hopeful = [fix for fix in unknown if fix.best_case > max(self.first.guess, 0) + 1e-10]
        return sorted(hopeful, key=lambda fix: -fix.best_case)

    @cached_property
    def lead(self) -> Estimate:
        """The first fix's gain minus the second's."""
        return _leads(self.first, self.fixes[1]).estimate(self.first.goal.unit)

    def _doubted(self) -> Iterator[tuple[Fix, tuple[float, float]]]:
        """The fixes that the first is not clearly ahead of, each with the least lead and its lower limit."""
        for fix in self.fixes[1:]:
            lead = _leads(self.first, fix)
            if (low := min(lead.bounds[0], lead.limit("low"))) <= 1e-10:
                yield fix, (lead.bounds[0], low)

    @cached_property
    def _doubts(self) -> dict[Fix, tuple[float, float]]:
        return dict(self._doubted())

    @property
    def rivals(self) -> list[Fix]:
        """The fixes that may be as good as the first, or better."""
        return list(self._doubts)

    @cached_property
    def winner(self) -> Fix | None:
        """The first fix, if the interval for its lead over each of the others is above 0."""
        return None if next(self._doubted(), None) else self.first

    @property
    def cases_needed(self) -> int | None:
        """Roughly the cases in all that would name a winner, if the rates stay as they are.

        None if there is one, or if more cases cannot: in a tie, or where a retry has to be tried.
        """
        level, cases = self.task.chain.precision.level, self.task.cases
        needed = [cases_by_scaling(cases, least, low, level) for least, low in self._doubts.values()]
        return None if None in needed else max(filter(None, needed), default=None)

    def __len__(self) -> int:
        return len(self.fixes)

    def __iter__(self) -> Iterator[Fix]:
        return iter(self.fixes)

    def __getitem__(self, key: int | tuple[str, Kind]) -> Fix:
        """A fix by its rank, or as in `ranking["route", "check"]`."""
        if not isinstance(key, tuple | str):
            return self.fixes[key]
        if (found := {(fix.step, fix.kind): fix for fix in self.fixes}.get(key)) is None:
            steps = ", ".join(step.name for step in self.task.steps)
            raise InputError(f"There is no fix {key!r}. Name a step ({steps}) and prompt, check or retry.")
        return found

    @property
    def frame(self) -> pd.DataFrame:
        """A row for each fix: its `gain` from `low` to `high`, and the change in the task's values."""
        rows = [
            {"step": fix.step, "fix": fix.kind, "assumes": fix.change.to_dict(), "guess": fix.guess}
            | {"gain": fix.gain.value, "low": fix.gain.low, "high": fix.gain.high}
            | {name: one and one.value for name in NAMES.values() for one in [getattr(fix, name)]}
            for fix in self.fixes
        ]
        return pd.DataFrame(rows)

    def plot(self) -> "Figure":
        """A chart of the gains, with their ranges."""
        figure: Figure = views().fix_chart(self)
        return figure

    def to_dict(self) -> dict[str, Any]:
        fixes = [
            {"step": fix.step, "fix": fix.kind, "assumes": fix.change.to_dict(), "gain": fix.gain.to_dict()}
            for fix in self.fixes
        ]
        verdict = {"has_winner": self.winner is not None, "cases_needed": self.cases_needed}
        return {"by": self.first.goal.by, **verdict, "lead": self.lead.to_dict(), "fixes": fixes}
