"""Tables inside records: a list under a key such as `cases`, and fields such as `outputs.answer`."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from harnesslab.data.values import fold, spelling
from harnesslab.files.rows import ABSENT, IsHeader, ParsedTable, from_records
from harnesslab.files.yaml_text import Located

_LIST_NAMES = {"cases", "test_cases", "tests", "examples", "samples", "data", "items", "records", "rows"}
_LIST_NAMES |= {"attempts", "results"}


def unwrapped(table: ParsedTable, is_header: IsHeader) -> ParsedTable:
    """If the file is one mapping that is no row itself, the list of records that it holds."""
    if len(table.rows) != 1 or is_header([name for name in table.columns if fold(name) != "id"]):
        return table
    lists = [
        cell
        for name, cell in zip(table.columns, table.rows[0], strict=True)
        if isinstance(cell, list) and cell and all(isinstance(record, dict) for record in cell)
        if fold(name) in _LIST_NAMES or (len(table.columns) == 1 and is_header(list(cell[0])))
    ]
    if len(lists) != 1:
        return table
    if isinstance(lists[0][0], Located):
        return from_records(table.name, ((record.line, record) for record in lists[0]))
    return from_records(table.name, enumerate(lists[0], start=1), "record")


def holder_of(path: str, columns: Sequence[str]) -> str | None:
    """The column that is `path`, or else the one in which it would be nested."""
    parts = path.split(".")
    holders = (spelling(".".join(parts[:count]), columns) for count in range(len(parts), 0, -1))
    return next(filter(None, holders), None)


def _taken(cell: Any, keys: Sequence[str]) -> tuple[Any, Any]:
    """The value under these keys, and the cell without it."""
    if not keys:
        return cell, ABSENT
    data = cell
    with suppress(ValueError, RecursionError):
        data = json.loads(cell) if isinstance(cell, str) else cell
    if not isinstance(data, dict) or (key := spelling(keys[0], data)) is None:
        return ABSENT, cell
    value, left = _taken(data[key], keys[1:])
    rest = {name: part for name, part in (data | {key: left}).items() if part is not ABSENT}
    return value, rest or ABSENT


def with_fields(table: ParsedTable, paths: Iterable[str]) -> ParsedTable:
    """Each nested field as a column. It leaves its holder, so that an answer is not also an input."""
    for path in paths:
        holder = holder_of(path, table.columns)
        if holder is None or fold(holder) == fold(path):
            continue
        index, keys = table.columns.index(holder), path.split(".")[holder.count(".") + 1 :]
        taken = [_taken(row[index], keys) for row in table.rows]
        if any(value is not ABSENT for value, _ in taken):
            rows: list[Sequence[Any]] = [
                (*row[:index], rest, *row[index + 1 :], value)
                for row, (value, rest) in zip(table.rows, taken, strict=True)
            ]
            table = replace(table, columns=[*table.columns, path], rows=rows, delimited=False)
    return table
