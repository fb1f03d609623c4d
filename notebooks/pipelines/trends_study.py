"""What the trends notebook adds to the pipeline: other policies, one more step, and a second model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

import harnesslab as hl
from harnesslab import lab
from trends import EXAMPLE_DIGEST, LONGEST, pipeline, under_their_themes

polish = hl.Step(
    "polish",
    hl.Prompt(
        "{digest}",
        system="Polish this digest so that it reads well. Keep its lines and its numbers in brackets.",
        examples=[
            (EXAMPLE_DIGEST, "Solar: a town goes solar [14].\nWind: a new farm [66], longer blades [9].")
        ],
        max_tokens=LONGEST,
    ),
    grade=under_their_themes,
)
polished = hl.Pipeline([*pipeline.steps, polish])


def for_polish(case: hl.Case) -> hl.Case:
    """A polished digest is held to the same answer."""
    return replace(case, expected=case.expected | {"polish": case.expected["digest"]})


def in_every_step(**policy: Any) -> hl.Pipeline:
    """The pipeline with that policy, in place of its fallbacks to code."""
    return hl.Pipeline(replace(replace(step, fallback=None), **policy) for step in pipeline.steps)


def drops(task: hl.Task) -> pd.DataFrame:
    """Each step's wrong first attempts, those that were rejected, and those rejected for a lost item."""
    wrong = task.failures().query("attempt == 1 and correct == False")
    counts = {
        "wrong": ~wrong["correct"],
        "rejected": ~wrong["check_passed"],
        "for a lost item": wrong["reason"].str.contains("missing: "),
    }
    by_step = pd.DataFrame(counts).groupby(wrong["step"]).sum()
    return by_step.reindex([step.name for step in task.steps], fill_value=0)


def two_models(
    golden: Path,
    recorded: list[str],
    expensive: dict[str, Any],
    cheap: dict[str, Any],
    settings: dict[str, Any] | None,
) -> list[hl.Model | None]:
    """Each is given as options of `lab.pick_model`. With no server of its own, the cheap one shares."""
    if cheap["name"] and not expensive["name"]:
        raise hl.InputError("A live cheap_model needs a live model too. Name one with -p model NAME.")
    if expensive["name"] and not cheap["name"]:
        print("No cheap_model is named, so the one model plays both parts, and section 3 shows nothing.")
        cheap = expensive
    if not cheap["base_url"]:  # A key goes only to its own server.
        cheap = cheap | {
            "base_url": expensive["base_url"],
            "api_key_env": cheap["api_key_env"] or expensive["api_key_env"],
        }
    return [
        lab.pick_model(golden=golden, recorded=name, settings=settings, **options)
        for name, options in zip(recorded, (expensive, cheap), strict=True)
    ]


def worth(cheap: hl.Attempts, expensive: hl.Attempts) -> str:
    """The price at which the cheap model, with its fallback, costs as much as the expensive one alone."""
    used, alone = (
        attempts.frame["input_tokens"] + attempts.frame["output_tokens"] for attempts in (cheap, expensive)
    )
    if used.hasnans or alone.hasnans:
        return "Some calls have no token count, so the two cannot be weighed."
    redone = used[cheap.frame["arm"] == "fallback"].sum()
    said = (
        f"On these feeds, the fallback used {redone / alone.sum():.0%} of the tokens of the expensive "
        "model alone."
    )
    if (share := (alone.sum() - redone) / (used.sum() - redone)) <= 0:
        return f"{said} The cheap model saves nothing even if it is free."
    return (
        f"{said} The cheap model saves money only at under {share:.0%} of the expensive one's price a token."
    )
