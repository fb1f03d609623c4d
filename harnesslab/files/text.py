"""A user's file as bytes and as text."""

import gzip
import io
import zlib
from os import PathLike
from pathlib import Path

from harnesslab.data.disk import expanded
from harnesslab.errors import InputError

MAX_BYTES = 1_000_000_000
MAX_DEPTH = 64


def kind_of(path: Path) -> str:
    """A file's suffix in lower case, without any `.gz` after it."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path, count: int = -1) -> bytes:
    """The whole file, or its first `count` bytes. A `.gz` file is unzipped."""
    too_large = InputError(f"{path} is over the limit of {MAX_BYTES / 1e9:g} GB.")
    file = expanded(path)
    try:
        if file.stat().st_size > MAX_BYTES:
            raise too_large
        if file.suffix.lower() != ".gz":
            with file.open("rb") as plain:
                return plain.read(count)
        with gzip.open(file) as zipped:
            if count < 0 and zipped.seek(MAX_BYTES + 1) > MAX_BYTES:
                raise too_large
            zipped.rewind()
            return zipped.read(count)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is cut short, or is not a gzip file ({error}).") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read the file: {error.strerror}.") from None


def require_replaceable(path: str | PathLike[str], kind: str, mark: str) -> None:
    """Refuse to write over a file of another kind. One of this `kind` has the `mark` in its first line."""
    start = read_bytes(Path(path), 100_000) if expanded(path).is_file() else b""
    if start and mark.encode() not in start.partition(b"\n")[0]:
        raise InputError(f"{path} exists and is not {kind}, so it was not overwritten. Choose another name.")


def _is_mostly_utf8(data: bytes) -> bool:
    lines = data.decode(errors="replace").split("\n")
    damaged = sum("\ufffd" in line for line in lines)
    return sum(not line.isascii() for line in lines) > 2 * damaged


def decode(path: Path, encoding: str | None = None) -> tuple[str, str | None]:
    """The text, and a note that names its encoding if that was a guess."""
    import chardet

    data, note = read_bytes(path), None
    if encoding is None:
        # Lines of plain ASCII would outvote the others. UTF-16, with its NULs, cannot be cut into lines.
        telling = data if b"\0" in data else b"".join(line for line in io.BytesIO(data) if not line.isascii())
        guess = chardet.detect(
            telling,
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            max_bytes=len(data) + 1,
            prefer_superset=True,
            compat_names=False,
        )
        encoding = guess["encoding"] or "utf-8"
        if not encoding.startswith("utf") and _is_mostly_utf8(telling):
            encoding = "utf-8"  # To read a few stray bytes, any other would garble all the rest.
        if not (encoding.startswith("utf") or data.isascii()):
            note = (
                f"{path.name} is not UTF-8, and its encoding was guessed to be {encoding}. "
                "If its text looks garbled, name the right one with encoding=."
            )
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except (LookupError, TypeError):
        raise InputError(f"There is no encoding {encoding!r}. Use a name such as utf-8 or cp1251.") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{path}, line {line}: this is not {encoding} text. Name the file's encoding with encoding=."
        ) from None
    if not text or text.isspace():
        raise InputError(f"{path} is empty.")
    return text, note


def read_text(path: Path) -> str:
    return decode(path)[0]
