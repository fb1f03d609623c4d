"""Tasks that were run end to end, followed one by one through their steps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from harnesslab.stats.episodes import Episodes, Lean, Turn, episodes_of, strata_of
from harnesslab.stats.flow import Group, Link, in_a_row
from harnesslab.stats.interval import Array
from harnesslab.stats.outcomes import CALLS, CORRECT, COST, ESCALATED, SILENT, Index

UNKNOWN, ABSENT = 3, 4
"""What else a step's part in a task can be, beside the three outcomes."""
_SKIPPED = np.eye(5)[CORRECT]
"""The outcome vector of a step that changes nothing and spends nothing."""


def _regraded(step: Episodes, **columns: "pd.Series[Any]") -> Episodes:
    found = episodes_of(step.name, step.attempts.assign(**columns))
    return found if step.parts is None else found.within(step.parts)


def _excused(step: Episodes, chosen: "pd.Series[bool]", superseded: "pd.Series[bool]") -> Episodes:
    """The step as if the chosen rows' outputs were right, and the superseded ones passed on too."""
    if not (chosen := chosen | superseded).any():
        return step
    rows = step.attempts
    answered = chosen & (rows["error"].isna() | rows["error"].str.startswith("grader"))
    return _regraded(
        step,
        correct=rows["correct"].mask(chosen).mask(answered, True),
        error=rows["error"].mask(answered),
        on_fail=rows["on_fail"].mask(superseded, "continue"),
    )


