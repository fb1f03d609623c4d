"""JSON and JSON Lines files as records."""

import json
import re
from collections.abc import Iterator
from typing import Any

from harnesslab.errors import InputError
from harnesslab.files.text import MAX_DEPTH


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {next(key for key in keys if keys.count(key) > 1)!r} is there twice")
    return record


def _require_shallow(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = (container.values() if isinstance(container, dict) else container for container in level)
        level = [part for parts in nested for part in parts if isinstance(part, dict | list)]
        if not level:
            return
    raise RecursionError


def json_records(name: str, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """A list of objects, or objects one after another, each with the line on which it starts."""
    decoder = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_constant=lambda _: None)
    in_list = text.lstrip().startswith("[")
    gap = re.compile(r"[\s,]*" if in_list else r"\s*")
    position = text.index("[") + 1 if in_list else 0
    end = len(text.rstrip().removesuffix("]")) if in_list else len(text)
    if in_list and not text.rstrip().endswith("]"):
        raise InputError(f"{name}: the list does not end with ]. The file may be cut short.")
    line, counted = 1, 0
    while (space := gap.match(text, position)) and (position := space.end()) < end:
        line, counted = line + text.count("\n", counted, position), position
        try:
            record, position = decoder.raw_decode(text, position)
            if not isinstance(record, dict):
                raise ValueError("each record must be an object, in { }")
            if text.count("{", counted, position) + text.count("[", counted, position) > MAX_DEPTH:
                _require_shallow(record)
        except json.JSONDecodeError as error:
            raise InputError(f"{name}, line {line}: this is not valid JSON ({error.msg}).") from None
        except RecursionError:
            raise InputError(f"{name}, line {line}: nested deeper than the limit of {MAX_DEPTH}.") from None
        except ValueError as error:
            raise InputError(f"{name}, line {line}: {error}.") from None
        yield line, record
