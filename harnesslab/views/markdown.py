"""A sheet as Markdown."""

import re

from harnesslab.views.formats import printable
from harnesslab.views.sheet import Sheet, cell_text


def _escaped(text: str) -> str:
    """Text that Markdown shows as it is. A word joiner keeps a site from linking a mention or an address."""
    text = re.sub(r"([@#]|:(?=\S)|www(?=\.))", "\\1\u2060", printable(text))
    return re.sub(r"([\\`*_\[\]<>|~$&!#])", r"\\\1", text)


def markdown(heading: str, sheet: Sheet) -> str:
    rows = [sheet.columns, ["---"] * len(sheet.columns)]
    rows += [[name, *map(cell_text, cells)] for name, cells in sheet.rows.items()]
    parts = [
        f"### {heading}",
        "\n".join(f"| {' | '.join(map(_escaped, row))} |" for row in rows),
        *(f"> **{_escaped(gap)}**" for gap in sheet.gaps),
        "\n".join(f"- {_escaped(note)}" for note in [sheet.source, *sheet.notes]),
    ]
    return "\n\n".join(parts) + "\n"
