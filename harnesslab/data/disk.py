"""Users' paths, writing a file, and telling whether one has changed."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile
from threading import get_ident

from harnesslab.errors import InputError


def expanded(path: str | PathLike[str]) -> Path:
    """The path with `~` as the home folder. `Path.expanduser` would raise for a name such as `~old.csv`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def _refusing(path: str | PathLike[str]) -> Iterator[Path]:
    try:
        yield expanded(path)
    except OSError as error:
        raise InputError(
            f"{path}: cannot write the file: {error.strerror}. Choose a place that can be written."
        ) from None


def require_writable(path: str | PathLike[str]) -> None:
    """Refuse a file that could not be written, or have a draft or a journal beside it. Nothing changes."""
    with _refusing(path) as file:
        # Opening and closing the file to try it would drop the locks that SQLite holds on it.
        if file.is_dir() or (file.exists() and not os.access(file, os.W_OK)):
            raise OSError(0, "it is a folder" if file.is_dir() else "it is read-only")
        TemporaryFile(dir=next(folder for folder in file.resolve().parents if folder.exists())).close()


@contextmanager
def writing(path: str | PathLike[str]) -> Iterator[Path]:
    """The file to write to, with its folders made. A failure to write it is refused with its cause."""
    with _refusing(path) as file:
        file.parent.mkdir(parents=True, exist_ok=True)
        yield file


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """A draft to write to, which takes the file's place and permissions only if all goes well."""
    if expanded(path).is_char_device() or expanded(path).is_fifo():  # Such as /dev/stdout.
        yield expanded(path)
        return
    require_writable(path)
    with writing(path) as named:
        file = named.resolve()
        draft = file.with_name(f".{os.getpid()}-{get_ident()}-{file.name}")
        try:
            yield draft
            if file.exists():
                shutil.copymode(file, draft)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)


def write_file(path: str | PathLike[str], content: str | bytes) -> Path:
    with writing(path) as file:
        file.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
    return file


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
