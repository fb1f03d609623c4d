"""A step that was not measured: its outcomes follow from assumed rates."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property

import numpy as np

from harnesslab.errors import require_amount, require_count, require_share
from harnesslab.stats.arrays import CALLS, CORRECT, COST, ESCALATED, SILENT, Array
from harnesslab.stats.change import RELATIVE, Change, towards_one
from harnesslab.stats.paths import WRONG
from harnesslab.stats.policy import Stage, Start, endings


@dataclass(frozen=True)
class Assumed:
    """A step that was not measured. Every attempt is checked, and a last rejection escalates.

    Parameters
    ----------
    accuracy
        The share of first attempts that are right.
    recall, false_alarm
        The shares of wrong and of right attempts that the check rejects.
    retries
        Further attempts after a rejection.
    retry_accuracy
        The share of retries that are right. The default is `accuracy`, which real retries
        seldom reach.
    fallback
        The accuracy of one last attempt after the retries, if there is one.
    cost, fallback_cost
        US dollars an attempt, and for that last one.
    reached
        The share of tasks that need the step, if it is a branch. The other rates are of those tasks.

    Examples
    --------
    >>> round(Assumed(0.95, recall=1, retries=1).correct, 4)
    0.9975
    """

    accuracy: float
    _: KW_ONLY
    recall: float = 0.0
    false_alarm: float = 0.0
    retries: int = 0
    retry_accuracy: float | None = None
    fallback: float | None = None
    cost: float | None = None
    fallback_cost: float | None = None
    reached: float = 1.0
    name: str | None = None

    def __post_init__(self) -> None:
        for name in ("accuracy", "recall", "false_alarm", "reached"):
            require_share(name, getattr(self, name))
        require_share("retry_accuracy", self.on_retry)
        require_count("retries", self.retries, 0)
        if self.fallback is not None:
            require_share("fallback", self.fallback)
        for name in ("cost", "fallback_cost"):
            if getattr(self, name) is not None:
                require_amount(name, getattr(self, name))

    @property
    def on_retry(self) -> float:
        return self.accuracy if self.retry_accuracy is None else self.retry_accuracy

    def pass_rate(self, accuracy: float) -> float:
        return 1 - accuracy * self.false_alarm - (1 - accuracy) * self.recall

    def _stage(self, accuracy: float, cost: float | None) -> Stage:
        verdicts = [[1 - self.recall, self.recall, 0], [1 - self.false_alarm, self.false_alarm, 0]]
        chances = np.array([[1 - accuracy], [accuracy]]) * verdicts
        return Stage(chances[None, :, :, None], [1, np.nan if cost is None else cost, 0])

    @cached_property
    def quantities(self) -> Array:
        """The chances of the three outcomes, the calls and the cost, as one column."""
        stages = [
            self._stage(self.accuracy, self.cost),
            *[self._stage(self.on_retry, self.cost)] * self.retries,
        ]
        if self.fallback is not None:
            stages.append(self._stage(self.fallback, self.fallback_cost))
        [ending] = endings(stages, [Start(WRONG, escalates=True)], range(5))
        if any(np.isnan(stage.spend[1]) for stage in stages):
            ending[COST] = np.nan
        return ending

    @property
    def correct(self) -> float:
        return float(self.quantities[CORRECT, 0])

    @property
    def silent_wrong(self) -> float:
        return float(self.quantities[SILENT, 0])

    @property
    def escalated(self) -> float:
        return float(self.quantities[ESCALATED, 0])

    @property
    def calls(self) -> float:
        return float(self.quantities[CALLS, 0])

    def changed(self, change: Change) -> "Assumed":
        """Its retries follow its accuracy, unless they have their own."""
        given = {name: value for name, value in change.to_dict().items() if name not in RELATIVE}
        if change.fallback is not None:
            given["fallback"] = None if change.fallback is False else change.fallback
            given["fallback_cost"] = change.fallback_cost
        for share, rate in RELATIVE.items():
            given[rate] = towards_one(given.get(rate, getattr(self, rate)), getattr(change, share))
        return replace(self, **given)
