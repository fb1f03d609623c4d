"""The report as a Word file."""

import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

from harnesslab.analysis.report.flow import Drawing
from harnesslab.analysis.report.headline import Headline
from harnesslab.analysis.report.subject import Section, Subject
from harnesslab.errors import InputError
from harnesslab.views import charts, formats
from harnesslab.views.failures import Marked
from harnesslab.views.formats import OUTCOME_NAMES
from harnesslab.views.sheet import Cell, Sheet, stacked


def _clean(text: str) -> str:
    """Without the characters that XML cannot hold."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)


class _Writer:
    def __init__(self) -> None:
        try:
            import docx
        except ImportError:
            raise InputError("A Word report needs python-docx: pip install python-docx.") from None
        self.document: Any = docx.Document()
        self.document.core_properties.author = self.document.core_properties.comments = ""

    def say(self, text: str, style: str | None = None, *, bold: bool = False) -> None:
        if text:
            self.document.add_paragraph(style=style).add_run(_clean(text)).bold = bold or None

    def table(self, rows: Sequence[Sequence[Cell]]) -> None:
        table = self.document.add_table(0, len(rows[0]), "Light List Accent 1")
        for row in rows:
            for cell, value in zip(table.add_row().cells, row, strict=True):
                cell.text = _clean(stacked(value))
        self.document.add_paragraph()

    def facts(self, facts: Mapping[str, str | Marked]) -> None:
        for label, text in facts.items():
            paragraph = self.document.add_paragraph()
            paragraph.add_run(f"{label}: ").bold = True
            for piece, differs in [(text, False)] if isinstance(text, str) else text:
                paragraph.add_run(_clean(piece)).underline = differs or None

    def picture(self, chart: "charts.Chart") -> None:
        page = self.document.sections[0]
        width = page.page_width - page.left_margin - page.right_margin
        self.document.add_picture(io.BytesIO(chart.encoded("png")), width=width)

    def sheet(self, sheet: Sheet) -> None:
        for text in (sheet.lead, *sheet.gaps):
            self.say(text, bold=True)
        self.say(sheet.source)
        if sheet.rows:
            self.table([sheet.columns, *([name, *cells] for name, cells in sheet.rows.items())])
        self.say(sheet.code, "macro")
        for note in sheet.notes:
            self.say(note, "List Bullet")


def word(subject: Subject, headline: Headline, sections: Sequence[Section]) -> bytes:
    task, volume, out = subject.task, subject.volume, _Writer()
    out.say(subject.title, "Title")
    out.say(subject.description)
    for decision in headline.decisions:
        out.say(decision, bold=True)
    out.say(headline.lead, "Heading 1")
    out.say(headline.source)
    out.say(" ".join(headline.gaps), bold=True)
    cards = []
    for low, value, high in formats.tallies(task, volume).values():
        cards.append((value or "?") + ("" if low == high else f"\ncould be {low} to {high}"))
    out.table([list(map(str.capitalize, OUTCOME_NAMES.values())), cards])
    if headline.standing:
        out.say(headline.standing.text, bold=True)
    out.facts(headline.answers)
    for section in sections:
        out.say(section.title, "Heading 1")
        out.say(section.intro)
        if section.has_flow:
            out.sheet(Drawing(subject).table())
        if section.has_flow and any(step.accuracy for step in task.steps):
            out.picture(task.plot(volume))
        for sheet in section.sheets:
            out.sheet(sheet)
        for title, points in section.points.items():
            out.say(title, "Heading 2")
            for point in points:
                out.say(point, "List Bullet")
        for title, facts, lead in section.entries:
            out.say(title, "Heading 2")
            out.say(lead)
            out.facts(facts)
    out.document.save(file := io.BytesIO())
    return file.getvalue()
