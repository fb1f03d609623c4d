"""Every sum that a written amount of money can mean."""

import re
from decimal import Decimal
from numbers import Number
from typing import NamedTuple

from harnesslab.data.parsing import with_plain_minus

_DOLLARS = "USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP BRL"
_SIGNS = {
    _DOLLARS: "$ dollar dollars",
    "USD": "us$ usd",
    "CAD": "c$ ca$",
    "AUD": "a$ au$",
    "BRL": "r$",
    "EUR": "€ eur euro euros",
    "GBP": "£ gbp pound pounds",
    "JPY CNY": "¥",
    "INR": "₹ rs rs.",
    "KRW": "₩",
    "CHF": "chf fr.",
    "SEK NOK DKK ISK": "kr kr.",
    "PLN": "zł",
}
_CODES = {sign: frozenset(codes.split()) for codes, signs in _SIGNS.items() for sign in signs.split()}
_ANY_SIGN = "|".join(map(re.escape, sorted(_CODES, key=len, reverse=True)))
_OTHERS = "CZK HUF RON BGN UAH RUB TRY ILS AED SAR QAR KWD EGP ZAR NGN KES IDR MYR THB PHP VND PKR BDT PEN"
_ANY_CODE = "|".join(" ".join([*_SIGNS, _OTHERS]).split())
_CURRENCY = re.compile(rf"(?<![^\W\d])((?i:{_ANY_SIGN})|{_ANY_CODE})(?![^\W\d])")
_SIGNED = re.compile(r"\+?\s*([^-+()]+)|-([^-+()]+)|([^-+()]+)-|\(([^-+()]+)\)")
# Thousands in threes, or in India's twos and a three.
_WHOLE = r"\d*|[1-9]\d{0,2}(?P<gap>[GAP \u2019'])(?:\d{3}(?P=gap))*\d{3}|[1-9]\d?(?:,\d\d)+,\d{3}"
_NOTATIONS = {
    mark: re.compile(rf"(?P<whole>{_WHOLE.replace('GAP', gap)})(?:[{mark}](?P<fraction>\d*))?", re.ASCII)
    for mark, gap in (".,", ",.")
}


class Amount(NamedTuple):
    number: Decimal
    currencies: frozenset[str] = frozenset()
    """The codes that its sign can stand for, and none if it has no sign."""

    def matches(self, other: "Amount", tolerance: Decimal) -> bool:
        clash = self.currencies and other.currencies and self.currencies.isdisjoint(other.currencies)
        return not clash and abs(self.number - other.number) <= tolerance


def interpretations(value: object, decimal: str | None = None) -> set[Amount]:
    """None for what is not an amount, and two for an ambiguous one.

    Examples
    --------
    >>> [len(interpretations(text)) for text in ("about 5", "1.234,50 €", "0.125", "1.234")]
    [0, 1, 1, 2]
    """
    if isinstance(value, Number) and not isinstance(value, bool | complex):
        number = Decimal(f"{value:.15g}" if isinstance(value, float) else str(value))
        return {Amount(number)} if number.is_finite() else set()
    if not isinstance(value, str):
        return set()
    text = with_plain_minus(" ".join(value.split()))
    named = [_CODES.get(sign.lower(), frozenset([sign])) for sign in _CURRENCY.findall(text)]
    currencies = frozenset.intersection(*named) if named else frozenset()
    text = re.sub(r"(?<=\d)[.,]--?$", "", _CURRENCY.sub("\t", text).strip())  # "12,-" is twelve.
    signed = _SIGNED.fullmatch(text)
    if not signed or (named and not currencies) or not re.search(r"\d", text):
        return set()
    minus, digits = "" if signed[1] else "-", next(filter(None, signed.groups())).strip()
    return {
        Amount(
            Decimal(f"{minus}0{re.sub(r'[^0-9]', '', match['whole'])}.{match['fraction'] or 0}"), currencies
        )
        for mark in decimal or ".,"
        if (match := _NOTATIONS[mark].fullmatch(digits))
    }
