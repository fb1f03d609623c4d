"""A step's failures, one episode at a time."""

from collections.abc import Sequence
from typing import Any

import ipywidgets

from harnesslab.data.attempts import Attempts
from harnesslab.data.input_files import files_in
from harnesslab.views import failures
from harnesslab.views.html import render
from harnesslab.views.pictures import picture_of
from harnesslab.views.widgets.interactive import Interactive

MOST_LISTED, STATIC_SHOWN, MOST_PICTURES = 1000, 3, 20


class Browser(Interactive):
    """What `task.browse()` returns. Its controls are `step`, `outcome`, `search` and `episode`."""

    def __init__(self, attempts: Attempts, step_names: Sequence[str], source: str) -> None:
        super().__init__()
        self._source, self._frame = source, attempts.frame
        last = failures.last_attempts(attempts)
        steps = {name: n for n, name in enumerate(step_names)}
        kinds = {kind: n for n, kind in enumerate(failures.ENDINGS)}
        order = last.assign(by_kind=last["kind"].map(kinds), by_step=last["step"].map(steps))
        self._last = order.sort_values(["by_kind", "by_step", "case", "repeat"])
        wide = {"layout": {"width": "auto"}}
        self.step = ipywidgets.Dropdown(
            options=[("every step", ""), *((name, name) for name in steps)], **wide
        )
        endings = ((label, kind) for kind, label in failures.ENDINGS.items())
        self.outcome = ipywidgets.Dropdown(options=[("every outcome", ""), *endings], **wide)
        self.search = ipywidgets.Text(placeholder="case id", **wide)
        self.episode, self._count = ipywidgets.Select(rows=14, **wide), ipywidgets.HTML()
        controls = [self.step, self.outcome, self.search, self.episode, self._count]
        side = ipywidgets.VBox(controls, layout={"flex": "0 0 17em", "margin": "0 1em 0 0"})
        self.widget = ipywidgets.HBox([side, self.view])
        for control in controls[:3]:
            control.observe(self._filter, "value")
        self.episode.observe(self._open, "value")
        self._filter()

    def _filter(self, event: Any = None) -> None:
        rows = self._last
        for column, wanted in (("step", self.step.value), ("kind", self.outcome.value)):
            rows = rows[rows[column] == wanted] if wanted else rows
        rows = rows[rows["case"].str.contains(self.search.value.strip(), case=False, regex=False)]
        is_repeated, listed = self._frame["repeat"].nunique() > 1, rows.head(MOST_LISTED)
        self.episode.options = [
            (f"{row.step}: {row.case} #{row.repeat}" if is_repeated else f"{row.step}: {row.case}", row.Index)
            for row in listed.itertuples()
        ]
        self.episode.index = 0 if len(listed) else None
        self._found = len(rows)
        cut = f"; the first {MOST_LISTED:,} are listed" if len(rows) > MOST_LISTED else ""
        self._count.value = f"{len(rows):,} found{cut}"
        self._open()

    def _episode(self, label: int) -> dict[str, Any]:
        last, frame = self._last.loc[label], self._frame
        rows = frame[
            (frame["step"] == last["step"])
            & (frame["case"] == last["case"])
            & (frame["repeat"] == last["repeat"])
            & (frame["visit"] == last["visit"])
        ]
        rows = rows.sort_values(["attempt", "probe"]).astype(object)
        attempts = rows.where(rows.notna(), None).to_dict("records")
        expected, given = (
            next(filter(None, (row[name] for row in attempts)), None) for name in ("expected", "input")
        )
        for row in attempts:
            is_compared = expected and row["output"] and not row["correct"]
            row["diff"] = failures.diff(str(expected), row["output"]) if is_compared else None
        files = list(dict.fromkeys(file for row in attempts for file in files_in(row["input_files"])))
        shown = {"pictures": list(map(picture_of, files[:MOST_PICTURES])), "files": len(files)}
        return {"last": last, "attempts": attempts, "input": given, "expected": expected, **shown}

    def _html(self, labels: list[int], note: str = "") -> str:
        episodes = list(map(self._episode, labels))
        return render(
            "browser.html", episodes=episodes, source=self._source, note=note, endings=failures.ENDINGS
        )

    def _open(self, event: Any = None) -> None:
        self.show(lambda: self._html([] if self.episode.value is None else [self.episode.value]))

    def static(self) -> str:
        labels = [label for _, label in self.episode.options[:STATIC_SHOWN]]
        note = f"The first {len(labels)} of {self._found:,}. Run this cell in JupyterLab to browse them all."
        return self._html(labels, note if self._found > len(labels) else "")
