"""Excel workbooks as tables of text.

openpyxl reads the cells. It shows a merged cell, or a formula that has no saved value, as a blank, so
the sheet is searched for those.
"""

import io
import re
import warnings
import zlib
from bisect import bisect_left
from itertools import islice
from typing import Any
from xml.etree.ElementTree import fromstring, iterparse
from zipfile import BadZipFile, ZipFile

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import range_boundaries
from openpyxl.utils.datetime import from_excel
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from harnesslab.errors import InputError
from harnesslab.files.number_formats import shown
from harnesslab.files.rows import TITLE_ROWS, Grid, IsHeader, ParsedTable, from_grid
from harnesslab.files.text import MAX_BYTES

_ROW, _VALUE, _FORMULA, _MERGE = (f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("row", "v", "f", "mergeCell"))
_ESCAPES = re.compile(r"(?:_x[0-9A-Fa-f]{4}_)+")
_ASIAN_DATES = {*range(27, 37), *range(50, 59)}
"""Built-in number formats that openpyxl does not know."""
_DAMAGE = (BadZipFile, zlib.error, EOFError, OSError, SyntaxError, RuntimeError)
_BAD_CONTENT = (LookupError, ValueError, TypeError, ArithmeticError, AttributeError)


class _Reader(ExcelReader):
    """What `load_workbook` runs, except that its own `read_strings` deletes each `x005F_` in a text."""

    def read_strings(self) -> None:
        if part := self.package.find(SHARED_STRINGS):  # type: ignore[no-untyped-call]
            strings: Any = fromstring(self.archive.read(part.PartName[1:]))
            self.shared_strings = [text.content for text in map(Text.from_tree, strings) if text]


def _unescaped(text: str) -> str:
    """Characters that XML cannot hold are stored as UTF-16 units, such as `_x000D_`."""
    return _ESCAPES.sub(
        lambda run: bytes.fromhex(re.sub("[_x]", "", run[0])).decode("utf-16-be", "surrogatepass"), text
    )


def _text(cell: Any) -> str:
    if cell.value is None:
        return ""
    if isinstance(cell.value, str):
        return _unescaped(cell.value)
    if cell.data_type == "n" and cell.style_array.numFmtId in _ASIAN_DATES:
        return shown(from_excel(cell.value, cell.parent.parent.epoch), "")
    return shown(cell.value, cell.number_format)


def _grid(name: str, sheet: Any, start: int | None = None) -> Grid:
    """The rows from `start` on. Without it, all rows, with error cells as blanks."""
    sheet.reset_dimensions()  # Some programs save a size that is too small.
    for line, cells in enumerate(sheet.iter_rows(min_row=start), start or 1):
        for cell in cells:
            if start and cell.data_type == "e":
                raise InputError(
                    f"{name}, row {line}: cell {cell.coordinate} holds the error {cell.value}. "
                    "Correct it or clear it."
                )
        row = ["" if cell.data_type == "e" else _text(cell) for cell in cells]
        if any(map(str.strip, row)):
            yield line, row


def _merged_areas(name: str, reader: _Reader, title: str, start: int) -> list[str]:
    """A sheet's merged areas. Refuses a formula with no saved value, from row `start` on."""
    # Programs that cannot calculate store 0 for each formula, and ask Excel to work them out.
    settings = fromstring(reader.archive.read(reader.parser.workbook_part_name)).find("{*}calcPr")
    is_uncalculated = settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")
    part = next(link.target for sheet, link in reader.parser.find_sheets() if sheet.name == title)
    areas, line = [], 0
    for _, node in iterparse(reader.archive.open(part)):
        if node.tag == _MERGE:
            areas.append(node.attrib["ref"])
        elif node.tag == _ROW:
            line = int(node.get("r") or line + 1)
            for cell in node:
                kind, stored = cell.get("t"), cell.findtext(_VALUE)
                is_saved = stored or kind == "inlineStr" or (kind, stored) == ("str", "")
                is_missing = not is_saved or (stored == "0" and is_uncalculated)
                if is_missing and line >= start and cell.find(_FORMULA) is not None:
                    raise InputError(
                        f"{name}, row {line}: cell {cell.get('r', 'in it')} is a formula with no saved "
                        "value. Open the file in Excel and save it."
                    )
            node.clear()
    return areas


def _table(name: str, reader: _Reader, title: str, start: int, header: list[str]) -> ParsedTable:
    areas = _merged_areas(name, reader, title, start)
    table = from_grid(name, _grid(name, reader.wb[title], start), "row")
    for area in areas:
        left, top, right, bottom = (edge or 0 for edge in range_boundaries(area))
        for line in table.lines[bisect_left(table.lines, top) : bisect_left(table.lines, bottom + 1)]:
            if any(map(str.strip, header[left if line == top else left - 1 : right])):
                raise InputError(
                    f"{table.where(line)}: the cells {area} are merged. Unmerge them, and fill in each."
                )
    return table


def _read(name: str, data: bytes, is_header: IsHeader) -> ParsedTable:
    with ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{name} unzips to more than the limit of {MAX_BYTES / 1e9:g} GB.")
    reader = _Reader(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    reader.read()
    headers, top_rows = [], []
    for sheet in reader.wb.worksheets:
        rows = [(sheet.title, line, row) for line, row in islice(_grid(name, sheet), TITLE_ROWS)]
        headers += [(title, line, row) for title, line, row in rows if is_header(list(map(str.strip, row)))][
            :1
        ]
        top_rows += rows
    if len(headers) > 1:
        titles = ", ".join(repr(title) for title, _, _ in headers)
        raise InputError(f"{name}: the sheets {titles} each hold such a table. Keep one in the file.")
    if not top_rows:
        raise InputError(f"{name} is empty.")
    title, line, header = max(headers or top_rows, key=lambda candidate: sum(map(bool, candidate[2])))
    return _table(f"{name}, sheet {title!r}", reader, title, line, header)


def read_workbook(name: str, data: bytes, is_header: IsHeader) -> ParsedTable:
    """The table on the one sheet that has the header. Without one, the widest row stands in for it."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # Of the features that it would not save.
            return _read(name, data, is_header)
    except InputError:
        raise
    except (*_DAMAGE, *_BAD_CONTENT) as error:
        raise InputError(
            f"{name} is damaged, or is not an Excel workbook ({str(error)[:100]}). Save it again as .xlsx."
        ) from None
