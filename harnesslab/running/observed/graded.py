"""The part of what a call returned that is graded, and a golden answer put in its place."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from types import GenericAlias
from typing import Any

from pydantic import BaseModel, PydanticUserError

from harnesslab.data.parsing import as_number, is_number, structure
from harnesslab.data.values import as_text, fold, plain, spelling
from harnesslab.errors import InputError
from harnesslab.graders.common import is_common
from harnesslab.graders.judge import Judge
from harnesslab.harness.exact import exact
from harnesslab.harness.step import Step
from harnesslab.running.asked_again import data_in
from harnesslab.running.observed.objects import (
    Path,
    at,
    fields_of,
    holds,
    is_data,
    shape,
    slots_of,
    with_part,
)
from harnesslab.running.observed.trace import RESULT, Call
from harnesslab.running.observed.verdicts import UNKNOWN, is_among
from harnesslab.running.observed.visits import depth_of
from harnesslab.running.typed import as_type, like

_FINAL_KEYS = ("result", "answer", "final_answer", "output", "response", "reply")


def _is_message(value: Any) -> bool:
    return type(value).__module__.startswith("langchain_core.messages")


def _to_text(value: Any) -> Path:
    """A message stands for its text, and a conversation for its last message's."""
    if isinstance(value, list) and value and (inner := _to_text(value[-1])):
        return (-1, *inner)
    if _is_message(value) or (isinstance(value, Mapping) and value.keys() == {"role", "content"}):
        return ("content",)
    return (1,) if isinstance(value, tuple) and len(value) == 2 and value[0] in ("ai", "assistant") else ()


def _fits(value: Any, answer: Any) -> bool:
    """Whether it is the kind of thing that the answer is."""
    wanted = structure(answer)
    if isinstance(wanted, Mapping | list):
        return isinstance(structure(value), Mapping if isinstance(wanted, Mapping) else list | tuple)
    if isinstance(value, bool):
        return fold(answer) in ("true", "false", "yes", "no", "0", "1")
    if is_number(value):
        return as_number(answer) is not None
    return value is not None and not isinstance(structure(value), Mapping | list | tuple)


def _type_of(example: Any) -> Any:
    if type(example) is list and example:
        return GenericAlias(list, _type_of(example[0]))
    if type(example) is tuple and example:
        return GenericAlias(tuple, tuple(map(_type_of, example)))
    return Any if example is None else type(example)


def typed(answer: Any, example: Any, annotation: Any, *, may_be_partial: bool) -> Any:
    """The answer in the type of a real output, or else in the declared one; or UNKNOWN."""
    if isinstance(example, str) and not isinstance(example, Enum):
        is_nested = isinstance(answer, Mapping | list)
        if is_nested:
            return (
                json.dumps(plain(answer)) if type(structure(example)) is type(structure(answer)) else UNKNOWN
            )
        text = like(example, answer, is_right=False)
        return text.strip() if isinstance(text, str) else as_text(text)
    if example is not None and type(answer) is type(example) and not is_data(example):
        return answer
    given, wanted = fields_of(example), structure(answer)
    if may_be_partial and given and isinstance(wanted, Mapping) and wanted.keys() < given.keys():
        wanted = {**given, **wanted}
    if isinstance(example, Enum) and (name := spelling(str(answer), type(example).__members__)):
        return type(example)[name]
    if type(example) is dict and isinstance(wanted, Mapping):  # Its values have types of their own.
        parts = {
            key: typed(part, example.get(key), Any, may_be_partial=False) for key, part in wanted.items()
        }
        return {key: wanted[key] if part is UNKNOWN else part for key, part in parts.items()}
    kinds = [_type_of(example), annotation] if example else [annotation, _type_of(example)]
    if is_number(example) or type(example) is tuple:
        kinds.append(float if is_number(example) else tuple)
    for kind in (kind for kind in kinds if kind not in (Any, type(None))):
        for candidate in (wanted, answer):
            with suppress(ValueError, TypeError, PydanticUserError):
                return as_type(candidate, kind)
    return (
        wanted
        if type(example) is list and isinstance(wanted, list) and not is_data_model(example)
        else UNKNOWN
    )


def is_data_model(example: list[Any]) -> bool:
    return any(not isinstance(each, str | int | float | dict | list | None) for each in example)


