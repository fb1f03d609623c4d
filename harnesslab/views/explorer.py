"""Sliders for each step's rates, with the task's outcomes following them."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from html import escape
from threading import Lock, Timer
from typing import Any

import ipywidgets

from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.analysis.task import Task
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.fixes.scenario import Changed, Scenario
from harnesslab.stats.flow import NAMES
from harnesslab.stats.interval import Array
from harnesslab.stats.outcomes import CALLS, CORRECT, COST, ESCALATED, SILENT
from harnesslab.stats.paths import Reading
from harnesslab.views import sentences
from harnesslab.views.numbers import dollars, percent
from harnesslab.views.pages import render
from harnesslab.views.widgets import Interactive

RATES = {
    "accuracy": "Accuracy",
    "recall": "Recall",
    "false_alarm": "False alarms",
    "retry_accuracy": "Retry accuracy",
}
RESTING = 0.3
"""The seconds without a move after which the ranges are drawn. They take longer than the values."""
_LABELS = sentences.QUANTITIES | {"cost": "cost of 1,000 tasks"}


def _said(quantity: int, low: float, high: float) -> str:
    def one(value: float) -> str:
        return (
            percent(value, 1)
            if quantity < CALLS
            else f"{value:.2f}"
            if quantity == CALLS
            else dollars(1000 * value)
        )

    return " to ".join(dict.fromkeys(map(one, (low, high))))


@dataclass(frozen=True)
class _Bar:
    """The tasks that have failed after a step. Where that is open, the rest of the worst case is `error`."""

    name: str
    parts: dict[str, float]
    correct: str

    @classmethod
    def of(cls, name: str, so_far: Scenario) -> "_Bar":
        correct, silent, escalated = (so_far.measure(one).bounds for one in (CORRECT, SILENT, ESCALATED))
        parts = {
            "silent_wrong": silent[0],
            "escalated": escalated[0],
            "error": 1 - correct[0] - silent[0] - escalated[0],
        }
        return cls(
            name, {kind: share for kind, share in parts.items() if share > 1e-9}, _said(CORRECT, *correct)
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class _Stoppable(Changed):
    """Gives up drawing once a slider has moved on, so that it does not slow the next figures."""

    is_stale: Callable[[], bool]

    def table(self, reading: Reading, hope: int | None) -> Array:
        if self.is_stale():
            raise CancelledError
        return super().table(reading, hope)


class Explorer(Interactive):
    """What `task.explore()` returns.

    Attributes
    ----------
    sliders
        By step and rate, as in `sliders["route"]["recall"].value = 0.9`.
    task
        The what-if that they stand at.
    """

    def __init__(self, start: Task) -> None:
        super().__init__()
        self.start = self.task = start
        self.sliders = {step.name: self._sliders(n) for n, step in enumerate(start.steps)}
        self._at_start = {slider: slider.value for own in self.sliders.values() for slider in own.values()}
        self._unknown = {slider for slider in self._at_start if not slider.readout}
        self._followers = {  # An assumed step's retries are as good as its first attempts, unless it says.
            own["accuracy"]: own["retry_accuracy"]
            for own, step in zip(self.sliders.values(), start.steps, strict=True)
            if isinstance(step.data, Assumed) and step.data.retry_accuracy is None
        }
        self._resting, self._lock, self._is_resetting = Timer(0, print), Lock(), False
        cells = [ipywidgets.HTML(f"<b>{title}</b>") for title in ("Step", *RATES.values(), "Retries")]
        for name, own in self.sliders.items():
            cells += [ipywidgets.HTML(escape(name)), *own.values()]
        reset = ipywidgets.Button(description="Reset")
        reset.on_click(lambda button: self.reset())
        columns = "minmax(4em, max-content) repeat(4, minmax(0, 3fr)) minmax(0, 2.4fr)"
        grid = ipywidgets.GridBox(cells, layout={"grid_template_columns": columns})
        self.widget = ipywidgets.VBox([self.view, grid, reset])
        for slider in self._at_start:
            slider.observe(self._moved, "value")
        self.show(partial(self._html, start, with_ranges=True))

    def _sliders(self, position: int) -> dict[str, Any]:
        step, found = self.start.steps[position], {}
        look = {"layout": {"width": "auto"}, "style": {"description_width": "initial"}}
        for name, title in RATES.items():
            rate: Estimate | None = getattr(step, name)
            value = rate.value if rate else None
            if name == "retry_accuracy" and isinstance(step.data, Assumed):
                value = step.data.on_retry
            found[name] = ipywidgets.FloatSlider(
                0.5 if value is None else round(value, 3),  # Or the browser would move it to a step.
                min=0,
                max=1,
                step=0.001,
                readout=value is not None,
                readout_format=".1%",
                description="unknown" * (value is None),
                tooltip=f"{title} of {step.name}",
                **look,
            )
        retries = self.start.retries(step.name)
        return found | {"retries": ipywidgets.IntSlider(retries, min=0, max=max(5, retries), **look)}

    def reset(self) -> None:
        self._is_resetting = True
        for slider, value in self._at_start.items():
            slider.value = value
        for slider in self._unknown:
            slider.readout, slider.description = False, "unknown"
        self._is_resetting = False
        self._follow()

    def _is_moved(self, slider: Any) -> bool:
        return bool(slider.readout if slider in self._unknown else slider.value != self._at_start[slider])

    def _moved(self, event: Any) -> None:
        slider = event["owner"]
        slider.readout, slider.description = True, ""
        if follower := self._followers.get(slider):
            is_following, self._at_start[follower] = not self._is_moved(follower), slider.value
            follower.value = slider.value if is_following else follower.value
        if not self._is_resetting:
            self._follow()

    def _follow(self) -> None:
        self._resting.cancel()

        def html() -> str:
            task = self.start
            for name, own in self.sliders.items():
                moved = {rate: one.value for rate, one in own.items() if self._is_moved(one)}
                task = task.what_if(name, **moved) if moved else task
            self.task, self._resting = task, Timer(RESTING, self._add_ranges, [task])
            self._resting.daemon = True
            found = self._html(task, with_ranges=False)
            self._resting.start()
            return found

        with self._lock:
            self.task = replace(self.start)  # Whatever happens, ranges that are under way are now stale.
            self.show(html)

    def _add_ranges(self, task: Task) -> None:
        steps = task.scenario.steps.items()
        own = {
            n: _Stoppable(step.paths, step.change, is_stale=lambda: self.task is not task)
            for n, step in steps
        }
        drawn = replace(task, chain=replace(task.scenario, steps=own)) if task.base else task
        with suppress(Exception):  # Unless it is stale, it comes again below, where it is shown.
            drawn.chain.to_dict()  # The limits are drawn here and kept, so no move waits for the lock.
        with self._lock:
            if self.task is task:
                self.show(partial(self._html, drawn, with_ranges=True))

    def _html(self, task: Task, *, with_ranges: bool) -> str:
        cards, scenario = {}, task.scenario
        for quantity, name in NAMES.items():
            if quantity == COST and task.cost is None:
                cards[name] = _LABELS[name], "not known", ""
                continue
            estimate: Estimate = getattr(task, name)
            span = (
                f"could be {_said(quantity, estimate.low, estimate.high)}" if with_ranges else "range follows"
            )
            cards[name] = (
                _LABELS[name],
                _said(quantity, *scenario.measure(quantity).bounds),
                span * bool(task.cases),
            )
        bars = [_Bar.of(step.name, scenario.before(n + 1)) for n, step in enumerate(task.steps)]
        return render("explorer.html", task=task, cards=cards, bars=bars)

    def static(self) -> list[object]:
        return [self.task, self.task.plot()]
