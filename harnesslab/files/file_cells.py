"""The cells of a golden set that name images and PDFs in its folder."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from harnesslab.data.cases import is_blank
from harnesslab.data.disk import expanded
from harnesslab.data.media import (
    MAX_BYTES,
    SUFFIX,
    FileCell,
    Key,
    Media,
    as_media,
    is_whole,
    leaves,
    replaced,
)
from harnesslab.data.values import list_in
from harnesslab.errors import InputError
from harnesslab.files.rows import ParsedTable
from harnesslab.files.table import TableSource

_SEPARATOR = re.compile(r"(\.\w{3,4})\s*[,;|\n]\s*")


def _looks_like_files(cell: str) -> bool:
    return bool(SUFFIX.search(cell[-40:].rstrip(" \t\r\n\"']")))


def _names_in(cell: str) -> list[str]:
    """One name, or several: as a list, or separated by commas, semicolons, bars or line breaks."""
    names = list_in(cell)
    if names is None:
        names = _SEPARATOR.sub(lambda end: f"{end[1]}\0" if SUFFIX.search(end[1]) else end[0], cell).split(
            "\0"
        )
    return [str(name).strip() for name in names]


class FileColumns:
    """The columns and nested fields in which most cells look like file names, and some file is there.

    A DataFrame's folder is the working directory.
    """

    def __init__(self, table: ParsedTable, columns: Sequence[str], source: TableSource) -> None:
        is_frame = isinstance(source, pd.DataFrame)
        self._folder = (Path() if isinstance(source, pd.DataFrame) else expanded(source).parent).resolve()
        self._place = "the working directory" if is_frame else f"the folder of {Path(table.name).name}"
        self._table, self._keys, self._checked = table, set[Key](), set[Path]()
        self.notes: list[str] = []
        for column in columns:
            self._add(column)

    def _texts(self, column: str) -> Iterator[tuple[Key, str]]:
        index, top = self._table.columns.index(column), (column,)
        for row in self._table.rows:
            if type(cell := row[index]) is str:
                yield top, cell
            else:
                yield from ((key, leaf) for key, leaf in leaves(cell, top) if isinstance(leaf, str))

    def _add(self, column: str) -> None:
        alike: dict[Key, list[str]] = defaultdict(list)
        for key, text in self._texts(column):
            if _looks_like_files(text):
                alike[key].append(text)
        filled = Counter(key for key, text in (self._texts(column) if alike else ()) if _has_names(text))
        for key, cells in alike.items():
            is_most = 2 * len(cells) >= filled[key]
            is_found = any(self._found(name) for cell in cells for name in _names_in(cell))
            name = ".".join(map(str, key))
            if is_most and is_found:
                self._keys.add(key)
            elif is_most:
                self.notes.append(
                    f"`{name}` was read as text and not as files, since none of those that it names is in "
                    f"{self._place}."
                )
            elif is_found:
                self.notes.append(
                    f"`{name}` was read as text and not as files, since most of its cells are no file names."
                )

    def _found(self, name: str) -> Path | None:
        """The file of that name, if it lies in the folder or below it once links are followed."""
        with suppress(OSError, ValueError):  # It is too long for a name, or has a character that none can.
            path = Path(os.path.realpath(self._folder / name.replace("\\", "/")))
            return path if path.is_relative_to(self._folder) and path.is_file() else None
        return None

    def _path(self, name: str) -> Path:
        if (path := self._found(name)) is None:
            raise ValueError(f"there is no file {name[:200]!r} in {self._place}, or below it.")
        is_checked = path in self._checked or path.suffix.lower() == ".svg" or not SUFFIX.search(name)
        # A function may use a file that is too large for a prompt.
        if not is_checked and path.stat().st_size <= MAX_BYTES and not is_whole(Media(path).read()):
            raise ValueError(f"{name!r} is damaged or cut off, or is no image or PDF.")
        self._checked.add(path)
        return path

    def resolved(self, inputs: dict[str, Any], line: int) -> dict[str, Any]:
        """A row's inputs with each name as a `FileCell`. A missing or damaged file is refused."""

        def as_files(key: Key, value: Any) -> Any:
            if key not in self._keys or not isinstance(value, str) or not _has_names(value):
                return value
            cell = FileCell(value)
            try:
                cell.paths = tuple(map(self._path, _names_in(value)))
            except ValueError as error:
                raise InputError(
                    f"{self._table.where(line)}: `{'.'.join(map(str, key))}` is a column of files, but "
                    f"{error} Correct the cell or the file, or leave the cell blank."
                ) from None
            return cell

        return dict(replaced(inputs, as_files)) if self._keys else inputs


def _has_names(cell: str) -> bool:
    """In a column of files, a cell may also be blank, an empty list, or a data URL."""
    return not (is_blank(cell) or cell.strip() == "[]" or (not isinstance(cell, FileCell) and as_media(cell)))
