"""The faults that are made in a right answer, to see whether a check notices them."""

import re
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import Any

from harnesslab.analysis.kinds.differences import FieldPath


def parts_of(data: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """Every part of JSON data, the whole included."""
    yield path, data
    if isinstance(data, dict | list):
        for key, part in data.items() if isinstance(data, dict) else enumerate(data):
            yield from parts_of(part, (*path, key))


def with_part(data: Any, path: FieldPath, part: Any) -> Any:
    if not path:
        return part
    copy = data.copy()
    copy[path[0]] = with_part(data[path[0]], path[1:], part)
    return copy


def _dropped(part: Any, rng: Random, others: Sequence[Any]) -> Any:
    if not (isinstance(part, list) and part):
        return None
    n = rng.randrange(len(part))
    return part[:n] + part[n + 1 :]


def _repeated(part: Any, rng: Random, others: Sequence[Any]) -> Any:
    if not (isinstance(part, list) and part):
        return None
    n = rng.randrange(len(part))
    return part[: n + 1] + part[n:]


def _digit_changed(part: Any, rng: Random, others: Sequence[Any]) -> Any:
    if isinstance(part, bool) or not isinstance(part, str | int | float):
        return None
    text = str(part)
    if not (digits := [digit.start() for digit in re.finditer("[0-9]", text)]):
        return None
    n = rng.choice(digits)
    return type(part)(text[:n] + rng.choice("123456789".replace(text[n], "")) + text[n + 1 :])


def _swapped(part: Any, rng: Random, others: Sequence[Any]) -> Any:
    if isinstance(part, dict | list):
        return None
    return next((other for other in rng.sample(others, min(2, len(others))) if other != part), None)


def _cut(part: Any, rng: Random, others: Sequence[Any]) -> Any:
    return part[: rng.randrange(1, len(part))].rstrip() if isinstance(part, str) and len(part) > 1 else None


MUTATIONS: dict[str, Callable[[Any, Random, Sequence[Any]], Any]] = {
    "drop an item": _dropped,
    "repeat an item": _repeated,
    "change a digit": _digit_changed,
    "another case's value": _swapped,
    "cut the text short": _cut,
}
"""From a part of an answer, and the distinct values of its field in all cases, to a faulty part or None."""
