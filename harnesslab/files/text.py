"""A user's file as bytes and as text."""

from pathlib import Path

from harnesslab.errors import InputError

MAX_BYTES = 1_000_000_000
MAX_DEPTH = 64


def read_bytes(path: Path, count: int = -1) -> bytes:
    """The whole file, or its first `count` bytes."""
    try:
        if path.expanduser().stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_BYTES / 1e9:g} GB.")
        with path.expanduser().open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise InputError(f"{path}: cannot read the file: {error.strerror}.") from None


def read_text(path: Path) -> str:
    from bs4 import UnicodeDammit

    data = read_bytes(path)
    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup if data else ""
    if not text or not text.strip():
        raise InputError(f"{path} is empty.")
    return text
