"""Whether a table holds whole tasks or steps that were measured alone, and the order of its steps."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harnesslab.errors import InputError

STRAY_SHARE = 0.05
"""The share of a log's tasks that may lack a step for no visible reason, as when a row was lost."""


@dataclass(frozen=True)
class TableLayout:
    steps: list[str]
    is_whole_tasks: bool
    note: str | None = None


def _in_running_order(first_row: NDArray[np.float64]) -> list[int]:
    """The steps in order of first appearance, unless most tasks that have two of them say otherwise."""
    before = np.array([(column[:, None] < first_row).sum(axis=0) for column in first_row.T])
    waiting, order = list(range(len(before))), []
    while waiting:
        ready = (step for step in waiting if not (before[waiting, step] > before[step, waiting]).any())
        order.append(next(ready, waiting[0]))
        waiting.remove(order[-1])
    return order


def _strays(ran: NDArray[np.bool_], failed: NDArray[np.bool_]) -> int | None:
    """How many tasks lack a step with no failure before it. None if failures do not explain the gaps."""
    after_failure = np.logical_or.accumulate(failed, axis=1)
    is_stray = (~ran & ~after_failure).any(axis=1)
    strays, stopped = int(is_stray.sum()), int((~ran.all(axis=1) & ~is_stray).sum())
    return strays if strays < stopped and strays <= max(1, STRAY_SHARE * len(ran)) else None


def _require_same_or_separate_cases(rows: pd.DataFrame) -> None:
    cases = {str(step): set(ids) for step, ids in rows.groupby("step", sort=False)["case"]}
    for first, second in combinations(cases, 2):
        if (shared := len(cases[first] & cases[second])) and cases[first] != cases[second]:
            raise InputError(
                f"The steps cover partly different cases: {first!r} has {len(cases[first]):,} and {second!r} "
                f"has {len(cases[second]):,}, of which they share {shared:,}. Failures do not explain the "
                "gaps, so say what the table holds. If each case is one whole task, which may skip steps, "
                "read it with mode='end_to_end' or --mode end_to_end. If each step was measured by itself, "
                "use mode='isolated' or --mode isolated."
            )


def layout_of(table: pd.DataFrame, *, may_be_log: bool) -> TableLayout:
    """Read the rows of one variant and mode. With no mode, and if it `may_be_log`, its gaps decide."""
    steps, mode = list(table["step"].unique()), table["mode"].iloc[0]
    is_whole = bool(mode == "end_to_end")
    if len(steps) == 1 or not (is_whole or (may_be_log and pd.isna(mode))):
        return TableLayout(steps, is_whole)
    rows = table.loc[
        ~table["probe"], ["step", "case", "repeat", "attempt", "correct", "check_passed", "error"]
    ]
    task = rows.groupby(["case", "repeat"], sort=False).ngroup().to_numpy()
    step = pd.Index(steps).get_indexer(pd.Index(rows["step"]))
    first_row = np.full((task.max() + 1, len(steps)), np.nan)
    first_row[task[::-1], step[::-1]] = np.arange(len(rows))[::-1]
    ran = ~np.isnan(first_row)
    if ran.all():
        return TableLayout(steps, is_whole)

    has_failed = ~rows["correct"].fillna(True) | ~rows["check_passed"].fillna(True) | rows["error"].notna()
    by_attempt, failed = np.argsort(rows["attempt"].to_numpy(int), kind="stable"), np.zeros_like(ran)
    failed[task[by_attempt], step[by_attempt]] = has_failed.to_numpy(bool)[by_attempt]
    order = _in_running_order(first_row)
    for candidate in (order, order[::-1]):  # Some logs put the newest row first.
        if (strays := _strays(ran[:, candidate], failed[:, candidate])) is not None:
            note = "Later steps are missing where an earlier one failed, so these are read as whole runs."
            if strays:
                note += (
                    f" Tasks that lack a step for another reason are judged by those they have: {strays:,}."
                )
            return TableLayout([steps[n] for n in candidate], True, None if is_whole else note)
    if not is_whole:
        _require_same_or_separate_cases(rows)
    return TableLayout([steps[n] for n in order], is_whole)
