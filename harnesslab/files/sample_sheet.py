"""What the workbooks share in which a person works through a random sample of tasks."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from harnesslab.data import cells
from harnesslab.data.disk import replacing
from harnesslab.data.values import fold
from harnesslab.errors import InputError
from harnesslab.files.rows import ABSENT, ParsedTable

Row = TypeVar("Row")
CELL = 4000
"""Longer texts go on in further columns. A cell holds 32,767 characters, and an escape takes 7."""
_FIRST_ROW = 3
_MOST_INLINE = 255
"""The characters that Excel allows in a drop-down list which is written out."""
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


@dataclass(frozen=True, kw_only=True)
class SheetLayout:
    """A line of instructions, a header, and the rows.

    Attributes
    ----------
    widths
        The columns that are shown, in order.
    long
        Those whose texts may be of any length.
    to_fill
        Those that the person fills in. The first is a drop-down list of the `choices`.
    frozen
        How many columns stay in view.
    """

    title: str
    instructions: str
    widths: Mapping[str, int]
    hidden: Sequence[str]
    long: Sequence[str]
    to_fill: Sequence[str]
    choices: Sequence[str]
    frozen: int = 0


def put(sheet: Any, row: int, column: int, value: str | int) -> Any:
    cell = sheet.cell(row, column)
    if isinstance(value, str):
        cell.value = _UNSAFE.sub(lambda unsafe: f"_x{ord(unsafe[0]):04X}_", value) or None
        cell.data_type, cell.number_format = "s" if value else "n", "@"  # Never a formula, also when typed.
    else:
        cell.value = int(value)
    return cell


def save(book: Any, path: Path) -> Path:
    with replacing(path) as draft:
        book.save(draft)
    return path


def _list_of(choices: Sequence[str], book: Any) -> str:
    """A drop-down's formula. Choices that cannot be written out in it go on a hidden sheet."""
    inline = ",".join(choices)
    if len(inline) <= _MOST_INLINE and not re.search(r"[^\w .-]|_x", "".join(choices)):
        return f'"{inline}"'
    sheet = book.create_sheet("Choices")
    sheet.sheet_state = "hidden"
    for row, choice in enumerate(choices, start=1):
        put(sheet, row, 1, choice)
    return f"Choices!$A$1:$A${len(choices)}"


def write_rows(path: Path, layout: SheetLayout, rows: Sequence[Mapping[str, Any]]) -> Path:
    """Write a new workbook. The columns `to_fill` are left blank."""
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font, PatternFill
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    if path.suffix.lower() != ".xlsx":
        raise InputError(f"{path}: a sample is a workbook, whose name ends in .xlsx.")
    if path.exists():
        raise InputError(f"{path} exists already, and may hold labels. Choose another name.")
    widths = layout.widths
    columns = [(name, 0) for name in (*widths, *layout.hidden)]
    for name in layout.long:
        columns += [(name, start) for start in range(CELL, max(len(row[name]) for row in rows), CELL)]
    book = Workbook()
    sheet: Any = book.active
    sheet.title, sheet.freeze_panes = layout.title, f"{get_column_letter(layout.frozen + 1)}{_FIRST_ROW}"
    put(sheet, 1, 1, layout.instructions).font = Font(italic=True)
    for column, (name, start) in enumerate(columns, start=1):
        head = put(sheet, 2, column, f"{name} {start // CELL + 1}" if start else name)
        head.font, size = Font(bold=True), sheet.column_dimensions[head.column_letter]
        size.width, size.hidden = widths.get(name, 10), name not in widths
        for line, row in enumerate(rows, start=_FIRST_ROW):
            value = "" if name in layout.to_fill else row[name]
            cell = put(sheet, line, column, value[start : start + CELL] if name in layout.long else value)
            cell.alignment = Alignment(wrap_text=name in widths, vertical="top")
            if name in layout.to_fill:
                cell.fill = PatternFill("solid", fgColor="FFF8E1")
    for line, row in enumerate(rows, start=_FIRST_ROW):
        lines = max(
            sum(len(text) // widths[name] + 1 for text in row[name].split("\n"))
            for name in layout.long
            if name in widths
        )
        sheet.row_dimensions[line].height = min(15 * lines + 20, 409)  # Excel's limit.
    letter = get_column_letter(list(widths).index(layout.to_fill[0]) + 1)
    area = f"{letter}{_FIRST_ROW}:{letter}{_FIRST_ROW + len(rows) - 1}"
    sheet.add_data_validation(DataValidation("list", _list_of(layout.choices, book), sqref=area))
    return save(book, path)


def read_rows(
    table: ParsedTable, made_by: str, columns: Sequence[str], parse: Callable[[dict[str, str], str], Row]
) -> dict[int, Row]:
    """The rows by their line. `parse` gets a row's texts and its place, and may raise a ValueError."""
    keys, rows = list(map(fold, table.columns)), {}
    for name in (name for name in columns if name not in keys):
        raise InputError(f"{table.name} is not a sample from {made_by}, or has lost its column {name!r}.")
    for line, row in zip(table.lines, table.rows, strict=True):
        texts = ["" if cell is None or cell is ABSENT else str(cell) for cell in row]
        try:
            rows[line] = parse(dict(zip(keys, texts, strict=True)), table.where(line))
        except ValueError as error:
            raise InputError(f"{table.where(line)}: {error}.") from None
    return rows


def count_in(row: Mapping[str, str], name: str) -> int:
    with suppress(ValueError):
        if (count := cells.as_whole(0)(row[name])) is not None:
            return count
    raise ValueError(f"{name} {row[name][:60]!r} is not a whole number. Put back what the sample had there")


def require_version(found: str, version: str) -> None:
    if found.strip().removesuffix(".0") != version:
        raise ValueError("this row is not of the sample, or needs a newer harnesslab")


def require_no_deleted(table: ParsedTable, tasks: Collection[int], last: int) -> None:
    """The tasks are numbered from 1."""
    if missing := next((task for task in range(1, last + 1) if task not in tasks), None):
        raise InputError(
            f"{table.name}: task {missing} was deleted, so the rest are no random sample. "
            "Put it back; it may stay unlabelled."
        )
