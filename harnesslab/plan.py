"""Planning: what a target asks of each step, how much data a question needs, and what it will cost."""

from harnesslab.running.dry_run import dry_run
from harnesslab.stats.fixes.frontier import cheapest
from harnesslab.stats.next_calls import next_calls
from harnesslab.stats.nines import failures, most_steps, nines, step_accuracy
from harnesslab.stats.sizes import cases_for_gain, cases_for_recall, cases_for_target

__all__ = [
    "cases_for_gain",
    "cases_for_recall",
    "cases_for_target",
    "cheapest",
    "dry_run",
    "failures",
    "most_steps",
    "next_calls",
    "nines",
    "step_accuracy",
]
