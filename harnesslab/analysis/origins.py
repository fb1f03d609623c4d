"""Where the replies and the grades behind a result came from. Every result says so."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from harnesslab.data.cases import LOGGED, split_tags
from harnesslab.stats.episodes import Episodes

_FACTS = {
    "assumed": "Assumed rates: not measured.",
    "uncalibrated judge": "Graded by an uncalibrated model judge, whose mistakes are not in the ranges.",
    "corrected judge": "Graded by a model judge, and corrected with a labelled sample.",
    "labelled sample": "Estimated from a labelled sample.",
    "logged failures": "These cases were chosen for having failed, so the rates are not production's.",
}


@dataclass(frozen=True)
class Origin:
    """One source of replies: live, replayed, simulated, scripted, imported, plain code or assumed.

    What a reader must know about the truth or the cases is listed in the same way: "uncalibrated
    judge", "corrected judge", "labelled sample" or "logged failures".
    """

    source: str
    models: tuple[str, ...] = ()
    first_day: str | None = None
    last_day: str | None = None
    reused: int = 0
    """Replies that were taken from the store."""

    def to_dict(self) -> dict[str, object]:
        """Without `reused`, so that the same replies give the same summary however they were fetched."""
        days = {"first_day": self.first_day, "last_day": self.last_day}
        return {"source": self.source, "models": list(self.models), **days}

    @property
    def sentence(self) -> str:
        models = ", ".join(self.models)
        days = " to ".join(dict.fromkeys(filter(None, (self.first_day, self.last_day))))
        match self.source:
            case "live":
                replies = f"Live replies from {models}" if models else "Live replies"
                reused = f" ({self.reused:,} reused from the store)" if self.reused else ""
                return f"{replies}, {days}{reused}." if days else f"{replies}{reused}."
            case "replayed":
                recorded = f", recorded {days}" if days else ""
                return f"Replayed: real replies from {models}{recorded}."
            case "simulated" | "scripted":
                return f"{self.source.capitalize()} replies: no real model answered."
            case "code":
                return "Plain code, run live with no metered model call."
            case fact if fact in _FACTS:
                return _FACTS[fact]
        tool = "" if self.source == "imported" else f" ({self.source})"
        return f"Imported results{tool} of {models}." if models else f"Imported results{tool}."


def is_logged(table: pd.DataFrame) -> "pd.Series[bool]":
    """The rows of the cases that were chosen for having failed."""
    cells = [cell for cell in table["tags"].dropna().unique() if LOGGED in split_tags(cell.casefold())]
    if not cells:
        return pd.Series(False, table.index)
    return table["case"].isin(table["case"][table["tags"].isin(cells)])


def origins_of(steps: Iterable[Episodes], *, any_assumed: bool = False) -> tuple[Origin, ...]:
    by_table: dict[int, list[Episodes]] = {}
    steps = list(steps)
    for step in [step for step in steps if step.attempts.calls.any() or not step.is_watched] or steps:
        by_table.setdefault(id(step.frame), []).append(step)
    if not by_table:
        return (Origin("assumed"),) if any_assumed else ()
    read = [
        "source",
        "model",
        "replied_at",
        "reused",
        "calls",
        "skipped",
        "judged",
        "truth_from",
        "stratum",
        "tags",
        "case",
    ]
    rows = pd.concat(
        same[0].frame[read].iloc[np.sort(np.concatenate([step.attempts.row for step in same]))]
        for same in by_table.values()
    )
    rows = rows if rows["skipped"].all() else rows[~rows["skipped"]]
    sources = rows["source"].mask((rows["source"] == "live") & (rows["calls"] == 0), "code")
    origins = []
    for source in sorted(sources.unique()):
        replies = rows.loc[sources == source, ["model", "replied_at", "reused"]]
        days = sorted({time[:10] for time in replies["replied_at"].dropna().unique()}) or [None]
        models = {model for names in replies["model"].dropna().unique() for model in names.split(", ")}
        origins.append(Origin(source, tuple(sorted(models)), days[0], days[-1], int(replies["reused"].sum())))
    is_corrected = rows["judged"].notna().any()
    facts = {
        "assumed": any_assumed,
        "uncalibrated judge": (rows["truth_from"] == "judge").any(),
        "corrected judge": is_corrected,
        "labelled sample": not is_corrected and rows["stratum"].notna().any(),
        "logged failures": is_logged(rows).any(),
    }
    return (*origins, *(Origin(fact) for fact, holds in facts.items() if holds))


def described(origins: Iterable[Origin]) -> str:
    """An origin whose models are all named for another, on the same days, is not said again."""
    every = sorted(
        dict.fromkeys(origins), key=lambda origin: (origin.source in _FACTS, origin.source == "code")
    )

    def is_within(origin: Origin, other: Origin) -> bool:
        return set(origin.models) < set(other.models) and replace(origin, models=other.models) == other

    kept = (origin for origin in every if not any(is_within(origin, other) for other in every))
    return " ".join(dict.fromkeys(origin.sentence for origin in kept))


def source_of(*steps: Episodes) -> str:
    return described(origins_of(steps))
