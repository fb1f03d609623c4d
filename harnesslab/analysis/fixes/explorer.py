"""What the explorer's sliders stand for, and the figures that follow them."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Generic, TypeVar

from harnesslab.analysis import wording
from harnesslab.analysis.reliability import Reliability
from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.errors import InputError
from harnesslab.stats.arrays import CALLS, CORRECT, COST, ESCALATED, SILENT
from harnesslab.stats.estimate import worst_and_best
from harnesslab.stats.flow import Flow
from harnesslab.stats.quantities import NAMES
from harnesslab.views.formats import QUANTITY_NAMES, dollars, joined, percent, value
from harnesslab.views.html import render
from harnesslab.views.sheet import Cell, Sheet
from harnesslab.views.widgets.sliders import RATES, Sliders, StepSettings

Explored = TypeVar("Explored", bound=Reliability)
_LABELS = QUANTITY_NAMES | {"cost": "cost of 1,000 tasks"}


def _range(quantity: int, low: float, high: float) -> str:
    def shown(amount: float) -> str:
        if quantity < CALLS:
            return percent(amount, 1)
        return f"{amount:.2f}" if quantity == CALLS else dollars(1000 * amount)

    return " to ".join(dict.fromkeys(map(shown, (low, high))))


def _bounds(flow: Flow, quantity: int) -> tuple[float, float]:
    return worst_and_best(partial(flow.solve, worth={quantity: 1}))


def _bar(so_far: Flow) -> tuple[dict[str, float], str]:
    """The tasks that have failed after a step. Where that is open, the rest of the worst case is `error`."""
    correct, silent, escalated = (_bounds(so_far, outcome) for outcome in (CORRECT, SILENT, ESCALATED))
    parts = {
        "silent_wrong": silent[0],
        "escalated": escalated[0],
        "error": 1 - correct[0] - silent[0] - escalated[0],
    }
    return {kind: share for kind, share in parts.items() if share > 1e-9}, _range(CORRECT, *correct)


def _settings(task: Reliability, name: str) -> StepSettings:
    rates = {rate: getattr(getattr(task[name], rate), "value", None) for rate in RATES}
    if isinstance(part := task.parts[name], Assumed):
        return StepSettings(
            rates | {"retry_accuracy": part.on_retry}, part.retries, part.retry_accuracy is None
        )
    return StepSettings(rates, task.retries(name), retries_follow_accuracy=False)


class Explorer(Sliders, Generic[Explored]):
    """What `task.explore()` returns.

    Attributes
    ----------
    sliders
        By step and rate, as in `sliders["route"]["recall"].value = 0.9`.
    task
        The what-if that they stand at.
    """

    def __init__(self, start: Explored) -> None:
        if start.design.changeable().alone is None:
            raise InputError(
                "The explorer needs each step measured alone, and so golden answers for every step."
            )
        self.start = self.task = start
        super().__init__({name: _settings(start, name) for name in start.parts})

    def move_to(self, moved: Mapping[str, Mapping[str, float]]) -> None:
        task = self.start
        for step, changes in moved.items():
            task = task.what_if(step, **changes)
        self.task = task

    def ranges(self) -> Iterator[object]:
        task = self.task
        return (getattr(getattr(task, name), "low", None) for name in NAMES.values())

    def html(self, *, with_ranges: bool, **more: Sheet) -> str:
        task, cards = self.task, {}
        flow = task.design.changeable().flow
        for quantity, name in NAMES.items():
            if quantity == COST and task.cost is None:
                cards[name] = _LABELS[name], "not known", ""
                continue
            span = "range follows"
            if with_ranges:
                span = f"could be {_range(quantity, getattr(task, name).low, getattr(task, name).high)}"
            cards[name] = (
                _LABELS[name],
                _range(quantity, *_bounds(flow, quantity)),
                span if task.cases else "",
            )
        flows = (task.design.changeable().so_far(steps) for steps in range(1, len(task.parts) + 1))
        bars = {name: _bar(flow) for name, flow in zip(task.parts, flows, strict=True) if flow}
        return render(
            "explorer.html",
            cards=cards,
            bars=bars,
            source=joined(wording.source(task), *wording.gaps(task)),
            **more,
        )

    def static(self) -> str:
        rows: dict[str, list[Cell]] = {
            name: [*(value(getattr(self.task[name], rate)) for rate in RATES), str(self.task.retries(name))]
            for name in self.task.parts
        }
        notes = ["Run this cell in JupyterLab to move these with sliders."]
        return self.html(
            with_ranges=True, rates=Sheet("", "", ["Step", *RATES.values(), "Retries"], rows, notes)
        )
