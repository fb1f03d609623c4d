"""The calls in which a step's own code, or a library in it, asked the model again."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from harnesslab.graders.parsing import loose_structure
from harnesslab.models.base import Reply

_ANSWERS = ("choices", "content", "output", "candidates", "message")
_ARGUMENTS = ("arguments", "input", "args")
_CONVERSATION = ("messages", "input", "contents")


def _tool_calls(value: Any) -> Iterator[tuple[str, Any]]:
    """Each one's name and arguments, wherever a provider keeps them."""
    if (
        isinstance(value, Mapping)
        and "name" in value
        and (keys := [key for key in _ARGUMENTS if key in value])
    ):
        yield value["name"], value[keys[0]]
    elif isinstance(value, Mapping | list):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _tool_calls(part)


def _called_in(reply: Reply) -> list[tuple[str, Any]]:
    answers = [(reply.body or {}).get(key) for key in _ANSWERS]
    return list(_tool_calls(list(reply.tool_calls) if reply.tool_calls else answers))


def data_in(reply: Reply) -> Any:
    """The structured output in a reply: its tool call's arguments, or its text read as JSON."""
    calls = _called_in(reply)
    return loose_structure(calls[-1][1] if calls else reply.text)


def _turns(reply: Reply) -> list[str]:
    turns = next(
        (turns for key in _CONVERSATION if isinstance(turns := (reply.request or {}).get(key), list)), []
    )
    return [json.dumps(turn, default=str) for turn in turns]


def repeated_calls(replies: Sequence[Reply], *, has_copies: bool) -> int:
    """How often the last request was made before: as it is, or without the corrections that were added.

    A tool loop also adds to its request, but it ends with another kind of reply than those before.
    With `has_copies`, as in a vote, equal requests are no repeats.
    """
    repeats = 0
    for before, after in zip(replies[-2::-1], replies[::-1], strict=False):
        first, then = _turns(before), _turns(after)
        is_alike = {name for name, _ in _called_in(before)} == {name for name, _ in _called_in(after)}
        if not (first and is_alike and first == then[: len(first)]) or (has_copies and first == then):
            break
        repeats += 1
    return repeats
