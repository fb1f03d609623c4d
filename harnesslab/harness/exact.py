"""The comparison by which a step is graded unless it names another grader."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime, time
from typing import Any

from harnesslab.data.parsing import as_moment, as_number, is_moment, is_number, structure
from harnesslab.data.values import fold, trimmed

Compare = Callable[[Any, Any], bool]
_BOOLS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}
ZERO_PADDED = re.compile(r"[+-]?0\d")


def _same_moment(given: datetime | None, wanted: datetime | None) -> bool:
    if given is None or wanted is None:
        return False
    if given.time() == wanted.time() == time() and None in (given.tzinfo, wanted.tzinfo):
        return given.date() == wanted.date()
    return given == wanted


def same_parts(output: Any, expected: Any, same: Compare) -> bool | None:
    """Two mappings or two lists, part by part. None for anything else."""
    if isinstance(output, Mapping) and isinstance(expected, Mapping):
        given, wanted = ({str(key): part for key, part in value.items()} for value in (output, expected))
        return given.keys() == wanted.keys() and all(same(given[key], wanted[key]) for key in wanted)
    if isinstance(output, list | tuple) and isinstance(expected, list | tuple):
        return len(output) == len(expected) and all(map(same, output, expected))
    return None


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
    if is_moment(output) or is_moment(expected):
        return _same_moment(as_moment(output), as_moment(expected))
    output, expected = structure(output), structure(expected)
    if isinstance(output, bool) or isinstance(expected, bool):
        given, wanted = (_BOOLS.get(fold(value)) for value in (output, expected))
        return given is wanted
    if is_number(expected) or is_number(output):
        is_code = isinstance(expected, str) and ZERO_PADDED.match(expected.strip())
        return not is_code and as_number(expected) is not None and as_number(output) == as_number(expected)
    if isinstance(output, str) and isinstance(expected, str):
        return trimmed(output) == trimmed(expected)
    same = same_parts(output, expected, exact)
    return bool(output == expected) if same is None else same


def default_grader(output: Any, expected: Any) -> bool:
    """`exact`, for a step that has not said that the form of its output matters."""
    return exact(output, expected)
