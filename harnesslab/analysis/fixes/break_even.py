"""The prompt accuracy that is worth as much as a check's recall."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from harnesslab.analysis import wording
from harnesslab.analysis.reliability import Reliability
from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.errors import InputError, require_share
from harnesslab.stats.arrays import CORRECT, SILENT, Array
from harnesslab.stats.change import Change, towards_one
from harnesslab.stats.difference import Difference
from harnesslab.stats.estimate import Estimate, Weights, estimate
from harnesslab.stats.flow import Flow
from harnesslab.views import charts, fix_charts
from harnesslab.views.formats import percent
from harnesslab.views.sheet import Cell, Displayed, Sheet

Outcome = Literal["correct", "silent_wrong"]
_WORTH: dict[Outcome, dict[int, float]] = {"correct": {CORRECT: 1}, "silent_wrong": {SILENT: -1}}


@dataclass(frozen=True, repr=False, eq=False)
class BreakEven(Displayed):
    """What `break_even` returns. Both fixes start from the step's `accuracy` and `recall` as measured."""

    task: Reliability
    step: str
    accuracy: float
    recall: float

    @classmethod
    def of(cls, task: Reliability, step: str) -> "BreakEven":
        accuracy, recall = (rate.value if rate else None for rate in (task[step].accuracy, task[step].recall))
        if accuracy is None or recall is None or 1 in (accuracy, recall):
            raise InputError(
                f"No mistake of step {step!r} is known to get past its check, so there is no break-even."
            )
        return cls(task, step, accuracy, recall)

    def _flow(self, change: Change) -> Flow:
        return self.task.changed(self.step, change).design.changeable().flow

    def at(self, recall: float, outcome: Outcome = "correct") -> Estimate:
        """The accuracy that changes the task's `outcome` as much as that recall. 1 if none does."""
        require_share("recall", recall)
        if recall < self.recall or outcome not in _WORTH:
            raise InputError(
                f"Give a recall of at least today's {self.recall:g}, and the outcome correct or silent_wrong."
            )
        worth, now = _WORTH[outcome], self._flow(Change())
        check = self._flow(Change(misses_caught=(recall - self.recall) / (1 - self.recall)))

        def surplus(removed: float) -> float:
            return sum(Difference(check, self._flow(Change(errors_removed=removed)), True).bounds(worth))

        # The gain is linear in accuracy. But an assumed step's retries improve too, so there it takes a root.
        removed = 1.0
        if isinstance(self.task.parts[self.step], Assumed) and surplus(0) < 0 < surplus(1):
            from scipy.optimize import brentq

            removed = float(brentq(surplus, 0, 1))
        prompt = self._flow(Change(errors_removed=removed))

        def equal_accuracy(weights: Weights) -> Array:
            as_it_is, by_check, by_prompt = (flow.solve(weights, worth) for flow in (now, check, prompt))
            share = removed * (by_check - as_it_is) / np.maximum(by_prompt - as_it_is, 1e-9)
            return np.asarray(towards_one(self.accuracy, np.clip(share, 0, 1)))

        return estimate(equal_accuracy, now.samples, now.precision)

    @cached_property
    def curves(self) -> dict[Outcome, dict[float, Estimate]]:
        recalls = np.linspace(self.recall, 1, 6).tolist()
        return {outcome: {recall: self.at(recall, outcome) for recall in recalls} for outcome in _WORTH}

    @property
    def frame(self) -> pd.DataFrame:
        """The accuracy for six recalls, by each outcome."""
        rows = [
            {
                "outcome": outcome,
                "recall": recall,
                "accuracy": equal.value,
                "low": equal.low,
                "high": equal.high,
            }
            for outcome, curve in self.curves.items()
            for recall, equal in curve.items()
        ]
        return pd.DataFrame(rows)

    def plot(self) -> "charts.Chart":
        """The chart: a prompt above a line beats that check."""
        return fix_charts.break_even(self.step, list(self.curves.values()), wording.source(self.task))

    def describe(self) -> Sheet:
        rows: dict[str, list[Cell]] = {
            percent(recall, 1): [curve[recall] for curve in self.curves.values()]
            for recall in list(self.curves["correct"])[1:]
        }
        lead = (
            f"The accuracy of “{self.step}” that equals each recall, from today's "
            f"{percent(self.accuracy, 1)} accuracy and {percent(self.recall, 1)} recall."
        )
        columns = ["Recall", "For as many correct tasks", "For as few silent errors"]
        return Sheet(lead, wording.source(self.task), columns, rows)
