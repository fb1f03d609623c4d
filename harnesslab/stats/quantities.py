"""What is estimated of a task: its outcomes, its calls and its cost."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from harnesslab.stats.arrays import (
    CALLS,
    CORRECT,
    COST,
    ESCALATED,
    RIGHTLY_ESCALATED,
    SILENT,
    WORKLOAD,
    Array,
)
from harnesslab.stats.estimate import Estimate, as_dict
from harnesslab.views.formats import Unit

NAMES = {CORRECT: "correct", SILENT: "silent_wrong", ESCALATED: "escalated", CALLS: "calls", COST: "cost"}
OUTCOMES = ("correct", "silent_wrong", "escalated")
HAND_OFFS = ("rightly_escalated", "workload")
UNITS: dict[int, Unit] = {CALLS: "calls", COST: "dollars"}
Worth = Mapping[int, float]
"""A sum of quantities, each with a factor."""


class Quantities:
    """The three outcomes, the calls and the cost of a task, or of a difference between two."""

    def estimate(self, quantity: int) -> Estimate:
        raise NotImplementedError

    @property
    def is_cost_known(self) -> bool:
        raise NotImplementedError

    @cached_property
    def correct(self) -> Estimate:
        return self.estimate(CORRECT)

    @cached_property
    def silent_wrong(self) -> Estimate:
        return self.estimate(SILENT)

    @cached_property
    def escalated(self) -> Estimate:
        return self.estimate(ESCALATED)

    @cached_property
    def calls(self) -> Estimate:
        return self.estimate(CALLS)

    @cached_property
    def cost(self) -> Estimate | None:
        """None if the cost of any call is unknown."""
        return self.estimate(COST) if self.is_cost_known else None

    @cached_property
    def rightly_escalated(self) -> Estimate:
        """The part of `correct` that people handle: tasks that should be escalated, and are."""
        return self.estimate(RIGHTLY_ESCALATED)

    @cached_property
    def workload(self) -> Estimate:
        """All the tasks that go to a person, rightly or not."""
        return self.estimate(WORKLOAD)

    @property
    def has_hand_offs(self) -> bool:
        """Whether any case is marked as one to escalate."""
        raise NotImplementedError

    @property
    def quantity_names(self) -> list[str]:
        return [*NAMES.values(), *HAND_OFFS] if self.has_hand_offs else list(NAMES.values())

    def to_dict(self) -> dict[str, Any]:
        return {name: as_dict(getattr(self, name)) for name in self.quantity_names}


class Chances(NamedTuple):
    """What a task's outcomes follow from. Each is a product over independent cohorts.

    An ordinary task is one that the pipeline should answer itself.
    """

    ordinary_and_correct: Array
    ordinary_and_answered: Array
    answered: Array
    ordinary: Array

    def share(self, outcome: int) -> Array:
        correct, passed, answered, ordinary = self
        if outcome == CORRECT:
            share = correct + self.share(RIGHTLY_ESCALATED)
        elif outcome == RIGHTLY_ESCALATED:
            share = (1 - ordinary) - (answered - passed)
        elif outcome == SILENT:
            share = answered - correct
        else:
            share = 1 - answered if outcome == WORKLOAD else ordinary - passed
        return np.asarray(np.clip(share, 0, 1))

    @classmethod
    def of(cls, columns: Array) -> "Chances":
        """From a cohort's columns, which are only two if all its cases are ordinary."""
        return cls(*columns) if len(columns) == 4 else cls(columns[0], columns[1], columns[1], np.ones(1))
