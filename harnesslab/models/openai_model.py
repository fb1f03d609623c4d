"""A live model behind any OpenAI-compatible endpoint."""

import json
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Literal
from urllib.parse import urlsplit

from harnesslab.data.keys import keys_in, redact, remember
from harnesslab.data.values import digest
from harnesslab.errors import InputError, require_count
from harnesslab.models.base import Call, Limits, Reply, Request, Send
from harnesslab.models.client_options import CLIENT_OPTIONS, pop_client_options, pop_mappings
from harnesslab.models.prices import Price
from harnesslab.models.responses import read_response, request_of
from harnesslab.models.served import ServedModel, address, models_mistake, read_body, read_chat
from harnesslab.models.tokens import reply_limit
from harnesslab.models.transport import BadAnswer

OPENAI = "https://api.openai.com/v1"
_KEY_HEADER = r"(?i)auth|key|token|secret|cookie"
_NOT_IN_REQUESTS = CLIENT_OPTIONS | {"extra_body", "timeout"}


class OpenAIModel(ServedModel):
    """A model served by OpenAI, or by any server with the same API.

    Parameters
    ----------
    name
        The model to ask for.
    base_url
        The server. The default is `OPENAI_BASE_URL`, or else OpenAI.
    api_key
        The default is `OPENAI_API_KEY`, but only for the default server: a key is never sent to
        another address unless it is passed here.
    price
        Replaces the list price, or gives one to a model that has none.
    structured_output
        Also sends a prompt's schema as a strict `response_format`, which not every server takes.
    extra_tokens
        Added to every prompt's `max_tokens`, as room for a model that reasons before it answers.
    api
        "chat" for Chat Completions, or "responses".
    timeout, deadline
        Seconds for one send, from start to end; and for a call with all its sends. The default
        deadline is three timeouts, and at least 30 minutes.
    requests_per_minute, tokens_per_minute
        Spaces the sends evenly, to stay under these.
    **parameters
        Sent with every request, such as `temperature=0`. Nothing else is added. The SDK's
        `default_headers`, `default_query`, `extra_headers`, `extra_query`, `organization`, `project` and
        `azure_ad_token` are used as it uses them, and never saved. Its other client options are refused.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        price: Price | None = None,
        structured_output: bool = False,
        extra_tokens: int = 0,
        api: Literal["chat", "responses"] = "chat",
        timeout: float = 600,
        deadline: float | None = None,
        requests_per_minute: float | None = None,
        tokens_per_minute: float | None = None,
        **parameters: Any,
    ) -> None:
        default_url = os.environ.get("OPENAI_BASE_URL") or OPENAI
        self._url = str(base_url or default_url).strip()
        super().__init__(name, self._url, price)
        if api not in ("chat", "responses"):
            raise InputError(f"api must be 'chat' or 'responses', not {api!r}.")
        deadline = max(1800, 3 * Limits(timeout).timeout) if deadline is None else deadline
        self.limits = Limits(timeout, deadline, requests_per_minute, tokens_per_minute)
        self._is_default = self.endpoint == address(default_url)
        self._is_openai = urlsplit(self.endpoint).hostname == urlsplit(OPENAI).hostname
        if not isinstance(api_key, str | None):
            raise InputError(f"api_key must be the key's text, not a {type(api_key).__name__}.")
        self._key, self._counts_reasoning = api_key, self._is_openai
        self._headers, self._query = pop_client_options(parameters)
        parameters |= pop_mappings(parameters, "extra_body")
        sent = [*self._headers.items(), *self._query.items()]
        keys = [value for name, value in sent if re.search(_KEY_HEADER, name) and isinstance(value, str)]
        remember(self, [api_key or "", *keys, *keys_in([self._url, self._headers, self._query, parameters])])
        if parameters.get("stream"):
            raise InputError("OpenAIModel measures whole replies: leave out stream=True.")
        self.settings = {"model": name} | {k: v for k, v in sorted(parameters.items()) if v is not None}
        # A header or a query can pick the model, so it is part of what a stored reply answers. Keys are not.
        if routing := sorted((name, str(value)) for name, value in sent if not re.search(_KEY_HEADER, name)):
            self.settings = {**self.settings, "headers": digest(routing)[:16]}
        if structured_output:
            self.settings = {**self.settings, "structured_output": True}
        require_count("extra_tokens", extra_tokens, 0)
        if extra_tokens:
            self.settings = {**self.settings, "extra_tokens": extra_tokens}
        if api == "responses":
            self.settings = {**self.settings, "api": api}
        try:
            json.dumps(self.settings)
        except TypeError as error:
            raise InputError(f"The parameters of {self!r} must be JSON values: {error}.") from None

    def _api_key(self) -> str:
        key = self._key or (os.environ.get("OPENAI_API_KEY") if self._is_default else None)
        return (key or "").strip()

    def _has_key(self) -> bool:
        return bool(self._api_key()) or any(
            re.search(_KEY_HEADER, name) for name in (*self._headers, *self._query)
        )

    def prepare(self) -> None:
        if self._is_openai and not self._has_key():
            raise InputError(f"There is no API key for {self.name}: set OPENAI_API_KEY in the environment.")

    def _body(self, request: Request) -> dict[str, Any]:
        if misplaced := request.keys() & _NOT_IN_REQUESTS:
            raise InputError(
                f"{min(misplaced)} cannot be set for one call. Pass it to {type(self).__name__}."
            )
        body = {**self.settings, **request}
        body.pop("headers", None)
        if body.pop("extra_tokens", 0) and "max_tokens" in request:
            body["max_tokens"] = reply_limit(self, request)
        schema = body.pop("schema", None)
        if body.pop("structured_output", False) and schema:
            strict = {"name": "answer", "strict": True, "schema": _strict(schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": strict}
        if body.pop("api", None):
            return request_of(body)
        # A prompt's limit goes under the name that this server knows.
        if "max_tokens" in request and (self._counts_reasoning or "max_completion_tokens" in self.settings):
            body["max_completion_tokens"] = body.pop("max_tokens")
        return body

    def _authority(self) -> dict[str, str]:
        """The headers that say who is calling. Those from the environment are for the default server only."""
        import openai

        headers = {"Authorization": f"Bearer {self._api_key() or 'none'}"}
        if self._is_default:
            with openai.OpenAI(api_key=self._api_key() or "none") as client:
                headers |= {
                    name: value for name, value in client.default_headers.items() if isinstance(value, str)
                }
        return headers

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Send]:
        """On the SDK's transport alone, since its client builds the URL and headers for every call."""
        import httpx2
        import openai

        key, base = self._api_key(), httpx2.URL(self._url)
        if self._query:
            base = base.copy_merge_params(self._query)
        if not (key.isascii() and key.isprintable()):
            raise ValueError("its key holds a character that no key has. Paste it again")
        path, read = (
            ("/responses", read_response) if "api" in self.settings else ("/chat/completions", read_chat)
        )
        headers = httpx2.Headers({"Content-Type": "application/json", "Accept": "application/json"})
        for name, value in [*self._authority().items(), *self._headers.items()]:
            headers.pop(name, None)
            if not isinstance(value, openai.Omit):
                headers[name] = value
        # On a redirect to another host, the only key that is taken off is the one in Authorization.
        is_followed = not any(re.search(_KEY_HEADER, name) for name in headers.keys() - {"authorization"})
        async with openai.DefaultAioHttpClient(timeout=httpx2.Timeout(None, connect=10)) as http:
            blank = http.build_request(
                "POST", base.copy_with(path=base.path.rstrip("/") + path), headers=headers
            )
            del blank.headers["Content-Length"]

            async def send(call: Call) -> Reply:
                body = json.dumps(self._body(call.request)).encode()
                request = httpx2.Request(
                    "POST", blank.url, headers=blank.headers, content=body, extensions=blank.extensions
                )
                try:
                    response = await http.send(request, follow_redirects=is_followed)
                    if response.status_code == 401 and not self._has_key():
                        raise InputError(
                            f"{self.endpoint} needs a key. OPENAI_API_KEY goes to OPENAI_BASE_URL only; for "
                            "another server pass api_key=, or name a variable in a notebook's api_key_env."
                        )
                    return read(read_body(response), self.name)
                except BadAnswer as error:
                    if models_mistake(response.status_code, response.content):
                        return Reply(str(error.body.get("failed_generation", "")), self.name, "malformed")
                    redact(error, key)
                    raise
                except Exception as error:
                    redact(error, key)
                    raise

            yield send


def _strict(schema: Any) -> Any:
    """A JSON schema as strict mode wants it: every property required, and no others allowed."""
    if isinstance(schema, list):
        return [_strict(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    strict: dict[str, Any] = {}
    for key, value in schema.items():
        if key in ("properties", "$defs"):
            strict[key] = {name: _strict(part) for name, part in value.items()}
        elif key != "default" and (key == "$ref" or "$ref" not in schema):
            strict[key] = _strict(value)
    if "properties" in schema:
        strict |= {"required": list(schema["properties"]), "additionalProperties": False}
    return strict
