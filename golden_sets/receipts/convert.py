"""Makes a golden set from the CORD receipts. See README.md beside this file.

Usage: python convert.py receipts.jsonl SPLIT golden.jsonl
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

MEANS = {"cashprice": "cash", "creditcardprice": "card", "emoneyprice": "wallet"}


def rupiah(printed: str) -> int:
    """A printed amount. Both "." and "," mark thousands, and two closing digits are cents."""
    return int(re.sub(r"\D", "", re.sub(r"[.,]\d\d$", "", printed.strip())))


def golden_case(receipt: dict[str, Any]) -> dict[str, Any]:
    menu, total = receipt["gt_parse"]["menu"], receipt["gt_parse"].get("total", {})
    prices = [item.get("price") for item in (menu if isinstance(menu, list) else [menu])]
    return {
        "id": receipt["id"],
        "text": receipt["text"],
        "expected": {
            "items": [rupiah(price) for price in prices if isinstance(price, str)],
            "total": rupiah(total["total_price"]) if "total_price" in total else "none",
            "payment": [means for key, means in MEANS.items() if key in total] or ["none"],
        },
    }


def convert(source: Path, split: str) -> str:
    with source.open(encoding="utf-8") as lines:
        receipts = [json.loads(line) for line in lines]
    return "".join(json.dumps(golden_case(one)) + "\n" for one in receipts if one["split"] == split)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    Path(sys.argv[3]).write_text(convert(Path(sys.argv[1]), sys.argv[2]), encoding="utf-8")
