"""Trend watching: score a feed of headlines, cluster those that matter, and write a digest.

Input: `feed`, a list of items with an `id` and a `title`. Code fetches it. The usual failure is
silent: an item vanishes, and the output looks fine. So every step is checked for lost items.
"""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import harnesslab as hl

Inputs = Mapping[str, Any]
Item = Mapping[str, Any]
RUBRIC, KEPT_FROM = {"solar power": 5, "wind power": 5, "batteries": 5}, 3
THEMES = {"solar": "solar|photovoltaic", "wind": "wind|turbine", "batteries": "batter|lithium"}
"""Each with the keywords that plain code knows it by."""
LONGEST = 2000  # Tokens in a reply about the whole feed.


def listed(items: Iterable[Item]) -> dict[str, str]:
    return {str(item["id"]): item["title"] for item in items}


def pairs(text: str) -> list[tuple[str, Any]]:
    """A JSON object's entries, with a repeated key kept so that a check can see it."""
    if not (text := hl.checks.unfenced(text)).startswith("{"):
        raise ValueError("the answer must be one JSON object.")
    entries: list[tuple[str, Any]] = json.loads(text, object_pairs_hook=list)
    return entries


# 1. Score the items, in batches that see only themselves. The model names a topic, and the rubric scores it.


def ids(items: Iterable[Item]) -> list[str]:
    return [str(item["id"]) for item in items]


def scored(topic: object) -> int | None:
    return RUBRIC.get(topic.strip().lower(), 0) if isinstance(topic, str) and topic.strip() else None


def all_scored(output: list[Item], inputs: Inputs) -> hl.Verdict:
    """Each item has one score. If some merely lack theirs, only their batches are done again."""
    given = ids(inputs["feed"])
    if verdict := hl.checks.each_once(lambda _: given, items=ids)(output, inputs):
        verdict = hl.Verdict(all(item["score"] is not None for item in output), "a topic is not in words")
    done = {item["id"] for item in output if item["score"] is not None}
    if len(set(ids(output)) & set(given)) < len(output):  # Any batch may have repeated or invented an item.
        return verdict
    return replace(
        verdict, items={n: f"{key} needs a topic" for n, key in enumerate(given) if key not in done}
    )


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
        max_tokens=200,
    ),
    each="feed",
    batch=2,
    check=all_scored,
    grade=same_decisions,
)


# 2. Cluster the items that were kept.


def kept(inputs: Inputs) -> list[Item]:
    decisions = keeps(inputs["score"])
    return [item for item in inputs["feed"] if decisions.get(str(item["id"]))]


def known_themes(output: list[Item], inputs: Inputs) -> hl.Verdict:
    return hl.Verdict(all(item["theme"] in THEMES for item in output), f"the themes are {', '.join(THEMES)}.")


def by_keyword(inputs: Inputs) -> list[Item]:
    """Plan B. It never loses an item. One that it cannot place fails the check, and goes to a person."""

    def theme(title: str) -> str:
        return next((name for name, words in THEMES.items() if re.search(words, title.lower())), "unknown")

    return [{"id": key, "theme": theme(title)} for key, title in listed(kept(inputs)).items()]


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
        parse=lambda text: [{"id": key, "theme": str(value).strip().lower()} for key, value in pairs(text)],
        max_tokens=LONGEST,
    ),
    check=hl.checks.all_of(hl.checks.each_once(lambda inputs: ids(kept(inputs)), items=ids), known_themes),
    grade=hl.graders.same_set,
    fallback=by_keyword,
)


# 3. Write the digest.


def outline(inputs: Inputs) -> str:
    """What the model is given, and plan B for the digest itself."""
    titles = {key: title.replace("[", "(").replace("]", ")") for key, title in listed(inputs["feed"]).items()}
    themes = {
        theme: [topic["id"] for topic in inputs["cluster"] if topic["theme"] == theme] for theme in THEMES
    }
    lines = (
        f"{theme.capitalize()}: {' '.join(f'{titles[key]} [{key}].' for key in topics)}"
        for theme, topics in themes.items()
        if topics
    )
    return "\n".join(lines)


def cited(text: str) -> list[str]:
    return [key.strip() for keys in re.findall(r"\[([^\[\]]+)\]", text) for key in keys.split(",")]


def placed(digest: str) -> set[tuple[str, str]]:
    """Each cited item, with the theme that last began a line."""
    pairs, theme = set[tuple[str, str]](), ""
    for line in digest.splitlines():
        if heading := re.match(rf"\W*({'|'.join(THEMES)})[\w *]*(:|$)", line.lower()):
            theme = heading[1]
        pairs |= {(theme, key) for key in cited(line)}
    return pairs


def under_their_themes(output: str, expected: str) -> bool:
    """It cites the same items as the model digest, under the same themes. The words are not graded."""
    return placed(output) == placed(expected)


def none_missing(output: str, inputs: Inputs) -> hl.Verdict:
    if not inputs["cluster"]:
        return hl.Verdict(not output, "there is nothing to report")
    return hl.checks.each_once(lambda inputs: ids(inputs["cluster"]), items=cited)(output, inputs)


EXAMPLE = "Solar: Town orders solar panels [14].\nWind: Wind farm approved [66]. Blades get longer [9]."
EXAMPLE_DIGEST = "Solar: a town orders panels [14].\nWind: a farm is approved [66], and blades grow [9]."

digest = hl.Step(
    "digest",
    hl.Prompt(
        "{outline}",
        system="Write a short digest, with one line for each theme. Keep every number in brackets.",
        examples=[(EXAMPLE, EXAMPLE_DIGEST)],
        fields={"outline": outline},
        max_tokens=LONGEST,
    ),
    check=none_missing,
    grade=under_their_themes,
    fallback=outline,
)


def harness(scorer: hl.Model | None = None, orchestrator: hl.Model | None = None) -> hl.Pipeline:
    """A cheap model may do the scoring. Where its check fails, the orchestrator does that itself."""
    scoring = replace(score, model=scorer, fallback=orchestrator)
    return hl.Pipeline([scoring, *(replace(step, model=orchestrator) for step in (cluster, digest))])


pipeline = harness()
