"""What a notebook calls to turn its parameters into objects, and to save its results."""

import importlib.util
import json
import os
import sys
from datetime import datetime
from pathlib import Path
from types import ModuleType
from typing import Any

from harnesslab.errors import InputError, write_file
from harnesslab.files.attempts_file import write_attempts
from harnesslab.harness.pipeline import Pipeline
from harnesslab.harness.step import Step
from harnesslab.lab.folders import RunFile
from harnesslab.models.base import Model
from harnesslab.models.openai_model import OpenAIModel
from harnesslab.models.prices import Price
from harnesslab.models.replay import Replay
from harnesslab.models.served import address
from harnesslab.provenance import records_of
from harnesslab.running.setups import file_hash
from harnesslab.running.store import REPLAYING, RUN_FOLDER
from harnesslab.stats.task import Task
from harnesslab.views.report.write import report

NOTEBOOK_FOLDER = "HARNESSLAB_NOTEBOOKS"
"""The environment variable in which `harnesslab run` tells a notebook where it lies."""
_located: dict[str, str] = {}
"""The files that the notebook has used, with their hashes at the time."""


def _noted(file: Path) -> Path:
    _located[os.path.relpath(file)] = file_hash(file)
    return file


def locate(path: str) -> Path:
    """A file named by a parameter: relative to the working directory, or else to the notebook.

    JupyterLab starts a notebook in its own folder, and `harnesslab run` where the command is typed.
    """
    for folder in (".", os.environ.get(NOTEBOOK_FOLDER, "notebooks")):
        if (file := folder / Path(path).expanduser()).is_file():
            return _noted(file)
    raise InputError(f"{path}: there is no such file.")


def _neighbours(file: Path) -> list[str]:
    """The modules that were imported from beside a file."""
    paths = {name: getattr(one, "__dict__", {}).get("__file__") for name, one in list(sys.modules.items())}
    return [
        name
        for name, path in paths.items()
        if name != "__main__" and path == str(file.with_name(f"{name}.py"))
    ]


def load_module(path: str) -> ModuleType:
    """Run a Python file as it is now. It can import the files beside it."""
    file = locate(path).resolve()
    spec = importlib.util.spec_from_file_location(f"harnesslab_pipeline_{file.stem}", file)
    if spec is None:
        raise InputError(f"{path} is not a Python file.")
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    for name in _neighbours(file):  # They may have been edited too.
        del sys.modules[name]
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Cached bytecode can miss an edit made within a second, so the source is compiled each time.
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    for name in _neighbours(file):
        _noted(file.with_name(f"{name}.py"))
    return module


def load(path: str) -> Pipeline | Step:
    """The `pipeline` that a Python file defines."""
    found = getattr(load_module(path), "pipeline", None)
    if not isinstance(found, Pipeline | Step):
        raise InputError(f"{path} must define `pipeline`, as in: pipeline = hl.Pipeline([first, second]).")
    return found


def pick_model(
    name: str | None,
    golden: Path,
    *,
    base_url: str | None = None,
    api_key_env: str | None = None,
    settings: dict[str, Any] | None = None,
    price: list[float] | None = None,
) -> Model | None:
    """The live model `name`; or else recording.jsonl beside the golden set; or else no model.

    `api_key_env` names the variable that holds the key, since parameters are saved with the notebook.
    `settings` are request parameters. `price` is US dollars a million tokens, as [input, output].
    """
    if price is not None and not (
        len(price) in (2, 3) and all(isinstance(one, int | float) for one in price)
    ):
        raise InputError(f"price must be [input, output] in dollars a million tokens, not {price!r}.")
    rates = Price(*price) if price else None
    if not name:
        recording = golden.with_name("recording.jsonl")
        live_only = {"base_url": base_url, "api_key_env": api_key_env, "settings": settings}
        if given := [key for key, value in live_only.items() if value]:
            raise InputError(f"{given[0]} is for a live model. Name one with -p model NAME.")
        return Replay(_noted(recording), price=rates) if recording.is_file() else None
    if api_key_env and not os.environ.get(api_key_env) and REPLAYING not in os.environ:
        raise InputError("There is no API key: the variable that api_key_env names is not set.")
    key = os.environ.get(api_key_env) if api_key_env else None
    return OpenAIModel(name, base_url=base_url, api_key=key, price=rates, **(settings or {}))


def new_folder(name: str) -> Path:
    """A folder under reports/ that no run has used."""
    stamp = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    number = 1
    while True:
        folder = Path("reports", stamp if number == 1 else f"{stamp}-{number}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            number += 1
        else:
            return folder


def folder() -> Path:
    """Where the run's files go. In JupyterLab, that is a new folder under reports/."""
    return Path(os.environ.get(RUN_FOLDER) or new_folder("run"))


def save(task: Task, **options: Any) -> str:
    """Write the report, summaries and attempts to the run's folder, and return the report's path.

    The `options` are those of `hl.report`.
    """
    out = folder()
    run = RunFile.of(out)
    run.model_copy(update={"steps": records_of(task.attempts), "files": run.files | _located}).save(out)
    if task.attempts and not task.base:
        write_attempts(task.attempts, out / "attempts.csv")
    write_file(out / "summary.json", json.dumps(task.to_dict(), indent=2) + "\n")
    write_file(out / "summary.txt", f"{task}\n")
    shown = {name: _public(name, value) for name, value in run.parameters.items()}
    options.setdefault("parameters", shown)
    return str(report(task, out / "report.html", **options))


def _public(name: str, value: Any) -> Any:
    """A parameter as a report may show it: without the query of an address, which can hold a key."""
    return address(value) if name == "base_url" and value else value
