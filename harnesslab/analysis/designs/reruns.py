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


def _in_tasks(whole: WholeTasks, steps: Sequence[Episodes], tasks: Mask) -> list[Episodes]:
    """The steps' episodes for the cases and repeats of those tasks. Unmarked results are the whole tasks'."""
    kept = []
    for step in steps:
        task = whole.tasks_of(step.outcomes)
        if (is_wanted := (task >= 0) & tasks[task]).any():
            chosen = step.only(is_wanted)
            is_result = np.nan_to_num(chosen.attempts.result, nan=step.name in whole.results)
            kept.append(chosen.with_attempts(result=is_result))
    return kept


def _rerun(whole: WholeTasks, place: int, tasks: Mask, later: Sequence[Episodes]) -> WholeTasks:
    """The earlier steps as they ran, and the step with one right output. Only the later ones spend."""
    last_visits = _in_tasks(whole, whole.episodes[: place + 1], tasks)
    *earlier, step = (each.with_attempts(visit=np.ones_like(each.attempts.visit)) for each in last_visits)
    step = step.cut_to(1)
    right, never = np.ones(len(step)), np.zeros(len(step), bool)
    given = step.with_attempts(right=right, passed=right, errored=never, grader_crashed=never, fatal=never)
    unspent = [
        each.with_attempts(**dict.fromkeys(("calls", "cost"), np.zeros(len(each.episode))))
        for each in (*earlier, given)
    ]
    return WholeTasks([*unspent, *_in_tasks(whole, later, tasks)], whole.precision)


def reruns_of(
    whole: WholeTasks, place: int, patched: Sequence[Episodes], alone: Sequence[Episodes], states_alone: Index
) -> list[WholeTasks]:
    """Those for which the later steps have `patched` episodes, and those for which theirs `alone` serve.

    The steps alone are such a rerun if the earlier steps were right, and no later one but the last fails.
    `states_alone` says how each later step ended alone, by task.
    """
    has_failed = np.isin(whole.states[place], (SILENT, ESCALATED)) & whole.ran_as_it_should(place)
    rerun_tasks = np.concatenate([[-1], *(whole.tasks_of(step.outcomes) for step in patched)])
    has_rows = has_failed & np.isin(np.arange(len(has_failed)), rerun_tasks)
    is_implied = has_failed & ~has_rows & ~whole.should_escalate
    if len(states_alone):
        is_implied &= ~whole.follows_mistake(place) & (states_alone[:-1] == CORRECT).all(axis=0)
        is_implied &= states_alone[-1] != UNKNOWN
    kinds = (has_rows, patched), (is_implied, alone)
    return [_rerun(whole, place, tasks, later) for tasks, later in kinds if tasks.any()]


def require_reruns_fit(frame: pd.DataFrame, order: Sequence[str]) -> None:
    """Refuse a rerun of no task, or one that shows that the steps ran in another order."""
    keys = ["case", "repeat", "step", "visit", "attempt"]
    rows = frame.loc[~frame["probe"], [*keys, "mode", "patched", "correct"]]
    whole, patched = (rows[rows["mode"] == mode] for mode in (END_TO_END, PATCHED))
    tasks, reruns = (
        set(zip(each["case"].tolist(), each["repeat"].tolist(), strict=True)) for each in (whole, patched)
    )
    for case, repeat in sorted(reruns - tasks)[:1]:
        raise InputError(
            f"Case {case!r} has a patched rerun in repeat {repeat}, but no whole task there. A rerun has the "
            "case and the repeat of the task that it patches."
        )
    position = {name: n for n, name in enumerate(order)}
    if not (is_earlier := patched["step"].map(position) < patched["patched"].map(position)).any():
        return
    both = patched[is_earlier].merge(whole[[*keys, "correct"]], on=keys, suffixes=("", " as run"))
    for row in both[(both["correct"] != both["correct as run"]).fillna(False)][:1].itertuples():
        raise InputError(
            f"Patching {row.patched!r} changed {row.step!r} in case {row.case!r}, but the table lists "
            f"{row.step!r} first. Put the rows of the whole tasks in the order in which the steps ran."
        )
