"""What a check did with deliberately spoiled answers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from harnesslab.stats.estimate import Estimate
from harnesslab.stats.exact import clopper_pearson
from harnesslab.views.formats import listed, plural
from harnesslab.views.sheet import Cell, Displayed, Sheet, clipped


def _share(caught: "pd.Series[bool]") -> Estimate:
    """A crash counts as a miss for the lower limit, and as a catch for the upper."""
    hits, misses, total = int(caught.sum()), int((~caught).sum()), len(caught)
    low, above = (float(clopper_pearson(count, total - count, 0.95)) for count in (hits, misses))
    value = hits / (hits + misses) if hits + misses else None
    return Estimate(value, lambda: (low, 1 - above), "Clopper-Pearson", count=hits, total=hits + misses)


@dataclass(frozen=True, repr=False, eq=False)
class BlindSpots(Displayed):
    """What `blind_spots` returns. It is no table of attempts, so it cannot enter a task's numbers.

    Attributes
    ----------
    frame
        One row a mutant, at most one of each kind a case: whether it was `caught`, and `by` what.
    left_out
        The cases whose golden answer could not serve, each with the reason.
    """

    step: str
    mutations: Sequence[str]
    frame: pd.DataFrame
    left_out: Mapping[str, str]

    @cached_property
    def caught(self) -> dict[str, Estimate | None]:
        """The share of each kind that is rejected. None if it made no answer wrong."""
        shares = {str(name): _share(caught) for name, caught in self.frame.groupby("mutation")["caught"]}
        return {name: shares.get(name) for name in self.mutations}

    @property
    def blind(self) -> list[str]:
        """The kinds of which clearly less than half are caught."""
        return [name for name, share in self.caught.items() if share and share.high < 0.5]

    @property
    def missed(self) -> pd.DataFrame:
        """The mutants that were accepted."""
        rows = self.frame[~self.frame["caught"].fillna(True)]
        return rows[["case", "mutation", "field", "mutant"]].reset_index(drop=True)

    def _lead(self) -> str:
        findings = []
        if self.blind:
            findings.append(f"is blind to: {listed(self.blind)}")
        if some := [name for name in dict.fromkeys(self.missed["mutation"]) if name not in self.blind]:
            findings.append(f"misses some of: {listed(some)}")
        if not findings:
            findings.append(
                "accepted none of the spoiled answers"
                if len(self.frame)
                else "was not tested: no mutation applies"
            )
        return f"The check of “{self.step}” {'. It '.join(findings)}."

    def describe(self) -> Sheet:
        rows: dict[str, list[Cell]] = {}
        for name, share in self.caught.items():
            mutants = self.frame[self.frame["mutation"] == name]
            missed, by_schema = (
                mutants["field"][~mutants["caught"].fillna(True)],
                (mutants["by"] == "schema").sum(),
            )
            fields = listed((f"{field}: {n:,}" for field, n in missed.value_counts().items()), 3)
            rows[name] = [share or "not tried", f"{by_schema:,}" if by_schema else "", fields]
        reasons = Counter(self.left_out.values()).most_common(3)
        notes = [f"{plural(n, 'case')} left out, since {why}." for why, n in reasons]
        errors = self.frame["error"].dropna()
        gaps = [
            f"The check crashed on {plural(len(errors), 'mutant')}: {clipped(error)}" for error in errors[:1]
        ]
        source = (
            "Made-up faults in golden answers, not a model's. "
            "This is not recall, and no task's numbers use it."
        )
        return Sheet(
            self._lead(),
            source,
            ["Fault", "Caught", "Of those, by the schema", "Missed in"],
            rows,
            notes,
            gaps,
        )
