"""What makes one version of a pipeline better than another."""

from dataclasses import dataclass

from harnesslab.analysis.compare.comparison import Comparison
from harnesslab.stats.arrays import CORRECT, ESCALATED, SILENT
from harnesslab.stats.costs import Costs
from harnesslab.stats.estimate import Estimate


def adds_errors(change: Comparison) -> bool:
    return change.after.errors > change.before.errors


def _added_by_priced_calls(change: Comparison) -> float:
    """Dollars a task, where the saving leaves out the calls because only some have a price."""
    if change.is_cost_known:
        return 0
    return max((change.after.known_cost or 0) - (change.before.known_cost or 0), 0) / change.after.cases


@dataclass(frozen=True)
class Goal:
    """What a silent error and an escalation each lose against a correct task: in dollars, if it `is_money`.

    Otherwise they only order the candidates, so that a check has to catch two mistakes for each false alarm.
    """

    silent: float = 3
    escalated: float = 2
    is_money: bool = False

    @classmethod
    def of(cls, costs: Costs | None) -> "Goal":
        return cls(costs.silent, costs.escalation, is_money=True) if costs else cls()

    @property
    def costs(self) -> Costs | None:
        return Costs(self.silent, self.escalated) if self.is_money else None

    def worth(self, ending: int, cost: float = 0) -> float:
        return -{CORRECT: 0, SILENT: self.silent, ESCALATED: self.escalated}[ending] - self.is_money * cost

    def gain(self, change: Comparison) -> Estimate:
        """For each task."""
        return change.saving or change.of_sum({SILENT: -self.silent, ESCALATED: -self.escalated}, "dollars")

    def rank(self, change: Comparison) -> tuple[float, float]:
        """Of equals, the one with fewer calls is ahead. One that adds errors goes by its worst case."""
        gain = self.gain(change)
        value = gain.low if adds_errors(change) else gain.value or 0
        return round(value, 9), -(change.calls.value or 0)

    def loses_hand_offs(self, change: Comparison) -> bool:
        """Unless they have a price, no gain elsewhere makes up for answering what needs a person."""
        return not self.is_money and change.has_hand_offs and change.rightly_escalated.high < 0

    def reason(self, change: Comparison, rivals: int) -> str | None:
        """Why the change has held up, if it has. Chance alone does that for any rival in 5% at most."""
        strict = change.corrected_for(rivals)
        if self.is_money:
            is_saving = strict.saving and strict.saving.low > _added_by_priced_calls(change)
            return "it clearly saves money" if is_saving else None
        if self.loses_hand_offs(change):
            return None
        if strict.correct.low > 0 and not change.silent_wrong.low > 0:
            return "it clearly raises correct tasks"
        # A check that rejects at random also cuts silent errors, and as many correct tasks.
        if strict.silent_wrong.high < 0 <= change.correct.high:
            is_selective = change.of_sum({CORRECT: 1, SILENT: -1}, "difference").low > 0
            return (
                "it clearly cuts silently wrong tasks, and does not clearly lower correct ones"
                if is_selective
                else None
            )
        return None
