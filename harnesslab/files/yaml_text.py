"""YAML as JSON's types, without its guesses: `010`, `NO`, `1.10` and `2026-01-02` stay text."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from harnesslab.errors import InputError
from harnesslab.files.text import MAX_DEPTH

MAX_ALIASED = 200_000_000
"""The characters that aliases may repeat in all. A value counts as 20 more than its length."""
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,300})(\.\d+)?([eE][-+]?\d{1,2})?", re.ASCII)
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


class Located(dict[str, Any]):
    """A mapping that knows the line on which it starts."""

    line = 1


class _Reader:
    """Works on the parser's events, since PyYAML's own composer has no limits and overflows its stack."""

    def __init__(self, text: str, is_lossless: bool) -> None:
        self.events: Iterator[Any] = yaml.parse(text, yaml.CSafeLoader)
        self.is_lossless, self.line, self.size, self.aliased, self.deepest = is_lossless, 1, 0, 0, 0
        self.anchors: dict[str, tuple[Any, int, int]] = {}

    def scalar(self, event: Any) -> Any:
        text = event.value
        self.size += len(text)
        if not event.implicit[0]:
            return text
        if text in _WORDS:
            return _WORDS[text]
        if _NUMBER.fullmatch(text) and (not self.is_lossless or str(json.loads(text)) == text):
            return json.loads(text)
        return text if self.is_lossless else _WORDS.get(text.lower(), text)

    def alias(self, name: str, depth: int) -> Any:
        if name not in self.anchors:
            raise ValueError(f"the alias *{name} has no finished anchor before it")
        value, size, height = self.anchors[name]
        self.size, self.aliased = self.size + size, self.aliased + size
        self.deepest = max(self.deepest, depth + height)
        if self.aliased > MAX_ALIASED:
            raise ValueError(f"its aliases repeat more than the limit of {MAX_ALIASED / 1e6:g} MB")
        return value

    def mapping(self, depth: int) -> Located:
        found, merged = Located(), []
        found.line = self.line
        while type(key := next(self.events)) is not yaml.MappingEndEvent:
            self.line = key.start_mark.line + 1
            if type(key) is not yaml.ScalarEvent or key.value in found:
                raise ValueError(
                    f"the key {key.value!r} is there twice"
                    if type(key) is yaml.ScalarEvent
                    else "a key is not text. Put quotes around a value that starts with {"
                )
            event = next(self.events)
            if type(event) is yaml.ScalarEvent and event.anchor is event.tag is None and depth < MAX_DEPTH:
                self.size += 20  # Most values are plain, and need none of the accounts that `value` keeps.
                self.deepest = max(self.deepest, depth + 1)
                value = self.scalar(event)
            else:
                value = self.value(event, depth + 1)
            if key.value == "<<" and key.implicit[0]:
                merged = value if isinstance(value, list) else [value]
            else:
                found[key.value] = value
        for other in merged:
            if not isinstance(other, dict):
                raise ValueError("<< merges something that is not a mapping")
            found |= {name: one for name, one in other.items() if name not in found}
        return found

    def value(self, event: Any, depth: int) -> Any:
        kind, self.line = type(event), event.start_mark.line + 1
        size, deepest, self.deepest = self.size, self.deepest, depth
        self.size += 20
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            raise ValueError(f"the tag {event.tag} is not read. Put quotes around text that starts with !")
        if kind is yaml.ScalarEvent:
            found = self.scalar(event)
        elif kind is yaml.AliasEvent:
            found = self.alias(event.anchor, depth)
        elif depth > MAX_DEPTH:
            self.deepest = depth + 1
        elif kind is yaml.MappingStartEvent:
            found = self.mapping(depth)
        else:
            found = []
            while type(item := next(self.events)) is not yaml.SequenceEndEvent:
                found.append(self.value(item, depth + 1))
        if self.deepest > MAX_DEPTH + 1 or (depth > MAX_DEPTH and self.deepest > depth):
            raise ValueError(f"nested deeper than the limit of {MAX_DEPTH}")
        if event.anchor and kind is not yaml.AliasEvent:
            self.anchors[event.anchor] = found, self.size - size, self.deepest - depth
        self.deepest = max(deepest, self.deepest)
        return found


def parse_yaml(name: str, text: str, *, is_lossless: bool = True) -> list[Any]:
    """The documents in a text. If `is_lossless`, a number is one only if it would be written so again."""
    reader = _Reader(text, is_lossless)
    try:
        starts = (event for event in reader.events if type(event) is yaml.DocumentStartEvent)
        return [reader.value(next(reader.events), 0) for _ in starts]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else reader.line
        raise InputError(f"{name}, line {line}: this is not valid YAML ({error.problem}).") from None
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"{name}, line {reader.line}: {str(error).splitlines()[0]}.") from None


def yaml_records(name: str, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """A list of mappings, or a mapping in each document, each with the line on which it starts."""
    line = 1
    for document in parse_yaml(name, text):
        for record in document if isinstance(document, list) else [document]:
            if isinstance(record, Located):
                yield (line := record.line), record
            elif record is not None:
                raise InputError(
                    f"{name}, after line {line}: each record must be a mapping, as in `- id: a1`, "
                    f"not {record!r:.40}."
                )
