"""A live model behind any OpenAI-compatible Chat Completions endpoint."""

import asyncio
import json
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

from harnesslab.errors import InputError, require_positive
from harnesslab.keys import redact
from harnesslab.models.base import Call, Reply, Request, Send
from harnesslab.models.prices import Price
from harnesslab.models.served import ServedModel, address, read_body, read_chat
from harnesslab.values import digest

OPENAI = "https://api.openai.com/v1"
_KEY_HEADER = r"(?i)auth|key|token|secret|cookie"


class OpenAIModel(ServedModel):
    """A model served by OpenAI, or by any server with the same Chat Completions API.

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
    timeout
        Seconds for one send, from start to end.
    **parameters
        Sent with every request, such as `temperature=0`. Nothing else is added.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        price: Price | None = None,
        structured_output: bool = False,
        timeout: float = 600,
        **parameters: Any,
    ) -> None:
        default_url = os.environ.get("OPENAI_BASE_URL") or OPENAI
        self._url = (base_url or default_url).strip()
        super().__init__(name, self._url, price)
        require_positive("timeout", timeout)
        self._is_default = self.endpoint == address(default_url)
        self._is_openai = urlsplit(self.endpoint).hostname == urlsplit(OPENAI).hostname
        self._key, self._timeout = api_key, timeout
        self._headers = parameters.pop("extra_headers", None) or {}
        parameters |= parameters.pop("extra_body", None) or {}
        if parameters.get("stream"):
            raise InputError("OpenAIModel measures whole replies: leave out stream=True.")
        self.settings = {"model": name} | {k: v for k, v in sorted(parameters.items()) if v is not None}
        # A header can pick the model, so it is part of what a stored reply answers. Keys are not.
        if routing := sorted(item for item in self._headers.items() if not re.search(_KEY_HEADER, item[0])):
            self.settings = {**self.settings, "headers": digest(routing)[:16]}
        if structured_output:
            self.settings = {**self.settings, "structured_output": True}
        try:
            json.dumps(self.settings)
        except TypeError as error:
            raise InputError(f"The parameters of {self!r} must be JSON values: {error}.") from None

    def _api_key(self) -> str:
        key = self._key or (os.environ.get("OPENAI_API_KEY") if self._is_default else None)
        return (key or "").strip()

    def prepare(self) -> None:
        if self._is_openai and not self._api_key():
            raise InputError(f"There is no API key for {self.name}: set OPENAI_API_KEY in the environment.")

    def _body(self, request: Request) -> dict[str, Any]:
        body = {**self.settings, **request}
        body.pop("headers", None)
        schema = body.pop("schema", None)
        if body.pop("structured_output", False) and schema:
            strict = {"name": "answer", "strict": True, "schema": _strict(schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": strict}
        # A prompt's limit goes under the name that this server knows.
        if "max_tokens" in request and (self._is_openai or "max_completion_tokens" in self.settings):
            body["max_completion_tokens"] = body.pop("max_tokens")
        return body

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Send]:
        import httpx2
        import openai

        key = self._api_key()
        headers: dict[str, Any] = {}
        if not self._is_default:  # The SDK fills these from the environment, for the default server.
            ambient = [line.partition(":")[0] for line in os.getenv("OPENAI_CUSTOM_HEADERS", "").split("\n")]
            names = ["OpenAI-Organization", "OpenAI-Project", *filter(None, map(str.strip, ambient))]
            headers = dict.fromkeys(names, openai.omit) | {"Authorization": f"Bearer {key or 'none'}"}
        client = openai.AsyncOpenAI(
            api_key=key or "none",
            base_url=self._url,
            max_retries=0,
            timeout=httpx2.Timeout(self._timeout, connect=10),
            http_client=openai.DefaultAioHttpClient(),
        )
        options: openai.RequestOptions = {"headers": headers | self._headers}

        async def send(call: Call) -> Reply:
            try:
                async with asyncio.timeout(self._timeout):  # The SDK's timeout is not a deadline.
                    response = await client.post(
                        "/chat/completions",
                        body=self._body(call.request),
                        cast_to=httpx2.Response,
                        options=options,
                    )
                return read_chat(read_body(response.content), self.name)
            except Exception as error:
                redact(error, key)
                if isinstance(error, openai.AuthenticationError) and not key:
                    raise InputError(
                        f"{self.endpoint} needs a key. OPENAI_API_KEY goes to OPENAI_BASE_URL only; for "
                        "another server pass api_key=, or name a variable in a notebook's api_key_env."
                    ) from None
                raise

        async with client:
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
