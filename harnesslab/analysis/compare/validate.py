"""A prediction from single steps, set beside whole runs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from harnesslab.analysis import wording
from harnesslab.analysis.cases.correlation import Pair
from harnesslab.analysis.compare.variants import composed_alike
from harnesslab.analysis.compose import Parts
from harnesslab.analysis.designs.task_grid import UNKNOWN
from harnesslab.analysis.designs.whole_tasks import WholeTasks
from harnesslab.analysis.task import SCHEMA, Task, side_by_side
from harnesslab.data.attempts import Attempts
from harnesslab.errors import InputError
from harnesslab.stats.arrays import CORRECT, ESCALATED, SILENT
from harnesslab.stats.difference import Difference
from harnesslab.views import charts
from harnesslab.views.formats import OUTCOME_NAMES, QUANTITY_NAMES, full, plural, span
from harnesslab.views.sheet import Cell, Displayed, Sheet

_FATES = {
    "reached": "Runs that reached it",
    "went_wrong_first": "Went wrong first here",
    "escalated": "Escalated here",
    "caught_later": "Caught later",
    "survived": "Survived",
    "spoiled": "Spoiled the task",
}


@dataclass(frozen=True, repr=False, eq=False)
class Validation(Displayed):
    """What `validate` returns. `predicted`, `observed` and `difference` each have `.correct` and the rest."""

    predicted: Task
    observed: Task
    tasks: WholeTasks

    @cached_property
    def difference(self) -> Difference:
        """Observed minus predicted."""
        return Difference(self.predicted.flow, self.observed.flow, False)

    @property
    def differing(self) -> list[str]:
        """The outcomes that differ beyond chance."""
        return self.difference.differing

    @property
    def verdict(self) -> Literal["differs", "cannot_tell"]:
        """Finding no difference does not show that there is none: read the interval."""
        return "differs" if self.differing else "cannot_tell"

    @cached_property
    def parts_at(self) -> str | None:
        """If they differ, the first step after which they do."""
        for name, flow in self.observed.after.items():
            if self.differing and name in self.predicted.after and self.observed[name].correct:
                so_far = Difference(self.predicted.after[name], flow, False)
                if any(getattr(so_far, outcome).excludes(0) for outcome in self.differing):
                    return name
        return None

    @property
    def dependent(self) -> list[Pair]:
        """The pairs of steps that fail on the same cases, beyond chance."""
        return self.predicted.correlation.dependent if self.predicted.correlation else []

    @cached_property
    def frame(self) -> pd.DataFrame:
        """For each step, the whole runs that `reached` it, and those that `went_wrong_first` there.

        The prediction expects `predicted_first` of those. The step `escalated` some; the wrong
        outputs that it passed on were `caught_later`, `survived` to a correct result, or `spoiled` it.
        """
        states, endings = self.tasks.states, self.tasks.endings
        failed = ((states == SILENT) | (states == ESCALATED)) & ~self.tasks.is_rightly_escalated
        is_first = failed & (np.cumsum(failed, axis=0) == 1)
        still_right = [1.0, *(flow.correct.value for flow in self.predicted.after.values())]
        expected = dict(zip(self.predicted.after, -np.diff(np.array(still_right, dtype=float)), strict=True))
        rows = {}
        for name, state, visits, began_here in zip(
            (step.name for step in self.tasks.measured), states, self.tasks.visits, is_first, strict=True
        ):
            passed_on = endings[began_here & (state == SILENT)]
            rows[name] = {
                "reached": int((visits > 0).sum()),
                "went_wrong_first": int(began_here.sum()),
                "predicted_first": len(endings) * abs(expected.get(name, np.nan)),
                "escalated": int((began_here & (state == ESCALATED)).sum()),
                "caught_later": int((passed_on == ESCALATED).sum()),
                "survived": int((passed_on == CORRECT).sum()),
                "spoiled": int((passed_on == SILENT).sum()),
                "unknown": int((passed_on == UNKNOWN).sum()),
            }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("step")

    def plot(self) -> "charts.Chart":
        """A chart of each outcome, predicted and observed."""
        return side_by_side({"predicted from steps": self.predicted, "whole runs": self.observed})

    def to_dict(self) -> dict[str, Any]:
        steps = self.frame.reset_index().astype(object)
        return {
            "schema": SCHEMA,
            "predicted": self.predicted.flow.to_dict(),
            "observed": self.observed.flow.to_dict(),
            "difference": self.difference.to_dict(),
            "verdict": self.verdict,
            "parts_at": self.parts_at,
            "steps": steps.where(steps.notna(), None).to_dict("records"),
            "dependent": [pair.to_dict() for pair in self.dependent],
        }

    def _conclusion(self) -> str:
        if not self.differing:
            return (
                "No clear difference from the prediction was found. The data allow a difference of "
                f"{span(self.difference.correct)} points in correct tasks."
            )
        gaps = "; ".join(
            f"{OUTCOME_NAMES[name]} {full(getattr(self.difference, name))}" for name in self.differing
        )
        where = f" They part at step “{self.parts_at}”." if self.parts_at else ""
        return f"The whole runs differ from the prediction: {gaps}.{where}"

    def _source(self) -> str:
        predicted, observed = self.predicted, self.observed
        basis = (
            f"Predicted from {plural(predicted.cases, 'case')}, and observed"
            if predicted.cases
            else "Observed"
        )
        cases = "the same cases" if self.difference.is_paired else plural(observed.cases, "case")
        level = f"{observed.precision.level * 100:g}%"
        return f"{wording.source(predicted, observed)} {basis} on {cases}. Ranges are {level} intervals."

    def _findings(self) -> list[str]:
        """Where the assumptions of the prediction were seen to fail."""
        fates = {
            "caught_later": "were sent to a person by a later step",
            "survived": "did not spoil the task",
        }
        findings = [
            f"{plural(int(row[fate]), 'wrong output')} of “{name}” {words}."
            for name, row in self.frame.iterrows()
            for fate, words in fates.items()
            if row[fate]
        ]
        findings += [f"{pair} The prediction allows for that." for pair in self.dependent]
        if self.predicted.correct_bounds and self.differing:
            findings.append(
                "The prediction assumed that steps fail independently. "
                "Measure them on shared cases to test that."
            )
        return findings

    def _by_step(self) -> Sheet:
        rows: dict[str, list[Cell]] = {}
        for name, row in self.frame.iterrows():
            counts = {fate: f"{int(row[fate]):,}" for fate in _FATES}
            if row["predicted_first"] >= 0:
                counts["went_wrong_first"] += f"\npredicted {row['predicted_first']:.1f}"
            rows[str(name)] = list(counts.values())
        return Sheet("", "", ["Step", *_FATES.values()], rows)

    def describe(self) -> Sheet:
        sides = (self.predicted, self.observed, self.difference)
        rows = {label: [getattr(side, name) for side in sides] for name, label in QUANTITY_NAMES.items()}
        gaps = wording.named_gaps({"Steps alone": self.predicted, "Whole runs": self.observed})
        columns = ["Task", "Predicted from steps", "Whole runs", "Difference"]
        return Sheet(
            self._conclusion(), self._source(), columns, rows, self._findings(), gaps, [self._by_step()]
        )

    def __repr__(self) -> str:
        return f"Validation({self.verdict}: correct {full(self.difference.correct)})"


def validate(steps: Parts | Task, whole: Attempts | Task | None = None) -> Validation:
    """Test the prediction from single steps against tasks that were run end to end.

    Parameters
    ----------
    steps
        Whatever `compose` takes, or its result.
    whole
        Attempts with whole tasks. The default is those that `steps` has, as a default `measure` gives both.
        On the same cases the two are compared case by case; on other cases, as independent samples.
    """
    tasks = composed_alike(steps) if whole is None else composed_alike(steps, whole)
    predicted, observed = tasks[0].predicted, tasks[-1]
    if predicted is None or observed.whole_tasks is None:
        raise InputError(
            "validate takes the steps measured alone, and then attempts from measure(..., end_to_end=True); "
            "in a file, those have the mode end_to_end."
        )
    return Validation(predicted, observed, observed.whole_tasks)
