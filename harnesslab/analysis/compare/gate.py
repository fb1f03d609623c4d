"""Whether a task clears its bars beyond chance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harnesslab.analysis import mistakes, wording
from harnesslab.analysis.compare.bars import Bar, Status
from harnesslab.analysis.compare.comparison import Comparison
from harnesslab.analysis.compare.variants import composed_alike
from harnesslab.analysis.compose import Parts
from harnesslab.analysis.task import SCHEMA, Task
from harnesslab.data.provenance import changes, records_of, stale_replies
from harnesslab.errors import InputError, require_amount, require_share
from harnesslab.stats.costs import Costs
from harnesslab.views.formats import (
    MARKS,
    changed_since,
    full,
    joined,
    listed,
    plural,
)
from harnesslab.views.markdown import markdown
from harnesslab.views.sheet import Cell, Displayed, Sheet

MOST_ERRORS = 0.1
"""With a larger share of tasks that have no verdict, an undecided gate never passes."""
_LEADS = {"met": "Passed", "missed": "Failed", "undecided": "Cannot tell yet"}


@dataclass(frozen=True, repr=False, eq=False)
class Gate(Displayed):
    """What `gate` returns. It is true if every bar is met; or with `allow_undecided`, if none is missed."""

    task: Task
    bars: Sequence[Bar]
    change: Comparison | None
    stale: int = 0
    """The attempts whose replies were over a day old when they were reused, unless that was allowed."""
    allow_undecided: bool = False
    costs: Costs | None = None

    @property
    def status(self) -> Status:
        if self.stale:
            return "undecided"
        statuses = {bar.status for bar in self.bars}
        if "missed" in statuses:
            return "missed"
        return "undecided" if "undecided" in statuses else "met"

    def __bool__(self) -> bool:
        """Only a lack of cases can be allowed: not stale replies, many errors or an unmeasured figure."""
        is_measured = not (self.stale or self._has_many_errors) and all(bar.estimate for bar in self.bars)
        return self.status == "met" or (self.status == "undecided" and self.allow_undecided and is_measured)

    @property
    def _has_many_errors(self) -> bool:
        if (tasks := self.task.design.tasks) is not None:
            return self.task.errors > MOST_ERRORS * len(tasks.case)
        return any(step.errors > MOST_ERRORS * step.episodes for step in self.task.steps)

    @property
    def exit_code(self) -> int:
        return 0 if self else 1 if self.status == "missed" else 3

    @property
    def _lead(self) -> str:
        return "No evidence of a failure" if self and self.status == "undecided" else _LEADS[self.status]

    def to_dict(self, *, case_text: bool = True) -> dict[str, Any]:
        summary = self.task.to_dict()
        if not case_text:
            summary |= {"tags": {}, "mix": {}, "notes": []}
        bars = [
            {"outcome": bar.outcome, "is_change": bar.is_change, "limit": bar.limit, "status": bar.status}
            | (bar.estimate.to_dict() if bar.estimate else {})
            for bar in self.bars
        ]
        return {
            "schema": SCHEMA,
            "status": self.status,
            "passed": bool(self),
            "stale": self.stale,
            "bars": bars,
            "latency": self.task.latency and self.task.latency.to_dict(),
            "summary": summary,
        }

    def describe(self, *, case_text: bool = True) -> Sheet:
        rows: dict[str, list[Cell]] = {
            bar.label: [bar.estimate, bar.requirement, f"{MARKS[bar.status]} {bar.status}"]
            for bar in self.bars
        }
        task, gaps, notes = self.task, wording.gaps(self.task), mistakes.bracket(self.task)
        is_timed = any(bar.outcome == "p95" for bar in self.bars)
        notes += wording.on_inflation(task) if is_timed else wording.timing(task)
        if self.costs:
            is_known = (self.change or task).is_cost_known
            total = task.flow.of_sum(self.costs.per_task(is_cost_known=is_known))
            notes.append(
                joined(
                    f"Total cost a task: {full(total)}.",
                    *wording.on_costs(self.costs, is_cost_known=is_known),
                )
            )
        if change := self.change:
            gaps += filter(None, [change.on_latency()])
            if self.costs:
                notes.append(f"Correct {full(change.correct)}, silently wrong {full(change.silent_wrong)}.")
            gaps += wording.named_gaps({"Baseline": change.before}) + change.mismatches(case_text=case_text)
            notes.append(joined("Baseline:", wording.source(change.before), change.basis))
            notes.append(
                changed_since(changes(records_of(change.before.attempts), records_of(task.attempts)))
            )
            for kind, ids in {"Broken": change.broken["case"], "Fixed": change.fixed["case"]}.items():
                if len(ids):
                    named = f": {listed(ids)}" if case_text else ""
                    notes.append(f"{kind}: {plural(len(ids), 'case')}{named}.")
        if self.stale:
            gaps.append(
                f"{plural(self.stale, 'attempt')} reused replies that were over a day old, and the model may "
                "have changed since. Measure with fresh=True, or accept them with allow_stale=True or "
                "--allow-stale."
            )
        elif self.status == "undecided":
            open_bars = [bar for bar in self.bars if bar.status == "undecided"]
            narrowing = (
                "More graded cases would narrow the ranges." if any(bar.estimate for bar in open_bars) else ""
            )
            if self._has_many_errors:
                narrowing = f"Over {MOST_ERRORS:.0%} of the tasks have no verdict, so this cannot pass."
            gaps.append(joined(*(bar.doubt for bar in open_bars), narrowing))
        source, columns = (
            joined(wording.source(task), wording.basis(task)),
            ["Outcome", "Measured", "Bar", "Result"],
        )
        return Sheet(f"{self._lead}.", source, columns, rows, [*filter(None, notes)], gaps)

    def markdown(self, *, case_text: bool = True) -> str:
        """For a pull request."""
        heading = f"{MARKS[self.status]} Reliability: {self._lead.lower()}"
        return markdown(heading, self.describe(case_text=case_text))


def gate(
    task: Parts | Task,
    *,
    min_correct: float | None = None,
    max_silent: float | None = None,
    max_escalated: float | None = None,
    max_cost: float | None = None,
    max_p95: float | None = None,
    baseline: Parts | Task | None = None,
    tolerance: float = 0.05,
    silent_cost: float | None = None,
    escalation_cost: float | None = None,
    allow_undecided: bool = False,
    allow_stale: bool = False,
) -> Gate:
    """Hold a task to its bars. Each is met if the whole interval clears it, and missed if none of it does.

    Parameters
    ----------
    min_correct, max_silent, max_escalated
        Shares of tasks. Those that should go to a person are correct, and do not count as escalated.
    max_cost, max_p95
        The dollars of model calls that a task costs on average, and the seconds that 95% of tasks take.
    baseline, tolerance
        The gate is missed if correct tasks clearly fell or silent errors clearly rose since the baseline,
        and met if neither can have moved that way by more than `tolerance`.
    silent_cost, escalation_cost
        With these, it is the total cost of a task that must not have risen since the baseline. The
        tolerance is then that share of the larger of the two.
    allow_undecided
        Pass unless there is evidence of a failure. The result says what could have been missed.
    allow_stale
        Accept replies that were over a day old when the run reused them.

    Examples
    --------
    >>> from harnesslab import Assumed
    >>> gate([Assumed(0.95)] * 5, min_correct=0.9).status
    'missed'
    """
    shares = {"min_correct": min_correct, "max_silent": max_silent, "max_escalated": max_escalated}
    amounts, costs = {"max_cost": max_cost, "max_p95": max_p95}, Costs.of(silent_cost, escalation_cost)
    if baseline is None and all(limit is None for limit in (shares | amounts).values()):
        raise InputError(f"A gate needs a bar: {', '.join(shares | amounts)} or a baseline.")
    for name, limit in (shares | amounts | {"tolerance": tolerance}).items():
        if limit is not None:
            (require_amount if name in amounts else require_share)(name, limit)
    task, *before = composed_alike(task, *([] if baseline is None else [baseline]))
    bars = [] if min_correct is None else [Bar("correct", task.correct, min_correct)]
    bars += [] if max_silent is None else [Bar("silent_wrong", task.silent_wrong, max_silent)]
    bars += [] if max_escalated is None else [Bar("escalated", task.escalated, max_escalated)]
    bars += [] if max_cost is None else [Bar("cost", task.cost, max_cost)]
    bars += [] if max_p95 is None else [Bar("p95", task.latency.p95 if task.latency else None, max_p95)]
    change = Comparison.of(before[0], task, costs) if before else None
    if change and change.saving and costs:
        allowed = tolerance * max(costs.silent, costs.escalation)
        is_part_priced = not change.is_cost_known and (change.before.known_cost or change.after.known_cost)
        bars.append(
            Bar("total", None if is_part_priced else change.saving.times(-1), allowed, is_change=True)
        )
    elif change:
        bars.append(Bar("correct", change.correct, -tolerance, is_change=True))
        bars.append(Bar("silent_wrong", change.silent_wrong, tolerance, is_change=True))
    stale = 0 if allow_stale or task.attempts is None else stale_replies(task.attempts)
    return Gate(task, bars, change, stale, allow_undecided, costs)
