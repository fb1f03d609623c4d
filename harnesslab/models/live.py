"""The options that every model which the library calls itself takes, whoever serves it."""

import json
import re
from collections.abc import Mapping
from typing import Any

from harnesslab.data.keys import keys_in, remember
from harnesslab.data.values import digest
from harnesslab.errors import InputError, require_count
from harnesslab.models.base import Limits, Request
from harnesslab.models.client_options import CLIENT_OPTIONS, KEY_HEADER, pop_client_options, pop_mappings
from harnesslab.models.prices import Price
from harnesslab.models.served import ServedModel
from harnesslab.models.tokens import reply_limit

_NOT_IN_REQUESTS = CLIENT_OPTIONS | {"extra_body", "timeout"}


class LiveModel(ServedModel):
    """Sorts its options into limits, headers and `settings`. Only the settings are saved."""

    _merges_extra_body = True

    def __init__(
        self,
        name: str,
        url: str,
        keys: list[str],
        /,
        *,
        price: Price | None = None,
        structured_output: bool = False,
        extra_tokens: int = 0,
        timeout: float = 600,
        deadline: float | None = None,
        requests_per_minute: float | None = None,
        tokens_per_minute: float | None = None,
        **parameters: Any,
    ) -> None:
        super().__init__(name, url, price)
        deadline = max(1800, 3 * Limits(timeout).timeout) if deadline is None else deadline
        self.limits = Limits(timeout, deadline, requests_per_minute, tokens_per_minute)
        self._headers, self._query = pop_client_options(parameters)
        if self._merges_extra_body:
            parameters |= pop_mappings(parameters, "extra_body")
        sent = [*self._headers.items(), *self._query.items()]
        self._secrets = [
            *keys,
            *(value for name, value in sent if re.search(KEY_HEADER, name) and isinstance(value, str)),
            *keys_in([url, self._headers, self._query, parameters]),
        ]
        remember(self, self._secrets)
        for option in filter(parameters.get, ("stream", "background")):
            raise InputError(f"{type(self).__name__} measures whole replies: leave out {option}=True.")
        settings = {"model": name} | {k: v for k, v in sorted(parameters.items()) if v is not None}
        # A header or a query can pick the model, so it is part of what a stored reply answers. Keys are not.
        if routing := sorted((name, str(value)) for name, value in sent if not re.search(KEY_HEADER, name)):
            settings["headers"] = digest(routing)[:16]
        require_count("extra_tokens", extra_tokens, 0)
        own = {"structured_output": bool(structured_output), "extra_tokens": extra_tokens}
        self.settings = settings | {name: value for name, value in own.items() if value}
        try:
            json.dumps(self.settings)
        except TypeError as error:
            raise InputError(f"The parameters of {self!r} must be JSON values: {error}.") from None

    def _has_key_header(self) -> bool:
        return any(re.search(KEY_HEADER, name) for name in (*self._headers, *self._query))

    def _asked(self, request: Request) -> tuple[dict[str, Any], Mapping[str, Any] | None]:
        """The request with the model's parameters, and the schema that the server is to enforce."""
        if misplaced := request.keys() & _NOT_IN_REQUESTS:
            raise InputError(
                f"{min(misplaced)} cannot be set for one call. Pass it to {type(self).__name__}."
            )
        body = {**self.settings, **request}
        body.pop("headers", None)
        if body.pop("extra_tokens", 0) and "max_tokens" in request:
            body["max_tokens"] = reply_limit(self, request)
        schema = body.pop("schema", None)
        return body, schema if body.pop("structured_output", False) else None


def checked_key(key: str) -> str:
    if not (key.isascii() and key.isprintable()):
        raise ValueError("its key holds a character that no key has. Paste it again")
    return key
