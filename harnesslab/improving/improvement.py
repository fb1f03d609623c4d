"""What `improve` found, and why."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from harnesslab.analysis import wording
from harnesslab.analysis.compare.comparison import Comparison
from harnesslab.harness.pipeline import Pipeline
from harnesslab.harness.step import Step
from harnesslab.improving.goal import Goal, adds_errors
from harnesslab.improving.patch import Patch
from harnesslab.improving.race import Entry
from harnesslab.views.formats import OUTCOME_NAMES, QUANTITY_NAMES, dollars, full, joined, plural
from harnesslab.views.sheet import Cell, Displayed, Sheet, clipped

_NAMES = {"prompt": "The prompt fix", "check": "The check fix", "both": "The prompt and check fixes together"}


def _on_saving(change: Comparison) -> str:
    if not change.saving:
        return ""
    left_out = f"That leaves out its model calls, which lack a price and change by {full(change.calls)}."
    return joined(f"It saves {full(change.saving)} a task.", "" if change.is_cost_known else left_out)


def _on_errors(change: Comparison) -> str:
    if not adds_errors(change):
        return ""
    return (
        f"But with it {change.after.errors:,} of the {change.after.cases:,} cases ended in an error, against "
        f"{change.before.errors:,} before. If it causes those, go by the lower limit of correct tasks."
    )


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Improvement(Displayed):
    """What `improve` returns.

    Attributes
    ----------
    pipeline
        With the fixes that held up; with none, as it was given.
    fixes
        Those fixes, in order. Each has its `step`, `kind`, `description`, `python` and `diff`.
    comparison
        Before against after, on the held-out cases. None if a cap ended the search before those.
    winner, contest
        "prompt", "check", "both" or None; and each of those that had a fix, against the pipeline as it was.
    calls, cost
        The new model calls of the search and the contest, and their US dollars if those are known.
    stopped
        The cap that ended it early, if one did.
    """

    pipeline: Step | Pipeline
    fixes: list[Patch] = field(default_factory=list)
    comparison: Comparison | None = None
    winner: str | None = None
    contest: Mapping[str, Comparison] = field(default_factory=dict)
    calls: int
    cost: float | None
    stopped: str | None = None
    _goal: Goal
    _entries: Sequence[Entry]
    _notes: Sequence[str]

    @property
    def tried(self) -> pd.DataFrame:
        """Every candidate, with the tuning cases that it ran on, and that ended better and worse."""
        rows = [
            (
                entry.patch.step,
                entry.patch.kind,
                entry.patch.description + ", after the prompt fix" * entry.follows_prompt_fix,
                len(entry.seen),
                entry.fixed,
                entry.broken,
                "adopted" if entry.patch in self.fixes else entry.fate,
            )
            for entry in self._entries
        ]
        return pd.DataFrame(rows, columns=["step", "kind", "candidate", "cases", "fixed", "broken", "fate"])

    @property
    def conclusion(self) -> str:
        if self.stopped:
            return f"Nothing is proved yet, since {self.stopped}. Run it again to go on."
        if not self.contest:
            found = (
                "No candidate did better on the tuning cases" if self._entries else "No fix was found to try"
            )
            return joined(f"{found}, so the pipeline stays as it was.", *self._notes)
        if not (self.winner and self.comparison):
            return "No fix held up on the held-out cases, so the pipeline stays as it was."
        change, reason = self.comparison, self._goal.reason(self.comparison, len(self.contest))
        moves = [f"Correct {full(change.correct)}", f"silently wrong {full(change.silent_wrong)}"]
        if (change.escalated.value or 0) > 0:
            moves.append(f"sent to a person without need {full(change.escalated)}")
        if change.has_hand_offs and (change.rightly_escalated.value or 0) < 0:
            moves.append(f"rightly sent to a person {full(change.rightly_escalated)}")
        lead = f"{_NAMES[self.winner]} won: on held-out cases {reason}. {', '.join(moves)}."
        return joined(lead, _on_saving(change), _on_errors(change))

    def _on_handing_over(self) -> list[str]:
        if not (self.comparison and (costs := self._goal.costs)):
            return []
        task = self.comparison.after
        cost = costs.silent * (task.silent_wrong.value or 0) + costs.escalation * (task.workload.value or 0)
        if cost <= costs.escalation:
            return []
        return [
            f"At these prices its mistakes and hand-offs cost about {dollars(cost)} a task, which is more "
            f"than the {dollars(costs.escalation)} of sending every task to a person."
        ]

    def _contest_table(self) -> tuple[list[str], dict[str, list[Cell]]]:
        names = dict(OUTCOME_NAMES)
        if any(change.has_hand_offs for change in self.contest.values()):
            names |= {"escalated": "sent without need", "rightly_escalated": "rightly sent"}
        names["calls"] = QUANTITY_NAMES["calls"]
        rows: dict[str, list[Cell]] = {}
        for rival, change in self.contest.items():
            failure = "loses hand-offs" if self._goal.loses_hand_offs(change) else "not shown"
            verdict = "held up" if self._goal.reason(change, len(self.contest)) else failure
            rows["As it was"] = [*(getattr(change.before, name) for name in names), ""]
            rows[_NAMES[rival]] = [*(getattr(change.after, name) for name in names), verdict]
        return ["Held-out cases", *map(str.capitalize, names.values()), "Verdict"], rows

    def _fix_sheets(self) -> list[Sheet]:
        return [Sheet(f"“{fix.step}”: {fix.description}", "", [], {}, code=fix.python) for fix in self.fixes]

    def _tried_sheet(self) -> list[Sheet]:
        rows: dict[str, list[Cell]] = {
            f"{n}. {row['step']}: {clipped(row['candidate'], 120)}": [
                *(f"{row[name]:,}" for name in ("cases", "fixed", "broken")),
                clipped(row["fate"]),
            ]
            for n, row in enumerate(self.tried.to_dict("records"), start=1)
        }
        columns = ["Candidate", "Cases", "Fixed", "Broken", "Fate"]
        return [Sheet("What was tried on the tuning cases", "", columns, rows, is_text=True)] if rows else []

    def findings(self, *, case_text: bool) -> list[Sheet]:
        """For the report: the contest, and the fixes that held up. Those may quote the tuning cases."""
        sheet = replace(self.describe(), more=())
        return [sheet, *self._fix_sheets()] if case_text else [replace(sheet, notes=sheet.notes[:1])]

    def describe(self) -> Sheet:
        cost = "of unknown cost" if self.cost is None else f"for {dollars(self.cost)}"
        notes = [
            f"It took {plural(self.calls, 'new model call')}, {cost}.",
            *(self._notes if self.contest or self.stopped else ()),
        ]
        if len(self.contest) > 1 and self.winner:
            notes.append(
                "The verdicts allow for the number of rivals. The winner's lead may still be partly luck."
            )
        if len(self.fixes) > 1:
            notes.append("The fixes held up together. Each by itself was tried only on the tuning cases.")
        notes += [*filter(None, (fix.caution for fix in self.fixes)), *self._on_handing_over()]
        change = self.comparison
        source = joined(wording.source(change.before, change.after), change.basis) if change else ""
        erring = {_NAMES[name]: each.after for name, each in self.contest.items() if adds_errors(each)}
        gaps = wording.named_gaps({"As it was": change.before} | erring) if change else []
        more = [*self._fix_sheets(), *self._tried_sheet()]
        return Sheet(self.conclusion, source, *self._contest_table(), notes, gaps, more)
