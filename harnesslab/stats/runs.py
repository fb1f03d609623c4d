"""Tasks that were run end to end, followed one by one through their steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd

from harnesslab.stats.chain import Group, Link
from harnesslab.stats.episodes import Episodes, Lean, episodes_of
from harnesslab.stats.interval import Array
from harnesslab.stats.outcomes import CALLS, CORRECT, ESCALATED, SILENT, Mask

UNKNOWN, ABSENT = 3, 4
"""What else a step's part in a task can be, beside the three outcomes."""


def _ungraded(step: Episodes) -> Episodes:
    """The step as if any output that it passes on were right."""
    rows = step.attempts
    answered = rows["error"].isna() | rows["error"].str.startswith("grader")
    correct = pd.Series(True, index=rows.index, dtype="boolean").where(answered)
    return episodes_of(step.name, rows.assign(correct=correct, error=rows["error"].mask(answered)))


@dataclass(frozen=True, eq=False)
class Runs:
    """Whole tasks. One is correct if it is never escalated and all of its results are right."""

    steps: Sequence[Episodes]

    @cached_property
    def keys(self) -> pd.MultiIndex:
        """The case and repeat of each task."""
        frames = [step.keys.to_frame(index=False) for step in self.steps]
        return pd.MultiIndex.from_frame(pd.concat(frames).drop_duplicates().sort_values([0, 1]))

    @cached_property
    def is_graded(self) -> list[bool]:
        return [bool(step.attempts["correct"].notna().any()) for step in self.steps]

    @cached_property
    def is_result(self) -> list[bool]:
        """As the table says, or else every graded step."""
        marks = [step.attempts["result"].dropna() for step in self.steps]
        results = [bool(mark.any()) for mark in marks] if any(map(len, marks)) else self.is_graded
        return results if any(results) else [*results[:-1], True]

    @cached_property
    def _passing(self) -> list[Episodes]:
        """Each step as it bears on the task: a step that is not a result can only escalate."""
        return [
            step if result else _ungraded(step)
            for step, result in zip(self.steps, self.is_result, strict=True)
        ]

    def _states(self, steps: Sequence[Episodes]) -> np.ndarray:
        states = np.full((len(self.keys), len(steps)), ABSENT)
        for j, step in enumerate(steps):
            states[self.keys.get_indexer(step.keys), j] = np.where(
                step.unresolved, UNKNOWN, step.possible.argmax(axis=1)
            )
        return states

    @cached_property
    def states(self) -> np.ndarray:
        """For each task and step: an outcome, UNKNOWN or ABSENT."""
        return self._states(self.steps)

    @cached_property
    def endings(self) -> np.ndarray:
        """Each task's outcome, or UNKNOWN."""
        states = self._states(self._passing)
        lost = (states == UNKNOWN).any(axis=1)
        conditions = [(states == ESCALATED).any(axis=1), (states == SILENT).any(axis=1) & ~lost]
        return np.select(
            [*conditions, (states == CORRECT).all(axis=1)], [ESCALATED, SILENT, CORRECT], UNKNOWN
        )

    def stops_only_on_failure(self) -> bool:
        """Whether later steps are missing, and only where an earlier one failed."""
        absent = self.states == ABSENT
        failed = np.logical_or.accumulate((self.states != CORRECT) & ~absent, axis=1)
        return bool(absent.any() and not (absent & ~failed).any())

    def group(self, start: int, count: int | None = None) -> Group:
        """The tasks as one group; with `count`, as if they ended with that step and were judged by it."""
        steps = self._passing[:count]
        if count and count < len(self.steps) and self.is_graded[count - 1]:
            steps = [*steps[:-1], self.steps[count - 1]]
        unit_case, cases = pd.factorize(self.keys.get_level_values(0), sort=True)
        weights = pd.concat([pd.Series(step.weights, step.cases) for step in steps]).groupby(level=0).first()
        links = [self._link(start + j, step, self.endings != UNKNOWN) for j, step in enumerate(steps)]
        return Group(links, cases, weights.reindex(cases, fill_value=1.0).to_numpy(dtype=float), unit_case)

    def _link(self, position: int, step: Episodes, settled: Mask) -> Link:
        reached = self.keys.get_indexer(step.keys)

        @cache
        def vectors(lean: Lean | None) -> Array:
            # A task that an error kept from this step is given the step's average, or its leaning.
            filler = np.average(step.by_case(step.vectors), axis=0, weights=step.weights)
            if lean is not None:
                filler[:CALLS] = np.eye(3)[next(one for one in lean if one != ESCALATED or step.can_escalate)]
            result = np.where(settled[:, None], np.eye(5)[CORRECT], filler)
            result[reached] = step.leaning(lean)
            return result

        return Link(position, vectors, step.kinds)
