"""Inputs, outputs and expected answers as plain data, text and digests."""

import ast
import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import pandas as pd
from pydantic_core import to_jsonable_python

_LIST_START = re.compile(r"""\s*\[\s*(?:\{?\s*["']|\])""")
_NARROW_FLOATS = {"float16": "f2", "float32": "f4", "float[pyarrow]": "f4"}


class Opaque(ValueError):
    """A value has no JSON form."""


def plain(value: Any, *, strict: bool = False) -> Any:
    """`value` in JSON's types: models and tables become dicts and lists, dates and decimals text.

    Anything else becomes its `str`, or if `strict`, raises `Opaque`. An iterator is never read.
    """
    if type(value) in (str, int, bool) or value is None:
        return value
    inner = partial(plain, strict=strict)

    def unusual(part: Any) -> Any:
        if isinstance(part, pd.DataFrame):
            return inner(part.to_dict("records"))
        if hasattr(part, "tolist"):
            return inner(part.tolist())
        if strict:
            raise Opaque(f"a {type(part).__name__} has no JSON form")
        return str(part)

    match value:
        case Mapping():
            return {as_text(key): inner(part) for key, part in value.items()}
        case list() | tuple():
            return list(map(inner, value))
        case set() | frozenset():
            return sorted(map(inner, value), key=repr)  # A set's own order changes between processes.
        case Iterator():
            return unusual(value)
    return to_jsonable_python(value, fallback=unusual, bytes_mode="base64", by_alias=True)


def widened(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with each float32 as the decimal that it shows. A cast turns 0.1 into 0.10000000149."""
    frame = frame.copy(deep=False)
    for n, dtype in enumerate(frame.dtypes):
        if numpy_type := _NARROW_FLOATS.get(str(dtype).lower()):
            narrow = frame.iloc[:, n].to_numpy(numpy_type, na_value=float("nan"))
            frame.isetitem(n, narrow.astype(str).astype(float))
    return frame


def as_text(value: Any) -> str:
    """Text as it is, anything else as JSON."""
    try:
        data = plain(value)
    except (RecursionError, ValueError):  # It contains itself.
        return repr(value)
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def list_in(cell: str) -> list[Any] | None:
    """The list of texts or records that a cell holds, as JSON or as pandas writes one."""
    readers = partial(json.loads, strict=False), ast.literal_eval  # People type line breaks in cells.
    for read in readers if _LIST_START.match(cell) else ():
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return data if isinstance(data := read(cell.strip()), list) else None
    return None


def words_in(value: Any) -> str:
    """All the text and numbers in a value, without JSON's quoting."""
    data = plain(value)
    if isinstance(data, dict | list):
        return "\n".join(map(words_in, data.values() if isinstance(data, dict) else data))
    return str(data)


def digest(data: Any) -> str:
    """A stable hash of JSON data. Key order counts: a schema's order is part of a request."""
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()


def trimmed(text: object) -> str:
    """Text without outer spaces, and with one spelling of each accented letter."""
    return unicodedata.normalize("NFC", str(text).strip())


def comparable(value: Any) -> Any:
    """JSON data that is the same for values which differ only in outer spaces, key order or 1 and 1.0."""
    data = plain(value)
    if isinstance(data, dict):
        return {key: comparable(data[key]) for key in sorted(data)}
    if isinstance(data, list):
        return [comparable(part) for part in data]
    if isinstance(data, int | float) and not isinstance(data, bool):
        return str(int(data) if data % 1 == 0 else data)
    return trimmed(data) if isinstance(data, str) else data


def fold(name: object) -> str:
    """A column name without its letter case and outer spaces."""
    return trimmed(name).casefold()


def spelling(name: str, names: Iterable[str]) -> str | None:
    """How `names` spells `name`, if it holds it in any letter case."""
    folded = fold(name)
    matches = [candidate for candidate in names if fold(candidate) == folded]
    return name if name in matches else next(iter(matches), None)
