"""Where an output differs from the expected answer, and in what way."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from harnesslab.data.parsing import as_number, is_number, structure
from harnesslab.data.values import as_text, comparable, plain

FieldPath = tuple[str | int, ...]
WHOLE = "the whole answer"


def field_of(path: FieldPath) -> str:
    """A path's name, the same for all items of a list.

    Examples
    --------
    >>> field_of(("lines", 2, "amount"))
    'lines[].amount'
    """
    name = "".join("[]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")
    return {"": WHOLE, "[]": "an item"}.get(name, name)


def _is_same_value(output: Any, expected: Any) -> bool:
    if comparable(output) == comparable(expected):
        return True
    if isinstance(output, bool) or isinstance(expected, bool):
        return as_text(output).casefold() == as_text(expected).casefold()
    return (is_number(output) or is_number(expected)) and as_number(output) == as_number(expected)


def _in_text(output: str, expected: str) -> str:
    ours, theirs = ("".join(text.casefold().split()) for text in (output, expected))
    changed = [pair for pair in zip(ours, theirs, strict=False) if pair[0] != pair[1]]
    ways = {
        "empty": not ours,
        "letter case or spaces": ours == theirs,
        "one digit": len(ours) == len(theirs) and len(changed) == 1 and "".join(changed[0]).isdigit(),
        "another number": None not in (as_number(output), as_number(expected)),
        "cut short": theirs.startswith(ours),
        "extra text": bool(theirs) and theirs in ours,
    }
    return next((way for way, holds in ways.items() if holds), "another value")


def _differences(output: Any, expected: Any, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    if _is_same_value(output, expected):
        return
    if isinstance(output, dict) and isinstance(expected, dict):
        for key in expected | output:
            if key in output and key in expected:
                yield from _differences(output[key], expected[key], (*path, key))
            else:
                yield (*path, key), "extra field" if key in output else "missing"
    elif isinstance(output, list) and isinstance(expected, list):
        ours, theirs = (Counter(map(as_text, items)) for items in (output, expected))
        if ours == theirs:
            yield path, "another order"
        elif any(ours[item] > 1 for item in ours - theirs):
            yield path, "item repeated"
        elif len(output) != len(expected):
            yield path, "item missing" if len(output) < len(expected) else "extra item"
        else:
            for n, pair in enumerate(zip(output, expected, strict=True)):
                yield from _differences(*pair, (*path, n))
    elif isinstance(output, dict | list) or isinstance(expected, dict | list):
        yield path, "another shape"
    else:
        yield path, "empty" if output is None else _in_text(as_text(output), as_text(expected))


def is_same(output: Any, expected: Any) -> bool:
    """Whether two JSON values are equal, apart from outer spaces and the way that a number is written."""
    return not any(_differences(output, expected, ()))


def differences(output: Any, expected: Any, apart_from: Collection[str] = ()) -> list[tuple[str, str]]:
    """Each field in which an output differs from the expected answer, and the way.

    Examples
    --------
    >>> differences({"total": 128, "ids": ["a"]}, '{"total": 129, "ids": ["a", "b"]}')
    [('total', 'one digit'), ('ids', 'item missing')]
    """
    located = _differences(plain(structure(output)), plain(structure(expected)), ())
    named = ((field_of(path), way) for path, way in located if not (path and path[0] in apart_from))
    return list(dict.fromkeys(named)) or [(WHOLE, "by the grader only")]
