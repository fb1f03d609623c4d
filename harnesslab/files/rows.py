"""A table, and the two shapes that files hold one in: a grid under a header, or records."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from harnesslab.data.values import fold
from harnesslab.errors import InputError

TITLE_ROWS = 30
MAX_CELLS = 100_000_000

IsHeader = Callable[[Sequence[str]], bool]
Grid = Iterator[tuple[int, list[str]]]
"""The rows that are not blank, each with its line number."""
ABSENT: Any = object()
"""The cell of a key that a record lacks."""


@dataclass(frozen=True)
class ParsedTable:
    """Rows with their line numbers. If `delimited`, as from a CSV file or a workbook, all cells are text."""

    name: str
    columns: list[str]
    rows: list[Sequence[Any]]
    lines: Sequence[int]
    unit: str = "line"
    delimited: bool = False
    note: str | None = None
    """What a result should say about how the file was read."""

    def where(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"


def require_distinct(where: str, columns: Iterable[str]) -> None:
    seen: set[str] = set()
    for column in columns:
        if fold(column) in seen:
            raise InputError(f"{where}: the header has the column {column!r} twice.")
        seen.add(fold(column))


def too_many_cells(name: str) -> InputError:
    return InputError(f"{name} is over the limit of {MAX_CELLS:,} cells, blank ones included.")


def from_grid(name: str, grid: Grid, unit: str = "line") -> ParsedTable:
    """The first row is the header. Columns without a name must be empty, and are left out."""
    line, header = next(grid)
    named = [index for index, column in enumerate(header) if column.strip()]
    columns = [header[index].strip() for index in named]
    require_distinct(f"{name}, {unit} {line}", columns)
    known, width = set(named), named[-1] + 1
    rows: list[Sequence[Any]] = []
    lines = []
    for line, row in grid:
        if not len(row) == len(named) == width:
            # An unnamed first column is a spreadsheet's margin or the index that pandas writes.
            for index, cell in enumerate(row):
                if index not in known and cell.strip() and not (index == 0 and cell.isdecimal()):
                    raise InputError(f"{name}, {unit} {line}: column {index + 1} has a value but no header.")
            if len(rows) * width > MAX_CELLS:
                raise too_many_cells(name)
            row = [row[index] if index < len(row) else "" for index in named]
        rows.append(tuple(row))  # Smaller than a list, and no work for the garbage collector.
        lines.append(line)
    return ParsedTable(name, columns, rows, lines, unit, delimited=True)


def from_records(name: str, records: Iterable[tuple[int, dict[str, Any]]], unit: str = "line") -> ParsedTable:
    """The columns are all the keys of all the records, in any order and letter case."""
    columns: dict[str, str] = {}
    layouts: dict[tuple[str, ...], tuple[str, ...]] = {}
    laid_out, lines = [], []
    for line, record in records:
        if (keys := tuple(record)) not in layouts:
            layouts[keys] = tuple(map(fold, keys))
            if len(set(layouts[keys])) < len(keys):
                twice = next(key for key in keys if layouts[keys].count(fold(key)) > 1)
                raise InputError(f"{name}, {unit} {line}: the key {fold(twice)!r} is there twice.")
            for key in keys:
                columns.setdefault(fold(key), key.strip())
        laid_out.append((layouts[keys], tuple(record.values())))
        lines.append(line)
    if len(laid_out) * len(columns) > MAX_CELLS:
        raise too_many_cells(name)
    order = tuple(columns)

    def in_order(keys: tuple[str, ...], values: tuple[Any, ...]) -> tuple[Any, ...]:
        record = dict(zip(keys, values, strict=True))
        return tuple(record.get(key, ABSENT) for key in order)

    rows: list[Sequence[Any]] = [row if keys == order else in_order(keys, row) for keys, row in laid_out]
    return ParsedTable(name, list(columns.values()), rows, lines, unit)
