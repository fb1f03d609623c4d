"""An assertion for pytest."""

from typing import Any

from harnesslab.stats.compose import Parts
from harnesslab.stats.gate import gate
from harnesslab.stats.task import Task


def assert_reliable(task: Parts | Task, *, allow_undecided: bool = False, **bars: Any) -> None:
    """Fail unless the task clears the `bars`, which are those of `hl.gate`.

    Too few cases to tell is a failure too, unless `allow_undecided`.
    """
    __tracebackhide__ = True
    result = gate(task, **bars)
    if result.status == "missed" or (result.status == "undecided" and not allow_undecided):
        raise AssertionError(str(result))
