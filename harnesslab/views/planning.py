"""Sheets for plans: the nines, and where the next calls should go."""

import math

from harnesslab.plan.allocation import NextCalls, Option
from harnesslab.plan.targets import Nines
from harnesslab.views import origins
from harnesslab.views.numbers import percent, plural
from harnesslab.views.sheet import Cell, Sheet


def _needed(accuracy: float) -> str:
    """With three digits of the errors that it allows, rounded so that it is enough."""
    if math.isnan(accuracy):
        return "out of reach"
    decimals = -math.floor(math.log10(1 - accuracy)) if accuracy < 1 else 0
    return percent(math.ceil(round(accuracy * 10 ** (decimals + 2), 6)) / 10 ** (decimals + 2), decimals)


def of_nines(result: Nines) -> Sheet:
    rows: dict[str, list[Cell]] = {
        f"{100 * target:g}%": [
            _needed(accuracy),
            f"{most:,.0f}" if most < math.inf else "any",
            f"{failures:,.12g}",
        ]
        for target, accuracy, most, failures in result.frame.itertuples()
    }
    columns = [
        "Target",
        f"Accuracy needed in {plural(result.steps, 'step')}",
        f"Most steps at {100 * result.step.accuracy:g}%",
        f"Failures in {result.volume:,} tasks",
    ]
    return Sheet("", "Exact arithmetic on assumed rates, for steps that fail independently.", columns, rows)


def _named(option: Option, steps: int) -> str:
    what = plural(option.count, option.kind.removesuffix("s"))
    where = "all the steps" if len(option.steps) == steps > 1 else ", ".join(option.steps)
    return f"{what} {'of' if option.kind == 'repeats' else 'for'} {where}"


def of_next_calls(result: NextCalls) -> Sheet:
    steps, best = len(result.task.steps), result.best
    rows: dict[str, list[Cell]] = {
        _named(one, steps): [f"{'at best ' * one.is_best_case}{100 * one.width:.1f} points"]
        for one in result.options
    }
    notes = []
    if result.floor > 1e-9:
        notes.append(
            f"Errors and missing grades make up {100 * result.floor:.1f} points of the width. "
            "Only mending those removes that part."
        )
    if any(option.is_best_case for option in result.options):
        notes.append(
            "A step with few or no repeats may fail by chance, which repeats average out, or on hard "
            "inputs, which they do not. Its figure is the best case, and repeats would show the real one."
        )
    lead = (
        f"Spend the next {result.calls:,} calls on {_named(best, steps)}. The range of correct tasks should "
        f"go from {100 * result.width:.1f} points wide to {'at best' if best.is_best_case else 'about'} "
        f"{100 * best.width:.1f}."
    )
    return Sheet(lead, origins.source(result.task), ["Option", "Width afterwards"], rows, notes)
