"""A conclusion over a small table. Most results describe themselves as one."""

import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from harnesslab.views.formats import Estimated, counts, full, printable, span, value
from harnesslab.views.html import render
from harnesslab.views.text_table import aligned, fits

CELL_SHOWN = 200
Cell = Estimated | str | None


class Verbatim(str):
    """A line that is never wrapped."""


@dataclass(frozen=True)
class Sheet:
    """`columns` starts with the heading of the rows' names. A cell of None was not measured.

    Unless it `is_text`, the lines after a cell's first are shown small.

    `gaps` are warnings that belong above the table, and `more` are further sheets below it. `code` is shown
    as it is, to be copied.
    """

    lead: str
    source: str
    columns: Sequence[str]
    rows: Mapping[str, Sequence[Cell]]
    notes: Sequence[str] = ()
    gaps: Sequence[str] = ()
    more: Sequence["Sheet"] = ()
    is_text: bool = False
    code: str = ""

    def row_lines(self) -> list[str]:
        """An aligned table. A figure's range stands beside it if there is room, and else under it."""
        if not self.rows:
            return []
        rows = [self.columns, *([name, *cells] for name, cells in self.rows.items())]
        in_line = [
            [[cell_text(cell).replace("\n", " " if n else ", ")] for n, cell in enumerate(row)]
            for row in rows
        ]
        in_line[0] = [[re.sub("\n(.+)", r" (\1)", heading)] for heading in self.columns]
        table = in_line if fits(in_line) else [[stacked(cell).splitlines() for cell in row] for row in rows]
        return [Verbatim(f"  {line}") for line in aligned(table)]

    def lines(self) -> list[str]:
        lines = [*filter(None, [self.lead, self.source]), *self.gaps, *self.row_lines()]
        lines += map(Verbatim, self.code.splitlines())
        lines += [f"- {note}" for note in self.notes]
        return lines + [line for sheet in self.more for line in ("", *sheet.lines())]


def cell_text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else full(cell)


def stacked(cell: Cell) -> str:
    """A figure, with its range and its counts on lines of their own."""
    return cell if isinstance(cell, str) else "\n".join(filter(None, [value(cell), span(cell), counts(cell)]))


def clipped(text: object, most: int = CELL_SHOWN) -> str:
    """A table's text cell, which may be blank."""
    if not isinstance(text, str):
        return ""
    return text if len(text) <= most else f"{text[:most]}\u2026"


def page(lines: Iterable[str]) -> str:
    """For a terminal."""
    return "\n".join(
        printable(line)
        if isinstance(line, Verbatim)
        else textwrap.fill(printable(line), 100, subsequent_indent="  ", break_on_hyphens=False)
        for line in lines
    )


class Displayed:
    """A result that reads well in a notebook and in a terminal, once it can `describe` itself."""

    def describe(self) -> Sheet:
        raise NotImplementedError

    def lines(self) -> list[str]:
        return self.describe().lines()

    def _repr_html_(self) -> str:
        return render("sheet.html", sheet=self.describe())

    def __str__(self) -> str:
        return page(self.lines())

    def __repr__(self) -> str:
        return str(self)
