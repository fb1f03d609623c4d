"""What the return value of somebody's own check says, and what it would be for an accepted output."""

import dis
import re
from collections.abc import Callable, Iterator
from enum import Enum
from itertools import pairwise
from numbers import Number
from typing import Any

import numpy as np

from harnesslab.data.values import as_text
from harnesslab.harness.verdict import Verdict
from harnesslab.running.observed.objects import Path, at, fields_of, shape, slots_of, with_part
from harnesslab.running.observed.swapping import layers_of

_YES = r"yes|true|ok|okay|pass(?:ed|es)?|accept(?:ed)?|approved?|valid|good|correct"
_NO = r"no|false|fail(?:ed|s)?|reject(?:ed)?|revise|retry|redo|rewrite|invalid|bad|incorrect|wrong"
_WORD = re.compile(rf"(?i)\W*(?:(?P<yes>{_YES})|{_NO}|(?:not|needs?)[ _](?!bad)[a-z]+)\W*")
# "Correct, but too long" is feedback, and "PASS: short and kind" a verdict.
_FIRST_WORD = re.compile(r"\W*([A-Z_]{2,}|(?i:yes|no|pass|fail))\s*[*:.,;\n-]")
_OPPOSITES = {"no": "yes", "false": "true", "fail": "pass", "failed": "passed", "rejected": "approved"}
_NAMES_A_FAULT = re.compile(
    r"(?i)need|not_|invalid|unsafe|fail|reject|retry|revis|redo|bad|error|problem|issue|wrong|flag|escalat"
)
UNKNOWN = object()
"""In place of a value that cannot be made."""


def _is_bool(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _bool(value: Any) -> bool | None:
    return bool(value) if _is_bool(value) else None


def _word(value: Any) -> bool | None:
    """What a word such as "PASS" or "no" says."""
    text = value.value if isinstance(value, Enum) else value
    found = _WORD.fullmatch(text) if isinstance(text, str) else None
    return bool(found["yes"]) if found else None


def _first_word(value: Any) -> bool | None:
    found = _FIRST_WORD.match(value) if isinstance(value, str) else None
    return _word(found[1] if found else value)


def _opposite(said: Any) -> Any:
    """The likeliest way to accept, for a check that has rejected like that."""
    if not isinstance(said, str) or isinstance(said, Enum):
        return not said if _is_bool(said) else UNKNOWN
    word = re.sub(r"(?i)^not[ _]", "", said)
    word = _OPPOSITES.get(said.lower(), "pass") if word == said else word
    return word.upper() if said.isupper() else word.capitalize() if said.istitle() else word


def _flat(returned: Any) -> Iterator[Path]:
    """Where a result has its fields, also those of a model that lies under one key."""
    if isinstance(returned, tuple):
        yield from ((n,) for n in range(len(returned)))
    for path in slots_of(returned).values():
        inner = fields_of(at(returned, path))
        yield from [(*path, key) for key in inner] if inner else [path]


def _verdict_field(returned: Any, given: Any) -> tuple[Path, bool] | None:
    """The one field that says yes or no, and whether it accepts. A state that is passed on has others too."""
    paths, before = list(_flat(returned)), fields_of(given) or {}
    for read in (_bool, _word) if len(paths) > 1 else (_bool, _first_word):
        found = [(path, said) for path in paths if (said := read(at(returned, path))) is not None]
        if len(found) > 1:
            found = [(path, said) for path, said in found if before.get(path[0]) != at(returned, path[:1])]
        if len(found) == 1:
            [(path, said)] = found
            return path, said != bool(_NAMES_A_FAULT.search(str(path[-1])))
    return None


def _only_raises(function: Any) -> bool:
    """Whether it has no `return` with a value, so that its None is no rejection."""
    if not (layers := layers_of(function)):
        return False
    return all(
        (last if last.opname == "RETURN_CONST" else before).argrepr == "None"
        for before, last in pairwise(dis.get_instructions(layers[-1].function))
        if last.opname in ("RETURN_VALUE", "RETURN_CONST")
    )


class OwnCheck:
    """A check of observed code. `accepts` reads its return value, where the user says how."""

    def __init__(self, name: str, function: Any, accepts: Callable[[Any], Any] | None) -> None:
        self.name, self.accepts, self.only_raises = name, accepts, _only_raises(function)

    def verdict(self, returned: Any, given: list[Any]) -> Verdict | None:
        """None if only what the code does next can tell."""
        if self.accepts:
            passed = self.accepts(returned)
            return passed if isinstance(passed, Verdict) else Verdict(bool(passed), _reason(returned))
        if isinstance(returned, Verdict):
            return returned
        if _is_bool(returned) or returned is None:
            return Verdict(bool(returned) or (returned is None and self.only_raises))
        if is_among(returned, given):  # A validator hands on the value that it accepts.
            return Verdict(True)
        if (word := _first_word(returned)) is not None:
            return Verdict(word, _reason(returned))
        if field := _verdict_field(returned, next(iter(given), None)):
            return Verdict(field[1], _reason(returned))
        is_false = isinstance(returned, str | list | dict | set | Number) and not returned
        return Verdict(False) if is_false else None

    def accepting(self, returned: Any, given: list[Any]) -> Any:
        """That return value, changed so that it accepts; or UNKNOWN."""
        if self.verdict(returned, given):
            return returned
        if isinstance(returned, Verdict):
            return Verdict(True)
        field = _verdict_field(returned, next(iter(given), None))
        path = field[0] if field else ()
        said = at(returned, path)
        if (field or _is_bool(said) or _first_word(said) is False) and (
            other := _opposite(said)
        ) is not UNKNOWN:
            changed = with_part(returned, path, other)
            verdict = self.verdict(changed, given)
            return changed if verdict or verdict is None else UNKNOWN
        return UNKNOWN


def is_among(returned: Any, given: list[Any]) -> bool:
    return any(type(value) is type(returned) and shape(value) == shape(returned) for value in given)


def _reason(returned: Any) -> str:
    return "" if _is_bool(returned) else as_text(returned)[:1000]
