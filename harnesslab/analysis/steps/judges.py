"""How well a judge agrees with the labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from harnesslab.analysis.steps.rates import Share, rate
from harnesslab.stats.display import Displayed
from harnesslab.stats.episodes import Episodes, episodes_of
from harnesslab.stats.estimate import Estimate, Precision, as_dict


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

    data: Episodes
    agrees: Estimate | None
    passes_wrong: Estimate | None
    fails_right: Estimate | None

    @classmethod
    def of(cls, name: str, rows: pd.DataFrame, precision: Precision) -> "Agreement | None":
        rows = rows[rows["judged"].notna() & (rows["truth_from"] == "label")]
        if rows.empty:
            return None
        rows = rows.assign(repeat=rows.groupby("case").cumcount(), attempt=1, max_attempts=1)
        data = episodes_of(name, rows.assign(check_passed=rows["judged"]))
        right, passed = data.first.right, data.first.passed
        shares = (right == passed, np.ones(len(right))), (passed, 1 - right), (1 - passed, right)
        agrees, lax, strict = (rate(data, Share(event * 1.0, given), precision) for event, given in shares)
        return cls(data, agrees, lax, strict)

    def to_dict(self) -> dict[str, Any]:
        return {name: as_dict(getattr(self, name)) for name in ("agrees", "passes_wrong", "fails_right")}