class Graded:
    """How one step's outputs are read. It learns that from the calls that it sees."""

    def __init__(self, step: Step, answers: Sequence[Any], *, has_update: bool, annotation: Any) -> None:
        self._step, self._annotation = step, annotation
        is_own_grader = not (is_common(step.grade) or isinstance(step.grade, Judge))
        self._has_update = has_update and not (step.name == RESULT and is_own_grader)
        self._answers = {fold(as_text(answer)) for answer in answers}
        self.keys: dict[Any, Path] = {}
        """The keys of an update that single answers have been found to be about."""
        self.has_other_keys = False
        self._example: Any = None
        self._way_in: tuple[Any, ...] | None = None
        """Where a validator's call holds the step's output."""

    def _update_of(self, call: Call) -> Any:
        """A node's update; or what a function has changed, if it works on a state and returns no more."""
        if self._has_update:
            return call.returned or {}
        is_on_state = call.returned is None or is_among(call.returned, list(call.arguments.values()))
        is_on_state |= any(call.handed is value for value in call.arguments.values())
        return call.changed if call.changed and is_on_state else None

    def _paths(self, call: Call, update: Any, answer: Any) -> dict[Any, Path] | Path | None:
        """Those of the answer's keys, or the one of the answer itself. None if that cannot be told."""
        slots, wanted = slots_of(update), structure(answer)
        if isinstance(wanted, Mapping) and any(spelling(str(key), map(str, slots)) for key in wanted):
            spelt = {key: spelling(str(key), map(str, slots)) or key for key in wanted}
            slots = {key: slots.get(name, (name,)) for key, name in spelt.items()}
            present = {key for key, name in spelt.items() if name in slots_of(update)}
            return {
                key: self._inner(update, path, wanted[key]) if key in present else path
                for key, path in slots.items()
            }
        slots = {key: self._inner(update, path, answer) for key, path in slots.items()}
        key = self._key(call, {key: at(update, path) for key, path in slots.items()}, answer)
        if key is not None and answer is not None:
            self.keys[key] = slots[key]
            self.has_other_keys |= len(slots) > 1
        return None if key is None else slots[key]

    @staticmethod
    def _inner(update: Any, path: Path, answer: Any) -> Path:
        return path if isinstance(structure(answer), Mapping | list) else (*path, *_to_text(at(update, path)))

    def _key(self, call: Call, values: dict[Any, Any], answer: Any) -> Any:
        name, keys = fold(self._step.name), list(values)
        names = _FINAL_KEYS if name == RESULT else (name,)
        tests: list[Callable[[Any], bool]] = [
            lambda key: answer is None or _fits(values[key], answer) or key in self.keys,
            lambda key: key in self.keys or call.shapes.get(key, self) != shape(values[key]),
            lambda key: fold(key) in names,
            lambda key: key in self.keys or fold(as_text(values[key])) in self._answers,
            lambda key: key != "goto" and values[key] not in ("", None),
        ]
        for test in tests:
            keys = list(filter(test, keys)) or keys
        known = [key for key in keys if key in self.keys]
        is_clear = len(keys) == 1 or (name == RESULT and (known or answer is not None))
        if is_clear and keys and (not known or keys[-1] in known) and self._is_sure(keys, values):
            return keys[-1]
        if len(known) == 1 and name != RESULT:
            return known[0]
        if (
            answer is None
            or not keys
            or (self._is_exact and not any(exact(values[key], answer) for key in keys))
        ):
            return None
        raise InputError(
            f"expected.{self._step.name} could be about any of these keys: {', '.join(map(str, keys))}. Say "
            f"which, as in a column expected.{self._step.name}.{keys[-1]}, or in Python "
            f"{{{self._step.name!r}: {{{keys[-1]!r}: ...}}}}."
        )

    def _is_sure(self, keys: list[Any], values: dict[Any, Any]) -> bool:
        return len(keys) == 1 or keys[-1] in self.keys or fold(as_text(values[keys[-1]])) in self._answers

    @property
    def _is_exact(self) -> bool:
        return getattr(self._step.grade, "__module__", None) == exact.__module__

    def deepest(self, call: Call) -> Any:
        """Its output, as far as that can be told without the answer: of an update, the most nested value."""
        if (update := self._update_of(call)) is None:
            return call.returned
        values = [at(update, path) for key, path in slots_of(update).items() if key != "goto"]
        return max((value for value in values if not _to_text(value)), key=depth_of, default="")

    def output(self, call: Call, answer: Any) -> Any:
        if (update := self._update_of(call)) is None:
            output = call.returned
        elif isinstance(paths := self._paths(call, update, answer), dict):
            present = slots_of(update).values()
            output = {
                key: at(update, path)
                for key, path in paths.items()
                if any(path[: len(each)] == each for each in present)
            }
        else:
            output = at(update, paths or ())
        if output is not None and (update is None or output is not update):
            self._example = output
        return output

    def standing_in(self, calls: Sequence[Call], answer: Any) -> Any:
        """What the first of these calls would have returned if it had been right; or UNKNOWN."""
        call = next((call for call in calls if call.has_output), calls[0])
        partial = not self._is_exact
        if not self._has_update:
            if call.changed and (self._update_of(call) is not None or holds(call.changed, call.returned)):
                return UNKNOWN  # Later steps may read the real output where this one has put it.
            example = self._example if call.returned is None else call.returned
            return typed(
                answer, example, self._annotation, may_be_partial=partial and example is call.returned
            )
        update = self._update_of(call)
        paths = self._paths(call, update, answer)
        if (
            paths is None
            and not slots_of(update)
            and isinstance(structure(answer), Mapping)
            and not self.keys
        ):
            paths = {key: (key,) for key in structure(answer)}
        elif paths is None and type(update) is dict and len(self.keys) == 1:
            paths = next(path for path in self.keys.values())[:1]
        if paths is None:
            return UNKNOWN
        parts = (
            [(path, structure(answer)[key]) for key, path in paths.items()]
            if isinstance(paths, dict)
            else [(paths, answer)]
        )
        for path, part in parts:
            real = at(update, path) if path[0] in (fields_of(update) or ()) else None
            example = real if real is not None or len(parts) > 1 else self._example
            value = part if example is None else typed(part, example, Any, may_be_partial=partial)
            if value is UNKNOWN:
                return UNKNOWN
            if "goto" in slots_of(update) and path != ("goto",) and value != real:
                if (
                    update.goto != real
                ):  # The node chose the route from its own answer, in a way that is not seen.
                    return UNKNOWN
                update = with_part(update, ("goto",), value)
            update = with_part(update, path, value)
        return update

    def before_the_library_asked_again(self, call: Call, checks: Sequence[Call], answer: Any) -> Any:
        """The output that validators rejected inside a call, in the form of the step's own; or UNKNOWN."""
        pool = self._seen_by(call, checks)
        if self._way_in is not None:
            output = pool.get(self._way_in, UNKNOWN)
        elif isinstance(wanted := structure(answer), Mapping):
            fitting = (value for value in pool.values() if wanted.keys() <= (fields_of(value) or {}).keys())
            output = next(fitting, UNKNOWN)
        else:
            fitting = {fold(as_text(value)): value for value in pool.values() if _fits(value, answer)}
            known = [value for text, value in fitting.items() if len(fitting) == 1 or text in self._answers]
            output = known[0] if len(known) == 1 else UNKNOWN
        model = type(self._example) if isinstance(self._example, BaseModel) else self._annotation
        is_model = isinstance(model, type) and issubclass(model, BaseModel)
        return (
            model.model_construct(**output)
            if is_model and type(output) is dict and not is_common(self._step.grade)
            else output
        )

    def learn_from_accepted(self, call: Call, checks: Sequence[Call], output: Any) -> None:
        if not self._way_in:
            handed_on = {
                id(each.arguments.get(name)): each.returned for each in checks for name in each.arguments
            }
            self._way_in = next(
                (
                    way
                    for way, value in self._seen_by(call, checks).items()
                    if exact(value, output) or exact(handed_on.get(id(value), value), output)
                ),
                (),
            )

    @staticmethod
    def _seen_by(call: Call, checks: Sequence[Call]) -> dict[tuple[Any, ...], Any]:
        """What those checks were given and the reply before them, and the fields of both."""
        check, pool = checks[-1], dict[tuple[Any, ...], Any]()
        is_whole = sum(each.role is check.role for each in checks) == 1  # And not one element of many.
        wholes = {(check.role.name, name): value for name, value in check.arguments.items() if is_whole}
        if check.heard:
            wholes["reply", ""] = data_in(call.replies[check.heard - 1])
        for way, value in wholes.items():
            if is_data(value) and not type(value).__module__.startswith("pydantic_ai"):
                pool |= {way: value} | {(*way, key): part for key, part in (fields_of(value) or {}).items()}
        return pool
