"""The one reader of users' tables: CSV, TSV, JSON and JSON Lines files, and DataFrames."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from harnesslab.errors import InputError
from harnesslab.files.text import MAX_BYTES, MAX_DEPTH, read_text
from harnesslab.values import fold

TITLE_ROWS = 30

Source = str | PathLike[str] | pd.DataFrame
IsHeader = Callable[[Sequence[str]], bool]


class _Absent:
    def __repr__(self) -> str:
        return "ABSENT"


ABSENT: Any = _Absent()
"""The cell of a key that a JSON record lacks."""


@dataclass(frozen=True)
class Table:
    """Rows with their line numbers. Cells of delimited files are text, exactly as written."""

    name: str
    columns: list[str]
    rows: list[Sequence[Any]]
    lines: Sequence[int]
    unit: str = "line"
    delimited: bool = False

    def where(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"


def read_table(source: Source, is_header: IsHeader) -> Table:
    """Read a table. `is_header` knows the header row, which settles the separator and skips titles."""
    table = _from_frame(source) if isinstance(source, pd.DataFrame) else _from_file(Path(source), is_header)
    seen: set[str] = set()
    for column in table.columns:
        if fold(column) in seen:
            raise InputError(f"{table.name}: the header has the column {column!r} twice.")
        seen.add(fold(column))
    if not table.rows:
        raise InputError(f"{table.name} has no rows.")
    return table


def _from_frame(frame: pd.DataFrame) -> Table:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    cells = frame.astype(object).where(frame.notna(), None)
    columns = [str(name).removeprefix("\ufeff").strip() for name in frame.columns]
    return Table("The DataFrame", columns, cells.to_numpy().tolist(), range(1, len(frame) + 1), "row")


def _from_file(path: Path, is_header: IsHeader) -> Table:
    text = read_text(path)
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson"):
        raise InputError(f"{path}: cannot read this kind of file. Save it as .csv, .tsv, .json or .jsonl.")
    if "json" in suffix:
        return _from_json(str(path), text)
    return _from_delimited(str(path), text, is_header)


def _records(name: str, text: str, separator: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with the line on which it starts."""
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, strict=strict, skipinitialspace=True
    )
    line = 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line}: a quote is not closed, or text follows it ({error})."
        ) from None


def _find_header(name: str, text: str, is_header: IsHeader) -> tuple[str, int]:
    """The separator and the header's line. Without a known header, the widest row stands in for it."""
    start = text[:1_000_000]
    found = [
        (known, 0 if known else len(row), -line, len(row), separator)
        for separator in ",;\t|"
        for line, row in islice(_records(name, start, separator, strict=False), TITLE_ROWS)
        for known in [is_header([cell.strip() for cell in row])]
    ]
    if not found:
        raise InputError(f"{name} is empty.")
    *_, line, _, separator = max(found, key=lambda candidate: candidate[:4])
    return separator, -line


def _from_delimited(name: str, text: str, is_header: IsHeader) -> Table:
    csv.field_size_limit(max(MAX_BYTES, csv.field_size_limit()))
    text = re.sub(r'^"?sep=."?(?=[\r\n])', "", text)
    separator, header_line = _find_header(name, text, is_header)
    records = ((n, row) for n, row in _records(name, text, separator, strict=True) if n >= header_line)
    header = [cell.strip() for cell in next(records)[1]]
    named = [index for index, column in enumerate(header) if column]
    rows: list[Sequence[Any]] = []
    lines = []
    for line, row in records:
        if len(row) != len(header) and (len(row) <= named[-1] or any(map(str.strip, row[len(header) :]))):
            raise InputError(
                f"{name}, line {line}: the row has {len(row)} fields and the header has {len(header)}. "
                f"A cell that holds {separator!r} needs quotes around it."
            )
        if len(named) != len(row):
            # An unnamed first column is a spreadsheet's margin or the index that pandas writes.
            for index, cell in enumerate(row[: len(header)]):
                if not header[index] and cell.strip() and not (index == 0 and cell.isdecimal()):
                    raise InputError(f"{name}, line {line}: column {index + 1} has a value but no header.")
            row = [row[index] for index in named]
        rows.append(tuple(row))  # Smaller than a list, and no work for the garbage collector.
        lines.append(line)
    return Table(name, [header[index] for index in named], rows, lines, delimited=True)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {next(key for key in keys if keys.count(key) > 1)!r} is there twice")
    return record


def _require_shallow(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = (one.values() if isinstance(one, dict) else one for one in level)
        level = [part for parts in nested for part in parts if isinstance(part, dict | list)]
        if not level:
            return
    raise RecursionError


def _from_json(name: str, text: str) -> Table:
    """A JSON list of objects, or objects one after another."""
    decoder = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_constant=lambda _: None)
    in_list = text.lstrip().startswith("[")
    gap = re.compile(r"[\s,]*" if in_list else r"\s*")
    position = text.index("[") + 1 if in_list else 0
    end = len(text.rstrip().removesuffix("]")) if in_list else len(text)
    if in_list and not text.rstrip().endswith("]"):
        raise InputError(f"{name}: the list does not end with ]. The file may be cut short.")
    records, lines = [], []
    columns: dict[str, str] = {}
    line, counted = 1, 0
    while (space := gap.match(text, position)) and (position := space.end()) < end:
        line, counted = line + text.count("\n", counted, position), position
        try:
            record, position = decoder.raw_decode(text, position)
            if not isinstance(record, dict):
                raise ValueError("each record must be an object, in { }")
            _require_shallow(record)
            records.append(_unique_keys([(fold(key), value) for key, value in record.items()]))
        except json.JSONDecodeError as error:
            raise InputError(f"{name}, line {line}: this is not valid JSON ({error.msg}).") from None
        except RecursionError:
            raise InputError(f"{name}, line {line}: nested deeper than the limit of {MAX_DEPTH}.") from None
        except ValueError as error:
            raise InputError(f"{name}, line {line}: {error}.") from None
        for key in record:
            columns.setdefault(fold(key), key.strip())
        lines.append(line)
    rows: list[Sequence[Any]] = [[record.get(key, ABSENT) for key in columns] for record in records]
    return Table(name, list(columns.values()), rows, lines)
