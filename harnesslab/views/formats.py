"""Numbers and names for people: no more digits than are known, and never 100% or 0 for almost."""

import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import partial
from typing import Literal, Protocol

Unit = Literal["share", "difference", "correlation", "calls", "dollars", "seconds"]
OUTCOME_NAMES = {"correct": "correct", "silent_wrong": "silently wrong", "escalated": "sent to a person"}
QUANTITY_NAMES = OUTCOME_NAMES | {"calls": "model calls"}
MARKS = {"met": "✓", "missed": "✗", "undecided": "?"}
NOT_MEASURED = "not measured"
COLOURS = {"correct": "#2a6fb0", "silent_wrong": "#c2412d", "escalated": "#f0c05a", "error": "#9aa5b1"}
Tally = tuple[str, str | None, str]
"""A lower limit, a value and an upper limit, as counts of tasks."""


class Estimated(Protocol):
    """What the views need of an `Estimate`."""

    @property
    def value(self) -> float | None: ...
    @property
    def low(self) -> float: ...
    @property
    def high(self) -> float: ...
    @property
    def unit(self) -> Unit: ...
    @property
    def count(self) -> int | None: ...
    @property
    def total(self) -> int | None: ...


class ThreeOutcomes(Protocol):
    @property
    def correct(self) -> Estimated: ...
    @property
    def silent_wrong(self) -> Estimated: ...
    @property
    def escalated(self) -> Estimated: ...


def percent(share: float, decimals: int = 0) -> str:
    """A share as a percentage, with more decimals if these would show it as all or none.

    Examples
    --------
    >>> percent(0.774), percent(0.9996), percent(0.0004), percent(1.0, 2)
    ('77%', '99.96%', '0.04%', '100%')
    """
    if share in (0, 1):
        return f"{share:.0%}"
    while decimals < 12 and round(100 * share, decimals) in (0, 100):
        decimals += 1
    return f"{100 * share:.{decimals}f}%"


def _decimals(width: float, exact: int) -> int:
    """Enough to show an interval's width to two digits."""
    return exact if width < 1e-11 else max(0, 1 - math.floor(math.log10(width)))


def number(estimate: Estimated, value: float) -> str:
    """The value or a limit of an estimate, in its unit."""
    width = estimate.high - estimate.low
    match estimate.unit:
        case "share":
            return percent(value, _decimals(100 * width, 2))
        case "difference":
            decimals = _decimals(100 * width, 2)
            decimals += not round(100 * value, decimals)  # One more, rather than lose the sign.
            return f"{100 * value:+.{decimals}f}" if round(100 * value, decimals) else "0"
        case "correlation":
            return f"{value:.2f}"
        case "calls":
            return f"{value:,.{min(3, _decimals(width, 0 if value % 1 == 0 else 2))}f}"
        case "seconds":
            return f"{value:z,.{2 if 0.1 <= abs(value) < 10 else min(3, _decimals(abs(value), 0))}f} s"
        case "dollars":
            if width >= 10:
                return f"-${-value:,.0f}" if round(value) < 0 else f"${abs(value):,.0f}"
            return dollars(value, _decimals(width, 0))


def dollars(amount: float, decimals: int = 0) -> str:
    size = 1 - math.floor(math.log10(abs(amount))) if amount else 0
    sign = "-" if amount < 0 else ""
    return f"{sign}${abs(amount):,.{max(2, size, min(decimals, size + 1))}f}"


def bill(amount: float, width: float) -> str:
    """Dollars, rounded to two digits of the width of their range."""
    if amount < 0:
        return f"-{bill(-amount, width)}"
    if width < 10 or amount < 1:
        return dollars(amount)
    return f"${round(amount, 1 - math.floor(math.log10(min(width, max(amount, 10))))):,.0f}"


def value(estimate: Estimated | None) -> str:
    if estimate is None:
        return NOT_MEASURED
    if estimate.value is None:
        return "bounds only"
    shown = number(estimate, estimate.value)
    return f"{shown} points" if estimate.unit == "difference" else shown


def span(estimate: Estimated | None) -> str:
    """The interval, or nothing if it has no width."""
    if estimate is None or estimate.high - estimate.low < 1e-11:
        return ""
    if math.isinf(estimate.low):
        return (
            "too few cases for a range"
            if math.isinf(estimate.high)
            else f"{number(estimate, estimate.high)} or less"
        )
    if math.isinf(estimate.high):
        return f"{number(estimate, estimate.low)} or more"
    return f"{number(estimate, estimate.low)} to {number(estimate, estimate.high)}"


