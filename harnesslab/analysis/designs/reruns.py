"""One step's patched reruns, put together as whole tasks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from harnesslab.analysis.designs.task_grid import UNKNOWN
from harnesslab.analysis.designs.whole_tasks import WholeTasks
from harnesslab.data.attempts import END_TO_END, PATCHED
from harnesslab.errors import InputError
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
    is_used = (task >= 0) & has_failed[task] & patched["step"].isin(later or [step.name]).to_numpy()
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


def require_reruns_fit(frame: pd.DataFrame, order: Sequence[str]) -> None:
    """Refuse a rerun of no task, or one that shows that the steps ran in another order."""
    keys = ["case", "repeat", "step", "visit", "attempt"]
    whole, patched = (frame.loc[(frame["mode"] == mode) & ~frame["probe"]] for mode in (END_TO_END, PATCHED))
    tasks, reruns = (pd.MultiIndex.from_frame(rows[keys[:2]]) for rows in (whole, patched))
    for case, repeat in reruns[~reruns.isin(tasks)][:1]:
        raise InputError(
            f"Case {case!r} has a patched rerun in repeat {repeat}, but no whole task there. A rerun has the "
            "case and the repeat of the task that it patches."
        )
    position = {name: n for n, name in enumerate(order)}
    earlier = patched[patched["step"].map(position) < patched["patched"].map(position)]
    rows = earlier.merge(whole[[*keys, "correct"]], on=keys, suffixes=("", " as run"))
    for row in rows[(rows["correct"] != rows["correct as run"]).fillna(False)][:1].itertuples():
        raise InputError(
            f"Patching {row.patched!r} changed {row.step!r} in case {row.case!r}, but the table lists "
            f"{row.step!r} first. Put the rows of the whole tasks in the order in which the steps ran."
        )
