"""Looking into the values that observed code passes around, without depending on their classes."""

import copy
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from datetime import date
from enum import Enum
from numbers import Number
from typing import Any

from pydantic import BaseModel

Path = tuple[Any, ...]
"""The keys, positions and attributes that lead to a part of a value."""
SCALARS = (str, bytes, Number, Enum, date, type(None))
_MOST_PARTS = 200
"""A longer container is known by its identity and length, so that a big table costs nothing to pass."""


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """Of a mapping, a pydantic model or a dataclass."""
    if isinstance(value, Mapping):
        return dict.copy(value) if isinstance(value, dict) else value
    if isinstance(value, BaseModel):
        return vars(value)
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in fields(value)}
    return None


def is_data(value: Any) -> bool:
    """Whether it is no client, connection or other object with a life of its own."""
    return isinstance(value, (*SCALARS, list, tuple, set, frozenset)) or fields_of(value) is not None


def kept(value: Any, copies: dict[int, Any] | None = None) -> Any:
    """A copy of the data, which later changes do not reach. Clients and other objects in it are shared."""
    if isinstance(value, SCALARS) or not is_data(value):
        return value
    copies = {} if copies is None else copies
    if id(value) in copies:
        return copies[id(value)]
    if isinstance(value, tuple):
        return getattr(value, "_make", type(value))(kept(part, copies) for part in value)
    if isinstance(value, Mapping) and not isinstance(value, dict):
        return value
    new = copies[id(value)] = copy.copy(value)
    if isinstance(new, dict | list):
        for key, part in _entries(new):
            new[key] = kept(part, copies)
    elif new is not value:
        for key, part in _entries(fields_of(new) or {}):
            object.__setattr__(new, key, kept(part, copies))
    return new


def shape(value: Any, depth: int = 6) -> Hashable:
    """The same for values with the same content. It differs once the value has been changed."""
    if isinstance(value, SCALARS):
        return value
    named = fields_of(value)
    parts = value if named is None else named
    if not is_data(value):
        return id(value)
    if not depth or len(parts) > _MOST_PARTS:
        return id(value), len(parts)
    return tuple((key, shape(part, depth - 1)) for key, part in _entries(parts))


def _entries(parts: Any) -> list[tuple[Any, Any]]:
    """As a list, since another thread may be changing them."""
    return list(parts.items() if isinstance(parts, Mapping) else enumerate(list(parts)))


def attributes_of(argument: Any) -> dict[Any, Any]:
    """What a function can change about its argument: its fields, or for a list, itself."""
    named = getattr(argument, "__dict__", None) if not is_data(argument) else fields_of(argument)
    if named is None:
        return {"": argument} if isinstance(argument, list | set) else {}
    return dict(named) if len(named) <= _MOST_PARTS else {}


def parts_of(value: Any, depth: int = 4) -> Iterator[Any]:
    """The value, and those inside it."""
    yield value
    if depth and is_data(value) and not isinstance(value, SCALARS):
        named = fields_of(value)
        for _, part in _entries(value if named is None else named)[:_MOST_PARTS]:
            yield from parts_of(part, depth - 1)


def holds(whole: Any, part: Any) -> bool:
    """Whether the part is somewhere in the whole, also as a piece of text."""
    if isinstance(part, str) and (text := part.strip().casefold()):
        return any(isinstance(each, str) and text in each.casefold() for each in parts_of(whole))
    wanted = shape(part)
    return any(type(each) is type(part) and shape(each) == wanted for each in parts_of(whole))


def at(value: Any, path: Path) -> Any:
    for key in path:
        value = value[key] if isinstance(value, Mapping | list | tuple) else getattr(value, key)
    return value


def with_part(value: Any, path: Path, part: Any) -> Any:
    """A copy of the value with another part there.

    Examples
    --------
    >>> with_part({"labels": ("a", "b"), "count": 2}, ("labels", -1), "c")
    {'labels': ('a', 'c'), 'count': 2}
    """
    if not path:
        return part
    key, part = path[0], with_part(at(value, path[:1]), path[1:], part) if path[1:] else part
    if isinstance(value, Mapping):
        return {**value, key: part}
    if isinstance(value, list | tuple):
        parts = list(value)
        parts[key] = part
        return getattr(value, "_make", type(value))(parts)
    changed = copy.copy(value)
    object.__setattr__(changed, key, part)
    return changed


def slots_of(update: Any) -> dict[Any, Path]:
    """Where each key of a node's update lies. A LangGraph `Command` has its `goto` beside them."""
    if type(update).__name__ == "Command" and hasattr(update, "goto"):
        slots = {key: ("update", *path) for key, path in slots_of(update.update).items()}
        return slots | {"goto": ("goto",)} if update.goto else slots
    return {key: (key,) for key in fields_of(update) or ()}
