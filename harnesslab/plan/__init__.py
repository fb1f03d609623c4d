"""Planning: what a target asks of each step, how much data a question needs, and what it will cost."""

from harnesslab.plan.allocation import next_calls
from harnesslab.plan.frontier import cheapest
from harnesslab.plan.sizes import cases_for_gain, cases_for_recall, cases_for_target
from harnesslab.plan.targets import failures, most_steps, nines, step_accuracy
from harnesslab.running.dry_run import dry_run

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
