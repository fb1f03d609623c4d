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


def _times(tasks: WholeTasks) -> tuple[Array, Mask]:
    """Each task's seconds, and whether they are all known. Where they are not, it took at least so long."""
    count = len(tasks.case)
    summed, stated, is_known = np.zeros(count), np.full(count, np.nan), np.ones(count, bool)
    for step in tasks.measured:
        of_episode = tasks.tasks_of(step.outcomes)
        task = of_episode[step.episode]
        seconds, whole = (step.column(name).to_numpy(float) for name in ("seconds", "task_seconds"))
        summed += np.bincount(task, np.nan_to_num(seconds), count)
        np.fmax.at(stated, task, whole)
        is_known[task[np.isnan(seconds) & ~step.attempts.skipped]] = False
        is_known[of_episode[is_lost(step)]] = False
    return np.where(np.isnan(stated), summed, stated), is_known | ~np.isnan(stated)


@dataclass(frozen=True, repr=False, eq=False)
class Latency:
    """What `task.latency` gives: the seconds that a task takes, with its retries.

    Attributes
    ----------
    p50, p95
        Half of the tasks, and 95% of them, take at most this long. With under 72 cases, `p95.high` is
        infinite.
    untimed
        The tasks that lack a time or broke off. The values leave them out, and the limits allow for them.
    """

    p50: Estimate
    p95: Estimate
    untimed: int = 0

    @classmethod
    def of(cls, tasks: WholeTasks) -> "Latency | None":
        seconds, is_known = _times(tasks)
        if not is_known.any():
            return None

        def at_most(limit: float) -> Estimate:
            return tasks.share(np.where(seconds > limit, 0.0, np.where(is_known, 1.0, np.nan)))

        def timed_at_most(limit: float) -> Estimate:
            if is_known.all():
                return at_most(limit)
            weights, bounded = tasks.tasks.weights[is_known], at_most(limit)
            value = float(np.average(seconds[is_known] <= limit, weights=weights))
            return Estimate(value, lambda: (bounded.low, bounded.high))

        p50, p95 = (
            quantile_of(seconds, share, timed_at_most, tasks.precision.level)
            for share in PERCENTILES.values()
        )
        return cls(p50, p95, int((~is_known).sum()))

    def since(self, before: "Latency") -> "Latency":
        """The change in each percentile."""
        return Latency(change_in(before.p50, self.p50), change_in(before.p95, self.p95))

    def to_dict(self) -> dict[str, Any]:
        return {"p50": self.p50.to_dict(), "p95": self.p95.to_dict(), "untimed": self.untimed}

    def __repr__(self) -> str:
        return f"Latency(p50 {full(self.p50)}, p95 {full(self.p95)})"
