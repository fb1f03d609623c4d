"""Excel workbooks as tables of text.

openpyxl finds the sheets and knows the formats, but the cells are read here. Its own reader is
several times slower, damages text that holds `_x005F_`, and shows a formula that has no value, or
a merged cell, as a blank.
"""

import io
import re
import zlib
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from itertools import islice
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser, fromstring
from zipfile import BadZipFile, ZipFile

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils import column_index_from_string, get_column_letter, range_boundaries
from openpyxl.utils.datetime import from_ISO8601
from openpyxl.xml.constants import ARC_STYLE, SHARED_STRINGS, SHEET_MAIN_NS

from harnesslab.errors import InputError
from harnesslab.files.number_formats import Show, iso, shown_by
from harnesslab.files.rows import TITLE_ROWS, Grid, IsHeader, Table, from_grid
from harnesslab.files.text import MAX_BYTES

_ROWS, _VALUE, _FORMULA, _INLINE, _TEXT, _RUN, _MERGES, _MERGE = (
    f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("sheetData", "v", "f", "is", "t", "r", "mergeCells", "mergeCell")
)
_ESCAPES = re.compile(r"(?:_x[0-9A-Fa-f]{4}_)+")
_ASIAN_DATES = dict.fromkeys([*range(27, 37), *range(50, 59)], "yyyy-mm-dd")
_DAMAGE = (BadZipFile, zlib.error, EOFError, OSError, SyntaxError, RuntimeError)
_BAD_CONTENT = (LookupError, ValueError, TypeError, ArithmeticError, AttributeError)
_column = cache(column_index_from_string)


def _unescaped(text: str) -> str:
    """Characters that XML cannot hold are stored as UTF-16 units, such as `_x000D_`."""
    if "_x" not in text:
        return text
    return _ESCAPES.sub(
        lambda run: bytes.fromhex(re.sub("[_x]", "", run[0])).decode("utf-16-be", "surrogatepass"), text
    )


def _string(node: Element) -> str:
    """Plain text, or runs of styled text. Pronunciation guides are no part of it."""
    text = node.findtext(_TEXT) or ""
    if runs := node.findall(_RUN):
        return _unescaped(text) + "".join(map(_string, runs))
    return _unescaped(text)


class _Book:
    def __init__(self, data: bytes) -> None:
        reader = ExcelReader(io.BytesIO(data), read_only=True, keep_links=False)
        reader.read_manifest()
        reader.read_workbook()
        self.archive = reader.archive
        self.parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
        strings = reader.package.find(SHARED_STRINGS)  # type: ignore[no-untyped-call]
        nodes = self.children(strings.PartName[1:], "*") if strings else ()
        self.strings = list(map(_string, nodes))
        self.shows: dict[str, Show] = {
            str(style): shown_by(code, reader.wb.epoch) for style, code in enumerate(self._formats())
        }
        # Programs that cannot calculate store 0 for each formula, and ask Excel to work them out.
        settings = fromstring(self.archive.read(reader.parser.workbook_part_name)).find("{*}calcPr")
        self.is_uncalculated = settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")

    def _formats(self) -> list[str]:
        """The number format of each style."""
        if ARC_STYLE not in self.archive.namelist():
            return ["General"]
        styles = fromstring(self.archive.read(ARC_STYLE))
        codes = {**BUILTIN_FORMATS, **_ASIAN_DATES} | {
            int(one.attrib["numFmtId"]): one.attrib["formatCode"] for one in styles.iterfind("{*}numFmts/*")
        }
        used = [int(style.get("numFmtId", 0)) for style in styles.iterfind("{*}cellXfs/*")]
        return [codes.get(number, "General") for number in used or [0]]

    def children(self, part: str, *parents: str) -> Iterator[Element]:
        """The elements under these paths, a few at a time. `iterparse` would stop at every cell."""
        builder = TreeBuilder()
        top, parser = builder.start("top", {}), XMLParser(target=builder)
        with self.archive.open(part) as file:
            while chunk := file.read(4096):
                parser.feed(chunk)
                for parent in top.iterfind(parents[0]):
                    yield from parent[:-1]  # The last may be unfinished.
                    del parent[:-1]
        parser.close()
        for path in parents:
            yield from top.iterfind(f"{path}/*")

    def text(self, cell: Element) -> str:
        """Raises `ValueError` for a cell that has no value to read."""
        kind, stored = cell.get("t", "n"), cell.findtext(_VALUE)
        if cell.find(_FORMULA) is not None:
            is_stand_in = stored == "0" and self.is_uncalculated
            if is_stand_in or not (stored or (kind == "str" and stored == "") or kind == "inlineStr"):
                raise ValueError("is a formula with no saved value. Open the file in Excel and save it")
        if kind == "inlineStr":
            return "" if (inline := cell.find(_INLINE)) is None else _string(inline)
        if kind == "e":
            raise ValueError(f"holds the error {stored}. Mend it or clear it")
        if not stored:
            return ""
        if kind == "s":
            return self.strings[int(stored)]
        if kind == "n":
            return self.shows[cell.get("s", "0")](stored)
        if kind == "b":
            return "TRUE" if stored in ("1", "true") else "FALSE"
        if kind == "d":
            return iso(from_ISO8601(stored if ":" in stored else f"{stored}T00:00:00"))  # type: ignore[arg-type]
        return _unescaped(stored)


