"""Saved runs over time, and what changed between them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from harnesslab.analysis.origins import Origin
from harnesslab.data.provenance import Record, Records, changes


class Saved(BaseModel):
    """An estimate as a summary holds it."""

    value: float | None
    low: float
    high: float
    unit: Literal["share"] = "share"
    count: None = None
    total: None = None


class Totals(BaseModel):
    correct: Saved
    silent_wrong: Saved
    escalated: Saved
    cases: int
    errors: int
    correct_bounds: tuple[float, float] | None


class Summary(BaseModel):
    """The part of summary.json that is read again."""

    version: Literal[1] = Field(alias="schema")
    level: float
    steps: list[dict[str, Any]]
    task: Totals
    mix: dict[str, float]
    partial: bool
    end_to_end: bool
    origins: list[Origin]
    notes: list[str]

    @property
    def is_what_if(self) -> bool:
        return any("what_if" in step for step in self.steps)


@dataclass(frozen=True)
class PastRun:
    """Runs of one `series` are of the same notebook and pipeline."""

    folder: str
    series: str
    started: datetime
    summary: Summary
    steps: Records

    @property
    def _models(self) -> Records:
        models = sorted({name for origin in self.summary.origins for name in origin.models})
        return {"the task": Record(setup=None, models=models)}

    def since(self, earlier: "PastRun") -> dict[str, list[str]]:
        is_known = self.steps and earlier.steps
        changed = changes(earlier.steps, self.steps) if is_known else changes(earlier._models, self._models)
        return changed | (
            {"mode": ["the task"]} if self.summary.end_to_end != earlier.summary.end_to_end else {}
        )


def by_series(runs: Iterable[PastRun]) -> dict[str, list[PastRun]]:
    series: dict[str, list[PastRun]] = {}
    for run in sorted(runs, key=lambda run: run.started):
        series.setdefault(run.series, []).append(run)
    return series
