"""What a call changes beside returning a value. Later steps may read that, and not its output."""

import dis
import inspect
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from harnesslab.running.observed.objects import attributes_of, is_data, kept, parts_of, shape

_DEEPEST = 2


@lru_cache(1024)
def _is_the_users(kind: Any) -> bool:
    """Whether a class is no library's, whose objects change by themselves."""
    file = str(getattr(inspect.getmodule(kind), "__file__", ""))
    is_library = "-packages" in file or file.startswith(inspect.__file__.removesuffix("inspect.py"))
    return kind is SimpleNamespace or not (is_library or kind.__module__ == "builtins")


@lru_cache(1024)
def _written_by(code: CodeType) -> frozenset[Any]:
    """The variables, attributes and fixed keys that it assigns to. A log or a cache has none of those."""
    return frozenset(
        before.argval if then.opname == "STORE_SUBSCR" else then.argval
        for before, then in pairwise(dis.get_instructions(code))
        if then.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
        or (then.opname == "STORE_SUBSCR" and before.opname == "LOAD_CONST")
    )


def _fields(holder: Any, depth: int = _DEEPEST) -> Iterator[tuple[Any, Any]]:
    for key, part in attributes_of(holder).items():
        if is_data(part):
            yield key, part
        elif depth and not isinstance(part, type | ModuleType) and _is_the_users(part.__class__):
            yield from _fields(part, depth - 1)


def _variables(function: FunctionType) -> Iterator[tuple[Any, Any]]:
    """The globals and closure variables that it names, and their fields."""
    code = function.__code__
    variables = {name: function.__globals__[name] for name in code.co_names if name in function.__globals__}
    with suppress(ValueError):  # One is not set yet.
        variables |= zip(
            code.co_freevars, (cell.cell_contents for cell in function.__closure__ or ()), strict=True
        )
    for name, value in variables.items():
        yield name, value
        if isinstance(value, dict) or (
            not isinstance(value, type | ModuleType) and _is_the_users(value.__class__)
        ):
            yield from _fields(value, 1)


class Reach:
    """A call's arguments and its function's variables, as they are before the call."""

    def __init__(self, arguments: Sequence[Any], function: FunctionType | None) -> None:
        self.arguments, self._function = arguments, function
        self._before: set[tuple[Any, Hashable]] = {
            (key, shape(part)) for argument in arguments for key, part in _fields(argument)
        }

    def changes(self, output: Any) -> dict[Any, Any]:
        """The arguments' fields that are new, and the variables that now hold the output."""
        fields = (field for argument in self.arguments for field in _fields(argument))
        changed = {key: kept(part) for key, part in fields if (key, shape(part)) not in self._before}
        is_telling = not isinstance(output, int | None)  # A counter or a flag may equal it by chance.
        if self._function and is_telling and (written := _written_by(self._function.__code__)):
            variables = _variables(self._function)
            changed |= {key: output for key, part in variables if part is output and key in written}
        return changed


def stores(changes: dict[Any, Any], output: Any) -> bool:
    """Whether the output is among a call's changes."""
    return any(type(part) is type(output) and shape(part) == shape(output) for part in parts_of(changes))
