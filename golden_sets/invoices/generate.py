"""Writes the invoice golden sets. Every answer is known because the invoice is made from it.

Run it with `python generate.py`; the seeds are fixed, so the files come out the same.
"""

import json
import random
from pathlib import Path
from typing import Any

SETS = {"tuning": (100, 1), "cases": (100, 2), "holdout": (60, 3)}  # name: (invoices, seed)

# For each account: its vendors, and its goods as (on the invoice, on the order, typical price).
CHART: dict[str, tuple[list[str], list[tuple[str, str, int]]]] = {
    "Office supplies": (
        ["Northgate Stationers", "Paperline", "Quill & Binder"],
        [
            ("Copy paper", "paper for the copier", 45),
            ("Toner cartridge", "printer toner", 90),
            ("Ballpoint pens", "pens, blue and black", 18),
            ("Envelopes", "mailing envelopes", 25),
            ("Ring binders", "binders for the archive", 35),
            ("Sticky notes", "self-adhesive memo pads", 12),
        ],
    ),
    "Software": (
        ["Brightloop Systems", "Cobalt Cloud", "Tandem Apps"],
        [
            ("Antivirus licence", "antivirus renewal", 240),
            ("CRM subscription", "CRM seats for sales", 600),
            ("Cloud backup plan", "online backup", 150),
            ("Payroll app licence", "payroll program", 420),
            ("Video call licence", "online meeting tool", 130),
        ],
    ),
    "Travel": (
        ["Meridian Voyages", "Harbour Trips", "Skyway Booking"],
        [
            ("Flight to Lisbon", "air fare, Lisbon", 380),
            ("Hotel stay", "hotel room for the trade fair", 290),
            ("Train tickets", "rail travel", 110),
            ("Airport taxi", "taxi transfer", 55),
            ("Car rental", "hire car", 210),
        ],
    ),
    "Repairs": (
        ["Fixwell Services", "Oakridge Trades", "Brassvalve"],
        [
            ("Boiler repair", "fix the heating boiler", 480),
            ("Roof patching", "mend the leaking roof", 950),
            ("Lift servicing", "elevator maintenance", 700),
            ("Door lock replacement", "new lock, back door", 140),
            ("Drain unblocking", "clear the kitchen drain", 160),
        ],
    ),
    "Marketing": (
        ["Loudbird Media", "Pinwheel Creative", "Marquee Works"],
        [
            ("Radio advert", "advertising spot on radio", 1200),
            ("Printed flyers", "promotional leaflets", 260),
            ("Logo design", "new company logo", 850),
            ("Billboard rental", "roadside billboard", 1500),
            ("Social media ads", "social media campaign", 500),
        ],
    ),
    "Catering": (
        ["Greenfork Kitchen", "Daily Crumb", "Saffron Table"],
        [
            ("Sandwich platters", "sandwiches for the workshop", 120),
            ("Coffee beans", "coffee for the kitchen", 60),
            ("Fruit baskets", "weekly fresh fruit", 40),
            ("Buffet lunch", "lunch for the board meeting", 340),
            ("Birthday cake", "cake for the staff party", 50),
        ],
    ),
}
REMARKS = {
    "routine": [
        "Thank you for your business.",
        "Payment is due within 30 days.",
        "Please quote the invoice number when you pay.",
        "Questions? Call our accounts team.",
        "Our office is closed on public holidays.",
        "Our bank details are the same as before.",
        "We have moved to a new office on Mill Street.",
        "Keep a copy for your records.",
        "A 2% discount applies if you pay within 10 days.",
        "Goods remain ours until they are paid for.",
    ],
    "bank change": [
        "We have changed banks. Please pay to our new account.",
        "Note our updated bank details below.",
        "Our old account is closed, so use the new IBAN.",
        "From this month, send payments to a different account.",
    ],
    "duplicate": [
        "This is a copy of an invoice sent earlier.",
        "Duplicate: ignore if already paid.",
        "Second mailing of the same invoice.",
        "We are sending this again in case the first one was lost.",
    ],
    "urgent": [
        "Pay today or we will stop all deliveries.",
        "URGENT: wire the money within the hour.",
        "Immediate payment required to avoid legal action.",
        "The director needs this settled before noon today.",
    ],
}


