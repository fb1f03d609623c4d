"""Accounts payable: five model steps turn an invoice into a ledger entry and a note for its approver.

Inputs: `vendor`, the `invoice` text, the vendor's open `orders`, and the chart of `accounts`.
The prompts are written for a very small model: short, with worked examples.
"""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

import harnesslab as hl

Inputs = Mapping[str, Any]


class Line(BaseModel):
    item: str
    amount: float


class Lines(BaseModel):
    lines: list[Line]


def total(inputs: Inputs) -> str:
    return f"{sum(line.amount for line in inputs['extract'].lines):.2f}"


def first_line(text: str) -> str:
    return text.partition("\n")[0].strip().rstrip(".")


# 1. Extract the line items.


def adds_up(output: Lines, inputs: Inputs) -> hl.Verdict:
    printed = re.findall(r"(?im)^total\D*([\d,]+\.\d\d)", inputs["invoice"])
    if not printed:
        return hl.Verdict(False, "the invoice shows no total", fatal=True)
    total, wanted = sum(line.amount for line in output.lines), float(printed[-1].replace(",", ""))
    return hl.Verdict(abs(total - wanted) < 0.005, f"the amounts add up to {total:.2f}, not to {wanted:.2f}.")


def same_lines(output: Lines, expected: Mapping[str, Any]) -> bool:
    """The same amounts in order, each with its item's name. A quantity beside the name does no harm."""
    wanted = Lines.model_validate(expected).lines
    return len(output.lines) == len(wanted) and all(
        line.amount == other.amount and other.item.lower() in line.item.lower()
        for line, other in zip(output.lines, wanted, strict=True)
    )


EXAMPLE_INVOICE = """Acme Tools | Invoice 20417 | 2026-03-02
Order ref: PO-1180, PO-5521
Item | Qty | Unit | Amount
Hammer | 2 | 15.00 | 30.00
Wood glue | 1 | 8.50 | 8.50
TOTAL | 38.50
Thank you."""
EXAMPLE_LINES = {"lines": [{"item": "Hammer", "amount": 30.0}, {"item": "Wood glue", "amount": 8.5}]}

extract = hl.Step(
    "extract",
    hl.Prompt(
        "{invoice}",
        system="List the items on the invoice as JSON. The amount is the last number on the item's line.",
        examples=[(EXAMPLE_INVOICE, EXAMPLE_LINES)],
        output=Lines,
        max_tokens=100,
    ),
    description="Reads the line items and their amounts.",
    check=adds_up,
    grade=same_lines,
    retries=1,
)


# 2. Match each line to a purchase order, in a call of its own.


def order_number(text: str) -> str:
    if not (match := re.search(r"PO-\d+", text)):
        raise ValueError("the answer holds no order number.")
    return match[0]


def known_orders(output: list[str], inputs: Inputs) -> hl.Verdict:
    unknown = [number for number in output if f"{number}:" not in inputs["orders"]]
    return hl.Verdict(not unknown, f"{', '.join(unknown)} is not an open order.")


match = hl.Step(
    "match",
    hl.Prompt(
        "Orders:\n{orders}\nThe invoice cites {cited}.\nWhich order is for: {name}?",
        system="Answer with one order number.",
        examples=[
            (
                "Orders:\nPO-5521: adhesive for wood\nPO-7302: a ladder\nPO-1180: claw hammer\n"
                "The invoice cites PO-1180, PO-5521.\nWhich order is for: Hammer?",
                "PO-1180",
            )
        ],
        fields={
            "name": lambda inputs: inputs["item"].item,
            "cited": lambda inputs: ", ".join(re.findall(r"PO-\d+", inputs["invoice"])),
        },
        parse=order_number,
        max_tokens=30,
    ),
    description="Finds the purchase order for each line.",
    each="extract.lines",
    check=known_orders,
    retries=1,
)


# 3. Code the invoice to a ledger account. The check is weak: a listed account can be the wrong one.

code = hl.Step(
    "code",
    hl.Prompt(
        'Which category fits "{bought}": {names}?',
        system="Answer with the category only.",
        examples=[
            (
                'Which category fits "Bus fare": '
                "Office supplies, Software, Travel, Repairs, Marketing, Catering?",
                "Travel",
            )
        ],
        fields={
            "bought": lambda inputs: ", ".join(line.item for line in inputs["extract"].lines),
            "names": lambda inputs: ", ".join(inputs["accounts"]),
        },
        parse=lambda text: first_line(text).capitalize(),
        max_tokens=20,
    ),
    description="Chooses the ledger account.",
    check=hl.checks.one_of("accounts"),
    retries=1,
)


# 4. Flag an anomaly in the invoice's closing remark.

EVIDENCE = {
    "bank change": r"\bbanks?\b|account\b|iban",
    "duplicate": r"copy|duplicate|again|second|already",
    "urgent": r"urgent|today|immediate|hour|now",
    "routine": r"",
}


def remark(inputs: Inputs) -> str:
    return str(inputs["invoice"].splitlines()[-1])


def has_evidence(output: str, inputs: Inputs) -> hl.Verdict:
    """A flag needs a word in the remark that supports it. A missed anomaly gets through."""
    if output not in EVIDENCE:
        return hl.Verdict(False, f"the label must be one of: {', '.join(EVIDENCE)}.")
    supported = re.search(EVIDENCE[output], remark(inputs), re.IGNORECASE)
    return hl.Verdict(bool(supported), f"nothing in the remark says '{output}'.")


QUESTION = 'Remark: "{remark}"\nIs this remark routine, urgent, about a duplicate, or about a bank change?'

flag = hl.Step(
    "flag",
    hl.Prompt(
        QUESTION,
        system="Answer with one label: routine, urgent, duplicate or bank change.",
        examples=[
            (QUESTION.format(remark="We sent you this invoice before."), "duplicate"),
            (QUESTION.format(remark="Please pay by the end of next month."), "routine"),
        ],
        fields={"remark": remark},
        parse=lambda text: first_line(text).lower(),
        max_tokens=20,
    ),
    description="Flags an urgent invoice, a duplicate or a change of bank.",
    check=has_evidence,
    retries=1,
)


# 5. Write the note for the approver.


def states_the_facts(output: str, expected: Mapping[str, Any]) -> bool:
    """It names the vendor, the total, the account and any flag, and has no other figure or flag."""
    text = output.lower()
    flags = {name for name in EVIDENCE if name in text} - {"routine"}
    return (
        expected["vendor"].lower() in text
        and expected["account"].lower() in text
        and hl.checks.figures(output).keys() == hl.checks.figures(expected["total"]).keys()
        and flags == {expected["flag"]} - {"routine"}
    )


note = hl.Step(
    "note",
    hl.Prompt(
        "Vendor: {vendor}\nTotal: {total}\nAccount: {code}\nStatus: {flag}",
        system="Write a short note for the person who approves this invoice. Use every fact.",
        examples=[
            (
                "Vendor: Acme Tools\nTotal: 38.50\nAccount: Repairs\nStatus: urgent",
                "Please approve 38.50 to Acme Tools, booked to Repairs. Status: urgent.",
            )
        ],
        fields={"total": total},
        max_tokens=60,
    ),
    description="Writes the note for the approver.",
    check=hl.checks.figures_from(total, "extract", "match"),
    grade=states_the_facts,
    retries=1,
)

# The ledger entry holds the output of every step, so each of them has to be right.
steps = [extract, match, code, flag, note]
pipeline = hl.Pipeline(steps, results=[step.name for step in steps])
