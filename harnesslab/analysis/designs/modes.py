"""Whether a table holds whole tasks or steps that were measured alone, and the order of its steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from harnesslab.errors import InputError
from harnesslab.stats.arrays import Array, Mask
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.rows import Table

STRAY_SHARE = 0.05
"""The share of a log's tasks that may lack a step for no visible reason, as when a row was lost."""


@dataclass(frozen=True)
class TableLayout:
    order: list[int]
    """Of the table's steps, as they ran."""
    is_whole_tasks: bool
    note: str | None = None


def _in_running_order(first_row: Array) -> list[int]:
    """The steps in order of first appearance, unless most tasks that have two of them say otherwise."""
    before = np.array([(step < first_row).sum(axis=1) for step in first_row])
    waiting, order = list(range(len(before))), []
    while waiting:
        ready = (step for step in waiting if not (before[waiting, step] > before[step, waiting]).any())
        order.append(next(ready, waiting[0]))
        waiting.remove(order[-1])
    return order


def _second_resorts(ran: Mask, rejected: Mask) -> Mask:
    """The steps that ran only after an earlier one was rejected, as the large model of a cascade does."""
    follows_rejection = rejected.cumsum(axis=0) > rejected
    return np.asarray(ran.any(axis=1) & ~ran.all(axis=1) & (follows_rejection | ~ran).all(axis=1))


def _strays(has_row: Mask, failed: Mask) -> int | None:
    """How many tasks lack a step with no failure before it. None if failures do not explain the gaps."""
    is_stray = (~has_row & ~np.logical_or.accumulate(failed)).any(axis=0)
    strays, stopped = int(is_stray.sum()), int((~has_row.all(axis=0) & ~is_stray).sum())
    return strays if strays < stopped and strays <= max(1, STRAY_SHARE * has_row.shape[1]) else None


def _require_same_or_separate_cases(table: Table) -> None:
    has_case = np.zeros((len(table.steps), len(table.cases)), bool)
    has_case[table.step, table.rows.case] = True
    for (first, of_first), (second, of_second) in combinations(zip(table.steps, has_case, strict=True), 2):
        if (shared := (of_first & of_second).sum()) and (of_first != of_second).any():
            raise InputError(
                f"The steps cover partly different cases: {first!r} has {of_first.sum():,} and {second!r} "
                f"has {of_second.sum():,}, of which they share {shared:,}. Failures do not explain the "
                "gaps, so say what the table holds. If each case is one whole task, which may take a branch "
                "or skip a step, read it with mode='end_to_end' or --mode end_to_end. If every task runs "
                "every step, and each step was measured by itself, use mode='isolated' or --mode isolated. "
                "If branches were measured by themselves, add a row with skipped=1 wherever a case does not "
                "reach a step."
            )


def require_no_hidden_branches(steps: Sequence[Episodes]) -> None:
    """Steps that divide another's cases among them look like branches, and are no chain to multiply."""
    for whole in steps:
        cases, parts = whole.sample.cases, list[Episodes]()
        for step in steps:
            is_part = len(step.sample) < len(cases) and not step.is_labelled_sample
            is_new = is_part and not any(step.sample.cases.isin(part.sample.cases).any() for part in parts)
            if is_new and step.sample.cases.isin(cases).all():
                parts.append(step)
        if sum(len(part.sample) for part in parts) == len(cases):
            names = ", ".join(repr(part.name) for part in parts)
            raise InputError(
                f"The steps {names} divide the cases of {whole.name!r} "
                "among them. If they are branches, add a row with skipped=1 wherever a case does not reach "
                "a step, or read whole tasks with mode='end_to_end' or --mode end_to_end. If every task runs "
                "them all, pass shared_cases=False or --separate-cases."
            )


def layout_of(table: Table, mode: str | None, *, may_be_log: bool) -> TableLayout:
    """With no `mode`, and if it `may_be_log`, the table's gaps decide."""
    rows = table.rows
    if (rows.visit > 1).any() and mode is None:
        mode = "end_to_end"
    as_listed = TableLayout(list(range(len(table.steps))), is_whole := mode == "end_to_end")
    if len(table.steps) == 1 or not (is_whole or (may_be_log and mode is None)):
        return as_listed
    counted = np.flatnonzero(~rows.probe)
    repeat = np.unique(rows.repeat, return_inverse=True)[1]
    tasks, task = np.unique(rows.case * (repeat.max() + 1) + repeat, return_inverse=True)
    first_row = np.full((len(table.steps), len(tasks)), np.nan)
    first_row[table.step[counted[::-1]], task[counted[::-1]]] = counted[::-1]
    has_row = ~np.isnan(first_row)
    if has_row.all() and not rows.skipped.any():
        return as_listed

    def by_last_attempt(happened: Mask) -> Mask:
        by_attempt, marks = counted[np.argsort(rows.attempt[counted], kind="stable")], np.zeros_like(has_row)
        marks[table.step[by_attempt], task[by_attempt]] = happened[by_attempt]
        return np.asarray(marks)

    ran, rejected = by_last_attempt(~rows.skipped), by_last_attempt((rows.passed == 0) | rows.errored)
    failed, order = rejected | by_last_attempt(rows.right == 0), _in_running_order(first_row)
    if (resorts := _second_resorts(ran[order], rejected[order])).any() and not is_whole:
        others = np.array(order)[~resorts]
        if has_row[others].all() or _strays(has_row[others], failed[others]) is not None:
            name = table.steps[order[resorts.argmax()]]
            note = f"“{name}” ran only where an earlier step was rejected, so these are read as whole runs."
            return TableLayout(order, True, note)
    if has_row.all():
        return as_listed
    for candidate in (order, order[::-1]):  # Some logs put the newest row first.
        if (strays := _strays(has_row[candidate], failed[candidate])) is not None:
            note = "Later steps are missing where an earlier one failed, so these are read as whole runs."
            if strays:
                note += (
                    f" Tasks that lack a step for another reason are judged by those they have: {strays:,}."
                )
            return TableLayout(candidate, True, None if is_whole else note)
    if not is_whole:
        _require_same_or_separate_cases(table)
    return TableLayout(order, is_whole)
