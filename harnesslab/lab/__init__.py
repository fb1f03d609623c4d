"""Notebooks as experiments: what they call to load and save, and what runs them."""

from harnesslab.lab.session import folder, load, load_module, locate, pick_model, save
from harnesslab.views.notebook import Table, side_by_side
from harnesslab.views.report.write import require_goal

__all__ = [
    "Table",
    "folder",
    "load",
    "load_module",
    "locate",
    "pick_model",
    "require_goal",
    "save",
    "side_by_side",
]
