"""Trend watching: score a feed of headlines, cluster those that matter, and write a digest.

Input: `feed`, a list of items with an `id` and a `title`. Code fetches it. The usual failure is
silent: an item vanishes, and the output looks fine. So every step is checked for lost items.
"""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

import harnesslab as hl

Inputs = Mapping[str, Any]
Item = Mapping[str, Any]
THEMES = ("solar", "wind", "batteries")
RUBRIC, KEPT_FROM = {"solar": 5, "wind": 5, "batter": 5, "energy": 3}, 3


def listed(items: Iterable[Item]) -> dict[str, str]:
    return {str(item["id"]): item["title"] for item in items}


def pairs(text: str) -> list[tuple[str, Any]]:
    """A JSON object's entries, with a repeated key kept so that a check can see it."""
    if not text.startswith("{"):
        raise ValueError("the answer must be one JSON object.")
    entries: list[tuple[str, Any]] = json.loads(text, object_pairs_hook=list)
    return entries


# 1. Score the items, in batches that see only themselves. The model names a topic, and the rubric scores it.


def ids(items: Iterable[Item]) -> list[str]:
    return [str(item["id"]) for item in items]


def scored(topic: object) -> int | None:
    if not (isinstance(topic, str) and topic.strip()):
        return None
    return max((points for word, points in RUBRIC.items() if word in topic.lower()), default=0)


def in_range(output: list[Item], inputs: Inputs) -> hl.Verdict:
    return hl.Verdict(all(item["score"] in range(6) for item in output), "each needs a topic, in words.")


def keeps(scores: Iterable[Item]) -> dict[str, bool]:
    return {item["id"]: item["score"] in range(KEPT_FROM, 6) for item in scores}


def same_decisions(output: list[Item], expected: list[Item]) -> bool:
    return len(output) == len(expected) and keeps(output) == keeps(expected)


score = hl.Step(
    "score",
    hl.Prompt(
        "{batch}",
        system="Name each headline's topic: solar power, wind power, batteries, or whatever else it is "
        "about. Answer in JSON.",
        examples=[
            (
                '{"7": "Chess final ends in a draw", "8": "Town orders solar panels"}',
                {"7": "chess", "8": "solar power"},
            ),
            ('{"9": "Turbine maker hires"}', {"9": "wind power"}),
            ('{"5": "Battery plant opens", "6": "A new recipe for soup"}', {"5": "batteries", "6": "food"}),
        ],
        fields={"batch": lambda inputs: listed(inputs["items"])},
        parse=lambda text: [{"id": key, "score": scored(topic)} for key, topic in pairs(text)],
        max_tokens=50,
    ),
    each="feed",
    batch=2,
    check=hl.checks.all_of(hl.checks.each_once(lambda inputs: ids(inputs["feed"]), items=ids), in_range),
    grade=same_decisions,
)


# 2. Cluster the items that were kept.


def kept(inputs: Inputs) -> list[Item]:
    decisions = keeps(inputs["score"])
    return [item for item in inputs["feed"] if decisions.get(str(item["id"]))]


def known_themes(output: list[Item], inputs: Inputs) -> hl.Verdict:
    return hl.Verdict(all(item["theme"] in THEMES for item in output), f"the themes are {', '.join(THEMES)}.")


def by_keyword(inputs: Inputs) -> list[Item]:
    """Plan B. It never loses an item, and it may well misplace one."""
    found = (
        (item, [theme for theme in THEMES if theme[:4] in item["title"].lower()]) for item in kept(inputs)
    )
    return [{"id": str(item["id"]), "theme": (themes or THEMES)[0]} for item, themes in found]


cluster = hl.Step(
    "cluster",
    hl.Prompt(
        "{kept}",
        system=f"Give each headline its theme: {', '.join(THEMES)}. Answer in JSON.",
        examples=[
            (
                '{"14": "Town orders solar panels", "52": "Battery plant opens", "66": "Wind farm approved"}',
                {"14": "solar", "52": "batteries", "66": "wind"},
            )
        ],
        fields={"kept": lambda inputs: listed(kept(inputs))},
        parse=lambda text: [{"id": key, "theme": value} for key, value in pairs(text)],
        max_tokens=60,
    ),
    check=hl.checks.all_of(hl.checks.each_once(lambda inputs: ids(kept(inputs)), items=ids), known_themes),
    grade=hl.graders.same_set,
    fallback=by_keyword,
)


# 3. Write the digest.


def outline(inputs: Inputs) -> str:
    """What the model is given, and plan B for the digest itself."""
    titles = listed(inputs["feed"])
    themes = {theme: [one["id"] for one in inputs["cluster"] if one["theme"] == theme] for theme in THEMES}
    lines = (
        f"{theme.capitalize()}: {' '.join(f'{titles[key]} [{key}].' for key in own)}"
        for theme, own in themes.items()
        if own
    )
    return "\n".join(lines)


def cited(text: str) -> list[str]:
    return re.findall(r"\[(\d+)\]", text)


def under_their_themes(output: str, expected: str) -> bool:
    """It cites the same items as the model digest, each on a line that starts with its theme."""

    def placed(digest: str) -> set[tuple[str, str]]:
        return {
            (line.partition(":")[0].strip().lower(), key)
            for line in digest.splitlines()
            for key in cited(line)
        }

    return placed(output) == placed(expected)


none_missing = hl.checks.each_once(lambda inputs: ids(inputs["cluster"]), items=cited)
EXAMPLE = "Solar: Town orders solar panels [14].\nWind: Wind farm approved [66]. Blades get longer [9]."
EXAMPLE_DIGEST = "Solar: a town orders panels [14].\nWind: a farm is approved [66], and blades grow [9]."

digest = hl.Step(
    "digest",
    hl.Prompt(
        "{outline}",
        system="Write a short digest, with one line for each theme. Keep every number in brackets.",
        examples=[(EXAMPLE, EXAMPLE_DIGEST)],
        fields={"outline": outline},
        max_tokens=80,
    ),
    check=none_missing,
    grade=under_their_themes,
    fallback=outline,
)

pipeline = hl.Pipeline([score, cluster, digest])
