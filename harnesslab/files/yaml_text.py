"""YAML as JSON's types, without its guesses: `010`, `NO`, `1.10` and `2026-01-02` stay text."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import yaml

from harnesslab.errors import InputError
from harnesslab.files.text import MAX_DEPTH

MAX_ALIASED = 200_000_000
"""The characters that aliases may repeat in all. A value counts as 20 more than its length."""
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,300})(\.\d+)?([eE][-+]?\d{1,2})?", re.ASCII)
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_UNQUOTED = "unquoted"


class Located(dict[str, Any]):
    """A mapping that knows the line on which it starts."""

    line = 1


class _Loader(yaml.composer.Composer, yaml.CBaseLoader):
    """PyYAML's text-only loader, with limits. They need the composer that is written in Python."""

    def __init__(self, text: str, is_lossless: bool) -> None:
        yaml.CBaseLoader.__init__(self, text)
        yaml.composer.Composer.__init__(self)
        self.is_lossless, self.line, self._depth, self._aliased = is_lossless, 1, 0, 0
        self._extent = cache(self._measure)

    def _measure(self, node: yaml.Node) -> tuple[int, int]:
        """A node's size and its levels of nesting, with its aliases written out."""
        if isinstance(node, yaml.ScalarNode):
            return 20 + len(node.value), 0
        is_mapping = isinstance(node, yaml.MappingNode)
        parts = [self._extent(part[1] if is_mapping else part) for part in node.value]
        return 20 + sum(size for size, _ in parts), 1 + max((levels for _, levels in parts), default=0)

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        self.line, levels = event.start_mark.line + 1, int(isinstance(event, yaml.CollectionStartEvent))
        if getattr(event, "tag", None) not in (None, self.DEFAULT_SCALAR_TAG):
            raise ValueError(f"the tag {event.tag} is not read. Put quotes around text that starts with !")
        if not isinstance(event, yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)  # YAML lets a name be used again, and PyYAML does not.
        elif event.anchor in self.anchors:
            size, levels = self._extent(self.anchors[event.anchor])
            self._aliased += size
        if self._aliased > MAX_ALIASED:
            raise ValueError(f"its aliases repeat more than the limit of {MAX_ALIASED / 1e6:g} MB")
        if self._depth + levels > MAX_DEPTH + 1:
            raise RecursionError
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def construct_scalar(self, node: Any) -> Any:
        text = node.value
        if node.tag != _UNQUOTED:
            return text
        if _NUMBER.fullmatch(text) and (not self.is_lossless or str(json.loads(text)) == text):
            return json.loads(text)
        return _WORDS.get(text if self.is_lossless else text.lower(), text)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = Located()
        mapping.line = node.start_mark.line + 1
        for key, value in node.value:
            self.line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise ValueError("a key is not text. Put quotes around a value that starts with {")
            if key.value in mapping:
                raise ValueError(f"the key {key.value!r} is there twice")
            mapping[key.value] = self.construct_object(value)
        if any((key.value, key.tag) == ("<<", _UNQUOTED) for key, _ in node.value):
            merged = mapping.pop("<<")
            for other in merged if isinstance(merged, list) else [merged]:
                if not isinstance(other, dict):
                    raise ValueError("<< merges something that is not a mapping")
                mapping |= {name: value for name, value in other.items() if name not in mapping}
        return mapping


_Loader.add_implicit_resolver(_UNQUOTED, re.compile(""), None)


def parse_yaml(name: str, text: str, *, is_lossless: bool = True) -> list[Any]:
    """The documents in a text. If `is_lossless`, a number is one only if it would be written so again."""
    loader, documents = _Loader(text, is_lossless), []
    try:
        while loader.check_node():
            documents.append(loader.get_data())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else loader.line
        raise InputError(f"{name}, line {line}: this is not valid YAML ({error.problem}).") from None
    except RecursionError:
        raise InputError(
            f"{name}, line {loader.line}: nested deeper than the limit of {MAX_DEPTH}."
        ) from None
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"{name}, line {loader.line}: {str(error).splitlines()[0]}.") from None
    return documents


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
