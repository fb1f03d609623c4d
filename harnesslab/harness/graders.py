"""Common graders. Each compares an output with the expected answer, and returns a bool."""

import json
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from numbers import Number
from typing import Any

from pydantic import BaseModel

from harnesslab.errors import InputError
from harnesslab.values import Opaque, comparable, digest, fold, plain, trimmed

__all__ = ["exact", "fields", "numeric", "same_set"]

Compare = Callable[[Any, Any], bool]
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
    if not (isinstance(output, str) and isinstance(expected, str)):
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
