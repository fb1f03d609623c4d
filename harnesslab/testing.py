"""For tests and CI: stand-ins for a live model, and a gate on a task's reliability."""

from typing import Any

from harnesslab.analysis.compare.gate import gate
from harnesslab.analysis.compose import Parts
from harnesslab.analysis.task import Task
from harnesslab.models.replay import Replay
from harnesslab.models.scripted import ScriptedModel
from harnesslab.models.simulated import SimulatedModel
from harnesslab.running.calls.store import export_recording

__all__ = ["Replay", "ScriptedModel", "SimulatedModel", "assert_reliable", "export_recording", "gate"]


def assert_reliable(task: Parts | Task, **bars: Any) -> None:
    """Fail unless the task clears the `bars`, which are those of `hl.testing.gate`.

    Too few cases to tell is a failure too, unless `allow_undecided`.
    """
    __tracebackhide__ = True
    if not (result := gate(task, **bars)):
        raise AssertionError(str(result))
