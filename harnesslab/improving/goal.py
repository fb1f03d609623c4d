"""What makes one version of a pipeline better than another."""

from dataclasses import dataclass

from harnesslab.analysis.compare.comparison import Comparison
from harnesslab.errors import InputError, require_amount
from harnesslab.stats.arrays import CORRECT, COST, ESCALATED, SILENT
from harnesslab.stats.estimate import Estimate


@dataclass(frozen=True)
class Goal:
    """What a silent error and an escalation each lose against a correct task: in dollars, if it `is_money`.

    Otherwise they only order the candidates, so that a check has to catch two mistakes for each false alarm.
    """

    silent: float = 3
    escalated: float = 2
    is_money: bool = False

    @classmethod
    def of(cls, silent_cost: float | None, escalation_cost: float | None) -> "Goal":
        if silent_cost is None and escalation_cost is None:
            return cls()
        if silent_cost is None or escalation_cost is None:
            raise InputError("Give both silent_cost and escalation_cost.")
        require_amount("silent_cost", silent_cost)
        require_amount("escalation_cost", escalation_cost)
        return cls(float(silent_cost), float(escalation_cost), is_money=True)

    def worth(self, ending: int, cost: float = 0) -> float:
        return -{CORRECT: 0, SILENT: self.silent, ESCALATED: self.escalated}[ending] - self.is_money * cost

    def _weights(self, change: Comparison) -> dict[int, float]:
        calls = {COST: -1.0} if self.is_money and change.is_cost_known else {}
        return {SILENT: -self.silent, ESCALATED: -self.escalated} | calls

    def gain(self, change: Comparison) -> Estimate:
        """For each task."""
        return change.of_sum(self._weights(change), "dollars")

    def rank(self, change: Comparison) -> tuple[float, float]:
        """Of equals, the one with fewer calls is ahead."""
        return round(self.gain(change).value or 0, 9), -(change.calls.value or 0)

    def reason(self, change: Comparison, rivals: int) -> str | None:
        """Why the change has held up, if it has. Chance alone does that for any rival in 5% at most."""
        strict = change.corrected_for(rivals)
        if self.is_money:
            return (
                "it clearly saves money" if strict.of_sum(self._weights(change), "dollars").low > 0 else None
            )
        if strict.correct.low > 0 and not change.silent_wrong.low > 0:
            return "it clearly raises correct tasks"
        # A check that rejects at random also cuts silent errors, and as many correct tasks.
        if strict.silent_wrong.high < 0 <= change.correct.high:
            is_selective = change.of_sum({CORRECT: 1, SILENT: -1}, "difference").low > 0
            return (
                "it clearly cuts silent errors, and does not clearly lower correct tasks"
                if is_selective
                else None
            )
        return None
