"""Outputs and expected answers as the numbers, moments and structures that they stand for."""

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

from harnesslab.data.values import Opaque, plain

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,4})?")
_MINUSES = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2212\ufe63\uff0d", "-"))


def with_plain_minus(text: str) -> str:
    return text.translate(_MINUSES)


def is_number(value: object) -> bool:
    return isinstance(value, Number) and not isinstance(value, bool)


def as_number(value: object) -> Decimal | None:
    """A number, or text that is one in plain notation. "1,28" is not: its comma is ambiguous."""
    text = with_plain_minus(str(value).strip()) if is_number(value) or isinstance(value, str) else ""
    return Decimal(text) if _NUMBER.fullmatch(text) else None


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
