"""Keeping keys out of whatever is shown or saved."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from urllib.parse import parse_qsl, quote, unquote
from weakref import WeakKeyDictionary

SHORTEST = 8
"""Shorter values are placeholders, such as "none", and would match words."""
_SECRET_VARIABLE = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL)S?(?![A-Z])|(^|_)(AUTH|PASS|PAT)$|_PWD$|WEBHOOK(_URL)?$"
)
_ORDINARY_VARIABLE = re.compile(
    r"_(PATH|FILE|DIR|SOCK|(?<!WEBHOOK_)URL|URI|ENDPOINT|NAME|TYPE|ENV|VAR|HEADER|PREFIX|FIELD|COLUMN|LIMIT|BUDGET|TTL)$"
    r"|(^|_)(PUBLIC|SORT|PARTITION|FOREIGN|CACHE|PROJECT)_KEY$|(^|_)(MAX|MIN|NUM)_(\w+_)?TOKENS"
)
_SECRET_FIELD = re.compile(
    r"(?i)(api|access|account|subscription|private).?key|secret|passw(or)?d|credential|authorization|cookie|signature"
    r"|(access|auth|api|bearer|ad|hf|session).?token$|^(key|token|auth|sig|pwd)$"
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_URL_TOKEN = re.compile(r"https?://((?=[\w-]*\d)[\w-]{16,}):?@")
_SETTING = re.compile(r"(?:^|[;, ])([\w-]+)=((?:Bearer |Basic )?[^;,\s]+)")
_PATH = re.compile(r"(~|\.\.?|/[a-z]+|/Users|[A-Z]:)[/\\].*")
_WORD = re.compile(r"[A-Za-z][a-z]{,11}")
_given: WeakKeyDictionary[object, list[str]] = WeakKeyDictionary()


def remember(owner: object, keys: Iterable[str]) -> None:
    """Treat keys that were passed in code as those of the environment are, while `owner` lives."""
    _given[owner] = list(keys)


def keys_in(data: object, name: str = "") -> Iterator[str]:
    """The values in nested data that are named like a key, and the keys in its URLs."""
    if isinstance(data, Mapping):
        for field, value in data.items():
            yield from keys_in(value, str(field))
    elif isinstance(data, list | tuple):
        for value in data:
            yield from keys_in(value, name)
    elif isinstance(data, str) and data and _SECRET_FIELD.search(name):
        yield data
    elif isinstance(data, str) and re.fullmatch(r"\s*[\w+]+://\S+\s*", data):
        yield from map(unquote, _URL_PASSWORD.findall(data) + _URL_TOKEN.findall(data))
        yield from keys_in(dict(parse_qsl(data.strip().partition("?")[2])))


def _from_environment(variables: Iterable[tuple[str, str]]) -> Iterator[str]:
    for name, value in variables:
        if _SECRET_VARIABLE.search(name.upper()) and not _ORDINARY_VARIABLE.search(name.upper()):
            if not _PATH.fullmatch(value):
                yield value
        else:
            yield from keys_in(value)
            settings = _SETTING.findall(value)  # As in a connection string or a list of headers.
            yield from keys_in(
                {field: setting for field, setting in settings if not _PATH.fullmatch(setting)}
            )


def known_keys(*more: str, words: bool = False) -> tuple[str, ...]:
    """Each key as it is, and as JSON and URLs spell it, the longest first.

    A password that is a plain word, such as "postgres", counts only if `words`: it is in ordinary text too.
    """
    given = [key for keys in list(_given.values()) for key in keys]
    return _spellings((*more, *given), tuple(os.environ.items()), words)


@lru_cache(4)
def _spellings(
    given: tuple[str, ...], variables: tuple[tuple[str, str], ...], words: bool
) -> tuple[str, ...]:
    keys = {re.sub(r"^(Bearer|Basic) ", "", key.strip()) for key in (*given, *_from_environment(variables))}
    spellings = {
        spelling
        for key in keys
        if len(key) >= SHORTEST and (words or not _WORD.fullmatch(key))
        for spelling in (
            key,
            json.dumps(key)[1:-1],
            json.dumps(key, ensure_ascii=False)[1:-1],
            quote(key, safe="", errors="replace"),
        )
    }
    return tuple(sorted(spellings, key=lambda key: (-len(key), key)))


def without(keys: Iterable[str], text: str) -> str:
    for key in keys:
        text = text.replace(key, "[key]")
    return text


def redacted(text: str, key: str = "") -> str:
    """A message without `key`, and without any other that is known."""
    return without(known_keys(key, words=True), text)


def redact(error: BaseException, key: str = "") -> None:
    """Take keys out of an error's message. Servers quote the key they refused, and clients the URL."""
    error.args = tuple(redacted(arg, key) if isinstance(arg, str) else arg for arg in error.args)


def _masks() -> dict[str, str]:
    in_json = (json.dumps(key)[1:-1] for key in known_keys())
    return {key: f"[key {hashlib.sha256(key.encode()).hexdigest()[:12]}]" for key in in_json}


def _marked(record: str, key: str, mark: str) -> str:
    """Only inside strings, and not from the middle of an escape, so that the record stays JSON."""

    def in_string(string: re.Match[str]) -> str:
        return re.sub(rf"{re.escape(key)}|(\\u....|\\.)", lambda match: match[1] or mark, string[0])

    return re.sub(r'"(?:[^"\\]++|\\.)*+"', in_string, record)


def masked(records: Iterable[str]) -> list[str]:
    """JSON texts with a mark in place of each key. A process that has the same keys can put them back."""
    texts = list(records)
    for key, mark in _masks().items():
        texts = [_marked(text, key, mark) if key in text else text for text in texts]
    return texts


def unmasked(record: str) -> str:
    if "[key " in record:
        for key, mark in _masks().items():
            record = record.replace(mark, key)
    return record
