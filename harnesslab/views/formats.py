"""Numbers and names for people: no more digits than are known, and never 100% or 0 for almost."""

import math
import re
from collections.abc import Iterable, Mapping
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
    if (share := round(share, 14)) in (0, 1):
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
            return f"{value:z,.{sum(0 < abs(value) < size for size in (100, 10, 0.1))}f} s"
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


def in_dollars(amount: Estimated) -> str:
    """A sum of money with its range, as a phrase."""
    width = amount.high - amount.low
    low, high = bill(amount.low, width), bill(amount.high, width)
    if amount.value is None:
        return f"between {low} and {high}"
    return f"about {bill(amount.value, width)}" + ("" if low == high else f" ({low} to {high})")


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


def _unit_of(estimate: Estimated, volume: int) -> float:
    """The power of ten that suits its range."""
    width = (estimate.high - estimate.low) * volume
    size = width if width > 1e-9 else 30 * min(1, abs(estimate.low * volume) or 1)
    return float(10.0 ** math.floor(math.log10(size / (10 if size >= 10 else 3))))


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
    sign = "+" if estimate.unit == "difference" else ""
    count = partial(_of_volume, volume=volume, unit=_unit_of(estimate, volume), sign=sign)
    return (
        count(estimate.low),
        None if estimate.value is None else count(estimate.value),
        count(estimate.high),
    )


def _apportioned(shares: Mapping[str, Estimated], volume: int, total: float, unit: float) -> dict[str, Tally]:
    """Whole units that add up to `total`. Those that are left over go to the largest remainders."""
    exact = {name: round((share.value or 0) * volume / unit, 7) for name, share in shares.items()}
    units = {name: math.floor(amount) for name, amount in exact.items()}
    by_remainder = sorted(exact, key=lambda name: units[name] - exact[name])
    for name in by_remainder[: max(round(total / unit) - sum(units.values()), 0)]:
        units[name] += 1
    decimals, counts = max(0, -round(math.log10(unit))), dict[str, Tally]()
    for name, share in shares.items():
        (low, _, high), count = (
            tallied(share, volume),
            f"{units[name] * unit:,.{decimals}f}" if units[name] else "0",
        )
        limits = (
            (min(low, count, key=_amount), max(high, count, key=_amount)) if low != high else (count, count)
        )
        counts[name] = limits[0], count, limits[1]
    return counts


def _amount(count: str) -> float:
    return float(count.replace(",", ""))


def _common_unit(task: ThreeOutcomes, volume: int) -> float:
    """The coarsest of their units that divides the volume, and leaves two for an outcome that occurs."""
    shares: list[Estimated] = [getattr(task, name) for name in OUTCOME_NAMES]
    unit = max(_unit_of(share, volume) for share in shares)
    least = min((share.value * volume for share in shares if share.value), default=volume)
    while unit > 1e-12 and (1 != round(least / unit, 7) < 2 or (unit > 1 and volume % unit)):
        unit /= 10
    return unit


def tallies(task: ThreeOutcomes, volume: int) -> dict[str, Tally]:
    """The three outcomes in `volume` tasks, which add up to it."""
    shares: dict[str, Estimated] = {name: getattr(task, name) for name in OUTCOME_NAMES}
    if any(share.value is None for share in shares.values()):
        return {name: tallied(share, volume) for name, share in shares.items()}
    return _apportioned(shares, volume, volume, _common_unit(task, volume))


def losses(task: ThreeOutcomes, lost: Mapping[str, Estimated], volume: int) -> dict[str, Tally]:
    """The parts of its failures, which add up with its correct tasks."""
    correct = tallies(task, volume)["correct"][1]
    if correct is None or any(share.value is None for share in (task.silent_wrong, *lost.values())):
        return {name: tallied(share, volume) for name, share in lost.items()}
    return _apportioned(lost, volume, volume - _amount(correct), _common_unit(task, volume))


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
