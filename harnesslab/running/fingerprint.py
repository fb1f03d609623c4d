"""A prompt, function or policy as data, whose hash shows when it has changed."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import partial
from types import CodeType
from typing import Any

from pydantic import BaseModel

from harnesslab.data.values import as_text, plain
from harnesslab.harness.prompt import Prompt
from harnesslab.harness.step import Step
from harnesslab.models.base import Model


def described(thing: Any, seen: frozenset[int] = frozenset()) -> Any:
    """Data that changes when a prompt or function does, also through a constant or a helper beside it."""
    if id(thing) in seen or len(seen) > 6:
        return None
    inner = partial(described, seen=seen | {id(thing)})
    if isinstance(thing, str | int | float | None):
        return thing
    if isinstance(thing, list | tuple):
        return list(map(inner, thing))
    if isinstance(thing, Mapping):
        return [[str(key), inner(part)] for key, part in thing.items()]
    if isinstance(thing, Model):
        return [thing.name, dict(thing.settings)]
    if isinstance(thing, BaseModel):
        return plain(thing)
    if isinstance(thing, type) and issubclass(thing, BaseModel):
        return thing.model_json_schema()
    if isinstance(thing, partial):
        return inner([thing.func, thing.args, thing.keywords])
    if is_dataclass(thing) and not isinstance(thing, type):
        # An option that is newer than some saved hashes counts only where it is set.
        unset = ["structured_output"] if isinstance(thing, Prompt) and not thing.structured_output else []
        return [inner(getattr(thing, field.name)) for field in fields(thing) if field.name not in unset]
    owner = vars(holder) if hasattr(holder := getattr(thing, "__self__", thing), "__dict__") else {}
    texts = [value for value in owner.values() if isinstance(value, str | Prompt)]
    if not inspect.isfunction(function := getattr(thing, "__func__", thing)):
        return [getattr(thing, "__qualname__", type(thing).__qualname__), inner(texts)]
    codes = _codes(function.__code__)
    source: Any = [(code.co_code.hex(), code.co_names, list(map(inner, code.co_consts))) for code in codes]
    if function.__name__ != "<lambda>":  # A lambda's source is its whole line. Bytecode varies with Python.
        with suppress(OSError):
            source = inspect.getsource(function)
    names = sorted({name for code in codes for name in code.co_names})
    spaces = [function.__globals__]
    spaces += [vars(module) for name in names if inspect.ismodule(module := function.__globals__.get(name))]
    used = [(name.isupper(), space[name]) for space in spaces for name in names if name in space]
    with suppress(ValueError):  # A variable that is not set yet.
        used += [(True, cell.cell_contents) for cell in function.__closure__ or ()]
    # Lists and dicts are left out: they are more often a cache or a log than a constant.
    constants = [
        value
        for is_constant, value in used
        if isinstance(value, str | tuple | Prompt)
        or (is_constant and isinstance(value, int | float))
        or (inspect.isfunction(value) and value.__module__ == function.__module__)
    ]
    return [source, inner(constants + texts), inner(function.__defaults__)]


def described_policy(step: Step) -> Any:
    """All of a step but its work and its model. The later additions count only where they are set."""
    left_out = ("run", "description", "model", "when", "escalates_on", "threshold")
    policy = [getattr(step, field.name) for field in fields(step) if field.name not in left_out]
    if step.when:
        policy.append({"when": step.when, "among": _collections(step.when)})
    if step.escalates_on:
        policy.append({"escalates_on": [kind.__qualname__ for kind in step.handoffs]})
    if step.threshold is not None:
        policy.append({"threshold": repr(step.threshold)})
    return described(policy)


def _collections(function: Any) -> list[list[str]]:
    """The sets and lists of routes that a condition looks in, which `described` leaves out."""
    if not inspect.isfunction(function):
        return []
    values = [constant for code in _codes(function.__code__) for constant in code.co_consts]
    with suppress(ValueError):  # A variable that is not set yet.
        variables = inspect.getclosurevars(function)
        values += [*variables.nonlocals.values(), *variables.globals.values()]
    return [sorted(map(as_text, value)) for value in values if isinstance(value, set | frozenset | list)]


def _codes(code: CodeType) -> list[CodeType]:
    return [code, *(inner for part in code.co_consts if isinstance(part, CodeType) for inner in _codes(part))]
