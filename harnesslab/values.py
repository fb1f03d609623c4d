"""Inputs, outputs and expected answers as plain data, text and digests."""

import hashlib
import json
import unicodedata
from collections.abc import Iterable
from typing import Any

from pydantic_core import to_jsonable_python


def _unusual(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def plain(value: Any) -> Any:
    """`value` in JSON's types: models become dicts, dates and decimals become text."""
    if isinstance(value, str):
        return value
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=repr)  # A set's own order changes between processes.
    return to_jsonable_python(value, fallback=_unusual, bytes_mode="base64", by_alias=True)


def as_text(value: Any) -> str:
    """Text as it is, anything else as JSON."""
    data = plain(value)
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def digest(data: Any) -> str:
    """A stable hash of JSON data. Key order counts: a schema's order is part of a request."""
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()


def trimmed(text: object) -> str:
    """Text without outer spaces, and with one spelling of each accented letter."""
    return unicodedata.normalize("NFC", str(text).strip())


def fold(name: object) -> str:
    """A column name without its letter case and outer spaces."""
    return trimmed(name).casefold()


def spelling(name: str, names: Iterable[str]) -> str | None:
    """How `names` spells `name`, if it holds it in any letter case."""
    matches = [one for one in names if fold(one) == fold(name)]
    return name if name in matches else next(iter(matches), None)
