"""The shapes of the engine's arrays. Cases, episodes and draws always lie along the last axis."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Index = NDArray[np.intp]
Mask = NDArray[np.bool_]

CORRECT, SILENT, ESCALATED, CALLS, COST = range(5)
"""The quantities of a step or a task, in the first axis: the chances of three outcomes, and what is spent."""
RIGHTLY_ESCALATED, WORKLOAD = -1, -2
"""Two more shares of a task: those that should go to a person and do, and all that go to a person."""
NOT_RUN = np.eye(5)[:, [CORRECT]]
"""The quantities of a step that changes nothing and spends nothing."""


def ratio(part: Array, total: Array | Index) -> Array:
    """NaN where the total is 0."""
    return np.asarray(part / np.where(total > 0, total, np.nan))


def sum_by(groups: Index, values: Array, count: int) -> Array:
    """The sum of each quantity in each of `count` groups."""
    return np.array([np.bincount(groups, quantity, count) for quantity in values], dtype=float)


def mean_by(groups: Index, values: Array, count: int) -> Array:
    """The mean of each quantity in each group; NaN for an empty group."""
    return ratio(sum_by(groups, values, count), np.bincount(groups, minlength=count))


def positions(groups: Index) -> Index:
    """For sorted groups, how many members of the same group come before each one."""
    return np.asarray(np.arange(len(groups)) - np.searchsorted(groups, groups))


def distinct(rows: NDArray[np.int8]) -> tuple[list[list[int]], Index]:
    """The distinct rows of a table of small numbers, and which of them each row is."""
    codes = np.zeros(len(rows), dtype=np.intp)
    for start in range(0, rows.shape[1], 10):  # Ten columns of three bits fit beside the earlier codes.
        columns = rows[:, start : start + 10]
        packed = codes * 8**10 + columns @ 8 ** np.arange(columns.shape[1])
        _, first, codes = np.unique(packed, return_index=True, return_inverse=True)
    return rows[first].tolist(), codes
