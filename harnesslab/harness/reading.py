"""Outputs and expected answers as the numbers, moments and structures that they stand for."""

import ast
import json
import re
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from harnesslab.data.values import Opaque, plain, words_in
from harnesslab.harness.prompt import unfenced
from harnesslab.harness.words import with_plain_minus

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,4})?")
_FIGURE = re.compile(r"(?:(?<![\w.,)%])-[$€£]?|(?<=[\u3040-\u9fff])-)?\d+(?:[.,]\d+)*")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
# NumPy prints a list without commas, and Python would read ['a' 'b'] as ['ab'].
_ELEMENT = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\d.]+)(\s+(?=['"\d-]))?""")


def is_number(value: object) -> bool:
    return isinstance(value, Number) and not isinstance(value, bool)


def as_number(value: object) -> Decimal | None:
    """A number, or text that is one in plain notation. "1,28" is not: its comma is ambiguous."""
    text = with_plain_minus(str(value).strip()) if is_number(value) or isinstance(value, str) else ""
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def figures(value: Any) -> dict[Decimal | str, str]:
    """The numbers written in a value, each with its spelling. 1,250.50 and 1250.5 are one number."""
    spellings: dict[Decimal | str, str] = {}
    for written in _FIGURE.findall(with_plain_minus(words_in(value))):
        text = re.sub("[$€£]", "", written)
        number = as_number(text.replace(",", "") if _GROUPED.fullmatch(text) else text)
        spellings[text if number is None else number] = text
    return spellings


def is_moment(value: object) -> bool:
    return isinstance(value, date | np.datetime64) and not pd.isna(value)


def as_moment(value: Any) -> datetime | None:
    """A date, a timestamp or ISO text. A date is its midnight."""
    try:
        if isinstance(value, str):
            return datetime.fromisoformat(value.strip())
        return datetime.fromisoformat(pd.Timestamp(value).isoformat()) if is_moment(value) else None
    except ValueError:
        return None


def is_null(value: Any) -> bool:
    """None, a table's missing value, or an empty cell."""
    if isinstance(value, str):
        return not value.strip()
    return bool(pd.api.types.is_scalar(value) and pd.isna(value))


def structure(value: Any) -> Any:
    """A mapping or list for a value that is one, or that is JSON text for one, as in a CSV cell."""
    if isinstance(value, str):
        try:
            return json.loads(value) if value.lstrip().startswith(("{", "[")) else value
        except ValueError:
            return value
    if is_null(value):
        return None
    if isinstance(value, Mapping | list | tuple) or is_number(value):
        return value
    if isinstance(value, np.ndarray | pd.Series) and value.ndim:
        return list(np.asarray(value))  # `tolist` would turn a float32's 0.1 into 0.10000000149.
    try:
        return value.model_dump(by_alias=True) if isinstance(value, BaseModel) else plain(value, strict=True)
    except Opaque:
        return value


def loose_structure(value: Any) -> Any:
    """As `structure`, and also from a code fence or from Python's notation, which pandas writes to CSV.

    Examples
    --------
    >>> loose_structure("['a', 'b']"), loose_structure("['a' 'b']"), loose_structure("[a]")
    (['a', 'b'], ['a', 'b'], '[a]')
    """
    data = structure(unfenced(value) if isinstance(value, str) else value)
    if not (isinstance(data, str) and data.startswith(("{", "[", "('", '("'))):
        return data
    try:
        return structure(ast.literal_eval(_ELEMENT.sub(lambda part: part[1] + "," * bool(part[2]), data)))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return data
