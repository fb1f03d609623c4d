"""The other reading of steps that were measured alone: later steps survive every mistake."""

from collections.abc import Collection

import numpy as np

from harnesslab.stats.arrays import Array
from harnesslab.stats.cohort import Cohort
from harnesslab.stats.flow import Flow


def _ran(cohort: Cohort, position: int) -> Array:
    """By case, the share of its tasks that do not skip the step."""
    if paths := cohort.nodes[position].paths:
        return np.asarray(paths.on_sample(np.where(paths.episodes.skipped, 0.0, 1.0)[None])[0])
    return np.asarray(1.0 * cohort.routes.get(position, np.ones(1, bool)))


def if_only_results_count(flow: Flow, results: Collection[int] | None) -> Flow:
    """The flow in which only the `results` can make a task wrong. Any step can still escalate it.

    With none given, they are those that the steps' one table marks; or else the last step that a task runs.
    """
    steps = [node.paths and node.paths.episodes for node in flow.nodes.values()]
    is_one_table = len({step and id(step.frame) for step in steps}) == 1
    is_marked = is_one_table and any(step and (step.attempts.result == 1).any() for step in steps)
    always_run = [n for cohort in flow.cohorts for n in cohort.nodes if _ran(cohort, n).all()]

    def harmless(cohort: Cohort, position: int) -> Array:
        if results is not None:
            return np.full(1, float(position not in results))
        if is_marked and (paths := cohort.nodes[position].paths):
            marks = paths.episodes.attempts.result[paths.episodes.is_last]
            is_result = np.nan_to_num(marks, nan=(marks == 1).any()) == 1
            return np.asarray(paths.on_sample(1.0 * ~is_result[None])[0])
        if position < max(always_run, default=0):
            return np.ones(1)
        later = [_ran(cohort, n) for n in cohort.nodes if n > position]
        return np.asarray(np.max(later, axis=0) if later else np.zeros(1))

    return flow.with_fates(lambda cohort, position: np.outer([1, 0], harmless(cohort, position)))