def counts(estimate: Estimated | None) -> str:
    return (
        f"{estimate.count:,} of {estimate.total:,}"
        if estimate and estimate.total and estimate.value is not None
        else ""
    )


def full(estimate: Estimated | None) -> str:
    detail = "; ".join(filter(None, (span(estimate), counts(estimate))))
    return value(estimate) + (f" ({detail})" if detail else "")


def _of_volume(share: float, volume: int, unit: float, sign: str) -> str:
    """In whole units, and in finer ones where those would say all or none."""
    count, least = round(share * volume, 9), min(unit, 1) / 10
    while 0 < abs(share) < 1 and unit > 1e-12 and not 0 < abs(round(round(count / unit) * unit, 12)) < volume:
        if sign and unit <= least:
            return "0"
        unit /= 10
    shown = count if abs(share) in (0, 1) else round(round(count / unit, 9)) * unit
    return f"{shown:{sign},.{max(0, -round(math.log10(unit)))}f}" if count else "0"


def tallied(estimate: Estimated, volume: int) -> Tally:
    """The lower limit, the value and the upper limit in `volume` tasks, rounded to suit the range.

    Examples
    --------
    >>> from harnesslab import Estimate
    >>> tallied(Estimate(0.6833, lambda: (0.5792, 0.7698)), 1000)
    ('580', '680', '770')
    >>> tallied(Estimate.exact(0.9996), 1000)
    ('999.6', '999.6', '999.6')
    """
    width = (estimate.high - estimate.low) * volume
    size = width if width > 1e-9 else 30 * min(1, abs(estimate.low * volume) or 1)
    unit = 10.0 ** math.floor(math.log10(size / (10 if size >= 10 else 3)))
    count = partial(_of_volume, volume=volume, unit=unit, sign="+" if estimate.unit == "difference" else "")
    return (
        count(estimate.low),
        None if estimate.value is None else count(estimate.value),
        count(estimate.high),
    )


def adding_up(shares: Mapping[str, Estimated], volume: int, beside: str | None = "0") -> dict[str, Tally]:
    """The parts of a whole as counts. The largest takes up all rounding, also that of a count `beside`.

    Examples
    --------
    >>> from harnesslab import Estimate
    >>> shares = {"a": 0.456, "b": 0.277, "c": 0.267}
    >>> parts = {name: Estimate(share, lambda: (0.1, 0.6)) for name, share in shares.items()}
    >>> [value for _, value, _ in adding_up(parts, 1000).values()]
    ['450', '280', '270']
    """
    counts = {name: tallied(share, volume) for name, share in shares.items()}
    values = {name: value for name, (_, value, _) in counts.items() if value is not None}
    if beside is None or not values or len(values) < len(counts):
        return counts

    def amount(count: str) -> Decimal:
        return Decimal(count.replace(",", ""))

    largest = max(values, key=lambda name: amount(values[name]))
    rest = volume - amount(beside) - sum(amount(count) for name, count in values.items() if name != largest)
    (low, _, high), count = counts[largest], f"{rest.normalize():,f}"
    if low == high:
        return counts | {largest: (count, count, count)}
    return counts | {largest: (min(low, count, key=amount), count, max(high, count, key=amount))}


def tallies(task: ThreeOutcomes, volume: int) -> dict[str, Tally]:
    """The three outcomes in `volume` tasks."""
    return adding_up({name: getattr(task, name) for name in OUTCOME_NAMES}, volume)


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Iterable[str], most: int = 8, rest: str = "more") -> str:
    every = list(names)
    shown = ", ".join(every[:most])
    return f"{shown} and {len(every) - most:,} {rest}" if len(every) > most else shown


def joined(*sentences: str) -> str:
    """Those that are not empty."""
    return " ".join(filter(None, sentences))


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def printable(text: str) -> str:
    """Without the control characters by which a name could steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def what_changed(changes: Mapping[str, list[str]], steps: int = 0) -> str:
    """Each kind of change, with the steps that had it unless all did."""
    return "; ".join(
        kind if len(names) >= steps > 0 or names == ["the task"] else f"{kind} ({listed(names)})"
        for kind, names in changes.items()
    )


def changed_since(changes: Mapping[str, list[str]]) -> str:
    return f"Changed since then: {what_changed(changes)}." if changes else ""
