"""A grid of sliders, one row a step, under figures that follow them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from html import escape
from threading import Lock, Timer
from typing import Any, NamedTuple

import ipywidgets
from traitlets import CFloat

from harnesslab.views.widgets.interactive import Interactive

RATES = {
    "accuracy": "Accuracy",
    "recall": "Recall",
    "false_alarm": "False alarms",
    "retry_accuracy": "Retry accuracy",
}
RESTING = 0.3
"""The seconds without a move after which the ranges are drawn. They take longer than the values."""


class StepSettings(NamedTuple):
    """Where a step's sliders start. A rate of None was not measured."""

    rates: Mapping[str, float | None]
    retries: int
    retries_follow_accuracy: bool


def _in_percent(default: float) -> Any:
    """The browser's sums are a little off, and would make a slider that nobody touched seem moved."""
    return CFloat(default).tag(
        sync=True,
        to_json=lambda share, slider: round(100 * share, 1),
        from_json=lambda percent, slider: round(percent / 100, 3),
    )


class ShareSlider(ipywidgets.FloatSlider):  # type: ignore[misc]
    """Its value is a share in Python and a percentage in the browser, so that 95 and 95% can be typed."""

    value, min, max, step = _in_percent(0), _in_percent(0), _in_percent(1), _in_percent(0.001)


def _row(step: str, settings: StepSettings) -> dict[str, Any]:
    look, row = {"layout": {"width": "auto"}, "style": {"description_width": "initial"}}, {}
    for name, title in RATES.items():
        value = settings.rates[name]
        row[name] = ShareSlider(
            0.5 if value is None else round(value, 3),  # Or the browser would move it to a step.
            readout=value is not None,
            readout_format=".1f",
            description="unknown" if value is None else "",
            tooltip=f"{title} of {step}, in percent",
            **look,
        )
    return row | {
        "retries": ipywidgets.IntSlider(settings.retries, min=0, max=max(5, settings.retries), **look)
    }


class Sliders(Interactive):
    def __init__(self, steps: Mapping[str, StepSettings]) -> None:
        super().__init__()
        self.sliders = {name: _row(name, settings) for name, settings in steps.items()}
        self._at_start = {slider: slider.value for row in self.sliders.values() for slider in row.values()}
        self._unknown = {slider for slider in self._at_start if not slider.readout}
        self._followers = {
            row["accuracy"]: row["retry_accuracy"]
            for name, row in self.sliders.items()
            if steps[name].retries_follow_accuracy
        }
        self._resting, self._lock, self._moves, self._is_resetting = Timer(0, print), Lock(), 0, False
        titles = [*(f"{title}, %" for title in RATES.values()), "Retries"]
        cells = [ipywidgets.HTML(title) for title in titles]
        for name, row in self.sliders.items():
            heading = ipywidgets.HTML(
                f"<b>{escape(name)}</b>", layout={"grid_area": "auto / 1 / auto / -1", "margin": "0 2px -8px"}
            )
            cells += [heading, *row.values()]
        reset = ipywidgets.Button(description="Reset")
        reset.on_click(lambda button: self.reset())
        grid = ipywidgets.GridBox(cells, layout={"grid_template_columns": "repeat(5, minmax(0, 1fr))"})
        grid.add_class("hl-sliders")
        self.widget = ipywidgets.VBox([self.view, grid, reset])
        for slider in self._at_start:
            slider.observe(self._moved, "value")
        self.show(lambda: self.html(with_ranges=True))

    def move_to(self, moved: Mapping[str, Mapping[str, float]]) -> None:
        """Take the values of the sliders that are not at their start, by step and rate."""
        raise NotImplementedError

    def ranges(self) -> Iterator[object]:
        """Compute the ranges, one at each turn, and keep them for `html`."""
        raise NotImplementedError

    def html(self, *, with_ranges: bool) -> str:
        raise NotImplementedError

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
            if is_following:
                follower.value = slider.value
        if not self._is_resetting:
            self._follow()

    def _follow(self) -> None:
        def html() -> str:
            moved = {
                step: {rate: slider.value for rate, slider in row.items() if self._is_moved(slider)}
                for step, row in self.sliders.items()
            }
            self.move_to(moved)
            values = self.html(with_ranges=False)
            self._resting = Timer(RESTING, self._add_ranges, [self._moves])
            self._resting.daemon = True
            self._resting.start()
            return values

        self._resting.cancel()
        with self._lock:
            self._moves += 1
            self.show(html)

    def _add_ranges(self, move: int) -> None:
        """They are computed outside the lock, and given up once a slider moves on, so that no move waits."""
        with suppress(Exception):  # It comes again below, where it is shown.
            for _ in self.ranges():
                if self._moves != move:
                    return
        with self._lock:
            if self._moves == move:
                self.show(lambda: self.html(with_ranges=True))
