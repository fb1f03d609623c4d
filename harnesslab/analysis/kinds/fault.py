"""What is wrong with one attempt, as far as its row shows."""

import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from harnesslab.analysis.kinds.differences import differences, is_same
from harnesslab.analysis.kinds.wrapping import answer_in, is_unfinished, json_in, label_in, spelt_alike
from harnesslab.data.cases import ESCALATE
from harnesslab.data.parsing import structure
from harnesslab.data.values import as_text

Group = Literal["form", "cut off", "field", "label", "exception", "other"]
GROUPS: Mapping[Group, str] = {
    "form": "right apart from its form",
    "cut off": "cut off",
    "field": "a wrong field",
    "label": "one label taken for another",
    "exception": "an exception",
    "other": "wrong in another way",
}
ANSWER = "$"
"""In a cell of `fields`, the grade of the whole answer once it is taken out of its form."""
NOT_RECORDED, UNREADABLE = "wrong, with no answer to compare", "rejected by the schema"
RAISED = re.compile(r"^(?:[a-z ]+: )?([A-Z_]\w*):")
_PARSERS = ("JSONDecodeError", "ValidationError", "OutputParserException")
_STOPPED = {"handoff": "handed off without need", "budget": "over its budget"}
Grades = dict[str, bool | None]


class Seen(NamedTuple):
    """The cells of an attempt's row. `right` is 1, 0 or None."""

    right: float | None
    output: str | None
    expected: str | None
    fields: str | None
    rejected_by: str | None
    flaw: str | None
    raised: str | None

    @property
    def is_comparable(self) -> bool:
        return self.output is not None and self.expected not in (None, as_text(ESCALATE))

    @property
    def wanted(self) -> Any:
        """The expected answer as data."""
        text = (self.expected or "").strip()
        data = json_in(text) if text[:1] + text[-1:] in ("{}", "[]") else None
        return structure(text) if data is None else data

    @property
    def answer(self) -> str:
        return answer_in(self.output or "", self.wanted)

    @property
    def record(self) -> dict[str, Any]:
        return data if isinstance(data := json_in(self.output or ""), dict) else {}

    @property
    def stated(self) -> Grades:
        """The cell of `fields`, unless a log has something else under that name."""
        cell = structure(self.fields)
        if not isinstance(cell, dict) or not all(grade in (0, 1, None) for grade in cell.values()):
            return {}
        return {name: None if grade is None else bool(grade) for name, grade in cell.items()}

    def differing(self) -> set[str]:
        """The expected fields that the output lacks, or has another value for."""
        given, wanted = self.record, self.wanted if isinstance(self.wanted, dict) else {}
        return {name for name in wanted if name not in given or not is_same(given[name], wanted[name])}


class Fault(NamedTuple):
    group: Group
    kind: str

    @property
    def is_of_form(self) -> bool:
        """Whether the answer was right or could not be read, so that it says nothing against its input."""
        return self.group in ("form", "cut off") or self.kind.endswith((UNREADABLE, *_PARSERS))


def _is_only_form(seen: Seen, label: str | None) -> bool:
    graded, output, wanted = seen.stated.get(ANSWER), seen.output or "", seen.wanted
    if graded or not seen.is_comparable:
        return bool(graded)
    was_graded = not (seen.flaw or seen.rejected_by == "schema")
    if was_graded and is_same(structure(output), wanted):
        return False  # The grader has other reasons.
    if isinstance(wanted, dict | list):
        return graded is None and is_same(structure(seen.answer), wanted)
    if "\n" in wanted:
        return is_same(seen.answer, wanted)
    return spelt_alike(wanted) in map(spelt_alike, (output, seen.answer, label or ""))


def fault_of(seen: Seen, fields: Grades, labels: dict[str, str]) -> Fault:
    """Of a wrong attempt. An answer that can be read and is wrong counts as that, whatever its form."""
    if seen.rejected_by == "exception":
        return Fault("exception", f"exception: {seen.raised}" if seen.raised else GROUPS["exception"])
    if seen.rejected_by in _STOPPED:
        return Fault("other", _STOPPED[seen.rejected_by])
    if seen.expected == as_text(ESCALATE):
        return Fault("other", "should have gone to a person")
    output = seen.output or ""
    label = label_in(output, labels, is_whole=not seen.flaw) if labels and seen.expected else None
    if _is_only_form(seen, label):
        return Fault("form", GROUPS["form"])
    if label and (wanted := labels.get(spelt_alike(seen.expected or ""))) not in (None, label):
        return Fault("label", f"“{wanted}” taken for “{label}”")
    wrong = sorted(name for name, grade in fields.items() if grade is False)
    if wrong and (seen.record or (seen.output is None and not (seen.flaw or seen.rejected_by == "schema"))):
        return Fault("field", f"wrong field{'s' * (len(wrong) > 1)}: {', '.join(wrong)}")
    was_read = seen.rejected_by != "schema" and isinstance(structure(seen.answer), dict | list)
    is_json = isinstance(seen.wanted, dict | list) or seen.rejected_by == "schema"
    if (seen.flaw == "cut off" and not was_read) or (is_json and is_unfinished(output)):
        return Fault("cut off", GROUPS["cut off"])
    if seen.flaw not in (None, "cut off"):
        return Fault("other", f"the reply was {seen.flaw}")
    if seen.rejected_by == "schema":
        return Fault("other", UNREADABLE)
    if not seen.is_comparable:
        return Fault("other", NOT_RECORDED)
    if None in fields.values():
        return Fault("field", "wrong field: cannot tell which")
    if labels and not label:
        return Fault("other", "none of the expected labels")
    field, way = differences(seen.answer, seen.wanted)[0]
    if way == "extra field":
        return Fault("field", f"extra field: {field}")
    is_unlike = way == "another shape" and not fields
    return Fault("other", "wrong answer" if is_unlike or way == "another value" else f"wrong answer: {way}")
