"""The prompt accuracy that is worth as much as a check's recall."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from harnesslab.errors import InputError, require_share
from harnesslab.stats.assumed import Assumed
from harnesslab.stats.display import Displayed, views
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.fixes.change import Change, closer
from harnesslab.stats.fixes.scenario import Joint, Measure, Values
from harnesslab.stats.fixes.what_if import scenario_after
from harnesslab.stats.interval import Array
from harnesslab.stats.outcomes import CORRECT, SILENT

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from harnesslab.stats.task import Task

Outcome = Literal["correct", "silent_wrong"]
_QUANTITIES: dict[Outcome, int] = {"correct": CORRECT, "silent_wrong": SILENT}


def _on_paper(step: Assumed, recall: float, outcome: Outcome) -> float:
    from scipy.optimize import brentq

    wanted, sign = getattr(replace(step, recall=recall), outcome), 1 if outcome == "correct" else -1

    def surplus(accuracy: float) -> float:
        return float(sign * (getattr(replace(step, accuracy=accuracy), outcome) - wanted))

    if surplus(step.accuracy) >= 0:
        return step.accuracy
    return 1.0 if surplus(1) <= 0 else float(brentq(surplus, step.accuracy, 1, xtol=1e-14))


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
            raise InputError(f"No mistake of step {name!r} is known to get past its check, so none to trade.")
        return cls(task, name, accuracy, recall)

    def at(self, recall: float, outcome: Outcome = "correct") -> Estimate:
        """The accuracy that changes the task's `outcome` as much as that recall. 1 if none does."""
        require_share("recall", recall)
        if recall < self.recall or outcome not in _QUANTITIES:
            raise InputError(
                f"Give a recall of at least today's {self.recall:g}, and the outcome correct or silent_wrong."
            )
        if isinstance(data := self.task[self.step].data, Assumed):
            return Estimate.exact(_on_paper(data, recall, outcome))
        quantity, caught = _QUANTITIES[outcome], (recall - self.recall) / (1 - self.recall)
        check, perfect = (
            scenario_after(self.task, self.step, change)
            for change in (Change(misses_caught=caught), Change(errors_removed=1))
        )

        def equal(values: Sequence[Values]) -> Array:
            now, by_check, by_prompt = (one[quantity] * (1 if quantity == CORRECT else -1) for one in values)
            share = (by_check - now) / np.maximum(by_prompt - now, 1e-9)  # The gain is linear in accuracy.
            return np.asarray(closer(self.accuracy, np.clip(share, 0, 1)))

        return Measure(Joint([self.task.scenario, check, perfect]), [quantity], equal).estimate("share")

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
