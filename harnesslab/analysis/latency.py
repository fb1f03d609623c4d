"""How long whole tasks take. Percentiles do not add up over steps, so steps alone cannot say."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from harnesslab.analysis.designs.task_grid import is_lost
from harnesslab.analysis.designs.whole_tasks import WholeTasks
from harnesslab.stats.arrays import Array, Mask
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.quantiles import change_in, quantile_of
from harnesslab.views.formats import full

PERCENTILES = {"p50": 0.5, "p95": 0.95}
NOTICEABLE = 0.05
"""A smaller difference in seconds is not remarked on."""
_COLUMNS = ("seconds", "task_seconds", "excess_seconds")


def _times(tasks: WholeTasks) -> tuple[Array, Array, Mask]:
    """Each task's seconds; the least that they can be; and whether they are also the most."""
    count = len(tasks.case)
    summed, excess = np.zeros((2, count))
    stated, is_known = np.full(count, np.nan), np.ones(count, bool)
    for step in tasks.measured:
        of_episode = tasks.tasks_of(step.outcomes)
        task = of_episode[step.episode]
        seconds, whole, over = (step.column(name).to_numpy(float) for name in _COLUMNS)
        summed += np.bincount(task, np.nan_to_num(seconds), count)
        excess += np.bincount(task, np.nan_to_num(over), count)
        np.fmax.at(stated, task, whole)
        is_known[task[np.isnan(seconds) & ~step.attempts.skipped]] = False
        is_known[of_episode[is_lost(step)]] = False
    seconds = np.where(np.isnan(stated), summed, stated)
    return seconds, np.maximum(seconds - excess, 0), is_known | ~np.isnan(stated)


@dataclass(frozen=True, repr=False, eq=False)
class Latency:
    """What `task.latency` gives: the seconds that a task takes, with its retries.

    Attributes
    ----------
    p50, p95
        Half of the tasks, and 95% of them, take at most this long. With under 72 cases, `p95.high` is
        infinite.
    untimed
        The tasks that lack a time or broke off. They took at least as long as is known.
    may_be_inflated
        Whether much of the time may be due to the measurement. The lower limits allow for that.
    """

    p50: Estimate
    p95: Estimate
    untimed: int = 0
    may_be_inflated: bool = False

    @classmethod
    def of(cls, tasks: WholeTasks) -> "Latency | None":
        seconds, least, is_known = _times(tasks)
        if not is_known.any():
            return None

        def at_most(limit: float) -> Estimate:
            is_within, is_settled = seconds <= limit, is_known | (seconds > limit)
            limits = tasks.share(np.where(least > limit, 0.0, np.where(is_within & is_known, 1.0, np.nan)))
            value = float(np.average(is_within[is_settled], weights=tasks.tasks.weights[is_settled]))
            return Estimate(value, lambda: (limits.low, limits.high))

        values, level = np.concatenate([seconds, least]), tasks.precision.level
        p50, p95 = (quantile_of(values, share, at_most, level) for share in PERCENTILES.values())
        as_timed, at_least = np.quantile([seconds, least], list(PERCENTILES.values()), axis=1).T
        is_inflated = (as_timed - at_least > np.maximum(NOTICEABLE, as_timed / 4)).any()
        return cls(p50, p95, int((~is_known).sum()), bool(is_inflated))

    def since(self, before: "Latency") -> "Latency":
        """The change in each percentile."""
        return Latency(change_in(before.p50, self.p50), change_in(before.p95, self.p95))

    def to_dict(self) -> dict[str, Any]:
        return {"p50": self.p50.to_dict(), "p95": self.p95.to_dict(), "untimed": self.untimed}

    def __repr__(self) -> str:
        return f"Latency(p50 {full(self.p50)}, p95 {full(self.p95)})"
