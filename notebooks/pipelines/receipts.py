"""Receipts: three steps read the line items, the total and the means of payment from a receipt's `text`.

It is written for the Indonesian receipts of CORD; golden_sets/receipts makes a golden set of them.
"""

import re
from collections.abc import Mapping
from typing import Any

import harnesslab as hl

Inputs = Mapping[str, Any]

EXAMPLE = """2 NASI BAKAR 15,000 30,000
1 ES JERUK 12,000
SUBTOTAL 42,000
TAX 4,200
TOTAL 46,200
CASH 50,000
CHANGE 3,800"""


def amounts(text: str) -> list[int]:
    """The numbers in a text, in rupiah. Both "." and "," mark thousands, and cents are dropped."""
    return [
        int(re.sub(r"\D", "", whole)) for whole in re.findall(r"(\d+(?:[.,]\d{3})*)(?:[.,]\d\d\b)?", text)
    ]


def amounts_beside(pattern: str, text: str) -> list[int]:
    return [n for line in text.splitlines() if re.search(pattern, line, re.IGNORECASE) for n in amounts(line)]


# 1. The price of each line item.


def read_prices(text: str) -> list[int]:
    lines = [amounts(line.rpartition("=")[2]) for line in text.splitlines() if "=" in line]
    if not lines or not all(lines):
        raise ValueError("write one line for each item, as NAME = PRICE.")
    return [numbers[-1] for numbers in lines]


def adds_up(output: list[int], inputs: Inputs) -> hl.Verdict:
    """The prices add up to a printed subtotal or total, give or take rounding."""
    totals = amounts_beside(r"total|ttl|jumlah|amount|due", inputs["text"])
    reason = f"the prices add up to {sum(output):,}, which is not the subtotal. List only the items bought."
    return hl.Verdict(any(abs(sum(output) - total) <= 2 for total in totals), reason)


def same_prices(output: list[int], expected: list[int]) -> bool:
    """The same prices in any order. Free items do not count."""
    return sorted(filter(None, output)) == sorted(filter(None, expected))


items = hl.Step(
    "items",
    hl.Prompt(
        "{text}",
        system=(
            "List the items bought on the receipt as NAME = PRICE. Leave out totals, tax, cash and change."
        ),
        examples=[(EXAMPLE, "NASI BAKAR = 30,000\nES JERUK = 12,000")],
        parse=read_prices,
        max_tokens=200,
    ),
    check=adds_up,
    grade=same_prices,
    retries=1,
)


# 2. The total to pay.


def read_total(text: str) -> int | str:
    if prices := amounts(text):
        return prices[-1]
    if "none" not in text.lower():
        raise ValueError("the answer holds no amount.")
    return "none"


def printed_as_total(output: int | str, inputs: Inputs) -> hl.Verdict:
    """The amount stands on a line that speaks of a total, and that is not the subtotal's."""
    totals = amounts_beside(r"^(?!.*sub).*(total|ttl|due|amount)", inputs["text"])
    if not totals:
        return hl.Verdict(output in ["none", *amounts(inputs["text"])], "that amount is not on the receipt.")
    return hl.Verdict(output in totals, "that is not the amount on the receipt's total line.")


total = hl.Step(
    "total",
    hl.Prompt(
        "{text}\n\nWhat is the total?",
        system="Answer with the receipt's final total only.",
        examples=[(f"{EXAMPLE}\n\nWhat is the total?", "46,200")],
        parse=read_total,
        max_tokens=30,
    ),
    check=printed_as_total,
    retries=1,
)


# 3. The means of payment.

EVIDENCE = {
    "cash": r"cash|tunai|bayar|pay|tender|change|kembali",
    "card": r"card|kartu|visa|master|debit|credit|edc|bca|mandiri|bni|bri",
    "wallet": r"go-?pay|ovo|dana|flazz|e-?money|qr",
    "none": r"",
}


def has_evidence(output: str, inputs: Inputs) -> hl.Verdict:
    """A means of payment needs a word on the receipt that supports it. A wrong "none" gets through."""
    if output not in EVIDENCE:
        return hl.Verdict(False, f"the answer must be one of: {', '.join(EVIDENCE)}.")
    supported = re.search(EVIDENCE[output], inputs["text"], re.IGNORECASE)
    return hl.Verdict(bool(supported), f"the receipt does not mention {output}.")


payment = hl.Step(
    "payment",
    hl.Prompt(
        "{text}\n\nPaid by cash, card, wallet or none?",
        system=(
            "Say how the receipt was paid, in one word.\n"
            "cash: it says CASH or TUNAI\n"
            "card: it says CARD, KARTU, VISA, DEBIT or BCA\n"
            "wallet: it says GOPAY or OVO\n"
            "none: it does not say"
        ),
        examples=[(f"{EXAMPLE}\n\nPaid by cash, card, wallet or none?", "cash")],
        parse=lambda text: text.lower().strip(" ."),
        max_tokens=20,
    ),
    check=has_evidence,
    grade=lambda output, expected: output in expected,
    retries=1,
)

pipeline = hl.Pipeline([items, total, payment])
