"""The task that users hold: its numbers, what to do with them, and how it shows itself."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from harnesslab.analysis import wording
from harnesslab.analysis.fixes.break_even import BreakEven
from harnesslab.analysis.fixes.ranking import Ranking, goal_of
from harnesslab.analysis.reliability import Reliability
from harnesslab.analysis.steps.step import rates_table
from harnesslab.views import charts
from harnesslab.views.formats import OUTCOME_NAMES, full, joined
from harnesslab.views.html import render
from harnesslab.views.sheet import Displayed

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
    calls, cost
        Model calls and US dollars a task. `cost` is None if any call's cost is unknown.
    """

    @property
    def notes(self) -> list[str]:
        """The assumptions behind these numbers, in plain sentences."""
        return wording.notes(self)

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
        costs = {"silent_cost": silent_cost, "escalation_cost": escalation_cost, "call_cost": call_cost}
        return Ranking.of(self, goal_of(self, by, volume, **costs), errors_removed, misses_caught)

    def break_even(self, step: str) -> BreakEven:
        """For each recall that the step's check could reach, the prompt accuracy that is worth as much."""
        return BreakEven.of(self, step)

    def explore(self) -> "Explorer[Task]":
        """Sliders for each step, with the task's outcomes and cost following them."""
        from harnesslab.analysis.fixes.explorer import Explorer

        return Explorer(self, lambda task: [task, task.plot()])

    def browse(self) -> "Browser":
        """The failures one by one: the request, the output against the expected one, and each verdict."""
        from harnesslab.views.widgets.browser import Browser

        return Browser(self.require_attempts(), list(self.parts), wording.source(self.base or self))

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
        lines += [*wording.workload(self), wording.spending(self, 1000), *wording.pointers(self)]
        for step in self.steps:
            lines += ["", *step.rate_lines()]
        if self.by_tag.tags:
            lines += ["", "By tag:", *self.by_tag.table().row_lines()]
        return [*lines, "", *(f"- {note}" for note in wording.assumptions(self))]

    def _repr_html_(self) -> str:
        return render(
            "task.html",
            source=joined(wording.source(self), wording.basis(self)),
            outcomes=self.flow,
            gaps=wording.gaps(self),
            summary=joined(*wording.workload(self), wording.spending(self, 1000), *wording.pointers(self)),
            steps=rates_table(self.steps),
            assumptions=wording.assumptions(self),
        )

    def __repr__(self) -> str:
        sources = [origin.source for origin in self.origins]
        if self.base:
            sources.insert(0, "what-if")
        errors = f"; {self.errors} errors" if self.errors else ""
        return f"Task(correct {full(self.correct)}{errors}; {', '.join(sources)})"


def side_by_side(tasks: Mapping[str, Task]) -> "charts.Chart":
    """A chart of the three outcomes of several tasks, by name."""
    return charts.side_by_side(tasks, wording.source(*tasks.values()))
