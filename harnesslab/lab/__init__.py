"""Notebooks as experiments: what they call to load and save, and what runs them."""

from harnesslab.analysis.compare.variants import TaskTable as Table
from harnesslab.analysis.report.write import require_goal
from harnesslab.analysis.task import side_by_side
from harnesslab.lab.loading import load, load_module, locate, require
from harnesslab.lab.models import pick_model
from harnesslab.lab.saving import folder, save
from harnesslab.running.calls.spending import Allowance

__all__ = [
    "Allowance",
    "Table",
    "folder",
    "load",
    "load_module",
    "locate",
    "pick_model",
    "require",
    "require_goal",
    "save",
    "side_by_side",
]
