"""What was measured, and with what: enough to repeat it."""

import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from importlib.metadata import version

from harnesslab.analysis.report.subject import Section, Subject
from harnesslab.data.keys import redacted
from harnesslab.data.provenance import GoldenSet, Record, records_of
from harnesslab.views import origins
from harnesslab.views.sheet import clipped

UNKNOWN = "not recorded"


def _lines(texts: Iterable[object]) -> str:
    return "\n".join(dict.fromkeys(str(text) for text in texts if text is not None)) or UNKNOWN


def _golden(one: GoldenSet, case_text: bool) -> str:
    name = f"{one.name}: " if one.name and case_text else ""
    file = f"\nfile SHA-256 {one.sha256}" if one.sha256 else ""
    return f"{name}{one.cases:,} cases, content hash {one.hash or UNKNOWN}{file}"


def _step(record: Record, case_text: bool) -> dict[str, str]:
    found = {"Model": clipped(", ".join(record.models), 500)}
    if setup := record.setup:
        found["Settings"] = "\n".join(clipped(json.dumps(one), 500) for one in setup.settings) * case_text
        found["Policy"] = setup.policy
        found["Hashes"] = f"prompt {setup.prompt_hash}, policy {setup.policy_hash}"
        found["Prompt"] = (setup.prompt or "") * case_text
    return {label: text for label, text in found.items() if text}


def sources(subject: Subject) -> Iterator[Section]:
    task, validation = subject.task, subject.validation
    others = [validation.predicted, validation.observed] if validation else []
    records = [
        *subject.records.values(),
        *(one for own in others for one in records_of(own.attempts).values()),
    ]
    setups, precision = [one.setup for one in records if one.setup], task.chain.precision
    given = {
        name: value
        for name, value in subject.parameters.items()
        if subject.case_text or isinstance(value, int | float | None)
    }
    facts = {
        "Replies": origins.source(task),
        "Golden set": _lines(_golden(one.golden, subject.case_text) for one in setups),
        "Measured": _lines(f"{one.date}, seed {one.seed}, repeats {one.repeats}" for one in setups),
        "Parameters": "\n".join(redacted(f"{name} = {json.dumps(value)}") for name, value in given.items()),
        "Git commit": _lines(one.commit for one in setups),
        "Packages": _lines(", ".join(map(" ".join, one.packages.items())) for one in setups),
        "Ranges": f"{100 * precision.level:g}%, {precision.draws:,} draws, seed {precision.seed}",
        "Written": f"{datetime.now(UTC):%Y-%m-%d}, by harnesslab {version('harnesslab-reliability')}",
    }
    steps = [
        (name, own) for name, record in subject.records.items() if (own := _step(record, subject.case_text))
    ]
    yield Section("Provenance", entries=[("The run", {k: v for k, v in facts.items() if v}), *steps])
