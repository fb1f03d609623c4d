"""How well a judge agrees with the labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from harnesslab.analysis.origins import source_of
from harnesslab.analysis.steps.rates import Share, rate
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate, as_dict
from harnesslab.stats.rows import Table
from harnesslab.stats.sample import Precision
from harnesslab.views.sheet import Cell, Displayed, Sheet


@dataclass(frozen=True, repr=False, eq=False)
class Agreement(Displayed):
    """Over a step's outputs that have both a judge's verdict and a label, weighted to stand for all.

    Attributes
    ----------
    agrees
        The outputs on which the two say the same.
    passes_wrong, fails_right
        The wrong outputs that the judge passes, and the right ones that it fails.
    """

    step: Episodes
    agrees: Estimate | None
    passes_wrong: Estimate | None
    fails_right: Estimate | None

    @classmethod
    def of(cls, name: str, rows: pd.DataFrame, precision: Precision) -> "Agreement | None":
        rows = rows[rows["judged"].notna() & (rows["truth_from"] == "label")]
        if rows.empty:
            return None
        # Each output is taken as an episode of its own, which the judge checks.
        rows = rows.assign(repeat=rows.groupby("case").cumcount(), attempt=1, max_attempts=1)
        step = Episodes.read(name, Table(rows.assign(check_passed=rows["judged"])))
        right, passed = step.first.right, step.first.passed
        shares = Share.of_all(1.0 * (right == passed)), Share(passed, 1 - right), Share(1 - passed, right)
        return cls(step, *(rate(step, share, precision) for share in shares))

    def describe(self) -> Sheet:
        return agreements([self])

    def to_dict(self) -> dict[str, Any]:
        return {name: as_dict(getattr(self, name)) for name in ("agrees", "passes_wrong", "fails_right")}


def agreements(judges: Sequence[Agreement]) -> Sheet:
    rows: dict[str, list[Cell]] = {
        judge.step.name: [judge.agrees, judge.passes_wrong, judge.fails_right] for judge in judges
    }
    columns = ["Step", "Judge and label agree", "Wrong, but passed", "Right, but failed"]
    notes = ["The shares are weighted to stand for all outputs, and the counts are those labelled."]
    return Sheet("", source_of(*(judge.step for judge in judges)), columns, rows, notes)
