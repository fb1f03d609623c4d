"""From variants of a task to a comparison of two, or a contest of several."""

from typing import Any, TypedDict, Unpack, overload

from harnesslab.analysis.compare.comparison import Comparison
from harnesslab.analysis.compare.contest import Contest
from harnesslab.analysis.compare.variants import Variants, composed_alike, named_tasks
from harnesslab.analysis.compose import Parts
from harnesslab.analysis.task import Task
from harnesslab.stats.costs import Costs


class _Priced(TypedDict, total=False):
    silent_cost: float | None
    escalation_cost: float | None


@overload
def compare(before: Variants, /, **costs: Unpack[_Priced]) -> Contest: ...
@overload
def compare(before: Parts | Task, after: Parts | Task, **costs: Unpack[_Priced]) -> Comparison: ...
@overload
def compare(
    before: Parts | Task,
    after: Parts | Task,
    third: Parts | Task,
    /,
    *more: Parts | Task,
    **costs: Unpack[_Priced],
) -> Contest: ...
def compare(
    before: Any,
    after: Any = None,
    *more: Any,
    silent_cost: float | None = None,
    escalation_cost: float | None = None,
) -> Comparison | Contest:
    """The change in a task's outcomes, cost and latency. Each side is a task, or what `compose` takes.

    On the same cases they are compared case by case, and otherwise as independent samples.

    `compare(before, after)` gives a `Comparison`. More variants, a mapping from names to variants,
    or attempts that hold several give a `Contest`, in which the first is the baseline.

    Parameters
    ----------
    silent_cost, escalation_cost
        Dollars for a silently wrong task, and for one that is sent to a person. With these, the better
        variant is the one that costs less in all. Without, it is the one with more correct tasks.
    """
    costs = Costs.of(silent_cost, escalation_cost)
    if after is None:
        return Contest.of(named_tasks(before), costs)
    tasks = composed_alike(before, after, *more)
    if not more:
        return Comparison.of(tasks[0], tasks[1], costs)
    names = [task.variant for task in tasks]
    if None in names or len(set(names)) < len(names):
        names = [f"variant {n + 1}" for n in range(len(tasks))]
    return Contest.of(dict(zip(map(str, names), tasks, strict=True)), costs)
