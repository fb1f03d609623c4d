"""Whether a task clears its bars beyond chance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from harnesslab.analysis import mistakes, wording
from harnesslab.analysis.compare.comparison import Comparison
from harnesslab.analysis.compare.variants import composed_alike
from harnesslab.analysis.compose import Parts
from harnesslab.analysis.task import SCHEMA, Task
from harnesslab.data.provenance import changes, records_of, stale_replies
from harnesslab.errors import InputError, require_share
from harnesslab.stats.estimate import Estimate
from harnesslab.views.formats import MARKS, OUTCOME_NAMES, changed_since, joined, listed, plural
from harnesslab.views.markdown import markdown
from harnesslab.views.sheet import Cell, Displayed, Sheet

Status = Literal["met", "missed", "undecided"]
EXIT_CODES: dict[Status, int] = {"met": 0, "missed": 1, "undecided": 3}
_LEADS = {"met": "Passed", "missed": "Failed", "undecided": "Cannot tell yet"}


@dataclass(frozen=True)
class Bar:
    """A limit on an outcome or on its change: a floor for correct tasks, a ceiling for silent errors."""

    outcome: Literal["correct", "silent_wrong"]
    estimate: Estimate
    limit: float
    is_worse: bool = False
    """For a change, whether it is clearly for the worse, however small."""

    @property
    def status(self) -> Status:
        sign = 1 if self.outcome == "correct" else -1
        least, most = sorted(sign * (end - self.limit) for end in (self.estimate.low, self.estimate.high))
        if self.is_worse or most < -1e-12:
            return "missed"
        return "met" if least >= -1e-12 else "undecided"

    @property
    def is_change(self) -> bool:
        return self.estimate.unit == "difference"

    @property
    def label(self) -> str:
        name = OUTCOME_NAMES[self.outcome]
        return f"Change in {name}" if self.is_change else name.capitalize()

    @property
    def requirement(self) -> str:
        is_floor, size = self.outcome == "correct", f"{abs(100 * self.limit):g}"
        if self.is_change:
            return f"no clear {'fall' if is_floor else 'rise'}, and at most {size} points"
        return f"at {'least' if is_floor else 'most'} {size}%"


@dataclass(frozen=True, repr=False, eq=False)
class Gate(Displayed):
    """What `gate` returns. It is true only if every bar is met."""

    task: Task
    bars: Sequence[Bar]
    change: Comparison | None
    stale: int = 0
    """The attempts whose replies were over a day old when they were reused, unless that was allowed."""

    @property
    def status(self) -> Status:
        if self.stale:
            return "undecided"
        statuses = {bar.status for bar in self.bars}
        if "missed" in statuses:
            return "missed"
        return "undecided" if "undecided" in statuses else "met"

    def __bool__(self) -> bool:
        return self.status == "met"

    def to_dict(self, *, case_text: bool = True) -> dict[str, Any]:
        summary = self.task.to_dict()
        if not case_text:
            summary |= {"tags": {}, "mix": {}, "notes": []}
        bars = [
            {"outcome": bar.outcome, "is_change": bar.is_change, "limit": bar.limit, "status": bar.status}
            | bar.estimate.to_dict()
            for bar in self.bars
        ]
        return {
            "schema": SCHEMA,
            "status": self.status,
            "stale": self.stale,
            "bars": bars,
            "summary": summary,
        }

    def describe(self, *, case_text: bool = True) -> Sheet:
        rows: dict[str, list[Cell]] = {
            bar.label: [bar.estimate, bar.requirement, f"{MARKS[bar.status]} {bar.status}"]
            for bar in self.bars
        }
        task, gaps, notes = self.task, wording.gaps(self.task), mistakes.bracket(self.task)
        if change := self.change:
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
            notes.append("A range lies on both sides of its bar. More graded cases would narrow it.")
        source, columns = (
            joined(wording.source(task), wording.basis(task)),
            ["Outcome", "Measured", "Bar", "Result"],
        )
        return Sheet(f"{_LEADS[self.status]}.", source, columns, rows, [*filter(None, notes)], gaps)

    def markdown(self, *, case_text: bool = True) -> str:
        """For a pull request."""
        heading = f"{MARKS[self.status]} Reliability: {_LEADS[self.status].lower()}"
        return markdown(heading, self.describe(case_text=case_text))


def gate(
    task: Parts | Task,
    *,
    min_correct: float | None = None,
    max_silent: float | None = None,
    baseline: Parts | Task | None = None,
    tolerance: float = 0.05,
    allow_stale: bool = False,
) -> Gate:
    """Hold a task to its bars. Each is met if the whole interval clears it, and missed if none of it does.

    Against a `baseline`, it is missed if correct tasks clearly fell or silent errors clearly rose, and
    met if neither can have moved that way by more than `tolerance`.

    Replies that were over a day old when the run reused them leave it undecided, unless `allow_stale`.

    Examples
    --------
    >>> from harnesslab import Assumed
    >>> gate([Assumed(0.95)] * 5, min_correct=0.9).status
    'missed'
    """
    if min_correct is None and max_silent is None and baseline is None:
        raise InputError("A gate needs a bar: min_correct, max_silent or a baseline.")
    shares = {"min_correct": min_correct, "max_silent": max_silent, "tolerance": tolerance}
    for name, share in shares.items():
        if share is not None:
            require_share(name, share)
    task, *before = composed_alike(task, *([] if baseline is None else [baseline]))
    bars = [] if min_correct is None else [Bar("correct", task.correct, min_correct)]
    bars += [] if max_silent is None else [Bar("silent_wrong", task.silent_wrong, max_silent)]
    change = Comparison.of(before[0], task) if before else None
    if change:
        bars.append(Bar("correct", change.correct, -tolerance, change.correct.high < -1e-12))
        bars.append(Bar("silent_wrong", change.silent_wrong, tolerance, change.silent_wrong.low > 1e-12))
    stale = 0 if allow_stale or task.attempts is None else stale_replies(task.attempts)
    return Gate(task, bars, change, stale)
