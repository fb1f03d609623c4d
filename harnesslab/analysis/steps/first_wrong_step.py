"""Each step's share of the failures, from a sample of failed tasks in which a person marked the first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from harnesslab.analysis.steps.rates import Share, share_of
from harnesslab.errors import require_known
from harnesslab.stats.arrays import CORRECT, Index
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.outcomes import Outcomes
from harnesslab.stats.sample import Precision, Sample
from harnesslab.views.formats import joined, plural
from harnesslab.views.sheet import Displayed, Sheet


def failed_tasks(tasks: Outcomes) -> Index:
    """The positions of those that are known not to have ended correct."""
    return np.flatnonzero(~tasks.possible[CORRECT])


@dataclass(frozen=True, repr=False, eq=False)
class FirstWrongStep(Displayed):
    """What `labels.first_wrong_step` returns. `result["extract"]` is that step's share of the failures.

    Attributes
    ----------
    tasks
        How every task ended.
    marks
        The step of each sampled task up to the last that was marked, by its position in `tasks`. It is
        None for “cannot tell”, and for the tasks that were `left_blank`.
    origin
        Where the replies and the final grades came from.
    """

    steps: Sequence[str]
    tasks: Outcomes
    marks: Mapping[int, str | None]
    left_blank: int
    origin: str
    precision: Precision

    @property
    def failed(self) -> int:
        return len(failed_tasks(self.tasks))

    @property
    def marked(self) -> int:
        """The tasks with a step or with “cannot tell”."""
        return len(self.marks) - self.left_blank

    @property
    def source(self) -> str:
        return joined(f"From {plural(self.marked, 'marked task')} of {self.failed:,} failed.", self.origin)

    @cached_property
    def _may_have_failed(self) -> Index:
        return np.flatnonzero(self.tasks.possible[CORRECT] & self.tasks.is_unknown)

    @cached_property
    def _entries(self) -> Outcomes:
        """The sampled tasks, and then all those with no known ending.

        A sampled task stands for its part of all the failed ones. Tasks are drawn one by one, so each is
        a case here, and the repeats of a case are in one cluster.
        """
        tasks, chosen = self.tasks, np.concatenate([list(self.marks), self._may_have_failed])
        weights = tasks.weights[chosen]
        weights[len(self.marks) :] *= len(self.marks) / self.failed
        sample = Sample(
            pd.RangeIndex(len(chosen)),
            weights,
            is_sequential=tasks.sample.is_sequential,
            clusters=pd.Index(tasks.sample.cluster[tasks.case[chosen]]),
        )
        endings = tasks.possible[:, chosen], tasks.values[:, chosen], tasks.is_ungraded[chosen]
        return Outcomes(sample, np.arange(len(chosen)), tasks.repeat[chosen], *endings)

    def _share(self, step: str) -> Estimate:
        began = [np.nan if mark is None else float(mark == step) for mark in self.marks.values()]
        unknown = np.full(len(self._may_have_failed), np.nan)
        share = Share(np.append(began, unknown), np.append(np.ones(len(began)), unknown))
        return share_of(self._entries, share, self.precision)

    @cached_property
    def shares(self) -> dict[str, Estimate]:
        """By step, in the order in which they run."""
        return {step: self._share(step) for step in self.steps}

    def __getitem__(self, step: str) -> Estimate:
        require_known("step", step, self.steps)
        return self.shares[step]

    @property
    def frame(self) -> pd.DataFrame:
        """Each step's share as a row, unrounded."""
        rows = [{"step": step, **share.to_dict()} for step, share in self.shares.items()]
        return pd.DataFrame(rows).set_index("step")

    def _gaps(self) -> list[str]:
        counts = {
            "marked “cannot tell”": list(self.marks.values()).count(None) - self.left_blank,
            "left blank before the last mark": self.left_blank,
            "with no known ending": len(self._may_have_failed),
        }
        unknown = ", ".join(f"{plural(count, 'task')} {kind}" for kind, count in counts.items() if count)
        if not unknown:
            return []
        return [f"Unknown: {unknown}. The ranges allow for these to have failed at any step."]

    def describe(self) -> Sheet:
        notes = [
            "Where a failure began is not what a fix would gain: with that step right, the task may still "
            "fail at a later one.",
            "The marks are taken as true, so mistakes in them are not in the ranges.",
        ]
        if np.ptp(self.tasks.weights[list(self.marks)]):
            notes.append("The shares are weighted to stand for all tasks, and the counts are those marked.")
        return Sheet(
            "The first wrong step of the failed tasks.",
            self.source,
            ["Step", "Share of the failures"],
            {step: [share] for step, share in self.shares.items()},
            notes,
            self._gaps(),
        )
