"""Every day that a written date can mean."""

import re
from datetime import date
from typing import NamedTuple

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {form: n for n, name in enumerate(_NAMES.split(), 1) for form in (name, name[:3])} | {"sept": 9}
_WEEKDAY = re.compile(r"^(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b")
_CLOCK = re.compile(r"(t|\s|\sat\s)\d\d?:\d\d(:\d\d(\.\d+)?)?\s?([ap]m)?\s?(z|utc|gmt|[+-]\d\d(:?\d\d)?)?$")
_FILLER = re.compile(r"(?<=\d)(st|nd|rd|th)\b|\b(the|of)\b|[-\u2010-\u2013/.,年月日]")


class Day(NamedTuple):
    year: str
    """Four digits, or two where the century was not written."""
    month: int
    day: int

    def matches(self, other: "Day") -> bool:
        return self[1:] == other[1:] and (self.year.endswith(other.year) or other.year.endswith(self.year))


def _day(parts: list[str], order: str) -> Day | None:
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    month = str(_MONTHS.get(month, month))
    if not re.fullmatch(r"(\d\d){1,2} \d\d? \d\d?", f"{year} {month} {day}", re.ASCII):
        return None
    try:
        date(int(year if len(year) == 4 else f"20{year}"), int(month), int(day))
    except ValueError:
        return None
    return Day(year, int(month), int(day))


def interpretations(value: object, day_first: bool | None = None) -> set[Day]:
    """None for what is not a date, and several for an ambiguous one. A time of day is ignored.

    Examples
    --------
    >>> [len(interpretations(text)) for text in ("soon", "2nd Jan 2026", "13/01/2026", "02/01/2026")]
    [0, 1, 1, 2]
    """
    text = " ".join(str(value).casefold().split())
    text = _CLOCK.sub("", _WEEKDAY.sub("", text))
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", text)
    parts = re.findall(r"\d+|[a-z]+|\S", _FILLER.sub(" ", text))
    if len(parts) != 3:
        return set()
    if parts[0] in _MONTHS:
        orders = ["mdy"]
    elif len(parts[0]) == 4:
        orders = ["ymd"]
    elif parts[1] in _MONTHS:
        orders = ["dmy"]
    else:
        orders = {True: ["dmy"], False: ["mdy"], None: ["dmy", "mdy", "ymd"]}[day_first]
    return {day for order in orders if (day := _day(parts, order))}
