"""A workbook's numbers and dates as the text that their cells show.

Two things differ from the screen. What depends on the viewer's country is neutral: dates are ISO,
and numbers have a decimal point and no thousands separator. And a format never hides a digit, so a
cost of 0.004 that is shown as 0.00 does not become zero.
"""

import re
from collections.abc import Callable
from datetime import datetime, time, timedelta
from decimal import Decimal
from functools import partial

from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils.datetime import from_excel

Show = Callable[[str], str]
_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|.', re.IGNORECASE)
_DIGITS = ("0", "#", "?")


def _general(stored: str) -> str:
    """Excel works to 15 digits, and what it stores beyond them is binary noise."""
    if stored.isdecimal():
        return stored
    text = f"{float(stored) + 0:.15G}"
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


def _number(tokens: list[str], stored: str) -> str:
    number = Decimal(_general(stored))
    # The section for negative numbers may mark them by colour alone, so the sign is always ours.
    return "-" * (number < 0) + _filled(tokens, abs(number))


def _moment(code: str, epoch: datetime, stored: str) -> str:
    moment = from_excel(float(stored), epoch, timedelta=is_timedelta_format(code))
    if isinstance(moment, timedelta):
        minutes, seconds = divmod(abs(moment.total_seconds()), 60)
        clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
        return "-" * (moment.days < 0) + clock
    assert isinstance(moment, datetime | time)
    return iso(moment, with_seconds="ss" in code.lower())


def iso(moment: datetime | time, *, with_seconds: bool = True) -> str:
    unit = "milliseconds" if moment.microsecond else "seconds" if moment.second or with_seconds else "minutes"
    if isinstance(moment, time):
        return moment.isoformat(unit)
    return moment.date().isoformat() if moment.time() == time() else moment.isoformat(" ", unit)


def shown_by(code: str, epoch: datetime) -> Show:
    """The function from a stored number to its text, for one number format.

    Examples
    --------
    >>> start = datetime(1899, 12, 30)
    >>> [shown_by(code, start)("7") for code in ("General", "000", "#,##0.00", "0%", "d/m/yy")]
    ['7', '007', '7.00', '700%', '1900-01-07']
    """
    if is_date_format(code):
        return partial(_moment, code, epoch)
    tokens = [*_TOKEN.findall(code), ";"]
    tokens = tokens[: tokens.index(";")]
    is_plain = not {"E", "e", "/"} & set(tokens) and not re.search(r"\[[<>=]|[0#],+(?![0#,])", code)
    return partial(_number, tokens) if is_plain and set(_DIGITS) & set(tokens) else _general