class _Sheet:
    def __init__(self, book: _Book, file: str, title: str) -> None:
        self.book, self.title, self.name = book, title, f"{file}, sheet {title!r}"
        self.merged: list[str] = []

    def grid(self, start: int | None = None) -> Grid:
        """The rows from `start` on. Without it, all rows, with unreadable cells as blanks."""
        line, text_of = 0, self.book.text
        for node in self.book.children(self.book.parts[self.title], f"*/{_ROWS}", f"*/{_MERGES}"):
            if node.tag == _MERGE:
                self.merged.append(node.attrib["ref"])
                continue
            line = int(node.get("r") or line + 1)
            if start and line < start:
                continue
            row: list[str] = []
            column = 0
            for cell in node:
                place = cell.get("r")
                column = _column(place.rstrip("0123456789")) if place else column + 1
                try:
                    text = text_of(cell)
                except (ValueError, OverflowError) as error:
                    if start:
                        place = f"{get_column_letter(column)}{line}"
                        raise InputError(f"{self.name}, row {line}: cell {place} {error}.") from None
                    continue
                if text and column == len(row) + 1:
                    row.append(text)
                elif text:
                    row += [""] * (column - len(row))
                    row[column - 1] = text
            if any(map(str.strip, row)):
                yield line, row

    def table(self, start: int, header: list[str]) -> Table:
        table = from_grid(self.name, self.grid(start), "row")
        lines = [start, *table.lines]
        for area in self.merged:
            left, top, right, bottom = (edge or 0 for edge in range_boundaries(area))
            for line in lines[bisect_left(lines, top) : bisect_left(lines, bottom + 1)]:
                covered = header[left if line == top else left - 1 : right]
                if any(map(str.strip, covered)) and line > start:
                    raise InputError(
                        f"{table.where(line)}: the cells {area} are merged. Unmerge them, and fill in each."
                    )
        return table


def _read(name: str, data: bytes, is_header: IsHeader) -> Table:
    with ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{name} unzips to more than the limit of {MAX_BYTES / 1e9:g} GB.")
    book = _Book(data)
    known, widest = [], []
    for title in book.parts:
        sheet = _Sheet(book, name, title)
        top = list(islice(sheet.grid(), TITLE_ROWS))
        headers = [(line, row) for line, row in top if is_header([cell.strip() for cell in row])]
        known += [(sheet, line, row) for line, row in headers[:1]]
        widest += [(sheet, line, row) for line, row in top]
    if len(known) > 1:
        titles = ", ".join(repr(sheet.title) for sheet, _, _ in known)
        raise InputError(f"{name}: the sheets {titles} each hold such a table. Keep one in the file.")
    if not widest:
        raise InputError(f"{name} is empty.")
    sheet, line, header = known[0] if known else max(widest, key=lambda one: sum(map(bool, one[2])))
    return sheet.table(line, header)


def read_workbook(name: str, data: bytes, is_header: IsHeader) -> Table:
    """The table on the one sheet that has the header. Without one, the widest row stands in for it."""
    try:
        return _read(name, data, is_header)
    except InputError:
        raise
    except (*_DAMAGE, *_BAD_CONTENT) as error:
        raise InputError(
            f"{name} is damaged, or is not an Excel workbook ({str(error)[:100]}). Save it again as .xlsx."
        ) from None
