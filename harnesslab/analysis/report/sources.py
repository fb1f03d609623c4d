"""What was measured, and with what: enough to repeat it."""

import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from importlib.metadata import version

from harnesslab.analysis import wording
from harnesslab.analysis.report.subject import Entry, Section, Subject
from harnesslab.data.keys import redacted
from harnesslab.data.provenance import GoldenSet, Record, records_of
from harnesslab.views.sheet import clipped

UNKNOWN = "not recorded"


def _lines(texts: Iterable[object]) -> str:
    return "\n".join(dict.fromkeys(str(text) for text in texts if text is not None)) or UNKNOWN


def _golden(golden: GoldenSet, case_text: bool) -> str:
    name = f"{golden.name}: " if golden.name and case_text else ""
    file = f"\nfile SHA-256 {golden.sha256}" if golden.sha256 else ""
    return f"{name}{golden.cases:,} cases, content hash {golden.hash or UNKNOWN}{file}"


def _step(record: Record, case_text: bool) -> dict[str, str]:
    facts = {"Model": clipped(", ".join(record.models), 500)}
    if setup := record.setup:
        facts |= {"Policy": setup.policy, "Hashes": f"prompt {setup.prompt_hash}, policy {setup.policy_hash}"}
        if case_text:
            facts["Settings"] = "\n".join(clipped(json.dumps(settings), 500) for settings in setup.settings)
            facts["Prompt"] = setup.prompt or ""
    return {label: text for label, text in facts.items() if text}


def sources(subject: Subject) -> Iterator[Section]:
    task, validation, records = subject.task, subject.validation, list(subject.records.values())
    for other in (validation.predicted, validation.observed) if validation else ():
        records += records_of(other.attempts).values()
    setups, precision = [record.setup for record in records if record.setup], task.precision
    given = {
        name: value
        for name, value in subject.parameters.items()
        if subject.case_text or isinstance(value, int | float | None)
    }
    facts = {
        "Replies": wording.source(task),
        "Golden set": _lines(_golden(setup.golden, subject.case_text) for setup in setups),
        "Measured": _lines(f"{setup.date}, seed {setup.seed}, repeats {setup.repeats}" for setup in setups),
        "Parameters": "\n".join(redacted(f"{name} = {json.dumps(value)}") for name, value in given.items()),
        "Git commit": _lines(setup.commit for setup in setups),
        "Packages": _lines(", ".join(map(" ".join, setup.packages.items())) for setup in setups),
        "Ranges": f"{100 * precision.level:g}%, {precision.draws:,} draws, seed {precision.seed}",
        "Written": f"{datetime.now(UTC):%Y-%m-%d}, by harnesslab {version('harnesslab-reliability')}",
    }
    steps = [
        Entry(name, shown)
        for name, record in subject.records.items()
        if (shown := _step(record, subject.case_text))
    ]
    yield Section("Provenance", entries=[Entry("The run", {k: v for k, v in facts.items() if v}), *steps])
