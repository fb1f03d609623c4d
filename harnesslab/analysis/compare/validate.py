"""A prediction from single steps, set beside whole runs."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from harnesslab.analysis.cases.correlation import Pair
from harnesslab.analysis.compare.variants import composed_alike
from harnesslab.analysis.compose import Parts
from harnesslab.analysis.designs.whole_tasks import ABSENT, UNKNOWN, Runs
from harnesslab.analysis.task import SCHEMA, Task
from harnesslab.data.attempts import Attempts
from harnesslab.errors import InputError
from harnesslab.stats.difference import Difference
from harnesslab.stats.display import Displayed, views
from harnesslab.stats.outcomes import CORRECT, ESCALATED, SILENT

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Validation(Displayed):
    """What `validate` returns. `predicted`, `observed` and `difference` each have `.correct` and the rest."""

    predicted: Task
    observed: Task
    runs: Runs

    @cached_property
    def difference(self) -> Difference:
        """Observed minus predicted."""
        return Difference(self.predicted.chain, self.observed.chain)

    @property
    def differing(self) -> list[str]:
        """The outcomes that differ beyond chance."""
        return self.difference.differing

    @property
    def verdict(self) -> Literal["differs", "cannot_tell"]:
        """Finding no difference does not show that there is none: read the interval."""
        return "differs" if self.differing else "cannot_tell"

    @cached_property
    def parts_at(self) -> str | None:
        """If they differ, the first step after which they do."""
        for name, chain in self.observed.after.items():
            if self.differing and name in self.predicted.after and self.observed[name].correct:
                so_far = Difference(self.predicted.after[name], chain)
                if any(getattr(so_far, outcome).excludes(0) for outcome in self.differing):
                    return name
        return None

    @property
    def dependent(self) -> list[Pair]:
        """The pairs of steps that fail on the same cases, beyond chance."""
        return self.predicted.correlation.dependent if self.predicted.correlation else []

    @cached_property
    def frame(self) -> pd.DataFrame:
        """For each step, the whole runs that `reached` it, and those that `went_wrong_first` there.

        The prediction expects `predicted_first` of those. The step `escalated` some; the wrong
        outputs that it passed on were `caught_later`, `survived` to a correct result, or `spoiled` it.
        """
        states, endings = self.runs.states, self.runs.endings
        failed = (states == SILENT) | (states == ESCALATED)
        is_first = failed & (np.cumsum(failed, axis=1) == 1)
        still_right = [1.0, *(chain.correct.value for chain in self.predicted.after.values())]
        expected = dict(zip(self.predicted.after, -np.diff(np.array(still_right, dtype=float)), strict=True))
        rows = {}
        for j, step in enumerate(self.runs.steps):
            passed_on = endings[is_first[:, j] & (states[:, j] == SILENT)]
            rows[step.name] = {
                "reached": int((states[:, j] != ABSENT).sum()),
                "went_wrong_first": int(is_first[:, j].sum()),
                "predicted_first": len(states) * abs(expected.get(step.name, np.nan)),
                "escalated": int((is_first[:, j] & (states[:, j] == ESCALATED)).sum()),
                "caught_later": int((passed_on == ESCALATED).sum()),
                "survived": int((passed_on == CORRECT).sum()),
                "spoiled": int((passed_on == SILENT).sum()),
                "unknown": int((passed_on == UNKNOWN).sum()),
            }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("step")

    def plot(self) -> "Figure":
        """A chart of each outcome, predicted and observed."""
        figure: Figure = views().side_by_side(
            {"predicted from steps": self.predicted, "whole runs": self.observed}
        )
        return figure

    def to_dict(self) -> dict[str, Any]:
        steps = self.frame.reset_index().astype(object)
        return {
            "schema": SCHEMA,
            "predicted": self.predicted.chain.to_dict(),
            "observed": self.observed.chain.to_dict(),
            "difference": self.difference.to_dict(),
            "verdict": self.verdict,
            "parts_at": self.parts_at,
            "steps": steps.where(steps.notna(), None).to_dict("records"),
            "dependent": [pair.to_dict() for pair in self.dependent],
        }


def validate(steps: Parts | Task, whole: Attempts | Task) -> Validation:
    """Test the prediction from single steps against tasks that were run end to end.

    Parameters
    ----------
    steps
        Whatever `compose` takes, or its result.
    whole
        Attempts from `measure(..., end_to_end=True)`. On the same cases as `steps` the two are
        compared case by case; on other cases, as independent samples.
    """
    predicted, observed = composed_alike(steps, whole)
    if predicted.runs or not observed.runs:
        raise InputError(
            "validate takes the steps measured alone, and then attempts from measure(..., end_to_end=True); "
            "in a file, those have the mode end_to_end."
        )
    return Validation(predicted, observed, observed.runs)
