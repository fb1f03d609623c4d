"""The march of nines: what a target for the task asks of equal, independent steps."""

import math
from dataclasses import dataclass, replace

import pandas as pd

from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.analysis.task import Task
from harnesslab.errors import InputError, require_count, require_share
from harnesslab.views.formats import percent, plural
from harnesslab.views.sheet import Cell, Displayed, Sheet

TARGETS = (0.9, 0.99, 0.999, 0.9999)


def _as_step(step: Assumed | float) -> Assumed:
    if isinstance(step, Assumed) and step.reached < 1:
        raise InputError("This is for steps that every task runs. For branches, compose the assumed steps.")
    return step if isinstance(step, Assumed) else Assumed(step)


def step_accuracy(target: float, steps: int, *, like: Assumed | None = None) -> float | None:
    """The first-attempt accuracy that each step needs, or None if false alarms put the target out of reach.

    The steps have the check and retries of `like`, or none.

    Examples
    --------
    >>> round(step_accuracy(0.99, 10), 7)
    0.9989955
    """
    from scipy.optimize import brentq

    require_share("target", target)
    require_count("steps", steps, 1)

    def surplus(accuracy: float) -> float:
        return float(replace(_as_step(like or 1), accuracy=accuracy).correct - target ** (1 / steps))

    if surplus(1) < 0:
        return None
    return 0.0 if surplus(0) >= 0 else float(brentq(surplus, 0, 1, xtol=1e-15))


def most_steps(target: float, step: Assumed | float) -> float:
    """The most such steps that still meet the target: a whole number, or infinity. `step` may be an accuracy.

    Examples
    --------
    >>> most_steps(0.9, 0.98)
    5
    """
    require_share("target", target)
    correct = _as_step(step).correct
    if correct >= 1 or target == 0:
        return math.inf
    return math.floor(math.log(target) / math.log(correct) + 1e-9) if correct else 0


def failures(task: Task, volume: int) -> pd.DataFrame:
    """The failures in `volume` tasks, such as a day's. The range is that of the average day.

    Where some tasks should go to a person, `workload` counts those too.
    """
    if not isinstance(task, Task):
        raise InputError("failures takes a task: pass the attempts to hl.compose first.")
    require_count("volume", volume, 1)
    shares = {
        "silent_wrong": task.silent_wrong,
        "escalated": task.escalated,
        "either": task.correct.complement,
    }
    if task.has_hand_offs:
        shares["workload"] = task.workload
    rows = [(share.value, share.low, share.high) for share in shares.values()]
    table = volume * pd.DataFrame(rows, list(shares), ["value", "low", "high"], dtype=float)
    return table.assign(source=", ".join(origin.source for origin in task.origins))


def _needed(accuracy: float) -> str:
    """With three digits of the errors that it allows, rounded so that it is enough."""
    if math.isnan(accuracy):
        return "out of reach"
    decimals = -math.floor(math.log10(1 - accuracy)) if accuracy < 1 else 0
    return percent(math.ceil(round(accuracy * 10 ** (decimals + 2), 6)) / 10 ** (decimals + 2), decimals)


@dataclass(frozen=True, repr=False)
class Nines(Displayed):
    """What `nines` returns. `frame` has the numbers."""

    step: Assumed
    steps: int
    volume: int

    @property
    def frame(self) -> pd.DataFrame:
        rows = {
            target: {
                "step_accuracy": step_accuracy(target, self.steps, like=self.step),
                "most_steps": most_steps(target, self.step),
                "failures": round((1 - target) * self.volume, 9),
            }
            for target in TARGETS
        }
        return pd.DataFrame.from_dict(rows, orient="index", dtype=float).rename_axis("target")

    def describe(self) -> Sheet:
        rows: dict[str, list[Cell]] = {
            f"{100 * target:g}%": [
                _needed(accuracy),
                f"{most:,.0f}" if most < math.inf else "any",
                f"{failures:,.12g}",
            ]
            for target, accuracy, most, failures in self.frame.itertuples()
        }
        columns = [
            "Target",
            f"Accuracy needed in {plural(self.steps, 'step')}",
            f"Most steps at {100 * self.step.accuracy:g}%",
            f"Failures in {self.volume:,} tasks",
        ]
        return Sheet(
            "", "Exact arithmetic on assumed rates, for steps that fail independently.", columns, rows
        )


def nines(step: Assumed | float, steps: int, *, volume: int = 1000) -> Nines:
    """For targets from 90% to 99.99%: the accuracy needed, the most steps allowed, and the failures left."""
    require_count("steps", steps, 1)
    require_count("volume", volume, 1)
    return Nines(_as_step(step), steps, volume)
