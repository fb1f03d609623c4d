"""Files that sit in a text as base64, in the request of any API."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from harnesslab.data.media import Key, as_media, is_pil, label, replaced, type_of
from harnesslab.data.values import as_text

LONG = 1000
"""From this many characters on, base64 is a file even if its kind is unknown."""
# Google's SDK writes the alphabet for URLs.
_BASE64 = re.compile(r"""(["', \n](?:data:[\w/.+-]+;base64,)?)([A-Za-z0-9+/_-]{40,}={0,2})""")


def _content(match: re.Match[str]) -> bytes | None:
    text = match[2].rstrip("=")
    if len(text) % 4 == 1:
        return None
    is_varied = len(text) >= LONG and all(re.search(kind, text) for kind in ("[a-z]", "[A-Z]", r"\d"))
    if is_varied or len(match[1]) > 1 or type_of(base64.urlsafe_b64decode(text[:40] + "==")):
        return base64.urlsafe_b64decode(text + "==")  # It reads both alphabets.
    return None


def may_hold_files(text: str) -> bool:
    return bool(_BASE64.search(text))


def without_files(request: Any) -> tuple[Any, dict[str, bytes]]:
    """The request with `[file HASH]` in place of each file's base64, and those files by their hash.

    Stores and recordings hold requests in this form.
    """
    files = {}

    def mark(match: re.Match[str]) -> str:
        if (content := _content(match)) is None:
            return match[0]
        files[sha256 := hashlib.sha256(content).hexdigest()] = content
        return f"{match[1]}[file {sha256}]"

    text = _BASE64.sub(mark, json.dumps(request))
    return json.loads(text) if files else request, files


def named(text: str, names: Mapping[str, str] | None = None) -> str:
    """The text with a label in place of each file, or with its name if `names` has one for its hash."""

    def replacement(match: re.Match[str]) -> str:
        if (content := _content(match)) is None:
            return match[0]
        name = names and names.get(hashlib.sha256(content).hexdigest())
        return match[0][0] + (f"[file {name}]" if name else label(content))

    return _BASE64.sub(replacement, f'"{text}')[1:]


def _labelled(_: Key, value: Any) -> Any:
    if is_pil(value):  # Its own text has its address in memory.
        return "[image, {} by {} pixels]".format(*value.size)
    if not isinstance(value, str) and (files := as_media(value)) and not files[0].path:
        return label(bytes(files[0].source))
    return value


def shown(value: Any) -> str:
    """A value as text for a person, in which files are named and not spelt out."""
    try:
        value = value if isinstance(value, str) else replaced(value, _labelled)
    except RecursionError:  # It contains itself.
        return repr(value)
    return named(as_text(value))
