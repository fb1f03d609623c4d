"""Running a notebook over a grid of parameters, each run in a process of its own."""

import re
import subprocess
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harnesslab.analysis.compare.compare import compare
from harnesslab.analysis.compare.contest import Contest
from harnesslab.data.disk import write_file
from harnesslab.data.values import digest
from harnesslab.errors import InputError, RunStopped
from harnesslab.lab import pages
from harnesslab.lab.folders import RunFile, summary_of, task_of
from harnesslab.lab.grid import Typed, read_grid
from harnesslab.lab.launch import output_folder
from harnesslab.lab.parameters import declared, values_for
from harnesslab.views.sheet import Sheet

_LIMITS = ("max_cost", "max_calls", "concurrency")
"""A resumed sweep may change these, and keeps its runs."""


@dataclass(frozen=True)
class Swept:
    report: Path
    sheet: Sheet
    failed: Mapping[str, str]


def _is_done(folder: Path) -> bool:
    """Whether a run finished, on all its cases and with the files as they are now."""
    if not (folder / "run.json").is_file() or not (run := RunFile.of(folder)).is_finished:
        return False
    return not run.changed_files and not ((folder / "summary.json").is_file() and summary_of(folder).partial)


def _run(notebook: Path, typed: Typed, folder: Path, resume: bool) -> str | None:
    """Why the run failed, if it did."""
    if resume and _is_done(folder):
        return None
    line = [sys.executable, "-m", "harnesslab", "run", f"--out={folder}"]
    if resume and folder.is_dir():
        line.append("--resume")
    line += [part for name, text in typed.items() for part in ("-p", name, text)]
    done = subprocess.run([*line, "--", notebook], capture_output=True, errors="replace", check=False)
    if not done.returncode:
        return None
    said = [
        message
        for message in done.stderr.splitlines()
        if message.strip() and not message.startswith(("The notebook failed", "To continue"))
    ]
    return f"{(said or ['It was killed'])[-1].removeprefix('Error: ')[:300].rstrip('.')}. See {folder.name}."


def _contest(folders: Mapping[str, Path]) -> Contest | None:
    with suppress(InputError):  # Runs with assumed steps, or weighted to different mixes.
        return compare({name: task_of(folder) for name, folder in folders.items()})
    return None


def sweep(notebook: Path, grid: Path, fixed: Typed, out: Path | None, *, jobs: int, resume: bool) -> Swept:
    """A run's folder is named by its parameters, so a resumed sweep finds it even if the grid has grown."""
    known = declared(notebook)
    values_for(known, fixed.items())
    runs = read_grid(grid, known, fixed)
    home = output_folder(notebook, out, resume=resume, name=f"sweep-{notebook.stem}")
    folders = {}
    for name, typed in runs.items():
        identifying = [
            (parameter, text)
            for parameter, text in typed.items()
            if parameter not in _LIMITS or f"{parameter}=" in name
        ]
        key = digest(sorted(values_for(known, identifying).items()))[:10]
        words = re.sub(r"[^A-Za-z0-9.]+", "-", name)[:60].strip("-.")
        folders[name] = next(home.glob(f"*-{key}"), home / f"{words}-{key}")

    def run(name: str) -> str | None:
        failure = _run(notebook, runs[name], folders[name], resume)
        print(f"{'Failed' if failure else 'Finished'}: {name}", file=sys.stderr, flush=True)
        return failure

    try:
        with ThreadPoolExecutor(jobs) as pool:
            failed = {name: why for name, why in zip(runs, pool.map(run, runs), strict=True) if why}
    except KeyboardInterrupt:
        raise RunStopped(f"The sweep was stopped. To continue it, add --out {home} --resume.") from None
    done = {name: folder for name, folder in folders.items() if name not in failed}
    saved = {name: folder for name, folder in done.items() if (folder / "summary.json").is_file()}
    summaries = {name: summary_of(saved[name]) if name in saved else None for name in done}
    panel = pages.sweep(summaries, failed, _contest(saved))
    links = {name: f"{folder.name}/report.html" for name, folder in saved.items()}
    page = pages.page(f"Sweep of {notebook.stem}", [panel], links)
    return Swept(write_file(home / "report.html", page), panel[1], failed)