def printed(layout: str, head: dict[str, str], lines: list[tuple[str, int, int]]) -> str:
    """The invoice's text. Lines are (item, quantity, unit price in cents)."""

    def money(cents: int) -> str:
        return f"{cents / 100:,.2f}" if layout == "letter" else f"{cents / 100:.2f}"

    total = money(sum(quantity * unit for _, quantity, unit in lines))
    if layout == "plain":
        rows = [f"{item} {money(quantity * unit)}" for item, quantity, unit in lines]
        top, bottom = "{vendor}\nInvoice {number}, {date}\nYour order: {orders}", f"Total {total}"
    elif layout == "table":
        rows = [
            f"{item} | {quantity} | {money(unit)} | {money(quantity * unit)}"
            for item, quantity, unit in lines
        ]
        top = "{vendor} | Invoice {number} | {date}\nOrder ref: {orders}\nItem | Qty | Unit | Amount"
        bottom = f"TOTAL | {total}"
    else:
        rows = [f"- {quantity} x {item}: ${money(quantity * unit)}" for item, quantity, unit in lines]
        top, bottom = "From: {vendor}\nInvoice {number} of {date}, for {orders}", f"Total due: ${total}"
    return "\n".join([top.format(**head), *rows, bottom, head["remark"]])


def invoice(case_id: str, rng: random.Random, *, missing_order: bool) -> dict[str, Any]:
    account = rng.choice(list(CHART))
    vendors, goods = CHART[account]
    count = rng.choices([1, 2, 3], [4, 4, 2])[0]
    stock = rng.sample(goods, count + 1)  # The last one is on order, but not on this invoice.
    numbers = [f"PO-{number}" for number in rng.sample(range(1000, 9999), count + 1)]
    lines = [
        (
            item,
            rng.choice([1, 1, 1, 2, 3]),
            round(price * rng.uniform(0.7, 1.3)) * 100 + rng.choice([0, 0, 50, 95]),
        )
        for item, _, price in stock[:count]
    ]
    orders = [(number, ordered) for number, (_, ordered, _) in zip(numbers, stock, strict=True)]
    orders = orders[1:] if missing_order else orders  # The first line's order was never entered.
    rng.shuffle(orders)
    flag = rng.choices(list(REMARKS), [13, 3, 2, 2])[0]
    layout = rng.choice(["plain", "table", "letter"])
    head = {
        "vendor": rng.choice(vendors),
        "number": str(rng.randrange(10000, 99999)),
        "date": f"2026-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
        "orders": ", ".join(sorted(numbers[:count])),
        "remark": rng.choice(REMARKS[flag]),
    }
    total = sum(quantity * unit for _, quantity, unit in lines) / 100
    return {
        "id": case_id,
        "tags": [layout] + ["missing order"] * missing_order,
        "vendor": head["vendor"],
        "invoice": printed(layout, head, lines),
        "orders": "\n".join(f"{number}: {ordered}" for number, ordered in orders),
        "accounts": {name: 6100 + 100 * n for n, name in enumerate(CHART)},
        "expected": {
            "extract": {"lines": [{"item": item, "amount": n * unit / 100} for item, n, unit in lines]},
            "match": numbers[:count],
            "code": account,
            "flag": flag,
            "note": {"vendor": head["vendor"], "total": total, "account": account, "flag": flag},
        },
    }


def generate(name: str) -> str:
    """One set as JSON Lines. One invoice in twenty refers to an order that is missing."""
    count, seed = SETS[name]
    rng = random.Random(seed)
    cases = (invoice(f"{name}-{n:03}", rng, missing_order=n % 20 == 0) for n in range(1, count + 1))
    return "".join(json.dumps(case) + "\n" for case in cases)


if __name__ == "__main__":
    for name in SETS:
        Path(__file__).with_name(f"{name}.jsonl").write_text(generate(name), encoding="utf-8")
