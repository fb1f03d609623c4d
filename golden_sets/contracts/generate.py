"""Writes cases.jsonl, of invented contracts built from their own answers, and template.docx."""

import json
import random
from pathlib import Path
from typing import Any

KINDS = {
    "services": ["{0} will clean the offices of {1}.", "{0} will advise {1} on its accounts."],
    "software": ["{0} lets {1} use its payroll program.", "{0} licenses its mapping software to {1}."],
    "goods": ["{0} will deliver steel pipes to {1}.", "{0} sells office chairs to {1}."],
}
CLAUSES = {
    "payment": ["Invoices are due within {} days.", "The customer must pay each bill in {} days."],
    "notice": [
        "Either party may end this agreement on {} days' notice.",
        "Termination takes {} days' notice.",
    ],
    "warranty": ["The supplier mends any defect for {} months.", "The warranty lasts for {} months."],
}
OTHER = ["This agreement is governed by Irish law.", "Both parties keep these terms secret."]
FIRMS = ["Alder Ltd", "Birchway plc", "Cobalt Works", "Dunmore & Co", "Elmstead Ltd", "Fernhill Group"]
# For each side and topic: a term that the playbook allows, one that it does not, and its limit.
TERMS = {
    "customer": {"payment": (60, 14, 30), "notice": (30, 120, 60), "warranty": (24, 3, 12)},
    "supplier": {"payment": (14, 90, 45), "notice": (120, 30, 90), "warranty": (3, 24, 6)},
}


def case(number: int) -> dict[str, Any]:
    rng = random.Random(f"contracts {number}")
    kind, side, days = rng.choice(list(KINDS)), rng.choice(list(TERMS)), rng.randint(10, 28)
    topics = [*rng.sample(list(CLAUSES), 2), "other"]
    rng.shuffle(topics)
    text, found, risks, redlines = [rng.choice(KINDS[kind]).format(*rng.sample(FIRMS, 2))], [], [], []
    for place, topic in enumerate(topics, start=1):
        if topic == "other":
            text.append(f"{place}. {rng.choice(OTHER)}")
            continue
        wording, is_risky = rng.choice(CLAUSES[topic]), rng.random() < 0.5
        clause = {"number": place, "topic": topic, "text": wording.format(TERMS[side][topic][is_risky])}
        text.append(f"{place}. {clause['text']}")
        found.append(clause)
        risks.append(clause | {"risky": is_risky})
        redlines.append(wording.format(TERMS[side][topic][2]) if is_risky else None)
    answers = {"side": side, "deadline": f"2027-03-{days}"}
    changes = {str(one["number"]): new for one, new in zip(found, redlines, strict=True) if new}
    return {
        "id": f"contract-{number:02}",
        "contract": "\n".join([*text, "Signed for both parties."]),
        "answers": answers | {"approve": "no"},
        "expected": {
            "text": text,
            "classify": {"kind": kind},
            "ask": answers,
            "playbook": f"{side}.md",
            "clauses": found,
            "risk": risks,
            "redline": redlines,
            "summary": {"kind": kind, **answers, "redlines": changes},
        },
    }


def generate() -> str:
    return "".join(json.dumps(case(number)) + "\n" for number in range(1, 31))


def write_template(path: Path) -> None:
    from docx import Document

    document = Document()
    document.core_properties.author = document.core_properties.comments = ""
    document.add_heading("Contract review", 0)
    for line in ("Kind of contract: {kind}", "Our side: {side}", "Answer by: {deadline}"):
        document.add_paragraph(line)
    document.add_heading("Changes to ask for", 1)
    table = document.add_table(1, 3, "Light List Accent 1")
    for cell, heading in zip(table.rows[0].cells, ("Clause", "It says", "It should say"), strict=True):
        cell.text = heading
    document.add_paragraph("A model drafted these changes. A lawyer should read them before they are sent.")
    document.save(str(path))


if __name__ == "__main__":
    Path(__file__).with_name("cases.jsonl").write_text(generate(), encoding="utf-8")
    write_template(Path(__file__).with_name("template.docx"))
