"""A golden answer in the type that a function of observed code really returns."""

import json
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from types import GenericAlias
from typing import Any

from pydantic import PydanticUserError

from harnesslab.data.parsing import is_number, structure
from harnesslab.data.values import as_text, plain, spelling
from harnesslab.running.observed.objects import fields_of
from harnesslab.running.observed.verdicts import UNKNOWN
from harnesslab.running.typed import as_type, like


def is_null_word(answer: Any) -> bool:
    """A blank cell is no answer, so a file says None in a word."""
    return isinstance(answer, str) and answer.strip() in ("null", "None")


def _is_keyword(answer: Any, output: str) -> bool:
    words = len(as_text(answer).split())
    return words <= 4 and len(output.split()) >= 4 * (1 + words)


def _type_of(example: Any) -> Any:
    if type(example) is list and example:
        return GenericAlias(list, _type_of(example[0]))
    if type(example) is tuple and example:
        return GenericAlias(tuple, tuple(map(_type_of, example)))
    return Any if example is None else type(example)


def _as_text(answer: Any, example: str) -> Any:
    if isinstance(answer, Mapping | list):
        return json.dumps(plain(answer)) if type(structure(example)) is type(structure(answer)) else UNKNOWN
    return as_text(like(example, answer, is_right=False)).strip()


def _or_as_it_is(answer: Any, example: Any) -> Any:
    return answer if answer is None or (value := typed(answer, example, Any)) is UNKNOWN else value


def typed(answer: Any, example: Any, annotation: Any, *, may_be_partial: bool = False) -> Any:
    """In the type of a real output, or else in the declared one; or UNKNOWN.

    An answer that `may_be_partial` gets the fields that it lacks from the example. For a text it may be
    only a keyword, which cannot stand in.
    """
    if is_null_word(answer) and (answer.strip() == "null" or not isinstance(example, str)):
        return None
    if isinstance(example, Enum):
        if name := spelling(str(answer), type(example).__members__):
            return type(example)[name]
    elif isinstance(example, str):
        return UNKNOWN if may_be_partial and _is_keyword(answer, example) else _as_text(answer, example)
    wanted, given = structure(answer), fields_of(example)
    if may_be_partial and given and isinstance(wanted, Mapping) and wanted.keys() < given.keys():
        wanted = {**given, **wanted}
    if type(example) is dict and isinstance(wanted, Mapping):
        return {key: _or_as_it_is(part, example.get(key)) for key, part in wanted.items()}
    if type(example) is list and example and isinstance(wanted, list) and type(example[0]) in (str, dict):
        return [_or_as_it_is(part, example[0]) for part in wanted]
    if type(answer) is type(example) and not isinstance(answer, list | tuple):
        return answer
    is_empty = type(example) in (list, tuple) and not example
    kinds = [annotation, type(example)] if is_empty else [_type_of(example), annotation]
    kinds += [float] if is_number(example) else [tuple] if type(example) is tuple else []
    for kind in (kind for kind in kinds if kind not in (Any, type(None))):
        for candidate in (wanted, answer):
            with suppress(ValueError, TypeError, PydanticUserError):
                return as_type(candidate, kind)
    return UNKNOWN
