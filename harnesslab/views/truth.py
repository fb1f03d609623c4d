"""Sheets on how far the truth can be trusted: a golden set's health, and a judge's agreement."""

from collections.abc import Sequence

from harnesslab.analysis.steps.judges import Agreement
from harnesslab.golden.findings import Health, Kind
from harnesslab.views.numbers import listed, plural
from harnesslab.views.origins import source_of
from harnesslab.views.sheet import Cell, Sheet, clipped

SHOWN = 5
_KINDS: dict[Kind, tuple[str, str]] = {
    "conflict": ("The same input, different answers", "One of them is mislabelled."),
    "same id": ("The same id for different inputs", "Give each its own."),
    "duplicate": ("Duplicates", "They count as separate evidence, so ranges come out too narrow."),
    "empty": ("Empty answers", "Fill them in."),
    "lopsided": ("Lopsided answers", "Always giving that answer would score well."),
    "always fails": ("Wrong in every variant", "The case may be mislabelled."),
}


def of_health(result: Health) -> Sheet:
    rows: dict[str, list[Cell]] = {}
    for kind, (title, advice) in _KINDS.items():
        if found := [one for one in result.findings if one.kind == kind]:
            lines = [
                ": ".join(filter(None, (listed(one.cases), clipped(one.detail)))) for one in found[:SHOWN]
            ]
            more = [f"and {len(found) - SHOWN:,} more"] * (len(found) > SHOWN)
            rows[title] = ["\n".join(lines + more), advice]
    said = plural(len(result.findings), "finding") if rows else "nothing found"
    lead = f"{plural(result.cases, 'case')}: {said}."
    notes = ["Cases that every variant fails take the attempts of two or more."] * (result.variants < 2)
    return Sheet(lead, "", ["Finding", "Where", "Why it matters"], rows, notes, is_text=True)


def of_agreements(results: Sequence[Agreement]) -> Sheet:
    rows: dict[str, list[Cell]] = {
        one.data.name: [one.agrees, one.passes_wrong, one.fails_right] for one in results
    }
    columns = ["Step", "Judge and label agree", "Wrong, but passed", "Right, but failed"]
    notes = ["The shares are weighted to stand for all outputs, and the counts are those labelled."]
    return Sheet("", source_of(one.data for one in results), columns, rows, notes)
