"""Accounts payable as one prompt, with no harness; and the same prompt told to check its work.

Each is held to the same answers as the five steps. No code checks it, but a reply that is not
valid JSON cannot be posted, so it goes to a person.
"""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

import harnesslab as hl
import invoices


class MatchedLine(invoices.Line):
    order: str


class Entry(BaseModel):
    lines: list[MatchedLine]
    category: str
    status: str
    note: str


def right_parts(output: Entry, expected: Mapping[str, Any]) -> dict[str, bool]:
    return {
        "extract": invoices.same_lines(invoices.Lines(lines=list(output.lines)), expected["extract"]),
        "match": [line.order for line in output.lines] == expected["match"],
        "code": output.category.capitalize() == expected["code"],
        "flag": output.status.lower() == expected["flag"],
        "note": invoices.states_the_facts(output.note, expected["note"]),
    }


INSTRUCTIONS = """Turn the invoice into a ledger entry in JSON.
lines: each item, its amount (the last number on its line) and its order number
category: one of {names}
status: what the closing remark is: routine, urgent, duplicate or bank change
note: the total, vendor, category and status, for the approver"""

SELF_CHECK = """
Check your work before you answer: the amounts add up to the total, every order is an open order, \
the category is on the list, the remark supports the status, and the note invents no number."""

EXAMPLE = f"""Open orders:
PO-5521: adhesive for wood
PO-7302: a ladder
PO-1180: claw hammer
Invoice:
{invoices.EXAMPLE_INVOICE}"""

EXAMPLE_ENTRY = {
    "lines": [
        {"item": "Hammer", "amount": 30.0, "order": "PO-1180"},
        {"item": "Wood glue", "amount": 8.5, "order": "PO-5521"},
    ],
    "category": "Repairs",
    "status": "routine",
    "note": "Please approve 38.50 to Acme Tools, booked to Repairs. Status: routine.",
}


def at_once(name: str, instructions: str) -> hl.Step:
    prompt = hl.Prompt(
        "Open orders:\n{orders}\nInvoice:\n{invoice}",
        system=instructions,
        examples=[(EXAMPLE, json.dumps(EXAMPLE_ENTRY, separators=(",", ":")))],
        fields={"names": lambda inputs: ", ".join(inputs["accounts"])},
        output=Entry,
        max_tokens=220,
    )
    return hl.Step(name, prompt, grade=lambda output, expected: all(right_parts(output, expected).values()))


one_prompt = at_once("one prompt", INSTRUCTIONS)
self_checking = at_once("self-checking prompt", INSTRUCTIONS + SELF_CHECK)
