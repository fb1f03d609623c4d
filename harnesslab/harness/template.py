"""The placeholders of a template, told apart from the braces of JSON, LaTeX and code.

`{name}` is always a placeholder. Any other form is one only if it names an input.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from functools import lru_cache, reduce
from typing import Any

from pydantic import BaseModel

from harnesslab.data.media import as_media, is_media_path, media_in
from harnesslab.data.values import fold, spelling
from harnesslab.errors import InputError, choices
from harnesslab.harness.content import Piece, pieces_of

_BRACED = re.compile(r"\{\{([^{}\n]+)\}\}|\{([^{}\n]+)\}")
_PART = re.compile(r"""\.(\w+)|\[["']?([\w -]+)["']?\]""")
_FORMAT = r"%.+|(?:.?[<>=^])?[+-]?#?\d*[,_]?(?:\.\d+)?[bdeEfFgGnosxX%]?"
_NUMBER = r"-?\d(?:\.\d+)?\s*$"  # {id:1} is an object in JavaScript.
_PLACEHOLDER = re.compile(
    rf"\s*(?P<name>[^\W\d][\w-]*(?: [\w-]+)*)(?P<path>(?:{_PART.pattern})*)"
    rf"(?:!(?P<conversion>[rsa]))?(?::(?!{_NUMBER}|\s*$)(?P<format>{_FORMAT}))?\s*"
)
_EXPRESSION = re.compile(r"\s*(?:\w+\()?(\w+)\s*(?:[.\[|!=)]|: [\d.,]+[df%]\s*$)")
_INDIRECT = re.compile(r"""\s*(?:(?:inputs?|row|case|vars)(?:\.|\[["'])|["'].*["']\.join\()(\w+)""")
_OTHER_STYLE = re.compile(r"\$(\w+)|%\((\w+)\)s")
_OPENING_LINE = re.compile(r"\s*(\{\{[^{}\n]+\}\}|\{[^{}\n]+\})[ \t]*(?:\r?\n\s*|\Z)")
_CONVERSIONS: dict[str, Callable[[Any], str]] = {"r": repr, "s": str, "a": ascii}


class Unfilled(InputError):
    """The value of the input `name` lacks what a placeholder asks of it."""

    name = ""


@dataclass(frozen=True)
class Placeholder:
    text: str
    name: str
    path: tuple[str, ...] = ()
    conversion: str | None = None
    format: str | None = None
    keeps_braces: bool = False
    """`{{name}}` is the value in braces, as LaTeX needs."""
    may_be_code: bool = False
    """It has a path, and the template also shows the whole input."""

    @property
    def is_plain(self) -> bool:
        """Whether it asks for the value itself, and not for a text that is made of it."""
        return not (self.conversion or self.format or self.keeps_braces)

    @contextmanager
    def refusing(self, advice: str = "") -> Iterator[None]:
        """Turns a `ValueError` into `Unfilled`."""
        try:
            yield
        except ValueError as error:
            unfilled = Unfilled(f"{self.text} cannot be filled in: {error} {advice}".strip())
            unfilled.name = self.name
            raise unfilled from None

    def filled(self, value: Any) -> Any:
        """The part of its input that it names, in its format."""
        with self.refusing("Change the placeholder, or compute the value with Prompt(fields=...)."):
            try:
                part = reduce(_part, self.path, value)
                if self.conversion:
                    part = _CONVERSIONS[self.conversion](part)
                return _formatted(part, self.format) if self.format else part
            except ValueError:
                if self.may_be_code and isinstance(value, str):
                    return self.text[1:-1] if self.keeps_braces else self.text
                raise

    def require(self, value: Any) -> None:
        """Raise what `pieces` would, without encoding any file."""
        files = media_in(self.filled(value))
        with self.refusing():
            for media in files:
                media.require_sendable()

    def pieces(self, value: Any) -> list[Piece]:
        """The text and the files that take its place, given the value of its input."""
        if type(value) is str and self.is_plain and not self.path and not as_media(value):
            return [value]
        part = self.filled(value)
        for path in part if isinstance(part, list | tuple) else [part]:
            if is_media_path(path) and not as_media(path) and not isinstance(value, BaseModel):
                raise InputError(
                    f"{self.text} is the path {str(path)!r}. Only a task's own inputs are read as files, "
                    "since a model may have chosen any other. Return path.read_bytes() to send the file, or "
                    "str(path) to send its name."
                )
        with self.refusing():
            return ["{", *pieces_of(part), "}"] if self.keeps_braces else pieces_of(part)


def _part(value: Any, key: str) -> Any:
    """A key, position or public attribute of a value. A file's cell may hold the value as JSON."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, Mapping):
        keys = {str(name): name for name in value}
        if (spelt := spelling(key, keys)) is None:
            raise ValueError(f"there is no key {key!r}. {choices(key, keys)}")
        return value[keys[spelt]]
    if re.fullmatch(r"-?\d+", key):
        with suppress(LookupError, TypeError):
            return value[int(key)]
    elif not key.startswith("_") and hasattr(value, key) and not callable(part := getattr(value, key)):
        return part
    raise ValueError(f"a {type(value).__name__} has no field {key!r}.")


def _formatted(value: Any, spec: str) -> str:
    """A value in a format of Python's. Numbers and dates may be text, as they are in a CSV file."""
    readers: list[Callable[[Any], Any]] = [lambda same: same]
    if isinstance(value, str):
        readers += [int, float, datetime.fromisoformat] if spec[0] == "%" else [int, float]
    elif isinstance(value, float) and value.is_integer():
        readers.append(int)
    for read in readers:
        with suppress(ValueError, TypeError):
            return format(read(value), spec)
    raise ValueError(f"a {type(value).__name__} with this value does not fit the format {spec!r}.")


def _squeezed(name: str) -> str:
    return re.sub(r"[\s_-]+", "", fold(name))


def _braced(templates: Iterable[str]) -> dict[str, str]:
    """Each pair of braces as it is typed, and what it holds."""
    return {match[0]: match[1] or match[2] for text in templates for match in _BRACED.finditer(text)}


def required_names(templates: Iterable[str], reserved: Sequence[str] = ()) -> list[str]:
    """The inputs that must be there: each `{name}`, and the `reserved` names in any form."""
    names = []
    for content in _braced(templates).values():
        if content.isidentifier():
            names.append(content)
        elif (parsed := _PLACEHOLDER.fullmatch(content)) and fold(parsed["name"]) in reserved:
            names.append(fold(parsed["name"]))
    return list(dict.fromkeys(names))


@lru_cache(256)
def placeholders(templates: tuple[str, ...], names: tuple[str, ...]) -> Mapping[str, Placeholder]:
    """The placeholders by their text, for inputs of these names. One that was meant and fails is refused."""
    braced = _braced(templates)
    exact = {
        text: Placeholder(text, spelling(content, names) or content, keeps_braces=text.startswith("{{"))
        for text, content in braced.items()
        if content.isidentifier() or (content == content.strip() and spelling(content, names))
    }
    shown = {placeholder.name for placeholder in exact.values()}
    others = {text: _loose(text, braced[text], names, shown) for text in braced if text not in exact}
    filled = exact | {text: placeholder for text, placeholder in others.items() if placeholder}
    failed = {
        text: braced[text].strip()
        for text in others
        if text not in filled and _was_meant(text, braced[text], names, filled)
    }
    if not filled:
        styled = _OTHER_STYLE.finditer("\n".join(templates))
        failed |= {match[0]: name for match in styled if (name := match[1] or match[2]) in names}
    for text, name in failed.items():
        raise InputError(
            f"{text} in a prompt would be sent as it is typed. A placeholder is an input's name, as in "
            f"{{name}}, {{name.field}} or {{name:.2f}}; Prompt(fields=...) computes any other text. "
            f"{choices(name, names)}"
        )
    return filled


def _loose(text: str, content: str, names: Sequence[str], shown: set[str]) -> Placeholder | None:
    """A placeholder with spaces, a path or a format, if it names an input."""

    def input_for(typed: str) -> str | None:
        alike = (name for name in names if _squeezed(name) == _squeezed(typed))
        return spelling(typed, names) or next(alike, None)

    if name := input_for(content):
        # Beside {text}, which shows the input, `const { text } = props` is code.
        return None if name in shown else Placeholder(text, name)
    if not (parsed := _PLACEHOLDER.fullmatch(content)):
        return None
    if name := input_for(parsed["name"] + parsed["path"]):  # A column may have a dot in its name.
        return Placeholder(text, name, (), parsed["conversion"], parsed["format"])
    if not (name := input_for(parsed["name"])):
        return None
    path = tuple(field or key for field, key in _PART.findall(parsed["path"]))
    may_be_code = bool(path) and name in shown
    return Placeholder(text, name, path, parsed["conversion"], parsed["format"], may_be_code=may_be_code)


def _was_meant(text: str, content: str, names: Sequence[str], filled: Mapping[str, Placeholder]) -> bool:
    """Whether braces that name no input are a failed placeholder, and not a part of the prompt's text."""
    unused = {_squeezed(name) for name in names} - {_squeezed(used.name) for used in filled.values()}
    if (indirect := _INDIRECT.match(content)) and _squeezed(indirect[1]) in unused:
        return True
    if not (parsed := _PLACEHOLDER.fullmatch(content)):
        expression = _EXPRESSION.match(content)
        return expression is not None and _squeezed(expression[1]) in unused
    if text.startswith("{{ ") and any(other.startswith("{{ ") for other in filled):
        return True
    if unused and not filled:  # Every case would be sent the same prompt.
        return text.startswith("{{") or " " not in parsed["name"] or not unused.isdisjoint(content.split())
    typed = _squeezed(parsed["name"])
    about_as_long = [name for name in unused if abs(len(name) - len(typed)) <= 1]
    return bool(get_close_matches(typed, about_as_long, cutoff=0.75))


def opening_line(template: str, known: Mapping[str, Placeholder]) -> tuple[Placeholder, str] | None:
    """A placeholder that has the template's first line to itself, and the text after that line."""
    if (line := _OPENING_LINE.match(template)) and (placeholder := known.get(line[1])):
        return (placeholder, template[line.end() :]) if placeholder.is_plain else None
    return None


def fill(template: str, known: Mapping[str, Placeholder], value_of: Callable[[str], Any]) -> list[Piece]:
    """The template with its placeholders filled in, in one pass: a value's own braces stay as they are."""
    pieces: list[Piece] = []
    end = 0
    for match in _BRACED.finditer(template):
        if placeholder := known.get(match[0]):
            pieces += [template[end : match.start()], *placeholder.pieces(value_of(placeholder.name))]
            end = match.end()
    return [*pieces, template[end:]]
