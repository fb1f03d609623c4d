"""Parts of an output by their path, such as `lines[].amount` for the amount of every line."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from harnesslab.data.parsing import structure
from harnesslab.data.values import plain


def data_of(value: Any) -> Any:
    return plain(structure(value))


def _joined(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def values_at(data: Any, path: str) -> list[Any]:
    """Raises LookupError where the data has no such part.

    Examples
    --------
    >>> values_at({"lines": [{"amount": 2}, {"amount": 3}]}, "lines[].amount")
    [2, 3]
    """
    values = [data]
    for key in re.findall(r"\[\]|[^.\[\]]+", path):
        if not all(isinstance(value, list if key == "[]" else Mapping) for value in values):
            raise LookupError(path)
        values = [part for value in values for part in (value if key == "[]" else [value[key]])]
    return values


def leaves(data: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each text, number and bool, with its path."""
    if isinstance(data, dict):
        for key, part in data.items():
            yield from leaves(part, _joined(path, key))
    elif isinstance(data, list):
        for part in data:
            yield from leaves(part, f"{path}[]")
    elif data is not None:
        yield path, data


def lists_in(data: Any, path: str = "") -> Iterator[str]:
    """The paths of its lists that are inside no other."""
    if isinstance(data, list):
        yield path
    elif isinstance(data, dict):
        for key, part in data.items():
            yield from lists_in(part, _joined(path, key))
