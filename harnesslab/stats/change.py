"""What is imagined to be different about one step."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.errors import InputError, choices, require_amount, require_count, require_share

MOST_RETRIES = 100
_RELATIVE = {"errors_removed": "accuracy", "misses_caught": "recall"}


def closer(rate: Any, share: Any) -> Any:
    """A rate, after that share of its way to 1."""
    return rate + share * (1 - rate)


@dataclass(frozen=True, kw_only=True)
class Change:
    """The keywords of `Task.what_if`. What is None stays as it is."""

    accuracy: float | None = None
    errors_removed: float = 0.0
    recall: float | None = None
    misses_caught: float = 0.0
    false_alarm: float | None = None
    retries: int | None = None
    retry_accuracy: float | None = None
    fallback: float | Literal[False] | None = None
    fallback_cost: float | None = None

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> "Change":
        known = [one.name for one in fields(cls)]
        for name, value in keywords.items():
            if name not in known:
                raise InputError(f"what_if cannot change {name!r}. {choices(name, known)}")
            if name == "retries":
                require_count(name, value, 0)
                if value > MOST_RETRIES:
                    raise InputError(f"retries can be at most {MOST_RETRIES}, not {value}.")
            elif name == "fallback_cost":
                require_amount(name, value)
            elif name == "fallback" and value is True:
                raise InputError("fallback must be its accuracy, such as 0.9, or False for none.")
            else:
                require_share(name, value)
        if "fallback_cost" in keywords and keywords.get("fallback", False) is False:
            raise InputError("fallback_cost needs fallback, the accuracy of that last attempt.")
        return cls(**keywords)

    def to_dict(self) -> dict[str, Any]:
        return {one.name: value for one in fields(self) if (value := getattr(self, one.name)) != one.default}

    def __bool__(self) -> bool:
        return self != _NONE

    def then(self, later: "Change") -> "Change":
        """Both changes, in that order."""
        merged = self.to_dict() | later.to_dict()
        for share, rate in _RELATIVE.items():
            earlier = getattr(self, share) if getattr(later, rate) is None else 0.0
            merged[share] = closer(earlier, getattr(later, share))
        if later.fallback is not None:
            merged["fallback_cost"] = later.fallback_cost
        return Change(**merged)

    def on_paper(self, step: Assumed) -> Assumed:
        """An assumed step with this change. Its retries follow its accuracy, unless they have their own."""
        given = {name: value for name, value in self.to_dict().items() if name not in _RELATIVE}
        if self.fallback is not None:
            given |= {"fallback": None if self.fallback is False else self.fallback}
            given |= {"fallback_cost": self.fallback_cost}
        for share, rate in _RELATIVE.items():
            given[rate] = closer(given.get(rate, getattr(step, rate)), getattr(self, share))
        return replace(step, **given)


_NONE = Change()
