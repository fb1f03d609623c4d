"""A table for a terminal, with its columns aligned."""

import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from harnesslab.views.formats import printable

WIDTH, NARROWEST, GAP = 110, 16, 2
Lines = Sequence[str]


def _widths(rows: Sequence[Sequence[Lines]]) -> list[int]:
    columns = zip_longest(*rows, fillvalue=())
    return [max((len(line) for cell in column for line in cell), default=0) + GAP for column in columns]


def fits(rows: Sequence[Sequence[Lines]]) -> bool:
    return sum(_widths(rows)) <= WIDTH


def aligned(rows: Sequence[Sequence[Lines]]) -> list[str]:
    """The first row has the headings. Where it would be too wide, its widest columns are wrapped."""
    from tabulate import tabulate

    widths = _widths(rows)
    caps = (
        cap for cap in range(WIDTH, NARROWEST, -1) if sum(min(width, cap + GAP) for width in widths) <= WIDTH
    )
    cap = next(caps, NARROWEST)

    def wrapped(cell: Lines) -> str:
        return "\n".join(
            part for line in cell for part in textwrap.wrap(printable(line), cap, break_on_hyphens=False)
        )

    headings, *body = ([wrapped(cell) for cell in row] for row in rows)
    return [line.rstrip() for line in tabulate(body, headings, disable_numparse=True).splitlines()]
