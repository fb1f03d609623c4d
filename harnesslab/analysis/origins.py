"""Where the replies behind a result came from."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from harnesslab.data.cases import LOGGED, split_tags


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


def is_logged(table: pd.DataFrame) -> "pd.Series[bool]":
    """The rows of the cases that were chosen for having failed."""
    cells = [cell for cell in table["tags"].dropna().unique() if LOGGED in split_tags(cell.casefold())]
    return table["case"].isin(table["case"][table["tags"].isin(cells)])


def origins(tables: Sequence[pd.DataFrame], *, any_assumed: bool) -> tuple[Origin, ...]:
    found = []
    if tables:
        rows = pd.concat([table[["source", "model", "replied_at", "reused", "calls"]] for table in tables])
        source = rows["source"].mask((rows["source"] == "live") & (rows["calls"] == 0), "code")
        for name, own in rows.groupby(source.to_numpy()):
            days = sorted({at[:10] for at in own["replied_at"].dropna().unique()}) or [None]
            models = sorted(
                {model for names in own["model"].dropna().unique() for model in names.split(", ")}
            )
            found.append(Origin(str(name), tuple(models), days[0], days[-1], int(own["reused"].sum())))
    is_corrected = any(table["judged"].notna().any() for table in tables)
    facts = {
        "assumed": any_assumed,
        "uncalibrated judge": any((table["truth_from"] == "judge").any() for table in tables),
        "corrected judge": is_corrected,
        "labelled sample": not is_corrected and any(table["stratum"].notna().any() for table in tables),
        "logged failures": any(is_logged(table).any() for table in tables),
    }
    return (*found, *(Origin(name) for name, holds in facts.items() if holds))
