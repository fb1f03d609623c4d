"""Writes cases.jsonl: invented feeds, each built from its own answers."""

import json
import random
from pathlib import Path
from typing import Any

TITLES = {
    "solar": "Schools add rooftop solar|Photovoltaic prices fall again|Desert solar park opens|"
    "Farms lease land for solar panels|Perovskite cell sets a record|Floating solar covers a lake",
    "wind": "Offshore wind auction ends|Tallest turbine starts turning|Island votes for a wind park|"
    "Old turbine blades recycled|Wind output hits a high|Floating wind farm gets funding",
    "batteries": "Sodium battery goes on sale|Grid battery ends blackouts|Lithium cells charge faster|"
    "Home battery sales double|Used car batteries get reused|Solid-state battery passes a test",
    "": "Rovers win the cup|Bakery wins a prize|Jazz festival sells out|Museum buys a painting|"
    "New bridge opens to traffic|Rents rise in the capital|Rare owl seen in a park|Novel tops the charts|"
    "Coffee harvest is late|Ferry timetable changes|Solar eclipse draws crowds|Wind band tours the north",
}


def case(number: int) -> dict[str, Any]:
    rng = random.Random(f"trends {number}")
    pools = [
        [
            (theme, title)
            for theme, titles in TITLES.items()
            for title in titles.split("|")
            if bool(theme) == side
        ]
        for side in (True, False)
    ]
    drawn = rng.sample(pools[0], 2) + rng.sample(pools[1], 2)
    rng.shuffle(drawn)
    items = [(str(n), theme, title) for n, (theme, title) in enumerate(drawn, start=1)]
    lines = {
        theme: [f"{title} [{key}]." for key, own, title in items if own == theme] for theme in TITLES if theme
    }
    return {
        "id": f"feed-{number:02}",
        "feed": [{"id": key, "title": title} for key, _, title in items],
        "expected": {
            "score": [{"id": key, "score": 5 * bool(theme)} for key, theme, _ in items],
            "cluster": [{"id": key, "theme": theme} for key, theme, _ in items if theme],
            "digest": "\n".join(
                f"{theme.capitalize()}: {' '.join(own)}" for theme, own in lines.items() if own
            ),
        },
    }


def generate() -> str:
    return "".join(json.dumps(case(number)) + "\n" for number in range(1, 31))


if __name__ == "__main__":
    Path(__file__).with_name("cases.jsonl").write_text(generate(), encoding="utf-8")
