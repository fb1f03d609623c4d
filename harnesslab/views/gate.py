"""A gate's result, for a terminal and for a pull request."""

import re

from harnesslab.analysis.compare.gate import Bar, Gate
from harnesslab.data.provenance import changes, records_of
from harnesslab.views import comparison, origins, sentences
from harnesslab.views.numbers import full, listed, plural
from harnesslab.views.sheet import Cell, Sheet
from harnesslab.views.text import printable

_LEADS = {"met": "Passed", "missed": "Failed", "undecided": "Cannot tell yet"}


def _bar(bar: Bar) -> str:
    is_floor, size = bar.outcome == "correct", f"{abs(100 * bar.limit):g}"
    if bar.is_change:
        return f"no clear {'fall' if is_floor else 'rise'}, and at most {size} points"
    return f"at {'least' if is_floor else 'most'} {size}%"


def of_gate(result: Gate, *, case_text: bool = True) -> Sheet:
    rows: dict[str, list[Cell]] = {
        f"{'change in ' * bar.is_change}{sentences.OUTCOMES[bar.outcome]}".capitalize(): [
            bar.estimate,
            _bar(bar),
            f"{sentences.MARKS[bar.status]} {bar.status}",
        ]
        for bar in result.bars
    }
    task, change, notes = result.task, result.change, []
    gaps, source = sentences.gaps(task), f"{origins.source(task)} {sentences.basis(task)}"
    if change:
        gaps += sentences.named_gaps({"Baseline": change.before}) + comparison.unmatched(change, case_text)
        notes += [f"Baseline: {origins.source(change.before)} {comparison.how(change)}".strip()]
        notes += [sentences.changed(changes(records_of(change.before.attempts), records_of(task.attempts)))]
        moved = {"Broken": change.broken["case"], "Fixed": change.fixed["case"]}
        for kind, ids in moved.items():
            if len(ids):
                named = f": {listed(ids)}" if case_text else ""
                notes.append(f"{kind}: {plural(len(ids), 'case')}{named}.")
    if result.stale:
        gaps.append(
            f"{plural(result.stale, 'attempt')} reused replies that were over a day old, and the model may "
            "have changed since. Measure with fresh=True, or accept them with allow_stale=True or "
            "--allow-stale."
        )
    elif result.status == "undecided":
        notes.append("A range lies on both sides of its bar. More graded cases would narrow it.")
    lead = f"{_LEADS[result.status]}."
    return Sheet(lead, source, ["Outcome", "Measured", "Bar", "Result"], rows, [*filter(None, notes)], gaps)


def _escaped(text: str) -> str:
    """Text that Markdown shows as it is. A word joiner keeps a site from linking a mention or an address."""
    text = re.sub(r"([@#]|:(?=\S)|www(?=\.))", "\\1\u2060", printable(text))
    return re.sub(r"([\\`*_\[\]<>|~$&!#])", r"\\\1", text)


def markdown(result: Gate, *, case_text: bool = True) -> str:
    sheet = of_gate(result, case_text=case_text)
    rows = [
        list(sheet.columns),
        ["---"] * len(sheet.columns),
        *(
            [name, *(one if isinstance(one, str) else full(one) for one in own)]
            for name, own in sheet.rows.items()
        ),
    ]
    parts = [
        f"### {sentences.MARKS[result.status]} Reliability: {_LEADS[result.status].lower()}",
        "\n".join(f"| {' | '.join(map(_escaped, row))} |" for row in rows),
        *(f"> **{_escaped(gap)}**" for gap in sheet.gaps),
        "\n".join(f"- {_escaped(note)}" for note in [sheet.source, *sheet.notes]),
    ]
    return "\n\n".join(parts) + "\n"
