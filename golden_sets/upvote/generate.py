"""Writes cases.jsonl: front pages of the news site, each with the story to vote for."""

import json
import random
from pathlib import Path
from typing import Any

TITLES = "Tiny compilers|Maps of Mars|Bees count|Old trams|Faster sorting|Paper planes|Deep caves|Glass frogs"


def case(number: int) -> dict[str, Any]:
    rng = random.Random(f"upvote {number}")
    ids, titles, before = (
        rng.sample(range(10, 100), 4),
        rng.sample(TITLES.split("|"), 4),
        rng.choice([0, 1, 1, 2]),
    )
    is_logged_in = number % 3 == 0
    return {
        "id": f"page-{number:02}",
        "stories": [{"id": ids[n], "title": titles[n], "voted": n < before} for n in range(4)],
        "logged_in": is_logged_in,
        "tags": ["logged in" if is_logged_in else "login wall"],
        "expected": ids[before],
    }


def generate() -> str:
    return "".join(json.dumps(case(number)) + "\n" for number in range(1, 31))


if __name__ == "__main__":
    Path(__file__).with_name("cases.jsonl").write_text(generate(), encoding="utf-8")
