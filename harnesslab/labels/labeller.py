"""A widget for marking sampled outputs right or wrong."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import ipywidgets

from harnesslab.data.attempts import Attempts
from harnesslab.data.cases import inputs_from
from harnesslab.data.disk import expanded
from harnesslab.data.provenance import records_of
from harnesslab.data.values import as_text
from harnesslab.errors import require_known
from harnesslab.files.label_sheet import Label, read_sheet, save_label
from harnesslab.labels.sampling import Steps, in_one_mode, sample
from harnesslab.labels.weighting import apply, rows_of
from harnesslab.views.html import render
from harnesslab.views.widgets.interactive import Interactive

DOUBLE_CLICK = 0.5
"""A verdict that comes within so many seconds of the last is the second half of a double click."""


class Labeller(Interactive):
    """What `labels.widget` returns. It shows no check's or judge's verdict, so as not to sway the label."""

    def __init__(self, attempts: Attempts, path: Path, descriptions: Mapping[str, str]) -> None:
        super().__init__()
        self.source, self.path, self.labels = attempts, path, read_sheet(path)
        rows_of(attempts, self.labels, path)
        setups = {name: record.setup for name, record in records_of(attempts).items() if record.setup}
        self._jobs = {name: setup.description or setup.prompt for name, setup in setups.items()} | {
            **descriptions
        }
        self.correction = ipywidgets.Textarea(
            placeholder="If it is wrong: the right answer", continuous_update=False, layout={"width": "auto"}
        )
        actions = {
            "Right": partial(self._on_verdict, True),
            "Wrong": partial(self._on_verdict, False),
            "Unsure": partial(self._on_verdict, None),
            "Back": partial(self._on_move, -1),
            "Next": partial(self._on_move, 1),
        }
        self.buttons = {
            name: ipywidgets.Button(description=name, layout={"width": "7em"}) for name in actions
        }
        for name, action in actions.items():
            self.buttons[name].on_click(lambda button, action=action: action())
        row = ipywidgets.HBox(list(self.buttons.values()), layout={"flex_flow": "row wrap"})
        self.widget = ipywidgets.VBox([self.view, self.correction, row])
        self._judged_at = -DOUBLE_CLICK
        done = [n + 1 for n, label in enumerate(self.labels) if label.correct is not None or label.is_unsure]
        self._go(max(done, default=0))
        self.show(self._html)
        self.correction.observe(lambda event: self._on_move(0), "value")

    @property
    def attempts(self) -> Attempts:
        """The attempts with the labels so far, ready for `compose`."""
        return apply(self.source, self.path)

    @property
    def _label(self) -> Label | None:
        return self.labels[self.position] if self.position < len(self.labels) else None

    def _html(self, **more: Any) -> str:
        label = self._label
        return render(
            "labeller.html",
            label=label,
            job=label and self._jobs.get(label.step),
            inputs={name: as_text(value) for name, value in inputs_from(label.input).items()}
            if label
            else {},
            done=sum(label.correct is not None for label in self.labels),
            unsure=sum(label.is_unsure for label in self.labels),
            position=self.position + 1,
            total=len(self.labels),
            file=self.path.name,
            **more,
        )

    def _go(self, position: int) -> None:
        self.position = min(max(position, 0), len(self.labels))
        self.correction.value = self._label.expected if self._label else ""

    def _save(self, correct: bool | None) -> None:
        if self._label:
            expected = self.correction.value.strip() if correct is False else ""
            label = replace(self._label, correct=correct, expected=expected, is_unsure=correct is None)
            save_label(self.path, label)
            self.labels[self.position] = label

    def _do(self, action: Callable[[], None], move: int) -> None:
        """If saving fails, it says so and stays."""

        def done() -> str:
            action()
            if move:
                self._go(self.position + move)
            self.keep()
            return self._html()

        self.show(done, "That was not saved.")

    def _save_correction(self) -> None:
        """A correction means that the output is wrong."""
        if self._label and self.correction.value.strip() != self._label.expected:
            self._save(False)

    def _on_move(self, move: int) -> None:
        self._do(self._save_correction, move)

    def _on_verdict(self, correct: bool | None) -> None:
        """Wrong with no correction stays on its output, so that one can be typed."""
        if time.monotonic() - self._judged_at < DOUBLE_CLICK:
            return
        if correct is False and self._label and self._label.correct is not False:
            self._do(partial(self._save, False), 0)
            self.correction.focus()
        else:
            self.mark(correct)
        self._judged_at = time.monotonic()

    def mark(self, correct: bool | None) -> None:
        """Save a verdict on the output that is shown, and go on. None is for unsure."""
        self._do(partial(self._save, correct), 1)

    def static(self) -> str:
        return self._html(is_static=True)


def widget(
    attempts: Attempts,
    path: str | PathLike[str] = "labels.xlsx",
    tasks: int = 100,
    *,
    rejected: float | None = 0.33,
    steps: Steps = None,
    descriptions: Mapping[str, str] | None = None,
    seed: int = 0,
) -> Labeller:
    """Label a `sample` in the notebook. Each click is saved to `path`, and an existing file is continued.

    `descriptions` say by name what each step should do. The default is its description or its prompt, where
    the attempts hold those.
    """
    for name in descriptions or {}:
        require_known("step", name, attempts.frame["step"].unique())
    if not expanded(path).exists():
        sample(attempts, path, tasks, rejected=rejected, steps=steps, seed=seed)
    return Labeller(in_one_mode(attempts), expanded(path), descriptions or {})
