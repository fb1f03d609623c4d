"""Which part of a node's update, or of a final state, a golden answer is about."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from harnesslab.data.parsing import as_number, is_number, structure
from harnesslab.data.values import as_text, fold, spelling
from harnesslab.errors import InputError
from harnesslab.harness.exact import exact
from harnesslab.running.observed.calls import RESULT, Call
from harnesslab.running.observed.objects import Path, at, shape, slots_of

_FINAL_KEYS = ("result", "answer", "final_answer", "output", "response", "reply")


def to_text(value: Any) -> Path:
    """A message stands for its text, and a conversation for its last message's."""
    if isinstance(value, list) and value and (inner := to_text(value[-1])):
        return (-1, *inner)
    is_message = type(value).__module__.startswith("langchain_core.messages")
    if is_message or (isinstance(value, Mapping) and value.keys() == {"role", "content"}):
        return ("content",)
    return (1,) if isinstance(value, tuple) and len(value) == 2 and value[0] in ("ai", "assistant") else ()


def is_same_kind(value: Any, answer: Any) -> bool:
    wanted = structure(answer)
    if isinstance(wanted, Mapping | list):
        return isinstance(structure(value), Mapping if isinstance(wanted, Mapping) else list | tuple)
    if isinstance(value, bool):
        return fold(answer) in ("true", "false", "yes", "no", "0", "1")
    if is_number(value):
        return as_number(answer) is not None
    return value is not None and not isinstance(structure(value), Mapping | list | tuple)


def _to_value(update: Any, path: Path, answer: Any) -> Path:
    return path if isinstance(structure(answer), Mapping | list) else (*path, *to_text(at(update, path)))


def paths_by_key(update: Any, answer: Any) -> dict[Any, Path | None] | None:
    """Where the update has each key that an answer names. None if it names none of the update's."""
    slots, wanted = {str(key): path for key, path in slots_of(update).items()}, structure(answer)
    if not isinstance(wanted, Mapping):
        return None
    paths = {key: slots.get(spelling(str(key), slots) or "") for key in wanted}
    if not any(paths.values()):
        return None
    return {key: path and _to_value(update, path, wanted[key]) for key, path in paths.items()}


class KeyFinder:
    """Finds the key that a step's single answers are about. Unless it `is_exact`, it cannot try each."""

    def __init__(self, step: str, answers: Iterable[Any], *, is_exact: bool) -> None:
        self._step, self._is_exact = step, is_exact
        self._answers = {fold(as_text(answer)) for answer in answers}
        self._names = _FINAL_KEYS if step == RESULT else (fold(step),)
        self.found: dict[Any, Path] = {}
        self.had_choice = False

    def is_an_answer(self, value: Any) -> bool:
        """Whether any case has that as the step's answer."""
        return fold(as_text(value)) in self._answers

    def _candidates(self, call: Call, values: Mapping[Any, Any], answer: Any) -> list[Any]:
        """Each test narrows the choice, unless it would leave nothing."""
        tests: list[Callable[[Any], bool]] = [
            lambda key: key in self.found or answer is None or is_same_kind(values[key], answer),
            lambda key: key in self.found or call.shapes.get(key, self) != shape(values[key]),
            lambda key: fold(key) in self._names,
            lambda key: key in self.found or self.is_an_answer(values[key]),
            lambda key: answer is not None or type(values[key]) is not int,  # Most likely a counter.
            lambda key: key != "goto" and not (values[key] is None or as_text(values[key]) == ""),
        ]
        keys = [key for key in values if not fold(key).startswith("error")]
        for test in tests:
            keys = list(filter(test, keys)) or keys
        return keys

    def path(self, call: Call, update: Any, answer: Any) -> Path | None:
        """None if no key fits. Of a final state's keys, the one that was written last counts."""
        paths = {key: _to_value(update, path, answer) for key, path in slots_of(update).items()}
        values = {key: at(update, path) for key, path in paths.items()}
        if not (keys := self._candidates(call, values, answer)):
            return None
        known, last = [key for key in keys if key in self.found], keys[-1]
        if self._step != RESULT and len(known) == 1:
            return paths[known[0]]
        is_latest = self._step == RESULT and (
            last in known or (not known and self.is_an_answer(values[last]))
        )
        if len(keys) == 1 or is_latest:
            if answer is not None:
                self.found[last] = paths[last]
                self.had_choice |= len(paths) > 1
            return paths[last]
        if answer is None:
            return None
        if self._is_exact and not any(exact(values[key], answer) for key in keys):
            words = len(as_text(answer).split())  # It is wrong whichever is meant.
            return paths[min(keys, key=lambda key: abs(len(as_text(values[key]).split()) - words))]
        raise InputError(
            f"expected.{self._step} could be about any of these keys: {', '.join(map(str, keys))}. Say "
            f"which, as in a column expected.{self._step}.{last}, or in Python "
            f"{{{self._step!r}: {{{last!r}: ...}}}}."
        )
