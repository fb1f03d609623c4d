"""Writes the invoice golden sets. Every answer is known because the invoice is made from it.

No vendor, billed item or remark is on two invoices, so the cases are independent, and no set knows another's
wording. Run it with `python generate.py`; the seed is fixed, so the files come out the same.
"""

import csv
import json
import random
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
SETS = {"tuning": 100, "cases": 100, "holdout": 60}
ACCOUNTS = ["Office supplies", "Software", "Travel", "Repairs", "Marketing", "Catering"]
LINES = [1, 2, 3, 1, 2]
"""Of every five invoices."""
NAME_STARTS = "Ash Bright Cold Elm Fair Glen Hart King Lark Mill North Oak Red Stone Thorn West Wolf"
NAME_ENDS = "bourne brook bury croft dale field ford gate haven hurst ley mere ridge stead wick wood"
FIRMS = ["Ltd", "& Co", "Group", "Partners", "Inc", "and Sons", "Trading"]

Row = dict[str, str]


def shuffled(file: str, rng: random.Random) -> list[Row]:
    with (HERE / file).open(encoding="utf-8", newline="") as lines:
        rows = list(csv.DictReader(lines))
    return rng.sample(rows, len(rows))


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


def invoice(
    vendor: str, goods: list[Row], remark: Row, rng: random.Random, *, missing_order: bool
) -> dict[str, Any]:
    """The last of the `goods` is on order, but not on this invoice."""
    account, billed = goods[0]["account"], goods[:-1]
    numbers = [f"PO-{number}" for number in rng.sample(range(1000, 9999), len(goods))]
    lines = [
        (
            good["item"],
            rng.choice([1, 1, 1, 2, 3]),
            round(int(good["price"]) * rng.uniform(0.7, 1.3)) * 100 + rng.choice([0, 0, 50, 95]),
        )
        for good in billed
    ]
    orders = [f"{number}: {good['ordered']}" for number, good in zip(numbers, goods, strict=True)]
    orders = orders[1:] if missing_order else orders  # The first line's order was never entered.
    rng.shuffle(orders)
    layout = rng.choice(["plain", "table", "letter"])
    head = {
        "vendor": vendor,
        "number": str(rng.randrange(10000, 99999)),
        "date": f"2026-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
        "orders": ", ".join(sorted(numbers[:-1])),
        "remark": remark["remark"],
    }
    total = sum(quantity * unit for _, quantity, unit in lines) / 100
    expected: dict[str, Any] = {
        "extract": {"lines": [{"item": item, "amount": n * unit / 100} for item, n, unit in lines]}
    }
    if not missing_order:
        expected |= {
            "match": numbers[:-1],
            "code": account,
            "flag": remark["flag"],
            "note": {"vendor": vendor, "total": total, "account": account, "flag": remark["flag"]},
        }
    return {
        "tags": [layout, "missing order"] if missing_order else [layout],
        "should_escalate": missing_order,
        "vendor": vendor,
        "invoice": printed(layout, head, lines),
        "orders": "\n".join(orders),
        "accounts": {name: 6100 + 100 * n for n, name in enumerate(ACCOUNTS)},
        "expected": expected,
    }


def baskets(stock: list[Row], count: int, rng: random.Random) -> Iterator[list[Row]]:
    """For each of that many invoices, its goods, and one more of the same account."""
    unbilled = {account: [good for good in stock if good["account"] == account] for account in ACCOUNTS}
    for lines in rng.sample(LINES * (count // len(LINES)), count):
        weights = [len(goods) if len(goods) >= lines else 0 for goods in unbilled.values()]
        [account] = rng.choices(ACCOUNTS, weights)
        billed = [unbilled[account].pop() for _ in range(lines)]
        others = [good for good in stock if good["account"] == account and good not in billed]
        yield [*billed, rng.choice(others)]


def generate() -> dict[str, str]:
    """Each set as JSON Lines. One invoice in twenty refers to an order that is missing."""
    rng, total = random.Random(1), sum(SETS.values())
    goods, remarks = shuffled("goods.csv", rng), shuffled("remarks.csv", rng)
    vendors = rng.sample(
        [start + end for start, end in product(NAME_STARTS.split(), NAME_ENDS.split())], total
    )
    texts, start = {}, 0
    for name, count in SETS.items():
        stock = goods[len(goods) * start // total : len(goods) * (start + count) // total]
        texts[name], start = "", start + count
        for n, basket in enumerate(baskets(stock, count, rng), start=1):
            vendor = f"{vendors.pop()} {rng.choice(FIRMS)}"
            case = invoice(vendor, basket, remarks.pop(), rng, missing_order=n % 20 == 0)
            texts[name] += json.dumps({"id": f"{name}-{n:03}", **case}) + "\n"
    return texts


if __name__ == "__main__":
    for name, text in generate().items():
        (HERE / f"{name}.jsonl").write_text(text, encoding="utf-8")
