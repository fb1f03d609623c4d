"""A change in a task's outcomes, as a phrase in tasks and in dollars."""

from harnesslab.analysis.compare.comparison import Comparison
from harnesslab.stats.difference import Difference
from harnesslab.stats.estimate import Estimate
from harnesslab.views.formats import (
    in_dollars,
    joined,
    tallied,
)

_COUNTED = {"correct": "correct tasks", "silent_wrong": "silently wrong", "escalated": "sent to a person"}


def _more(count: str) -> str:
    return "no more" if count == "0" else f"{count[1:]} {'more' if count[0] == '+' else 'fewer'}"


def moved(change: Estimate, volume: int, what: str) -> str:
    """A change in an outcome, in words and in tasks."""
    low, value, high = tallied(change, volume)
    least, most = sorted((low, high), key=lambda count: abs(float(count.replace(",", ""))))
    span = f"{_more(low)} to {_more(high)}"
    if least[0] in ("0", most[0]):
        span = f"{least.lstrip('+-')} to {_more(most)}"
    if value is None:
        return f"from {span} {what}"
    return joined("" if value == "0" else "about", _more(value), what, "" if low == high else f"({span})")


def in_tasks(change: Difference, volume: int, *outcomes: str) -> str:
    outcomes = outcomes or ("correct", "silent_wrong")
    return ", and ".join(moved(getattr(change, name), volume, _COUNTED[name]) for name in outcomes)


def measured_change(change: Comparison, volume: int) -> str:
    """What a change did, in tasks and in money."""
    saved = (
        f" That saves {in_dollars(change.saving.times(volume))} on {volume:,} tasks." if change.saving else ""
    )
    return joined(f"{in_tasks(change, volume)}.{saved}", change.on_latency())
