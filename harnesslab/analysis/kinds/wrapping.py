"""Finding the answer in an output that has more than the answer in it."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from harnesslab.data.parsing import structure
from harnesslab.data.values import as_text, fold

LONGEST_LABEL = 80
LONGEST_LEAD_IN = 100
"""In characters. A longer output may hold the answer by chance."""
DENIAL = re.compile(r"\b(not|no|non|never|neither|nor|or|cannot|wrong|\w+n[ '\u2019]t)\b|[不没非]")
_DEEPEST = 100
_JSON = re.compile(r"""(?:\[\s*)*\{\s*["'}]|(?:\[\s*)+["'\d\]-]""")
_FENCE = re.compile(r"```(?:[\w+-]*\n)?(.*?)```", re.DOTALL)
_LEAD_IN = re.compile(r"(?i)\W*(?:(?:the|my|final) )*(?:answer|label|category|result)(?: is:?|:)\**\s+")
# One word after a mark may be part of the answer, as in "Paris (Texas)" and "billing, shipping".
_NOTE = re.compile(r"(?:\s*\n|\s+[(\u2013\u2014-]|[.!:;]\**\s|,?\s(?=because\b|since\b))\W*[^\W\d]+\W+\w")
_SECOND_THOUGHT = re.compile(r"(?i)\W*(?:or|and|actually|wait|no,|sorry|correction)(?!\w)")


def without_runaway(text: str) -> str:
    """A text up to where it nests too deeply to be parsed, as a model's does that is caught in a loop."""
    depth = 0
    for mark in re.finditer(r"[\[\]{}]", text) if text.count("[") + text.count("{") > _DEEPEST else ():
        if (depth := depth + (1 if mark[0] in "[{" else -1)) > _DEEPEST:
            return text[: mark.start()]
    return text


def json_in(text: str) -> Any:
    """The record or list that opens first in a text, also in Python's notation. None unless it is whole.

    Examples
    --------
    >>> json_in('Here: {"ids": [1]} Note: {that} is all.'), json_in('{"lines": [{"id": 1}, {"id')
    ({'ids': [1]}, None)
    """
    if not (start := _JSON.search(text)):
        return None
    rest = text[start.start() :]
    with suppress(ValueError, RecursionError):
        return json.JSONDecoder(strict=False).raw_decode(rest)[0]
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        data = ast.literal_eval(rest[: max(map(rest.rfind, "]}")) + 1])
        return structure(data) if isinstance(data, dict | list) else None
    return None


def is_unfinished(text: str) -> bool:
    """Whether it opens a record or a list and ends inside it."""
    if not (start := _JSON.search(text)) or json_in(text) is not None:
        return False
    outside = re.sub(r'"(?:[^"\\]|\\.)*"?', "", text[start.start() :])
    return sum(map(outside.count, "[{")) > sum(map(outside.count, "]}"))


def is_short(expected: Any) -> bool:
    """Whether an answer is a single value on one short line, as a label is."""
    if isinstance(structure(expected), dict | list | tuple | None):
        return False
    return len(text := as_text(expected).strip()) <= LONGEST_LABEL and "\n" not in text


def answer_in(output: str, expected: Any) -> str:
    """An output without its code fence, lead-in and note. Only the shape of `expected` is looked at.

    Examples
    --------
    >>> answer_in("Answer: **urgent** (since it is due", "routine"), answer_in("urgent or routine", "routine")
    ('urgent', 'urgent or routine')
    """
    if isinstance(structure(expected), dict | list | tuple):
        return output if (data := json_in(output)) is None else as_text(data)
    text = (fenced[1] if (fenced := _FENCE.search(output)) else output).strip()
    if not is_short(expected):
        return text
    if isinstance(data := structure(text), dict | list):
        values = list(data.values() if isinstance(data, dict) else data)
        return as_text(values[0]) if len(values) == 1 else text
    text = text[lead_in.end() :] if (lead_in := _LEAD_IN.match(text)) else text
    if (note := _NOTE.search(text)) and not _SECOND_THOUGHT.match(text, note.start()):
        text = text[: note.start()]
    return text.lstrip("*`\"'\u201c ").rstrip("*`\"'\u201d.! ") or output


def spelt_alike(text: str) -> str:
    """Without letter case, runs of spaces and a closing full stop."""
    return " ".join(fold(text).split()).removesuffix(".")


def label_in(output: str, labels: dict[str, str], *, is_whole: bool = True) -> str | None:
    """The label that an output gives, of those in `labels` by `spelt_alike`.

    A short sentence gives the only label that it names, if it `is_whole` and denies nothing.
    """
    for text in (output, answer_in(output, "a label")):
        if spelt_alike(text) in labels:
            return labels[spelt_alike(text)]
    said = spelt_alike(output)
    if not is_whole or len(said) > LONGEST_LEAD_IN:
        return None
    named = [name for name in labels if re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-]|\.\d)", said)]
    if len(named) != 1 or len(named[0]) < 2 or DENIAL.search(said.replace(named[0], " ")):
        return None
    return labels[named[0]] if len(said.split()) > len(named[0].split()) + 1 else None
