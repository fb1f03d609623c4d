"""From the product of the steps' accuracies to the share of whole tasks that end correct."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from harnesslab.analysis import wording
from harnesslab.analysis.cases.correlation import without_hand_offs
from harnesslab.analysis.reliability import Reliability
from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.stats.arrays import CALLS, Array
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.quantities import OUTCOMES, Quantities
from harnesslab.views.formats import OUTCOME_NAMES, percent
from harnesslab.views.sheet import Cell, Displayed, Sheet

_STAGES = {
    "accuracies": "The steps' accuracies, multiplied",
    "checks": "With checks and retries",
    "same_cases": "Since steps fail on the same cases",
    "hand_offs": "With the cases that need a person",
    "later_steps": "On real outputs, whose mistakes later steps may survive or catch",
}


def _values(outcomes: Quantities) -> Array:
    return np.array([getattr(outcomes, name).value for name in OUTCOMES], dtype=float)


def _routed_share(task: Reliability, name: str) -> float:
    """Of the cases that the pipeline should answer, those whose right route has the step."""
    step = task.parts[name]
    if isinstance(step, Assumed):
        return step.reached
    weights = step.outcomes.weights * ~step.should_escalate
    return float(weights @ ~step.skipped / weights.sum()) if weights.any() else 0.0


def _multiplied(task: Reliability) -> tuple[Array, Array]:
    """The outcomes of independent steps: by their first attempts with no check, and by how they end."""
    passing = []
    for step in task.steps:
        if share := _routed_share(task, step.name):
            passed_on = step.escalated and step.escalated.complement
            rates = (step.accuracy, step.correct, passed_on)
            if not task.design.needs_truth(task.position(step.name)):
                rates = (Estimate.exact(1.0), passed_on, passed_on)
            passing.append(1 - share * (1 - np.array([rate and rate.value for rate in rates], dtype=float)))
    right, correct, answered = math.prod(passing, start=np.ones(3))
    return np.array([right, 1 - right, 0]), np.array([correct, answered - correct, 1 - answered])


@dataclass(frozen=True, repr=False, eq=False)
class Bridge(Displayed):
    """What `task.bridge` gives. `stages` has the three outcomes after each, and the last is the task's."""

    task: Reliability
    stages: dict[str, Array]

    @classmethod
    def of(cls, task: Reliability) -> "Bridge | None":
        if (predicted := task.predicted) is None or task.base or len(task.parts) == 1:
            return None
        stages = dict(zip(("accuracies", "checks"), _multiplied(predicted), strict=True))
        ordinary = predicted.design.mapped(without_hand_offs) if task.has_hand_offs else None
        stages["same_cases"] = _values((ordinary or predicted).flow)
        if ordinary:
            stages["hand_offs"] = _values(predicted)
        if task.is_end_to_end:
            stages["later_steps"] = _values(task)
        return None if np.isnan(list(stages.values())).any() else cls(task, stages)

    @property
    def frame(self) -> pd.DataFrame:
        """The outcomes after each stage, and what the stage `adds` to the share correct."""
        frame = pd.DataFrame.from_dict(self.stages, orient="index", columns=list(OUTCOMES)).rename_axis(
            "stage"
        )
        return frame.assign(adds=np.diff(frame["correct"].round(12), prepend=0))

    def to_dict(self) -> dict[str, Any]:
        return {
            stage: dict(zip(OUTCOMES, values.tolist(), strict=True)) for stage, values in self.stages.items()
        }

    def _label(self, stage: str) -> str:
        if stage == "same_cases" and any(step.is_conditional for step in self.task.steps):
            return f"{_STAGES[stage]}, and a task takes one route"
        return _STAGES[stage]

    def table(self, source: str = "") -> Sheet:
        rows: dict[str, list[Cell]] = {}
        before = None
        for stage, values in self.stages.items():
            cells = [percent(round(value, 12), 1) for value in values[:CALLS]]
            if before is not None:
                moves = np.round(100 * (values - before), 1)
                cells = [
                    f"{cell}\n({move:+.1f})" if move else cell
                    for cell, move in zip(cells, moves, strict=True)
                ]
            rows[self._label(stage)], before = list(cells), values
        last = "Counted in whole tasks" if self.task.is_end_to_end else "Predicted for whole tasks"
        rows[last] = [getattr(self.task, name) for name in OUTCOMES]
        columns = ["From the steps to the task", *map(str.capitalize, OUTCOME_NAMES.values())]
        return Sheet("", source, columns, rows)

    def describe(self) -> Sheet:
        return self.table(wording.source(self.task))
