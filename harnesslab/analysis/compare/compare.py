"""From variants of a task to a comparison of two, or a contest of several."""

from typing import Any, overload

from harnesslab.analysis.compare.comparison import Comparison
from harnesslab.analysis.compare.contest import Contest
from harnesslab.analysis.compare.variants import Variants, composed_alike, named_tasks
from harnesslab.analysis.compose import Parts
from harnesslab.analysis.task import Task


@overload
def compare(before: Variants, /) -> Contest: ...
@overload
def compare(before: Parts | Task, after: Parts | Task) -> Comparison: ...
@overload
def compare(
    before: Parts | Task, after: Parts | Task, third: Parts | Task, /, *more: Parts | Task
) -> Contest: ...
def compare(before: Any, after: Any = None, *more: Any) -> Comparison | Contest:
    """The change in a task's outcomes, calls and cost. Each side is a task, or what `compose` takes.

    On the same cases they are compared case by case, and otherwise as independent samples.

    `compare(before, after)` gives a `Comparison`. More variants, a mapping from names to variants,
    or attempts that hold several give a `Contest`, in which the first is the baseline.
    """
    if after is None:
        return Contest.of(named_tasks(before))
    tasks = composed_alike(before, after, *more)
    if not more:
        return Comparison.of(*tasks)
    names = [task.variant for task in tasks]
    if None in names or len(set(names)) < len(names):
        names = [f"variant {n + 1}" for n in range(len(tasks))]
    return Contest.of(dict(zip(map(str, names), tasks, strict=True)))
