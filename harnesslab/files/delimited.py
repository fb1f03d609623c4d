"""CSV and TSV files. Cells stay text, exactly as written."""

import csv
import io
import re
from itertools import islice

from harnesslab.errors import InputError
from harnesslab.files.rows import TITLE_ROWS, Grid, IsHeader, ParsedTable, from_grid
from harnesslab.files.text import MAX_BYTES


def _grid(name: str, text: str, separator: str, *, strict: bool) -> Grid:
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
    candidates = [
        (known, 0 if known else len(row), -line, len(row), separator)
        for separator in ",;\t|"
        for line, row in islice(_grid(name, start, separator, strict=False), TITLE_ROWS)
        for known in [is_header([cell.strip() for cell in row])]
    ]
    if not candidates:
        raise InputError(f"{name} is empty.")
    *_, line, _, separator = max(candidates, key=lambda candidate: candidate[:4])
    return separator, -line


def _not_ragged(name: str, grid: Grid, separator: str) -> Grid:
    """Only blank cells at the end of a row may be more or fewer than the header's."""
    line, header = next(grid)
    yield line, header
    needed = max(index for index, column in enumerate(header, 1) if column.strip())
    for line, row in grid:
        if len(row) != len(header) and (len(row) < needed or any(map(str.strip, row[len(header) :]))):
            raise InputError(
                f"{name}, line {line}: the row has {len(row)} fields and the header has {len(header)}. "
                f"A cell that holds {separator!r} needs quotes around it."
            )
        yield line, row


def read_delimited(name: str, text: str, is_header: IsHeader) -> ParsedTable:
    csv.field_size_limit(max(MAX_BYTES, csv.field_size_limit()))
    text = re.sub(r'^"?sep=."?(?=[\r\n])', "", text)
    separator, header_line = _find_header(name, text, is_header)
    grid = ((line, row) for line, row in _grid(name, text, separator, strict=True) if line >= header_line)
    return from_grid(name, _not_ragged(name, grid, separator))