@dataclass(frozen=True, eq=False)
class Runs:
    """Whole tasks. Each consists of the rows that it has.

    A task is correct if it is not escalated, and all the results that it produced are right.
    """

    steps: Sequence[Episodes]

    @cached_property
    def keys(self) -> pd.MultiIndex:
        """The case and repeat of each task."""
        frames = [step.keys.to_frame(index=False, name=["case", "repeat"]) for step in self.steps]
        return pd.MultiIndex.from_frame(pd.concat(frames).drop_duplicates().sort_values(["case", "repeat"]))

    @cached_property
    def is_graded(self) -> list[bool]:
        return [bool(step.attempts["correct"].notna().any()) for step in self.steps]

    @cached_property
    def _result_rows(self) -> list["pd.Series[bool]"]:
        """For each step, the rows that their task is judged by: as the table says, or else all if graded."""
        marks = [step.attempts["result"] for step in self.steps]
        if any(mark.any() for mark in marks):
            # A blank cell goes with the rest of its step.
            return [mark.fillna(bool(mark.any())).astype(bool) for mark in marks]
        is_marked = any(mark.notna().any() for mark in marks)
        results = [False] * len(marks) if is_marked else self.is_graded
        results = results if any(results) else [*results[:-1], True]
        return [pd.Series(result, mark.index) for mark, result in zip(marks, results, strict=True)]

    @cached_property
    def is_result(self) -> list[bool]:
        return [bool(rows.any()) for rows in self._result_rows]

    def _tasks_of(self, step: Episodes) -> Index:
        """The task of each of the step's attempts."""
        return self.keys.get_indexer(pd.MultiIndex.from_frame(step.attempts[["case", "repeat"]]))

    @cached_property
    def _superseded(self) -> np.ndarray:
        """Where a rejected output was followed by another step, as in a cascade. That is no escalation."""
        ran = self.states != ABSENT
        return np.asarray((self.states == ESCALATED) & (ran[:, ::-1].cumsum(axis=1)[:, ::-1] > 1))

    @cached_property
    def _passing(self) -> list[Episodes]:
        """Each step as it bears on the task: an output that is not a result can only escalate."""
        return [
            _excused(step, ~results, pd.Series(self._superseded[self._tasks_of(step), j], results.index))
            for j, (step, results) in enumerate(zip(self.steps, self._result_rows, strict=True))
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
        has_result = np.zeros(len(states), dtype=bool)
        for j, (step, results) in enumerate(zip(self.steps, self._result_rows, strict=True)):
            tasks = self._tasks_of(step)
            has_result[tasks[results.to_numpy() & ~self._superseded[tasks, j]]] = True
        conditions = [(states == ESCALATED).any(axis=1), lost | ~has_result, (states == SILENT).any(axis=1)]
        return np.select(conditions, [ESCALATED, UNKNOWN, SILENT], CORRECT)

    def first_failures(self) -> dict[str | None, float]:
        """The share of failures that began at each step; under None, where an ungraded step came first."""
        has_failed, group = np.isin(self.endings, (SILENT, ESCALATED)), self.group()
        assert group.unit_case is not None
        weights = (group.weights / np.bincount(group.unit_case))[group.unit_case][has_failed]
        states = np.where(self._superseded, ABSENT, self.states)[has_failed]
        first = np.isin(states, (SILENT, ESCALATED, UNKNOWN)).argmax(axis=1)
        first[states[np.arange(len(first)), first] == UNKNOWN] = len(self.steps)
        shares = np.bincount(first, weights / weights.sum(), len(self.steps) + 1)
        names = [*(step.name for step in self.steps), None]
        return {name: float(share) for name, share in zip(names, shares, strict=True) if share}

    def _unless_repaired(self, step: Episodes) -> Episodes:
        """The step as it bore on each task: right if that ended correct, and open if its end is unknown."""
        rows = step.attempts
        ending = self.endings[self._tasks_of(step)]
        is_wrong = ~rows["correct"].fillna(True)
        correct = rows["correct"].mask((ending == CORRECT) & rows["error"].isna(), True)
        correct = correct.mask((ending == UNKNOWN) & is_wrong)
        is_superseded = self._superseded[self._tasks_of(step), self.steps.index(step)]
        if correct.equals(rows["correct"]) and not is_superseded.any():
            return step
        on_fail = rows["on_fail"].mask(is_superseded, "continue")
        return _regraded(step, correct=correct.mask(is_superseded, True), on_fail=on_fail)

    def so_far(self) -> list[Group]:
        """After each step, the tasks with an escalation so far, or a mistake that was never repaired."""
        steps = [
            self._unless_repaired(step)
            if self.is_graded[n] and not self._result_rows[n].all()
            else self._passing[n]
            for n, step in enumerate(self.steps[:-1])
        ]
        return [*(self._group(steps[: n + 1]) for n in range(len(steps))), self.group()]

    def group(self, count: int | None = None) -> Group:
        """The tasks as one group; with `count`, as if they ended with that step and were judged by it."""
        steps = self._passing[:count]
        if count and count < len(self.steps) and self.is_graded[count - 1]:
            steps = [*steps[:-1], self.steps[count - 1]]
        return self._group(steps)

    def _group(self, steps: Sequence[Episodes]) -> Group:
        unit_case, cases = pd.factorize(self.keys.get_level_values(0), sort=True)

        def by_case(values: Iterable[Array | Index | None], default: float) -> Array:
            found = pd.concat(
                pd.Series(one, step.cases, float) for one, step in zip(values, steps, strict=True)
            )
            return np.array(found.groupby(level=0).first().reindex(cases).fillna(default))

        weights, parts = by_case((s.weights for s in steps), 1), by_case((s.parts for s in steps), 0)

        @cache
        def vectors(lean: Lean | None) -> Array:
            found = np.stack([self._vectors(step, lean) for step in steps])
            if lean is None:
                self._finish_lost(
                    found, steps, (weights / np.bincount(unit_case))[unit_case], parts[unit_case]
                )
            return found

        def link(j: int) -> Link:
            return Link(j, lambda lean: vectors(lean)[j], steps[j].kinds)

        return Group(
            [link(j) for j in range(len(steps))],
            cases,
            weights,
            unit_case,
            is_sequential=any(step.is_sequential for step in steps),
            has_unknowns=bool((self.endings == UNKNOWN).any())
            or any(step.unresolved.any() for step in steps),
            strata=strata_of(self.steps[0], self.steps, cases),
        )

    def as_one_step(self) -> Episodes:
        """Each whole task as one episode with a single attempt."""
        group, is_lost = self.group(), self.endings == UNKNOWN
        assert group.unit_case is not None
        right = np.where(is_lost, np.nan, self.endings == CORRECT)
        passed = np.where(is_lost, np.nan, self.endings != ESCALATED)
        first = Turn(np.ones_like(is_lost), right, passed, is_lost)
        return replace(
            self.steps[0],
            name="task",
            attempts=pd.concat(step.attempts for step in self.steps),
            cases=group.cases,
            weights=group.weights,
            strata=group.strata,
            case=group.unit_case,
            repeat=self.keys.get_level_values(1).to_numpy(np.intp),
            first=first,
            possible=(self.endings[:, None] == np.arange(3)) | is_lost[:, None],
            vectors=in_a_row([link.vectors(None) for link in group.links]),
        )

    def _vectors(self, step: Episodes, lean: Lean | None) -> Array:
        """The step's outcome vector in each task. Where an error kept a task from it, that leans."""
        vectors = np.tile(_SKIPPED, (len(self.keys), 1))
        if lean is not None:
            outcome = next(one for one in lean if one != ESCALATED or step.can_escalate)
            vectors[self.endings == UNKNOWN] = [*np.eye(3)[outcome], *step.vectors[:, CALLS:].mean(axis=0)]
        vectors[self.keys.get_indexer(step.keys)] = step.leaning(lean)
        return vectors

    def _finish_lost(self, vectors: Array, steps: Sequence[Episodes], weights: Array, parts: Array) -> None:
        """Give each task that broke off the average ending of the finished ones that began as it did."""
        states, is_finished = self.states[:, : len(steps)], self.endings != UNKNOWN
        is_open = (states == ABSENT) | (self._states(steps) == UNKNOWN)
        is_cut = (states[:, -1] == ABSENT) | (is_open == (states == ABSENT)).all(axis=1)
        broke_at = np.where(~is_finished & is_cut & is_open.any(axis=1), is_open.argmax(axis=1), -1)
        for j in np.unique(broke_at[broke_at >= 0]):
            was_rejected = np.zeros(len(states), dtype=bool)
            was_rejected[self.keys.get_indexer(steps[j].keys)] = steps[j].first.passed == 0
            was_wrong = (states[:, :j] == SILENT).any(axis=1)
            rest = in_a_row(list(vectors[j:]))
            for part, wrong, rejected in product(np.unique(parts), (False, True), (False, True)):
                alike = (parts == part) & (was_wrong == wrong)
                takers = alike & (broke_at == j) & (was_rejected == rejected)
                donors = alike & is_finished & (states[:, j] != ABSENT) & (was_rejected | (not rejected))
                ending = np.average(rest[donors], axis=0, weights=weights[donors]) if donors.any() else np.nan
                vectors[j, takers] = ending
                vectors[j, takers & np.isnan(rest[:, COST]), COST] = np.nan
                vectors[j + 1 :, takers] = _SKIPPED
