"""What every kind of log is read into."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harnesslab.data.cells import encodable
from harnesslab.data.values import as_text
from harnesslab.models.base import Reply
from harnesslab.models.prices import with_cost

JsonObject = dict[str, Any]


class Score(NamedTuple):
    value: Any
    by: str = "grader"
    reason: str | None = None
    at: float = 0.0
    label: Any = None
    number: Any = None
    """What the log has beside its verdict, for a rule to use."""


@dataclass
class Entry:
    """One output: its cells in the attempts table, and all the scores that it was given."""

    cells: JsonObject
    scores: dict[str, Score] = field(default_factory=dict)
    unplaced: dict[str, Score] = field(default_factory=dict)
    """The scores of a whole trace that ended here, before the last step."""


def text_of(value: Any) -> str | None:
    return None if value is None else encodable(as_text(value))


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 20:,} more" if len(names) > 20 else ""
    return ", ".join(names[:20]) + more


def call(model: Any, tokens: Sequence[Any], cost: Any = None) -> Reply:
    """A logged model call, at its list price unless the log has its cost.

    `tokens` are all those of the input, those of them read from and written to a cache, and the output's.
    """
    given, cached, kept, written = (None if count is None else int(count) for count in tokens)
    reply = Reply("", name := str(model or ""), None, given, cached, kept, written, cost=cost)
    if cost is not None or not name:
        return reply
    return with_cost(reply, asked_for=name.rpartition("/")[2], endpoint=None, price=None)


def spent(calls: Iterable[Reply]) -> JsonObject:
    """The spending columns. A log that shows no call may just not record them, so that is unknown."""
    replies = list(calls)
    if not replies:
        return {}
    parts = {
        name: [getattr(reply, name) for reply in replies]
        for name in ("input_tokens", "output_tokens", "cost")
    }
    totals = {name: None if None in values else sum(values) for name, values in parts.items()}
    return totals | {
        "calls": len(replies),
        "model": ", ".join(sorted({reply.model for reply in replies} - {""})),
    }
