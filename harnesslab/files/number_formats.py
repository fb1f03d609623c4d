"""A workbook's numbers and dates as the text that their cells show.

Two things differ from the screen. What depends on the viewer's country is neutral: dates are ISO,
and numbers have a decimal point and no thousands separator. And a format never hides a digit, so a
cost of 0.004 that is shown as 0.00 does not become zero.
"""

import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import takewhile

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|.', re.IGNORECASE)
_DIGITS = ("0", "#", "?")


def _general(number: float) -> str:
    """Excel works to 15 digits, and what it stores beyond them is binary noise."""
    if isinstance(number, int):
        return str(number)
    text = f"{number + 0:.15G}"
    return f"{Decimal(text):f}" if "E-0" in text else text


def _literal(token: str) -> str:
    if currency := re.match(r"\[\$([^-\]]*)", token):
        return currency[1]
    if token[0] in "[_*,":  # Colours, padding and thousands separators.
        return ""
    return token[1:] if token[0] == "\\" else token.strip('"')


def _filled(tokens: list[str], number: Decimal) -> str:
    """Put a number's digits in the places that one section of a format has for them."""
    places = [index for index, token in enumerate(tokens) if token in _DIGITS]
    point = tokens.index(".") if "." in tokens[: places[-1] + 2] else places[-1] + 1
    before = [index for index in places if index < point]
    whole, _, fraction = f"{(number * 100 ** tokens.count('%')).normalize():f}".partition(".")
    whole = whole.zfill(tokens[:point].count("0"))
    fraction = fraction.ljust(tokens[point:].count("0"), "0")
    parts = ["" if token in (*_DIGITS, ".") else _literal(token) for token in tokens] + [""]
    for index in reversed(before[1:]):
        whole, parts[index] = whole[:-1], whole[-1:]
    parts[point] = f".{fraction}{parts[point]}" if fraction else parts[point]
    first = min(places[0], point)
    parts[first] = whole + parts[first]
    return "".join(parts).strip()


def _duration(length: timedelta) -> str:
    minutes, seconds = divmod(abs(length.total_seconds()), 60)
    clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    return f"-{clock}" if length.days < 0 else clock


def _iso(moment: datetime | time, *, with_seconds: bool) -> str:
    unit = "milliseconds" if moment.microsecond else "seconds" if moment.second or with_seconds else "minutes"
    if isinstance(moment, time):
        return moment.isoformat(unit)
    return moment.date().isoformat() if moment.time() == time() else moment.isoformat(" ", unit)


def shown(value: float | date | time | timedelta, code: str) -> str:
    """A cell's value as text, in the number format `code`.

    Examples
    --------
    >>> [shown(7, code) for code in ("General", "000", "#,##0.00", "0%")]
    ['7', '007', '7.00', '700%']
    """
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, timedelta):
        return _duration(value)
    if isinstance(value, datetime | time):
        return _iso(value, with_seconds="ss" in code.lower())
    if isinstance(value, date):
        return value.isoformat()
    tokens = list(takewhile(lambda token: token != ";", _TOKEN.findall(code)))
    is_plain = not {"E", "e", "/"} & set(tokens) and not re.search(r"\[[<>=]|[0#],+(?![0#,])", code)
    if not (is_plain and set(_DIGITS) & set(tokens)):
        return _general(value)
    # The section for negative numbers may mark them by colour alone, so the sign is always ours.
    digits = _filled(tokens, abs(Decimal(_general(value))))
    return f"-{digits}" if value < 0 else digits
