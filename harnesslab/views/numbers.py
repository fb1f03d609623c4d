"""Numbers for people: no more digits than are known, and never 100% or 0 for almost."""

import math
from collections.abc import Iterable
from functools import partial

from harnesslab.stats.estimate import Estimate

NOT_MEASURED = "not measured"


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


def number(estimate: Estimate, value: float) -> str:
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
        case "dollars":
            if width >= 10:
                return f"{'-' * (round(value) < 0)}${abs(value):,.0f}"
            return dollars(value, _decimals(width, 0))


def dollars(amount: float, decimals: int = 0) -> str:
    size = 1 - math.floor(math.log10(abs(amount))) if amount else 0
    return f"{'-' * (amount < 0)}${abs(amount):,.{max(2, size, min(decimals, size + 1))}f}"


def bill(amount: float, width: float) -> str:
    """Dollars, rounded to two digits of the width of their range."""
    if width < 10 or amount < 1:
        return dollars(amount)
    return f"${round(amount, 1 - math.floor(math.log10(min(width, max(amount, 10))))):,.0f}"


def value(estimate: Estimate | None) -> str:
    if estimate is None:
        return NOT_MEASURED
    if estimate.value is None:
        return "bounds only"
    return number(estimate, estimate.value) + " points" * (estimate.unit == "difference")


def span(estimate: Estimate | None) -> str:
    """The interval, or nothing if it has no width."""
    if estimate is None or estimate.high - estimate.low < 1e-11:
        return ""
    return f"{number(estimate, estimate.low)} to {number(estimate, estimate.high)}"


def counts(estimate: Estimate | None) -> str:
    return (
        f"{estimate.count:,} of {estimate.total:,}"
        if estimate and estimate.total and estimate.value is not None
        else ""
    )


def full(estimate: Estimate | None) -> str:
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


def tallied(estimate: Estimate, volume: int) -> tuple[str, str | None, str]:
    """The lower limit, the value and the upper limit in `volume` tasks, rounded to suit the range.

    Examples
    --------
    >>> tallied(Estimate(0.6833, lambda: (0.5792, 0.7698)), 1000)
    ('580', '680', '770')
    >>> tallied(Estimate.exact(0.9996), 1000)
    ('999.6', '999.6', '999.6')
    """
    width = (estimate.high - estimate.low) * volume
    size = width if width > 1e-9 else 30 * min(1, abs(estimate.low * volume) or 1)
    unit = 10.0 ** math.floor(math.log10(size / (10 if size >= 10 else 3)))
    count = partial(_of_volume, volume=volume, unit=unit, sign="+" * (estimate.unit == "difference"))
    return (
        count(estimate.low),
        None if estimate.value is None else count(estimate.value),
        count(estimate.high),
    )


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Iterable[str], most: int = 8) -> str:
    every = list(names)
    return ", ".join(every[:most]) + f" and {len(every) - most:,} more" * (len(every) > most)
