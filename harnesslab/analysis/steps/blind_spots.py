"""What a check did with deliberately spoiled answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from harnesslab.stats.display import Displayed
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.interval import clopper_pearson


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
        found = {str(name): _share(own) for name, own in self.frame.groupby("mutation")["caught"]}
        return {name: found.get(name) for name in self.mutations}

    @property
    def blind(self) -> list[str]:
        """The kinds of which clearly less than half are caught."""
        return [name for name, share in self.caught.items() if share and share.high < 0.5]

    @property
    def missed(self) -> pd.DataFrame:
        """The mutants that were accepted."""
        rows = self.frame[~self.frame["caught"].fillna(True)]
        return rows[["case", "mutation", "field", "mutant"]].reset_index(drop=True)
