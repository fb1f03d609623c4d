"""What a what-if imagines to be different about one step."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from harnesslab.errors import InputError, choices, require_amount, require_count, require_share

MOST_RETRIES = 100
RELATIVE = {"errors_removed": "accuracy", "misses_caught": "recall"}
"""The keywords that move a rate by a share of its distance from 1."""


def towards_one(rate: Any, share: Any) -> Any:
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
        known = [field.name for field in fields(cls)]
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
        return {name: value for name, value in vars(self).items() if value != getattr(Change, name)}

    def __bool__(self) -> bool:
        return bool(self.to_dict())

    @property
    def changes_accuracy(self) -> bool:
        return self.accuracy is not None or bool(self.errors_removed)

    @property
    def changes_check(self) -> bool:
        return self.recall is not None or bool(self.misses_caught) or self.false_alarm is not None

    @property
    def adds_unknown_cost(self) -> bool:
        return self.fallback is not None and self.fallback is not False and self.fallback_cost is None

    def then(self, later: "Change") -> "Change":
        """Both changes, in that order."""
        merged = self.to_dict() | later.to_dict()
        for share, rate in RELATIVE.items():
            earlier = getattr(self, share) if getattr(later, rate) is None else 0.0
            merged[share] = towards_one(earlier, getattr(later, share))
        if later.fallback is not None:
            merged["fallback_cost"] = later.fallback_cost
        return Change(**merged)
