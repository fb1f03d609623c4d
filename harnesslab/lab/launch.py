"""Running a notebook with papermill, into a folder of its own."""

import logging
import os
import re
import sys
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any
from unittest.mock import patch

from harnesslab.data.disk import expanded, file_hash, require_writable
from harnesslab.errors import InputError, RunStopped
from harnesslab.lab.folders import RunFile
from harnesslab.lab.loading import NOTEBOOK_FOLDER
from harnesslab.lab.parameters import declared, values_for
from harnesslab.lab.saving import new_folder
from harnesslab.running.calls.store import REPLAYING, RUN_FOLDER

RESULTS = (
    "notebook.ipynb",
    "report.html",
    "summary.json",
    "summary.txt",
    "attempts.csv",
    "kernel.log",
    "run.json",
)
STORE = ("store.sqlite", "store.sqlite-journal")


def _set_aside(folder: Path, names: Iterable[str]) -> None:
    """Move an earlier run's files away, so that none is lost and none passes for this run's."""
    if files := [folder / name for name in names if (folder / name).exists()]:
        earlier = folder / "earlier" / f"{datetime.now():%Y%m%d-%H%M%S-%f}"
        earlier.mkdir(parents=True)
        for file in files:
            file.rename(earlier / file.name)
        print(f"The files of the last run are now in {earlier}.", file=sys.stderr)


def output_folder(notebook: Path, out: Path | None, *, resume: bool, name: str) -> Path:
    if resume and not (out and out.is_dir()):
        raise InputError("--resume needs --out with the folder of the run to continue.")
    if out and notebook.resolve() == (out / RESULTS[0]).resolve():
        raise InputError(f"{notebook} would be overwritten by its own run. Choose another --out.")
    try:
        folder = out or new_folder(name)
        folder.mkdir(parents=True, exist_ok=True)
        require_writable(folder / "run.json")
        _set_aside(folder, RESULTS if resume else RESULTS + STORE)
    except OSError as error:
        raise InputError(f"{error.filename}: cannot use it for the output: {error.strerror}.") from None
    return folder


def _literal(path: Path) -> str:
    """papermill reads braces in a path as format fields."""
    return str(path).replace("{", "{{").replace("}", "}}")


def _kernel_logging_to(log: Path) -> type:
    """A manager that keeps the kernel process's own messages, unlike its cells', off the terminal."""
    from jupyter_client.manager import AsyncKernelManager

    class Manager(AsyncKernelManager):
        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            with log.open("ab") as file:
                await super().start_kernel(stderr=file, **options)

    return Manager


def launch(notebook: Path, typed: Iterable[tuple[str, str]], out: Path | None, *, resume: bool) -> Path:
    """Run a notebook in the working directory, and return its output folder."""
    parameters = values_for(declared(notebook), typed)
    doomed = [(out / name).resolve() for name in RESULTS] if out else []
    for name, value in parameters.items():
        if isinstance(value, str) and Path(value).name in RESULTS and expanded(value).resolve() in doomed:
            raise InputError(
                f"{name} names a file that this run would replace. Copy it, or choose another --out."
            )
    folder = output_folder(notebook, out, resume=resume, name=notebook.stem)
    run = RunFile(notebook=str(notebook), parameters=parameters, files={str(notebook): file_hash(notebook)})
    execute(notebook, run, folder)
    return folder


def _executed(notebook: Path, run: RunFile, folder: Path, starts: int = 3) -> Any:
    """Another program can take a port between its choice and the kernel's start. No cell has run by then."""
    import papermill

    try:
        return papermill.execute_notebook(
            _literal(notebook),
            _literal(folder / RESULTS[0]),
            parameters=run.parameters,
            kernel_name="python3",
            language="python",
            progress_bar=False,
            stderr_file=sys.stderr,
            store_widget_state=False,
            kernel_manager_class=_kernel_logging_to(folder / "kernel.log"),
        )
    except RuntimeError as error:
        if starts == 1 or "before replying to kernel_info" not in str(error):
            raise
    return _executed(notebook, run, folder, starts - 1)


def execute(notebook: Path, run: RunFile, folder: Path) -> None:
    import papermill
    from nbclient.exceptions import DeadKernelError

    run.save(folder)
    home = str(Path(run.notebook or notebook).parent.resolve())
    environment = {
        RUN_FOLDER: str(folder.resolve()),
        NOTEBOOK_FOLDER: home,
        "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), home])),
    } | ({REPLAYING: "1"} if run.is_replay else {})
    again = "" if run.is_replay else f"To continue it, run the same command with --out {folder} --resume."
    for name in ("papermill", "asyncio"):  # After Ctrl-C, asyncio logs nbclient's abandoned tasks.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        with patch.dict(os.environ, environment):  # The kernel inherits it.
            done = _executed(notebook, run, folder)
    except papermill.PapermillExecutionError as error:
        if error.ename == InputError.__name__:
            raise InputError(error.evalue) from None
        if error.ename == RunStopped.__name__:
            raise RunStopped(f"{error.evalue}\n{again}") from None
        trace = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(error.traceback))
        raise RunStopped(f"{trace}\nThe notebook failed; see {folder / RESULTS[0]}. {again}") from None
    except (DeadKernelError, KeyboardInterrupt):
        raise RunStopped(f"The run was stopped. {again}") from None
    if any(cell.metadata.papermill.status != "completed" for cell in done.cells if cell.cell_type == "code"):
        raise RunStopped(f"The notebook exited before its last cell; see {folder / RESULTS[0]}.")
    RunFile.of(folder).model_copy(update={"is_finished": True}).save(folder)
