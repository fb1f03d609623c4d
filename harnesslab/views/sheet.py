"""A conclusion over a small table. Most results show themselves as one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harnesslab.stats.estimate import Estimate
from harnesslab.views.numbers import full

CELL_SHOWN = 200
Cell = Estimate | str | None


@dataclass(frozen=True)
class Sheet:
    """`columns` starts with the heading of the rows' names. A cell of None was not measured.

    Unless it `is_text`, the lines after a cell's first are shown small.

    `gaps` are warnings that belong above the table, and `more` are further sheets below it.
    """

    lead: str
    source: str
    columns: Sequence[str]
    rows: Mapping[str, Sequence[Cell]]
    notes: Sequence[str] = ()
    gaps: Sequence[str] = ()
    more: Sequence["Sheet"] = ()
    is_text: bool = False

    def table(self) -> list[str]:
        def said(cells: Sequence[Cell]) -> str:
            texts = zip(
                self.columns[1:], (one if isinstance(one, str) else full(one) for one in cells), strict=True
            )
            return "; ".join(f"{name[0].lower()}{name[1:]} {text}" for name, text in texts if text)

        return [f"  {name.removesuffix('?')}: {said(cells)}" for name, cells in self.rows.items()]

    def lines(self) -> list[str]:
        own = [*filter(None, [self.lead, self.source]), *self.gaps, *self.table()]
        return (
            own
            + [f"- {note}" for note in self.notes]
            + [line for one in self.more for line in ("", *one.lines())]
        )


def clipped(text: object, most: int = CELL_SHOWN) -> str:
    """A table's text cell, which may be blank."""
    if not isinstance(text, str):
        return ""
    return text if len(text) <= most else f"{text[:most]}\u2026"
