"""A step on paper: its outcomes follow from assumed rates, in closed form."""

from dataclasses import KW_ONLY, dataclass

from harnesslab.errors import require_amount, require_count, require_share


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
    name: str | None = None

    def __post_init__(self) -> None:
        for name in ("accuracy", "recall", "false_alarm"):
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

    def rejected(self, accuracy: float) -> float:
        return accuracy * self.false_alarm + (1 - accuracy) * self.recall

    @property
    def _retries_made(self) -> float:
        again = self.rejected(self.on_retry)
        return self.rejected(self.accuracy) * sum(again**n for n in range(self.retries))

    @property
    def _waiting(self) -> float:
        """The chance to be rejected after every retry."""
        return self.rejected(self.accuracy) * self.rejected(self.on_retry) ** self.retries

    @property
    def _fallbacks_made(self) -> float:
        return 0.0 if self.fallback is None else self._waiting

    @property
    def _right(self) -> float:
        """The right attempts in an average episode."""
        return (
            self.accuracy + self._retries_made * self.on_retry + self._fallbacks_made * (self.fallback or 0)
        )

    @property
    def correct(self) -> float:
        return (1 - self.false_alarm) * self._right

    @property
    def silent_wrong(self) -> float:
        return (1 - self.recall) * max(0.0, self.calls - self._right)

    @property
    def escalated(self) -> float:
        return self._waiting * (1 if self.fallback is None else self.rejected(self.fallback))

    @property
    def calls(self) -> float:
        return 1 + self._retries_made + self._fallbacks_made

    @property
    def spent(self) -> float | None:
        """US dollars an episode, if each attempt's cost is given."""
        if self.cost is None or (self.fallback is not None and self.fallback_cost is None):
            return None
        return self.cost * (1 + self._retries_made) + (self.fallback_cost or 0) * self._fallbacks_made
