"""Writing a file, and telling whether one has changed."""

import hashlib
from os import PathLike
from pathlib import Path

from harnesslab.errors import InputError


def write_file(path: str | PathLike[str], content: str | bytes) -> Path:
    """Write a file and its folders, or say why that cannot be done."""
    file = Path(path).expanduser()
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
    except OSError as error:
        raise InputError(f"{path}: cannot write the file: {error.strerror}.") from None
    return file


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
