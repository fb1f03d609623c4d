"""The task that users hold: its numbers, what to do with them, and how it shows itself."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from harnesslab.analysis import mistakes, wording
from harnesslab.analysis.bridge import Bridge
from harnesslab.analysis.fixes.break_even import BreakEven
from harnesslab.analysis.fixes.ranking import Ranking, goal_of
from harnesslab.analysis.reliability import Reliability
from harnesslab.analysis.steps.step import rates_table
from harnesslab.errors import InputError
from harnesslab.stats.costs import Costs
from harnesslab.stats.estimate import as_dict
from harnesslab.views import charts
from harnesslab.views.formats import OUTCOME_NAMES, full, joined
from harnesslab.views.html import render
from harnesslab.views.sheet import Displayed, Sheet

if TYPE_CHECKING:
    from harnesslab.analysis.fixes.explorer import Explorer
    from harnesslab.views.widgets.browser import Browser

SCHEMA = 1


class Task(Displayed, Reliability):
    """What `compose` returns. `task["route"]` is the result of one step.

    Attributes
    ----------
    correct, silent_wrong, escalated
        How tasks end. The three values add up to 1.
    rightly_escalated, workload
        The part of `correct` that should go to a person and does; and that together with `escalated`.
    predicted, best_case
        From the steps measured alone: the task if every mistake spoils it, and the share correct if only
        the result steps' own mistakes count.
    calls, cost
        Model calls and US dollars a task. `cost` is None if any call's cost is unknown.
    latency
        The seconds that whole tasks take, as `latency.p50` and `latency.p95`.
    """

    @property
    def notes(self) -> list[str]:
        """The assumptions behind these numbers, in plain sentences."""
        return wording.notes(self)

    @cached_property
    def bridge(self) -> Bridge | None:
        """From the product of the steps' accuracies to the task's outcomes. None without steps alone."""
        return Bridge.of(self)

    def following(self) -> list[Sheet]:
        """For whole tasks, the bridge and what becomes of each step's mistakes, as far as those are known."""
        if not self.is_end_to_end:
            return []
        return list(filter(None, [self.bridge.table() if self.bridge else None, mistakes.fates(self)]))

    @property
    def can_rank_fixes(self) -> bool:
        """False for whole runs with no reruns, which do not show what a change would do."""
        return any(map(self.design.can_change, range(len(self.parts))))

    @property
    def can_explore(self) -> bool:
        """False unless every step was measured alone, or is assumed."""
        return self.can_rank_fixes and self.design.changeable().alone is not None

    def rank_fixes(
        self,
        *,
        errors_removed: float = 0.5,
        misses_caught: float = 0.5,
        by: Literal["correct", "silent_wrong"] | None = None,
        silent_cost: float | None = None,
        escalation_cost: float | None = None,
        call_cost: float | None = None,
        volume: int = 1000,
    ) -> Ranking:
        """Every step's prompt fix, check fix and extra retry, ordered by their gain at the task.

        Parameters
        ----------
        errors_removed, misses_caught
            The assumed size of a prompt fix and of a check fix, as in `what_if`.
        by
            More correct tasks, which is the default, or fewer silently wrong ones.
        silent_cost, escalation_cost, call_cost
            With these, the gain is the dollars saved on `volume` tasks. Without `call_cost`, calls
            cost what was measured.
        """
        costs = Costs.of(silent_cost, escalation_cost, call_cost)
        if costs and costs.call is None and not self.is_cost_known:
            raise InputError("The cost of this task's calls is not known. Give call_cost, in dollars a call.")
        goal = goal_of(by, volume, costs, is_cost_known=self.is_cost_known)
        return Ranking.of(self, goal, errors_removed, misses_caught)

    def break_even(self, step: str) -> BreakEven:
        """For each recall that the step's check could reach, the prompt accuracy that is worth as much."""
        return BreakEven.of(self, step)

    def explore(self) -> "Explorer[Task]":
        """Sliders for each step, with the task's outcomes and cost following them."""
        from harnesslab.analysis.fixes.explorer import Explorer

        return Explorer(self)

    def browse(self) -> "Browser":
        """The failures one by one: the request, the output against the expected one, and each verdict."""
        from harnesslab.views.widgets.browser import Browser

        return Browser(
            self.require_attempts().of_steps(), list(self.parts), wording.source(self.base or self)
        )

    def plot(self, volume: int = 1000) -> "charts.Chart":
        """A chart of where reliability is lost, step by step."""
        return charts.losses(self.so_far, volume, wording.source(self))

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "level": self.precision.level,
            "steps": [step.to_dict() for step in self.steps],
            "task": {
                **self.flow.to_dict(),
                "known_cost": self.known_cost,
                "cases": self.cases,
                "clusters": self.clusters,
                "results": self.results,
                "errors": self.errors,
                "correct_bounds": self.correct_bounds and list(self.correct_bounds),
            },
            "predicted": self.predicted and self.predicted.flow.to_dict(),
            "best_case": as_dict(self.best_case),
            "bridge": self.bridge and self.bridge.to_dict(),
            "fates": {
                step.name: {name: as_dict(fate) for name, fate in step.fates._asdict().items()}
                for step in (self.steps if self.is_end_to_end and len(self.parts) > 1 else ())
            },
            "tags": self.by_tag.to_dict(),
            "judges": {name: judge.to_dict() for name, judge in self.judges.items()},
            "logged_failures": self.logged and {"cases": self.logged.cases, **self.logged.flow.to_dict()},
            "mix": self.mix,
            "end_to_end": self.is_end_to_end,
            "partial": bool(self.attempts and self.attempts.partial),
            "origins": [origin.to_dict() for origin in self.origins],
            "notes": self.notes,
        }

    def lines(self) -> list[str]:
        lines = [wording.source(self), wording.basis(self), *wording.gaps(self)]
        lines += [f"  {label:<18}{full(getattr(self, name))}" for name, label in OUTCOME_NAMES.items()]
        if self.has_hand_offs:
            lines[-1] += ", without need"
        lines += [*mistakes.bracket(self), *wording.workload(self), wording.spending(self, 1000)]
        lines += [*wording.timing(self), *wording.pointers(self)]
        for step in self.steps:
            lines += ["", *step.rate_lines()]
        for sheet in self.following():
            lines += ["", *sheet.lines()]
        if self.by_tag.tags:
            lines += ["", *self.by_tag.table().row_lines()]
        return [*lines, "", *(f"- {note}" for note in wording.assumptions(self))]

    def _repr_html_(self) -> str:
        steps = rates_table(self.steps)
        return render(
            "task.html",
            source=joined(wording.source(self), wording.basis(self)),
            outcomes=self.flow,
            gaps=wording.gaps(self),
            summary=joined(
                *mistakes.bracket(self),
                *wording.workload(self),
                wording.spending(self, 1000),
                *wording.timing(self),
                *wording.pointers(self),
            ),
            following=self.following(),
            steps=replace(steps, notes=()),
            remarks=steps.notes,
            failures=[sheet for step in self.steps for sheet in step.how_it_fails()],
            assumptions=wording.assumptions(self),
        )

    def __repr__(self) -> str:
        sources = [origin.source for origin in self.origins]
        if self.base:
            sources.insert(0, "what-if")
        errors = f"; {self.errors} errors" if self.errors else ""
        condition = " if every mistake spoils it" if self.is_product else ""
        return f"Task(correct {full(self.correct)}{condition}{errors}; {', '.join(sources)})"


def side_by_side(tasks: Mapping[str, Task]) -> "charts.Chart":
    """A chart of the three outcomes of several tasks, by name."""
    return charts.side_by_side(tasks, wording.source(*tasks.values()))
