"""Running a finished run again from its stored replies."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harnesslab.errors import InputError, RunStopped
from harnesslab.files.text import read_text
from harnesslab.lab.folders import RunFile, task_of
from harnesslab.lab.launch import execute, output_folder

# These come from random draws or are prose, so another version may give others for the same replies.
_NOT_COMPARED = {"low", "high", "p", "hard_inputs_p", "method", "notes"}


def _differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """Where two summaries differ. A key that only one has belongs to another version."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in (key for key in old if key in new and key not in _NOT_COMPARED):
            yield from _differences(old[key], new[key], f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for n, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(*pair, f"{path}[{n}]")
    elif not (abs(old - new) < 1e-9 if isinstance(old, float) and isinstance(new, float) else old == new):
        yield f"{path[1:]} was {old!r:.40} and is {new!r:.40}"


def replay(original: Path, out: Path | None) -> Path:
    """Run the folder's own notebook with no model call. Raises `RunStopped` if the summary differs."""
    run = RunFile.of(original)
    if not (run.notebook and run.is_finished and (original / "summary.json").is_file()):
        raise InputError(f"{original} is not a finished run of `harnesslab run` with a summary.")
    changed = run.changed_files
    since = f" Changed or missing since that run: {', '.join(changed)}." if changed else ""
    folder = output_folder(original / "notebook.ipynb", out, resume=False, name="replay")
    if (original / "store.sqlite").is_file():
        shutil.copyfile(original / "store.sqlite", folder / "store.sqlite")
    again = RunFile(notebook=run.notebook, parameters=run.parameters, is_replay=True)
    try:
        execute(original / "notebook.ipynb", again, folder)
    except InputError as error:
        raise InputError(f"{error}{since} Replay from the folder where the run was started.") from None
    old, new = (json.loads(read_text(run_folder / "summary.json")) for run_folder in (original, folder))
    if "predicted" not in old and not old["end_to_end"] and new["end_to_end"]:
        # Before summaries had that key, `measure` ran only the steps alone by default.
        new = json.loads(json.dumps((task_of(folder).predicted or task_of(folder)).to_dict()))
    if differences := list(_differences(old, new)):
        first = sorted(differences, key=lambda difference: not difference.startswith("task"))[:3]
        raise RunStopped(f"The replay in {folder} gives another summary: {'; '.join(first)}.{since}")
    return folder
