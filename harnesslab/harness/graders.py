"""Common graders. Each compares an output with the expected answer, and returns a bool."""

import json
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from numbers import Number
from typing import Any, Literal, TypeVar

from pydantic import BaseModel

from harnesslab.errors import InputError, require_amount
from harnesslab.harness import amounts, dates
from harnesslab.values import Opaque, comparable, digest, fold, plain, trimmed

Compare = Callable[[Any, Any], bool]
Reading = TypeVar("Reading")
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,4})?")
_BOOLS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}
_PADDED = re.compile(r"[+-]?0\d")


def _is_number(value: object) -> bool:
    return isinstance(value, Number) and not isinstance(value, bool)


def as_number(value: object) -> Decimal | None:
    """A number, or text that is one in plain notation. "1,28" is not: its comma is ambiguous."""
    text = str(value).strip() if _is_number(value) or isinstance(value, str) else ""
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def structure(value: Any) -> Any:
    """A mapping or list for a value that is one, or that is JSON text for one, as in a CSV cell."""
    if isinstance(value, str):
        try:
            return json.loads(value) if value.lstrip().startswith(("{", "[")) else value
        except ValueError:
            return value
    if isinstance(value, Mapping | list | tuple) or _is_number(value):
        return value
    try:
        return value.model_dump(by_alias=True) if isinstance(value, BaseModel) else plain(value, strict=True)
    except Opaque:
        return value


def exact(output: Any, expected: Any) -> bool:
    """Equal after trimming outer white space; as numbers where `expected` is a number.

    Lists, mappings and pydantic models are compared part by part.

    Examples
    --------
    >>> exact(" 80.00 ", 80), exact("7", "007"), exact({"team": "billing"}, '{"team": "billing"}')
    (True, False, True)
    """
    if isinstance(output, str) and isinstance(expected, str):
        return trimmed(output) == trimmed(expected)
    output, expected = structure(output), structure(expected)
    if isinstance(output, bool) or isinstance(expected, bool):
        given, wanted = (_BOOLS.get(fold(one)) for one in (output, expected))
        return given is wanted
    if _is_number(expected) or _is_number(output):
        is_code = isinstance(expected, str) and _PADDED.match(expected.strip())
        return not is_code and as_number(expected) is not None and as_number(output) == as_number(expected)
    if isinstance(output, str) and isinstance(expected, str):
        return trimmed(output) == trimmed(expected)
    if isinstance(output, Mapping) and isinstance(expected, Mapping):
        ours, theirs = ({str(key): part for key, part in one.items()} for one in (output, expected))
        return ours.keys() == theirs.keys() and all(exact(ours[key], theirs[key]) for key in theirs)
    if isinstance(output, list | tuple) and isinstance(expected, list | tuple):
        return len(output) == len(expected) and all(map(exact, output, expected))
    return bool(output == expected)


def numeric(*, tolerance: float = 0.0, relative: float = 0.0) -> Compare:
    """Within `tolerance`, or within the `relative` share of the expected number. Text is read too.

    Examples
    --------
    >>> numeric(tolerance=0.01)("19.99", "20"), numeric(relative=0.05)(94, 100)
    (True, False)
    """
    if not (tolerance >= 0 and relative >= 0):
        raise InputError(f"Tolerances must be 0 or more, not {tolerance!r} and {relative!r}.")

    def grade(output: Any, expected: Any) -> bool:
        given, wanted = as_number(output), as_number(expected)
        if wanted is None:
            raise ValueError(f"the expected answer {expected!r} is not a plain number such as 1250.50")
        allowed = max(Decimal(str(tolerance)), Decimal(str(relative)) * abs(wanted))
        return given is not None and abs(given - wanted) <= allowed

    return grade


def _without_guessing(
    read: Callable[[Any, Any], set[Reading]],
    setting: object,
    matches: Callable[[Reading, Reading], bool],
    kind: str,
    advice: str,
) -> Compare:
    """A grader for text that may have several readings. It raises where the verdict depends on which."""

    def grade(output: Any, expected: Any) -> bool:
        wanted = read(expected, setting)
        if not wanted:
            raise ValueError(f"the expected answer {expected!r:.80} is not {kind}")
        if len(wanted) > 1:
            raise ValueError(f"the expected answer {expected!r} is ambiguous. {advice}")
        [answer] = wanted
        verdicts = {matches(given, answer) for given in read(output, setting) or read(output, None)}
        if len(verdicts) > 1:
            raise ValueError(f"the output {output!r} is ambiguous. {advice}")
        return any(verdicts)

    return grade


def date(*, day_first: bool | None = None) -> Compare:
    """The same day, in digits or with an English month. A time of day is ignored.

    `day_first` says how to read 02/01/2026. Without it there is no verdict if the expected answer is
    written so, or if the output is and could be right.

    Examples
    --------
    >>> date()("Friday, January 2nd, 2026", "2026-01-02"), date(day_first=True)("1/2/2026", "2 Jan 2026")
    (True, False)
    """
    if day_first not in (None, True, False):
        raise InputError(f"day_first must be True or False, not {day_first!r}.")
    kind = "a date" if day_first is None else f"a date with day_first={day_first}"
    advice = "Use date(day_first=True) or date(day_first=False)"
    return _without_guessing(dates.readings, day_first, dates.Day.matches, kind, advice)


def amount(*, decimal: Literal[".", ","] | None = None, tolerance: float = 0.0) -> Compare:
    """The same sum of money within `tolerance`, and the same currency where both sides name one.

    `decimal` is the decimal mark, which says how to read 1,234 and 1.234. Without it there is no
    verdict if the expected answer is written so, or if the output is and could be right.

    Examples
    --------
    >>> amount()("1.250,50 €", "EUR 1,250.50"), amount()("($80)", 80), amount(decimal=".")("1,250", 1250)
    (True, False, True)
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    require_amount("tolerance", tolerance)
    matches = partial(amounts.Amount.matches, tolerance=Decimal(str(tolerance)))
    kind = "an amount" if decimal is None else f"an amount with decimal={decimal!r}"
    advice = "Use amount(decimal='.') or amount(decimal=',')"
    return _without_guessing(amounts.readings, decimal, matches, kind, advice)


def same_set(output: Any, expected: Any) -> bool:
    """The same elements, in any order and any number of times. Text is JSON, or split at commas.

    Examples
    --------
    >>> same_set("b, a", ["a", "b"]), same_set(["a"], ["a", "b"])
    (True, False)
    """

    def elements(value: Any) -> set[str]:
        data = structure(value)
        if isinstance(data, str):
            data = [part for part in data.split(",") if part.strip()]
        return {digest(comparable(part)) for part in (data if isinstance(data, list | tuple) else [data])}

    return elements(output) == elements(expected)


def fields(**graders: Compare) -> Compare:
    """Every field of the expected answer matches, by its own grader or else by `exact`.

    Fields that only the output has are ignored.

    Examples
    --------
    >>> grade = fields(total=numeric(tolerance=0.5))
    >>> grade({"total": 9.9, "shop": "A", "note": ""}, {"total": 10, "shop": "A"})
    True
    """

    def grade(output: Any, expected: Any) -> bool:
        given, wanted = structure(output), structure(expected)
        if not isinstance(wanted, Mapping) or not wanted:
            raise ValueError(f"the expected answer {expected!r:.80} has no fields")
        if unknown := graders.keys() - wanted.keys():
            raise ValueError(f"the expected answer lacks the field {min(unknown)!r}")
        return isinstance(given, Mapping) and all(
            name in given and graders.get(name, exact)(given[name], value) for name, value in wanted.items()
        )

    return grade
