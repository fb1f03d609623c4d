"""A widget for marking sampled outputs right or wrong."""

from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import ipywidgets
from IPython.display import HTML

from harnesslab.data.attempts import Attempts
from harnesslab.data.cases import inputs_from
from harnesslab.data.disk import expanded
from harnesslab.data.values import as_text
from harnesslab.files.label_sheet import read_sheet, save_label
from harnesslab.labels.sampling import Steps, in_one_mode, sample
from harnesslab.labels.weighting import apply, rows_of
from harnesslab.views.html import render
from harnesslab.views.widgets.interactive import Interactive


class Labeller(Interactive):
    """What `labels.widget` returns. It shows no check's or judge's verdict, so as not to sway the label."""

    def __init__(self, attempts: Attempts, path: Path) -> None:
        super().__init__()
        self.source, self.path, self.labels = attempts, path, read_sheet(path)
        rows_of(attempts, self.labels, path)
        self.correction = ipywidgets.Textarea(
            placeholder="If it is wrong: the right answer", layout={"width": "auto"}
        )
        actions = {
            "Right": partial(self.mark, True),
            "Wrong": partial(self.mark, False),
            "Unsure": partial(self.mark, None),
            "Back": lambda: self._go(self.position - 1),
            "Next": lambda: self._go(self.position + 1),
        }
        self.buttons = {name: ipywidgets.Button(description=name) for name in actions}
        for name, action in actions.items():
            self.buttons[name].on_click(lambda button, action=action: action())
        self.widget = ipywidgets.VBox(
            [self.view, self.correction, ipywidgets.HBox(list(self.buttons.values()))]
        )
        done = [n + 1 for n, label in enumerate(self.labels) if label.correct is not None]
        self._go(max(done, default=0))

    @property
    def attempts(self) -> Attempts:
        """The attempts with the labels so far, ready for `compose`."""
        return apply(self.source, self.path)

    def _html(self, **more: Any) -> str:
        label = self.labels[self.position] if self.position < len(self.labels) else None
        done = sum(label.correct is not None for label in self.labels)
        inputs = {name: as_text(value) for name, value in inputs_from(label.input).items()} if label else {}
        return render(
            "labeller.html",
            label=label,
            inputs=inputs,
            done=done,
            total=len(self.labels),
            file=self.path.name,
            **more,
        )

    def _go(self, position: int) -> None:
        self.position = min(max(position, 0), len(self.labels))
        self.correction.value = "".join(
            label.expected for label in self.labels[self.position : self.position + 1]
        )
        self.show(self._html)

    def mark(self, correct: bool | None) -> None:
        """Save a verdict on the output that is shown, and go on. If saving fails, it says so and stays."""

        def saved() -> str:
            if self.position < len(self.labels):
                expected = self.correction.value.strip() if correct is False else ""
                label = replace(self.labels[self.position], correct=correct, expected=expected)
                save_label(self.path, label)
                self.labels[self.position] = label
            self._go(self.position + 1)
            return self._html()

        self.show(saved, "That was not saved.")

    def static(self) -> list[object]:
        return [HTML(self._html(is_static=True))]


def widget(
    attempts: Attempts,
    path: str | PathLike[str] = "labels.xlsx",
    tasks: int = 100,
    *,
    rejected: float | None = 0.33,
    steps: Steps = None,
    seed: int = 0,
) -> Labeller:
    """Label a `sample` in the notebook. Each click is saved to `path`, and an existing file is continued."""
    if not expanded(path).exists():
        sample(attempts, path, tasks, rejected=rejected, steps=steps, seed=seed)
    return Labeller(in_one_mode(attempts), expanded(path))
