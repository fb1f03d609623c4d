"""The report: one HTML file that needs no network and no knowledge of statistics."""

import base64
from os import PathLike
from pathlib import Path
from typing import Any

from harnesslab.errors import InputError, require_count, require_share
from harnesslab.stats.task import Task
from harnesslab.views.failures import last_attempts
from harnesslab.views.sheet import clipped

EXAMPLES_A_STEP = 3
TEXT_SHOWN = 1200


def _examples(task: Task) -> dict[str, list[dict[str, Any]]]:
    """For each step, the last attempts of a few episodes that did not end well, of each kind in turn."""
    if task.attempts is None or task.base:
        return {}
    last = last_attempts(task.attempts).query("kind != 'correct'")
    last = last.drop_duplicates(["step", "case"]).sort_values("case")
    last = last.assign(turn=last.groupby(["step", "kind"]).cumcount())
    last = last.sort_values(["turn", "kind"], ascending=[True, False]).groupby("step").head(EXAMPLES_A_STEP)
    texts = ("case", "kind", "input", "output", "expected", "reason", "error")
    return {
        step.name: [
            {name: clipped(row[name], TEXT_SHOWN) for name in texts} for row in rows.to_dict("records")
        ]
        for step in task.steps
        if len(rows := last[last["step"] == step.name])
    }


def report(
    task: Task,
    path: str | PathLike[str],
    *,
    target: float | None = None,
    volume: int = 1000,
    title: str = "Reliability report",
) -> Path:
    """Write a self-contained HTML report of a task, and return its path.

    Parameters
    ----------
    target
        The share of tasks that must end correct, such as 0.98.
    volume
        The number of tasks that outcomes are counted in, such as a day's.
    """
    from harnesslab.views import plots
    from harnesslab.views.pages import render

    if not isinstance(task, Task):
        raise InputError("report takes a task: pass the attempts to hl.compose first.")
    require_goal(target, volume)
    chart = base64.b64encode(plots.losses(task, volume).encoded("svg")).decode()
    html = render(
        "report.html",
        task=task,
        target=target,
        volume=volume,
        title=title,
        chart=chart,
        examples=_examples(task),
    )
    file = Path(path)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(html, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise InputError(f"{path}: cannot write the report: {error.strerror}.") from None
    return file


def require_goal(target: float | None, volume: int) -> None:
    require_count("volume", volume, 1)
    if target is not None:
        require_share("target", target)
