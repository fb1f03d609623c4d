"""Sheets for what an average hides: weak tags, and steps that fail on the same cases."""

from harnesslab.analysis.cases.correlation import Correlation
from harnesslab.analysis.cases.tags import Slices
from harnesslab.views import sentences
from harnesslab.views.numbers import full, p_value
from harnesslab.views.origins import source_of
from harnesslab.views.sheet import Cell, Sheet

PAIRS_SHOWN = 10


def of_tags(result: Slices, *, with_steps: bool = True) -> Sheet:
    source = source_of(result.steps.values())
    if not result.tags:
        return Sheet("The cases have no tags.", source, [], {})
    steps = list(next(iter(result.shown.values())).steps) if with_steps and len(result.steps) > 1 else []
    rows: dict[str, list[Cell]] = {
        tag: [
            f"{one.cases:,}",
            one.correct,
            one.silent_wrong,
            one.escalated,
            *(one.steps[name] for name in steps),
        ]
        for tag, one in result.shown.items()
    }
    columns = ["Tag", "Cases", *map(str.capitalize, sentences.OUTCOMES.values())]
    notes = []
    if len(result.tags) > len(rows):
        notes.append(f"These are the {len(rows)} most common of {len(result.tags):,} tags.")
    lead = (
        sentences.weak_tags(result) or "No tag is clearly below the average. One with few cases still may be."
    )
    return Sheet(lead, source, columns + [f"{name} ends correct" for name in steps], rows, notes)


def of_correlation(result: Correlation) -> Sheet:
    rows: dict[str, list[Cell]] = {
        f"{pair.first} and {pair.second}": [
            f"{pair.both:,} of {pair.cases:,}",
            f"{pair.expected:.1f}",
            pair.correlation,
            p_value(pair.p),
        ]
        for pair in result.pairs[:PAIRS_SHOWN]
    }
    found = " ".join(sentences.together(result.dependent)) or "No two steps clearly fail on the same cases."
    notes = ["The counts use each case's first episode. The p-values are corrected for the number of pairs."]
    if len(result.pairs) > len(rows):
        notes.append(f"These are the {len(rows)} strongest of {len(result.pairs)} pairs.")
    return Sheet(
        f"{found} Against independent steps, the share of correct tasks changes by {full(result.effect)}. "
        "The task's figures include that.",
        source_of(result.steps.values()),
        ["Steps", "Both failed", "By chance", "Correlation", "Evidence"],
        rows,
        notes,
    )
