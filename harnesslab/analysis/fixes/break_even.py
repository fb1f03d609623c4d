"""The prompt accuracy that is worth as much as a check's recall."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.errors import InputError, require_share
from harnesslab.stats.change import Change, closer
from harnesslab.stats.display import Displayed, views
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.fixes.joint import Joint, Measure, Values
from harnesslab.stats.fixes.scenario import Scenario
from harnesslab.stats.fixes.what_if import scenario_after
from harnesslab.stats.interval import Array
from harnesslab.stats.outcomes import CORRECT, SILENT

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from harnesslab.analysis.task import Task

Outcome = Literal["correct", "silent_wrong"]
_QUANTITIES: dict[Outcome, int] = {"correct": CORRECT, "silent_wrong": SILENT}


@dataclass(frozen=True, repr=False, eq=False)
class BreakEven(Displayed):
    """What `break_even` returns. Both fixes start from the step's `accuracy` and `recall` as measured."""

    task: "Task"
    step: str
    accuracy: float
    recall: float

    @classmethod
    def of(cls, task: "Task", name: str) -> "BreakEven":
        accuracy, recall = (one.value if one else None for one in (task[name].accuracy, task[name].recall))
        if accuracy is None or recall is None or 1 in (accuracy, recall):
            raise InputError(
                f"No mistake of step {name!r} is known to get past its check, so there is no break-even."
            )
        return cls(task, name, accuracy, recall)

    def at(self, recall: float, outcome: Outcome = "correct") -> Estimate:
        """The accuracy that changes the task's `outcome` as much as that recall. 1 if none does."""
        require_share("recall", recall)
        if recall < self.recall or outcome not in _QUANTITIES:
            raise InputError(
                f"Give a recall of at least today's {self.recall:g}, and the outcome correct or silent_wrong."
            )
        quantity, sign = _QUANTITIES[outcome], 1 if outcome == "correct" else -1
        caught = (recall - self.recall) / (1 - self.recall)
        check = scenario_after(self.task, self.step, Change(misses_caught=caught))

        def prompt(removed: float) -> Scenario:
            return scenario_after(self.task, self.step, Change(errors_removed=removed))

        def surplus(removed: float) -> float:
            return sign * (
                sum(prompt(removed).measure(quantity).bounds) - sum(check.measure(quantity).bounds)
            )

        # The gain is linear in accuracy, except on paper where retries improve too: there, aim at the root.
        aim = 1.0
        if isinstance(self.task[self.step].data, Assumed) and surplus(0) < 0 < surplus(1):
            from scipy.optimize import brentq

            aim = float(brentq(surplus, 0, 1))

        def equal(values: Sequence[Values]) -> Array:
            now, by_check, by_prompt = (sign * one[quantity] for one in values)
            share = aim * (by_check - now) / np.maximum(by_prompt - now, 1e-9)
            return np.asarray(closer(self.accuracy, np.clip(share, 0, 1)))

        return Measure(Joint([self.task.scenario, check, prompt(aim)]), [quantity], equal).estimate("share")

    @cached_property
    def curves(self) -> dict[Outcome, dict[float, Estimate]]:
        recalls = np.linspace(self.recall, 1, 6).tolist()
        return {outcome: {recall: self.at(recall, outcome) for recall in recalls} for outcome in _QUANTITIES}

    @property
    def frame(self) -> pd.DataFrame:
        """The accuracy for six recalls, by each outcome."""
        rows = [
            {"outcome": outcome, "recall": recall, "accuracy": one.value, "low": one.low, "high": one.high}
            for outcome, curve in self.curves.items()
            for recall, one in curve.items()
        ]
        return pd.DataFrame(rows)

    def plot(self) -> "Figure":
        """The chart: a prompt above a line beats that check."""
        figure: Figure = views().fix_chart(self)
        return figure
