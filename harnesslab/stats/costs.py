"""What a task's endings cost, by which a trade of one for the other is judged."""

from dataclasses import dataclass

from harnesslab.errors import InputError, require_amount
from harnesslab.stats.arrays import CALLS, COST, SILENT, WORKLOAD
from harnesslab.stats.quantities import Worth


@dataclass(frozen=True)
class Costs:
    """Dollars for a silently wrong task, for one that a person handles, and perhaps for a model call."""

    silent: float
    escalation: float
    call: float | None = None

    @classmethod
    def of(
        cls, silent_cost: float | None, escalation_cost: float | None, call_cost: float | None = None
    ) -> "Costs | None":
        if silent_cost is None and escalation_cost is None and call_cost is None:
            return None
        if silent_cost is None or escalation_cost is None:
            raise InputError("Give both silent_cost and escalation_cost, in dollars a task.")
        for name, cost in (("silent_cost", silent_cost), ("escalation_cost", escalation_cost)):
            require_amount(name, cost)
        if call_cost is not None:
            require_amount("call_cost", call_cost)
        return cls(float(silent_cost), float(escalation_cost), call_cost)

    def per_task(self, *, is_cost_known: bool, times: float = 1) -> Worth:
        """A task's whole cost as a sum of its quantities. Calls with no price are left out."""
        prices = {SILENT: self.silent, WORKLOAD: self.escalation}
        if self.call is not None:
            prices[CALLS] = self.call
        elif is_cost_known:
            prices[COST] = 1
        return {quantity: times * price for quantity, price in prices.items()}
