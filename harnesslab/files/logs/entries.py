"""What every kind of log is read into."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harnesslab.data.cells import encodable
from harnesslab.data.list_prices import list_price, tokens_of
from harnesslab.data.values import as_text

JsonObject = dict[str, Any]


class Score(NamedTuple):
    value: Any
    by: str = "grader"
    reason: str | None = None
    at: float = 0.0
    label: Any = None
    number: Any = None
    """What the log has beside its verdict, for a rule to use."""


class LoggedCall(NamedTuple):
    model: str
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    reused: bool = False


@dataclass
class Entry:
    """One output: its cells in the attempts table, and all the scores that it was given."""

    cells: JsonObject
    scores: dict[str, Score] = field(default_factory=dict)
    unplaced: dict[str, Score] = field(default_factory=dict)
    """The scores of a whole trace that ended here, and not at the step where the longest ones do."""


def text_of(value: Any) -> str | None:
    return None if value is None else encodable(as_text(value))


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 20:,} more" if len(names) > 20 else ""
    return ", ".join(names[:20]) + more


def call(model: Any, tokens: Sequence[Any], cost: Any = None) -> LoggedCall:
    """A logged model call, at its list price unless the log has its cost.

    `tokens` are all those of the input, those of them read from and written to a cache, and the output's.
    """
    given, cached, kept, written = (None if count is None else int(count) for count in tokens)
    name, counts = str(model or ""), tokens_of(given, cached, kept, written)
    if cost is None and name and counts and (price := list_price((name, name.rpartition("/")[2]))):
        cost = price.of(*counts)
    return LoggedCall(name, given, written, cost)


def spent(calls: Sequence[LoggedCall]) -> JsonObject:
    """The spending columns. A log that shows no call may just not record them, so that is unknown."""
    if not calls:
        return {}
    models = ", ".join(sorted({logged.model for logged in calls} - {""}))
    columns: JsonObject = {"calls": len(calls), "model": models}
    for name in ("input_tokens", "output_tokens", "cost"):
        values = [getattr(logged, name) for logged in calls]
        columns[name] = None if None in values else sum(values)
    return columns
