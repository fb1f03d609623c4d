"""The files that `harnesslab init` writes."""

import shutil
from pathlib import Path

from harnesslab.errors import InputError

_PACKAGE = Path(__file__).parents[1]
_PATTERNS = ("notebooks/*.ipynb", "notebooks/pipelines/*.py", "golden_sets/*/*.*", "golden_sets/*/*/*.md")
# Stores, reports and recordings of private data hold the text of their cases.
_IGNORED = ".harnesslab/\nreports/\n__pycache__/\n.ipynb_checkpoints/\n"


def write_starter(folder: Path) -> None:
    """Copy the notebooks, pipelines and golden sets into `folder`. Nothing is written if one is there."""
    in_wheel = _PACKAGE / "starter"
    source = in_wheel if in_wheel.is_dir() else _PACKAGE.parent
    names = [file.relative_to(source) for pattern in _PATTERNS for file in sorted(source.glob(pattern))]
    for name in names:
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists already, so nothing was written. Choose a new folder.")
    try:
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, folder / name)
        if not (folder / ".gitignore").exists():
            (folder / ".gitignore").write_text(_IGNORED, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{error.filename}: cannot write there: {error.strerror}.") from None
