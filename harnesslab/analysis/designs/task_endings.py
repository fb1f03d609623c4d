"""Reducing each whole task to one outcome, also where an error cut it short."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from harnesslab.analysis.designs.task_grid import ABSENT, TaskGrid, is_lost
from harnesslab.stats.arrays import CALLS, CORRECT, COST, ESCALATED, NOT_RUN, SILENT, Array, Mask
from harnesslab.stats.cohort import in_a_row
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.outcomes import Outcomes


def _as_task(steps: Array) -> Array:
    """The quantities of several steps as those of one. They all ran, so all that they spent counts."""
    return np.vstack([in_a_row(list(steps))[:CALLS], steps[:, CALLS:].sum(axis=0)])


def _excused(step: Episodes, excused: Mask, superseded: Mask) -> Episodes:
    """The step as if those episodes' outputs were right, and the superseded ones went on too."""
    if not (chosen := (excused | superseded)[step.episode]).any():
        return step
    rows = step.attempts
    answered = chosen & (~rows.errored | rows.grader_crashed)
    return step.with_attempts(
        right=np.where(chosen, np.where(answered, 1.0, np.nan), rows.right),
        errored=rows.errored & ~answered,
        escalates=rows.escalates & ~superseded[step.episode],
    )


def judged_by(grid: TaskGrid, counts: Mask) -> list[Episodes]:
    """The first steps as they bear on each task. An output that does not count can only escalate."""
    return [
        _excused(step, ~counted[task], superseded[task])
        for step, counted, superseded, task in zip(
            grid.episodes, counts, grid.superseded, grid.task_of, strict=False
        )
    ]


def reduced(grid: TaskGrid, steps: Sequence[Episodes], lacks_result: Mask) -> Outcomes:
    """Each task's outcome from those of its first steps."""
    sample, case, repeat = grid.sample, grid.case, grid.repeat
    may = grid.by_task([step.outcomes.possible for step in steps], NOT_RUN[:CALLS] == 1)
    values = grid.by_task([step.outcomes.values for step in steps], NOT_RUN)
    broke_at = grid.by_task([is_lost(step) for step in steps], False) & ~grid.is_followed[: len(steps)]
    # The steps that an error kept a task from.
    pending = broke_at.cumsum(axis=0) > broke_at
    can_escalate = np.array([[step.can_escalate] for step in steps])
    goes_through = (may[:, CORRECT] | may[:, SILENT]).all(axis=0)
    silent = goes_through & (may[:, SILENT].any(axis=0) | pending.any(axis=0) | lacks_result)
    escalated = may[:, ESCALATED].any(axis=0) | (pending & can_escalate).any(axis=0)
    possible = np.array([may[:, CORRECT].all(axis=0), silent, escalated])
    is_ungraded = goes_through & ((may.sum(axis=1) > 1).any(axis=0) | lacks_result)
    recorded = _as_task(values)
    known = Outcomes(sample, case, repeat, possible, recorded, is_ungraded)
    # What follows a mistake, such as a wrong route, is not like what follows a right output.
    follows_mistake = known.is_unknown & (grid.states[: len(steps)] == SILENT).any(axis=0)
    if not (pending.any() or lacks_result.any() or follows_mistake.any()):
        return known
    imputed = _imputed(grid, known, values, steps, broke_at & pending.any(axis=0), lacks_result)
    usual = np.array([step.outcomes.values[CALLS:].mean(axis=1) for step in steps]).T @ pending
    imputed[CALLS:] = np.where(np.isnan(imputed[CALLS:]), recorded[CALLS:] + usual, imputed[CALLS:])
    return replace(known, values=imputed, unspent=imputed[CALLS:] - recorded[CALLS:])


def _imputed(
    grid: TaskGrid,
    known: Outcomes,
    values: Array,
    steps: Sequence[Episodes],
    broke_at: Mask,
    lacks_result: Mask,
) -> Array:
    """Give each unfinished task the mean ending of the finished ones that began as it did."""
    part, is_finished = 2 * grid.parts[known.case] + grid.should_escalate, ~known.is_ungraded
    states = grid.states[: len(steps)]
    was_rejected = grid.by_task([step.first.passed == 0 for step in steps], False)

    def mean(quantities: Array, donors: Mask) -> Array | float:
        return (
            np.average(quantities[:, donors], 1, known.weights[donors], keepdims=True)
            if donors.any()
            else np.nan
        )

    for j in np.flatnonzero(broke_at.any(axis=1)):
        was_wrong, rest = (states[:j] == SILENT).any(axis=0), _as_task(values[j:])
        for this_part, wrong, rejected in product(np.unique(part), (False, True), (False, True)):
            is_alike = (part == this_part) & (was_wrong == wrong)
            takers = is_alike & broke_at[j] & (was_rejected[j] == rejected)
            donors = is_alike & is_finished & (states[j] != ABSENT) & (was_rejected[j] | (not rejected))
            values[j][:, takers] = mean(rest, donors)
            values[j, COST, takers & np.isnan(rest[COST])] = np.nan
    # A wrong last output is the ending itself, and says nothing of what follows a mistake.
    tasks, was_wrong = _as_task(values), (states[:-1] == SILENT).any(axis=0)
    for this_part, wrong in product(np.unique(part), (False, True)):
        is_alike = (part == this_part) & (was_wrong == wrong)
        takers = is_alike & (lacks_result | wrong) & known.is_unknown & ~broke_at.any(axis=0)
        delivered = mean(tasks[:ESCALATED], is_alike & is_finished & ~known.possible[ESCALATED])
        tasks[:ESCALATED, takers] = delivered * (1 - tasks[ESCALATED, takers])
    return tasks
