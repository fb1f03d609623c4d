"""One step's patched reruns, put together as whole tasks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from harnesslab.analysis.designs.task_grid import UNKNOWN
from harnesslab.analysis.designs.whole_tasks import WholeTasks
from harnesslab.stats.arrays import CORRECT, ESCALATED, SILENT, Index, Mask
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.rows import Table


def _rows(whole: WholeTasks, step: Episodes, tasks: Mask) -> pd.DataFrame:
    """The step's rows for the cases and repeats of those tasks."""
    task = whole.tasks_of(step.outcomes)[step.episode]
    return step.frame.iloc[step.attempts.row[(task >= 0) & tasks[task]]]


def _given(rows: pd.DataFrame) -> pd.DataFrame:
    """In place of each episode, one right and accepted attempt."""
    firsts = rows.drop_duplicates(["case", "repeat"]).copy()
    firsts.loc[:, ["correct", "fatal", "error"]] = True, False, None
    return firsts.assign(attempt=1, visit=1, check_passed=firsts["check_passed"] | True)


def reruns_of(
    whole: WholeTasks,
    place: int,
    patched: pd.DataFrame,
    later: Sequence[str],
    later_alone: Sequence[Episodes],
    states_alone: Index,
) -> WholeTasks | None:
    """The earlier steps are as they ran. The `later` ones have the `patched` rows, or else those alone.

    The steps alone are such a rerun if the earlier steps were right, and no later one but the last fails.
    `states_alone` says how each later step ended alone, by task.
    """
    step = whole.measured[place]
    has_failed = np.isin(whole.states[place], (SILENT, ESCALATED)) & whole.ran_as_it_should(place)
    task = whole.find(patched["case"], patched["repeat"])
    is_used = (task >= 0) & has_failed[task]
    has_rows = np.isin(np.arange(len(has_failed)), task[is_used])
    is_implied = has_failed & ~has_rows & ~whole.should_escalate
    if later:
        is_implied &= ~whole.follows_mistake(place) & (states_alone[:-1] == CORRECT).all(axis=0)
        is_implied &= states_alone[-1] != UNKNOWN
    if not (tasks := has_rows | is_implied).any():
        return None

    earlier = [_rows(whole, each, tasks) for each in whole.measured[:place]]
    unspent = pd.concat([*earlier, _given(_rows(whole, step, tasks))]).assign(calls=0.0, cost=0.0)
    implied = [_rows(whole, each, is_implied) for each in later_alone]
    frame = pd.concat([unspent, patched[is_used & patched["step"].isin(later)], *implied], ignore_index=True)
    table = Table(
        frame.assign(result=frame["result"].fillna(frame["step"].isin(whole.results)), weight=np.nan)
    )
    names = [*(each.name for each in whole.measured[: place + 1]), *later]
    steps = [
        Episodes.read(name, table, table.step == table.steps.index(name))
        for name in names
        if name in table.steps
    ]
    return WholeTasks(steps, whole.precision)
