"""A step's kinds of mistake and its fields, as tables."""

from collections import Counter

from harnesslab.analysis.kinds.fault import GROUPS
from harnesslab.analysis.kinds.mistakes import Mistakes
from harnesslab.views.formats import capitalised, listed, plural
from harnesslab.views.sheet import Cell, Sheet, clipped

KINDS_SHOWN, FIELDS_SHOWN = 6, 20


def summary(mistakes: Mistakes) -> str:
    counts = Counter[str]()
    for fault, episodes in mistakes.episodes.items():
        counts[fault.kind if fault.group == "other" else GROUPS[fault.group]] += len(episodes)
    kinds = listed((f"{kind} ({count:,})" for kind, count in counts.most_common()), KINDS_SHOWN)
    return f"Its {plural(mistakes.count, 'mistake')} by kind: {kinds}."


def on_form(mistakes: Mistakes, part: str) -> list[str]:
    if not (count := mistakes.by_group.get("form")):
        return []
    attempts = plural(count, "failed attempt")
    return [f"A right {part} in the wrong form counts as right here, as in {attempts}."]


def _on_logs(mistakes: Mistakes) -> list[str]:
    if "field" not in mistakes.by_group or any(row.stated for row in mistakes.first[0]):
        return []
    return ["The table has no grades by field, so the fields of wrong attempts were compared exactly."]


def _ends(text: str, most: int = 80) -> str:
    """A note, or the place of a cut, is at the end."""
    return text if len(text) <= 2 * most else f"{text[:most]} \u2026 {text[-most:]}"


def kinds_sheet(mistakes: Mistakes, *, case_text: bool = True) -> Sheet:
    """A kind may name a label or a field, so without `case_text` there are only the groups."""
    lead = f"{mistakes.step.name}: {plural(mistakes.count, 'wrong first attempt')}"
    columns, rows = ["Kind of mistake", "Of first attempts"], dict[str, list[Cell]]()
    if not case_text:
        rows = {capitalised(GROUPS[group]): [mistakes.of_kind("group", group)] for group in mistakes.by_group}
        return Sheet(lead, "", columns, rows, _on_logs(mistakes))
    for row in mistakes.frame.head(KINDS_SHOWN).to_dict("records"):
        texts = (_ends(row[name]) for name in ("case", "example", "expected"))
        rows[clipped(capitalised(row["kind"]))] = [mistakes.of_kind("kind", row["kind"]), *texts]
    rest, notes = mistakes.frame["count"][KINDS_SHOWN:], _on_logs(mistakes)
    if len(rest):
        notes.append(f"Not shown: {plural(rest.sum(), 'mistake')} of {plural(len(rest), 'kind')}.")
    return Sheet(lead, "", [*columns, "Such as", "Output", "Expected"], rows, notes, is_text=True)


def fields_shown(mistakes: Mistakes, *, case_text: bool) -> list[str]:
    """The commonest. A name that only some cases have may be their own text."""
    counts, step = mistakes.fields, mistakes.step
    least = 0 if case_text else max(0.9 * len(step), len(step) / len(step.sample) + 1)
    names = sorted(counts, key=lambda name: -counts[name])[:FIELDS_SHOWN]
    return [name for name in names if counts[name] >= least]


def fields_sheets(mistakes: Mistakes, *, case_text: bool) -> list[Sheet]:
    if not (names := fields_shown(mistakes, case_text=case_text)) or len(mistakes.fields) < 2:
        return []
    rows: dict[str, list[Cell]] = {clipped(name): [mistakes.of_field(name)] for name in names}
    notes = on_form(mistakes, "field")
    if rest := len(mistakes.fields) - len(names):
        notes.append(f"Not shown: {plural(rest, 'rarer field')}.")
    return [Sheet(f"{mistakes.step.name}: each field", "", ["Field", "Accuracy"], rows, notes)]
