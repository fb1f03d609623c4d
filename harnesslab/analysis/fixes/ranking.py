"""Every step's prompt fix, check fix and extra retry, in order of their gain at the task."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import pandas as pd

from harnesslab.analysis import wording
from harnesslab.analysis.fixes.fix import NO_GAIN, Fix, Goal, Kind
from harnesslab.analysis.reliability import Reliability
from harnesslab.errors import InputError, require_count, require_share
from harnesslab.stats.arrays import CORRECT, SILENT
from harnesslab.stats.change import Change
from harnesslab.stats.costs import Costs
from harnesslab.stats.difference import Difference
from harnesslab.stats.estimate import Estimate, limit
from harnesslab.stats.flow import Flow
from harnesslab.stats.power import cases_by_scaling
from harnesslab.stats.quantities import NAMES
from harnesslab.views import charts, fix_charts
from harnesslab.views.formats import OUTCOME_NAMES, full, joined, listed, span
from harnesslab.views.sheet import Cell, Displayed, Sheet

FIXES_CHARTED = 15
_Doubt = list[tuple[float, float]]
"""Under each reading, the least lead of the first fix over another, and its lower limit."""


def goal_of(by: str | None, volume: int, costs: Costs | None, *, is_cost_known: bool) -> Goal:
    require_count("volume", volume, 1)
    if not costs and by in (None, "correct", "silent_wrong"):
        return Goal("silent_wrong", {SILENT: -1}) if by == "silent_wrong" else Goal("correct", {CORRECT: 1})
    if by is not None or not costs:
        raise InputError(
            f"by must be 'correct' or 'silent_wrong', and not be given with costs; it is {by!r}."
        )
    return Goal("money", costs.per_task(is_cost_known=is_cost_known, times=-volume), volume)


@dataclass(frozen=True, repr=False, eq=False)
class Ranking(Displayed):
    """What `rank_fixes` returns: a sequence of fixes, the best guess first."""

    task: Reliability
    goal: Goal
    fixes: Sequence[Fix]

    @classmethod
    def of(cls, task: Reliability, goal: Goal, errors_removed: float, misses_caught: float) -> "Ranking":
        require_share("errors_removed", errors_removed)
        require_share("misses_caught", misses_caught)
        design = task.design.changeable()
        flow, fixes = design.flow, []
        for step in (name for position, name in enumerate(task.parts) if design.can_change(position)):
            changes: dict[Kind, Change] = {
                "prompt": Change(errors_removed=errors_removed),
                "check": Change(misses_caught=misses_caught),
                "retry": Change(retries=task.retries(step) + 1),
            }
            for kind, change in changes.items():
                after = task.changed(step, change).design.changeable().flow
                fixes.append(Fix(flow, after, True, task, step, kind, change, goal))

        if not fixes:
            raise InputError("No step has golden answers, so nothing shows what a fix would gain.")

        def rank(fix: Fix) -> tuple[float, bool, float]:
            return -round(fix.guess, 10), fix.gain.value is None, round(fix.silent_wrong.value or 0, 12)

        return cls(task, goal, sorted(fixes, key=rank))

    @property
    def first(self) -> Fix:
        """The best guess. There always is one."""
        return self.fixes[0]

    @cached_property
    def untried(self) -> list[Fix]:
        """The fixes whose gain only trying can tell, and that could beat the first. The best case leads."""
        unknown = (fix for fix in self.fixes if fix.gain.value is None and fix.guess <= NO_GAIN)
        promising = [fix for fix in unknown if fix.best_case > max(self.first.guess, 0) + NO_GAIN]
        return sorted(promising, key=lambda fix: -fix.best_case)

    def _lead_over(self, fix: Fix) -> Difference:
        return Difference(fix.second, self.first.second, True)

    @cached_property
    def lead(self) -> Estimate:
        """The first fix's gain minus the second's."""
        return self._lead_over(self.fixes[1]).of_sum(self.goal.worth, self.goal.unit)

    def _least_lead(self, lead: Difference) -> tuple[float, float]:
        """At worst on these cases, and its lower limit."""
        least = low = lead.bounds(self.goal.worth)[0]
        if least > NO_GAIN and self.task.cases:
            low = min(least, limit(partial(lead.solve, worth=self.goal.worth), "low", self.task.precision))
        return least, low

    @cached_property
    def _first_at_best(self) -> Flow:
        return self._at_best(self.first)

    def _at_best(self, fix: Fix) -> Flow:
        """The task with the fix, if later steps survive every mistake."""
        return self.task.readings[-1].changed(fix.step, fix.change).flow

    @cached_property
    def _leads(self) -> dict[Fix, _Doubt]:
        return {}

    def _doubted(self) -> Iterator[tuple[Fix, _Doubt]]:
        """The fixes that the first is not clearly ahead of, under either reading of a product."""
        for fix in self.fixes[1:]:
            if fix not in self._leads:
                leads = [self._lead_over(fix)]
                if self.task.is_product:
                    leads.append(Difference(self._at_best(fix), self._first_at_best, True))
                self._leads[fix] = list(map(self._least_lead, leads))
            if any(low <= NO_GAIN for _, low in self._leads[fix]):
                yield fix, self._leads[fix]

    @cached_property
    def _doubts(self) -> dict[Fix, _Doubt]:
        return dict(self._doubted())

    def each_rival(self) -> Iterator[Fix]:
        """The `rivals` one by one, since each takes an interval to find."""
        return (fix for fix, _ in self._doubted())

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

        None if there is one, or if more cases cannot: in a tie, or where a retry or whole tasks must be run.
        """
        level, cases = self.task.precision.level, self.task.cases
        leads = (lead for doubt in self._doubts.values() for lead in doubt if lead[1] <= NO_GAIN)
        needed = [cases_by_scaling(cases, least, low, level) for least, low in leads]
        return None if None in needed else max(filter(None, needed), default=None)

    @property
    def needs_whole_tasks(self) -> bool:
        """Whether the first fix leads only if every mistake spoils the task."""
        return self.task.is_product and any(
            doubt[0][0] > NO_GAIN >= doubt[-1][0] for _, doubt in self._doubted()
        )

    def __len__(self) -> int:
        return len(self.fixes)

    def __iter__(self) -> Iterator[Fix]:
        return iter(self.fixes)

    def __getitem__(self, key: int | tuple[str, Kind]) -> Fix:
        """A fix by its rank, or as in `ranking["route", "check"]`."""
        if not isinstance(key, tuple | str):
            return self.fixes[key]
        if (fix := {(fix.step, fix.kind): fix for fix in self.fixes}.get(key)) is None:
            steps = ", ".join(self.task.parts)
            raise InputError(f"There is no fix {key!r}. Name a step ({steps}) and prompt, check or retry.")
        return fix

    @property
    def frame(self) -> pd.DataFrame:
        """A row for each fix: its `gain` from `low` to `high`, and the change in the task's values."""
        rows = [
            {"step": fix.step, "fix": fix.kind, "assumes": fix.change.to_dict(), "guess": fix.guess}
            | {"gain": fix.gain.value, "low": fix.gain.low, "high": fix.gain.high}
            | {name: getattr(getattr(fix, name), "value", None) for name in NAMES.values()}
            for fix in self.fixes
        ]
        return pd.DataFrame(rows)

    def plot(self) -> "charts.Chart":
        """A chart of the gains, with their ranges."""
        gains = {fix.label: (fix.guess, fix.gain) for fix in self.fixes[:FIXES_CHARTED]}
        return fix_charts.gains(gains, self.goal.label, wording.source(self.task))

    def to_dict(self) -> dict[str, Any]:
        fixes = [
            {"step": fix.step, "fix": fix.kind, "assumes": fix.change.to_dict(), "gain": fix.gain.to_dict()}
            for fix in self.fixes
        ]
        verdict = {"has_winner": self.winner is not None, "cases_needed": self.cases_needed}
        return {"by": self.goal.by, **verdict, "lead": self.lead.to_dict(), "fixes": fixes}

    @property
    def unknowns(self) -> str:
        """Why some gains have no value."""
        if any(step.first.is_graded_by_verdict for step in self.task.measured):
            return "rejected attempts that have no grade, or on retries that were never run"
        if not self.task.design.alone and len(self.task.parts) > 1:
            return "whether an ungraded step was at fault, or on retries that were never run"
        return "retries that were never run"

    @property
    def to_try(self) -> str:
        names = listed((fix.name for fix in self.untried), 1, "more of the fixes")
        why = (
            "Never run" if self.task.design.alone or len(self.task.parts) == 1 else "Left open by these runs"
        )
        return f"{why}, and so something to try: {names}." if names else ""

    def _first_choice(self) -> str:
        first, gain = self.first, full(self.first.gain)
        if first.gain.value is None:
            gain = span(first.gain) if self.goal.by == "money" else f"{span(first.gain)} points"
        if first.guess <= NO_GAIN:
            return (
                f"No fix is known to gain anything on this evidence. The best guess is {first.name}: {gain}."
            )
        choice = f"First choice: {first.name}. {self.goal.label}: {gain}."
        if not self.rivals:
            return f"{choice} It is clearly ahead of every other fix."
        rivals = listed((fix.name for fix in self.rivals), 3, "more of the fixes")
        if not self.task.cases:
            return f"{choice} It ties with {rivals}."
        if self.cases_needed:
            settling = f"About {self.cases_needed:,} cases in all would settle it."
        elif self.needs_whole_tasks:
            settling = "It depends on how many mistakes later steps survive, which only whole tasks can show."
        elif any(fix.gain.value is None for fix in (first, *self.rivals)):
            settling = f"New cases would not settle it, since it depends on {self.unknowns}."
        else:
            settling = "They are too close for more cases to part them."
        return f"{choice} That is a best guess: we cannot tell yet that it beats {rivals}. {settling}"

    def describe(self) -> Sheet:
        beside = [name for name in ("correct", "silent_wrong") if name != self.goal.by]
        rows: dict[str, list[Cell]] = {
            fix.label: [fix.size, fix.gain, *(getattr(fix, name) for name in beside)] for fix in self
        }
        sizes = {fix.kind: 100 * max(fix.change.errors_removed, fix.change.misses_caught) for fix in self}
        notes = [
            f"A prompt or code fix is assumed to remove {sizes['prompt']:g}% of the step's wrong first "
            f"attempts, and a check fix to catch {sizes['check']:g}% of the mistakes that now get through, "
            "with no new false alarms. The ranges do not cover these sizes."
        ]
        if self.task.is_product:
            notes.append("The gains assume that every mistake spoils the task.")
        if any(fix.gain.value is None for fix in self):
            notes.append(f"“Bounds only” depends on {self.unknowns}. Such a fix is ranked by its worst case.")
        columns = [
            "Fix",
            "Assumed size",
            self.goal.label,
            *(OUTCOME_NAMES[name].capitalize() for name in beside),
        ]
        lead = joined(self._first_choice(), self.to_try)
        return Sheet(lead, wording.source(self.task), columns, rows, notes, wording.gaps(self.task))
