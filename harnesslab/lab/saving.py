"""Saving a notebook's results in its run's folder."""

import json
import os
from datetime import datetime
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

from harnesslab.analysis.report.write import report
from harnesslab.analysis.task import Task
from harnesslab.data.disk import expanded, require_writable, write_file
from harnesslab.data.provenance import records_of
from harnesslab.files.attempts_file import write_attempts
from harnesslab.lab.folders import RunFile
from harnesslab.lab.loading import located
from harnesslab.models.served import address
from harnesslab.running.calls.store import RUN_FOLDER


def new_folder(name: str) -> Path:
    """A folder under reports/ that no run has used."""
    stamp = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    number = 1
    while True:
        folder = Path("reports", stamp if number == 1 else f"{stamp}-{number}")
        require_writable(folder / "run.json")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            number += 1
        else:
            return folder


def _notebook_name() -> str:
    """JupyterLab tells a kernel its notebook, and tells it again after a renaming."""
    from IPython.core.getipython import get_ipython

    names = getattr(get_ipython(), "user_ns", {})
    session = Path(names.get("__session__") or os.environ.get("JPY_SESSION_NAME", ""))
    return session.stem if session.suffix == ".ipynb" else "run"


def folder() -> Path:
    """Where the run's files go. In JupyterLab, a new folder under reports/ with the notebook's name."""
    return expanded(os.environ.get(RUN_FOLDER) or new_folder(_notebook_name()))


class SavedReport(str):
    """A report's path, which a notebook shows as a link."""

    def _repr_html_(self) -> str:
        # `harnesslab run` saves its notebook beside the report.
        link = Path(self).name if RUN_FOLDER in os.environ else Path(self).as_posix()
        return f'<a href="{quote(link)}" target="_blank">Open the report: {escape(link)}</a>'

    def __repr__(self) -> str:
        return f"Report: {Path(self).name if RUN_FOLDER in os.environ else self}"


def save(task: Task, **options: Any) -> str:
    """Write the report, summaries and attempts to the run's folder, and return the report's path.

    The `options` are those of `hl.report`.
    """
    out = folder()
    run = RunFile.of(out)
    run.model_copy(update={"steps": records_of(task.attempts), "files": run.files | located}).save(out)
    if task.attempts and not task.base:
        write_attempts(task.attempts, out / "attempts.csv")
    write_file(out / "summary.json", json.dumps(task.to_dict(), indent=2) + "\n")
    write_file(out / "summary.txt", f"{task}\n")
    shown = {name: _public(name, value) for name, value in run.parameters.items()}
    options.setdefault("parameters", shown)
    return SavedReport(report(task, out / "report.html", **options))


def _public(name: str, value: Any) -> Any:
    """A parameter as a report may show it: without the query of an address, which can hold a key."""
    return address(value) if name == "base_url" and value else value
