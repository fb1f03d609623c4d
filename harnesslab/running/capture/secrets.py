"""What is kept of a captured request's headers, URL and body, and what never is."""

import re
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Literal

from harnesslab.data.keys import SHORTEST, keys_in, remember, without
from harnesslab.data.values import digest
from harnesslab.models.client_options import KEY_HEADER

_ROUTING_HEADER = r"(?i)model|config|provider|route|target|deployment|beta"
_CONTENT = {"messages", "input", "contents", "system", "prompt", "response_format", "text", "toolConfig"}
"""What the model reads or writes. A field named "key" is only data there."""
_MOST_KEYS = 100


class _Keys:
    """The latest keys that clients have sent, so that no message which quotes one saves it."""

    def __init__(self) -> None:
        self._seen: OrderedDict[str, None] = OrderedDict()

    def note(self, keys: Iterable[str]) -> None:
        # AWS signs each request anew.
        if new := [key for key in keys if key not in self._seen and not key.startswith("AWS4-")]:
            self._seen.update(dict.fromkeys(new))
            while len(self._seen) > _MOST_KEYS:
                self._seen.popitem(last=False)
            remember(self, list(self._seen))


_keys = _Keys()


@lru_cache(1024)
def _kind(header: str) -> Literal["key", "routing"] | None:
    if re.search(KEY_HEADER, header):
        return "key"
    return "routing" if re.search(_ROUTING_HEADER, header) else None


def routing_of(url: str, headers: Mapping[str, Any]) -> dict[str, str]:
    """A hash of the headers that may pick the model, since a reply answers those too. Keys are noted."""
    noted = {name: kind for name in headers if (kind := _kind(name))}
    given = {name: headers[name] for name in noted}
    values = {
        name: value.decode() if isinstance(value, bytes) else str(value) for name, value in given.items()
    }
    _keys.note(value for name, value in values.items() if noted[name] == "key")
    if "?" in url or "@" in url:
        _keys.note(keys_in(url))
    routing = sorted((name.lower(), value) for name, value in values.items() if noted[name] == "routing")
    return {"headers": digest(routing)[:16]} if routing else {}


def _replaced(value: Any, keys: list[str]) -> Any:
    if isinstance(value, dict):
        return {name: _replaced(part, keys) for name, part in value.items()}
    if isinstance(value, list):
        return [_replaced(part, keys) for part in value]
    return without(keys, value) if isinstance(value, str) else value


def without_secrets(body: dict[str, Any]) -> dict[str, Any]:
    """The body without the keys that the provider is to use, as for a tool's server or a search index."""
    options = {name: value for name, value in body.items() if name not in _CONTENT}
    if not (keys := [key for key in keys_in(options) if len(key) >= SHORTEST]):
        return body
    _keys.note(keys)
    return {**body, **_replaced(options, keys)}
