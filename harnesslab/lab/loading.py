"""Finding and loading the files that a notebook's parameters name."""

import importlib.metadata
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType

from harnesslab.data.disk import expanded, file_hash
from harnesslab.errors import InputError
from harnesslab.harness.description import summary_of
from harnesslab.harness.pipeline import Pipeline
from harnesslab.harness.step import Step

NOTEBOOK_FOLDER = "HARNESSLAB_NOTEBOOKS"
"""The environment variable in which `harnesslab run` tells a notebook where it lies."""
located: dict[str, str] = {}
"""The files that the notebook has used, with their hashes at the time."""


def require(package: str) -> None:
    """Stop with the command that installs a package, unless it is installed."""
    if not any(importlib.metadata.distributions(name=package)):
        raise InputError(f"This notebook needs {package}. Run: pip install {package}")


def noted(file: Path) -> Path:
    located[os.path.relpath(file)] = file_hash(file)
    return file


def locate(path: str) -> Path:
    """A file named by a parameter: relative to the working directory, or else to the notebook.

    JupyterLab starts a notebook in its own folder, and `harnesslab run` where the command is typed.
    """
    for folder in (".", os.environ.get(NOTEBOOK_FOLDER, "notebooks")):
        if (file := folder / expanded(path)).is_file():
            return noted(file)
    raise InputError(f"{path}: there is no such file.")


def _neighbours(file: Path) -> list[str]:
    """The modules that were imported from beside a file."""
    return [
        name
        for name, module in list(sys.modules.items())
        if name != "__main__"
        and getattr(module, "__dict__", {}).get("__file__") == str(file.with_name(f"{name}.py"))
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
        noted(file.with_name(f"{name}.py"))
    return module


def load(path: str) -> Pipeline | Step:
    """The `pipeline` that a Python file defines."""
    module = load_module(path)
    pipeline = getattr(module, "pipeline", None)
    if not isinstance(pipeline, Pipeline | Step):
        raise InputError(
            f"{path} must define `pipeline`, as in: pipeline = hl.Pipeline([first, second]), or for existing "
            "code, pipeline = hl.observe(handle, steps=[first, second])."
        )
    if isinstance(pipeline, Pipeline) and not pipeline.description:
        pipeline.description = summary_of(module)
    return pipeline
