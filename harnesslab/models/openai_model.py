"""A live model behind any OpenAI-compatible endpoint."""

import asyncio
import inspect
import json
import os
import re
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal
from urllib.parse import parse_qsl, urlsplit

from pydantic import BaseModel

from harnesslab.data.keys import redact, redacted, remember
from harnesslab.errors import InputError
from harnesslab.models.base import Call, Reply, Request, Send
from harnesslab.models.client_options import KEY_HEADER
from harnesslab.models.live import LiveModel, checked_key
from harnesslab.models.responses import read_response, request_of
from harnesslab.models.served import address, models_mistake, read_body, read_chat
from harnesslab.models.transport import BadAnswer

OPENAI = "https://api.openai.com/v1"
TokenProvider = Callable[[], str | Awaitable[str]]


class OpenAIModel(LiveModel):
    """A model served by OpenAI, or by any server with the same API.

    Parameters
    ----------
    name
        The model to ask for.
    base_url
        The server. The default is `OPENAI_BASE_URL`, or else OpenAI.
    api_key
        The key, or a function that is asked for it before each send. The default is `OPENAI_API_KEY`,
        but only for the default server: a key is never sent to another address unless it is passed here.
    api
        "chat" for Chat Completions, or "responses".
    http_client
        An async client for the SDK to send with, such as one with a proxy. It is left open.
    price
        Replaces the list price, or gives one to a model that has none.
    structured_output
        Also sends a prompt's schema as a strict `response_format`, which not every server takes.
    extra_tokens
        Added to every prompt's `max_tokens`, as room for a model that reasons before it answers.
    timeout, deadline
        Seconds for one send, from start to end; and for a call with all its sends. The default
        deadline is three timeouts, and at least 30 minutes.
    requests_per_minute, tokens_per_minute
        Spaces the sends evenly, to stay under these.
    **options
        Any others are sent with every request, such as `temperature=0`. Nothing else is added. The SDK's
        `default_headers`, `default_query`, `extra_headers`, `extra_query`, `organization`, `project` and
        `azure_ad_token` are used as it uses them, and never saved. Its other client options are refused.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | TokenProvider | None = None,
        api: Literal["chat", "responses"] = "chat",
        http_client: Any = None,
        **options: Any,
    ) -> None:
        if api not in ("chat", "responses"):
            raise InputError(f"api must be 'chat' or 'responses', not {api!r}.")
        if not (isinstance(api_key, str | None) or callable(api_key)):
            raise InputError(f"api_key must be the key's text or a function, not a {type(api_key).__name__}.")
        if http_client is not None and not hasattr(http_client, "aclose"):
            raise InputError(
                "http_client must be an async client, such as openai.DefaultAsyncHttpx2Client()."
            )
        default_url = os.environ.get("OPENAI_BASE_URL") or OPENAI
        self._url, self._http_client = str(base_url or default_url).strip(), http_client
        self._token_provider: Callable[[], Any] | None
        self._key, self._token_provider = ("", api_key) if callable(api_key) else (api_key or "", None)
        self._tokens = deque[str](maxlen=100)
        super().__init__(name, self._url, [self._key], **options)
        self._is_default = self.endpoint == address(default_url)
        self._is_openai = self._counts_reasoning = (
            urlsplit(self.endpoint).hostname == urlsplit(OPENAI).hostname
        )
        if api == "responses":
            self.settings = {**self.settings, "api": api}

    def _api_key(self) -> str:
        return (self._key or (os.environ.get("OPENAI_API_KEY", "") if self._is_default else "")).strip()

    async def _token(self) -> str:
        assert self._token_provider
        try:
            given = await asyncio.to_thread(self._token_provider)
            token = checked_key(await given if inspect.isawaitable(given) else given)
        except Exception as error:
            raise InputError(redacted(f"The token provider of {self!r} failed: {error!r:.500}")) from None
        if token not in self._tokens:
            self._tokens.append(token)
            remember(self, [*self._secrets, *self._tokens])
        return token

    def _has_key(self) -> bool:
        return bool(self._token_provider or self._api_key() or self._has_key_header())

    def prepare(self) -> None:
        if self._is_openai and not self._has_key():
            raise InputError(f"There is no API key for {self.name}: set OPENAI_API_KEY in the environment.")

    def _body(self, request: Request) -> dict[str, Any]:
        body, schema = self._asked(request)
        if schema:
            strict = {"name": "answer", "strict": True, "schema": _strict(json.dumps(schema))}
            body["response_format"] = {"type": "json_schema", "json_schema": strict}
        if body.pop("api", None):
            return request_of(body)
        # A prompt's limit goes under the name that this server knows.
        if "max_tokens" in request and (self._counts_reasoning or "max_completion_tokens" in self.settings):
            body["max_completion_tokens"] = body.pop("max_tokens")
        return body

    def _client(self, **options: Any) -> Any:
        import openai

        return openai.AsyncOpenAI(base_url=self._url.partition("?")[0], **options)

    def _send_options(self, client: Any, headers: dict[str, Any]) -> dict[str, Any]:
        sent = {name.lower(): value for name, value in [*client.default_headers.items(), *headers.items()]}
        keys = {
            name for name, value in sent.items() if isinstance(value, str) and re.search(KEY_HEADER, name)
        }
        return {
            "headers": headers,
            "params": dict(parse_qsl(urlsplit(self._url).query, keep_blank_values=True)) | self._query,
            "security": {"bearer_auth": True},
            # On a redirect to another host, the only key that is taken off is the one in Authorization.
            "follow_redirects": keys <= {"authorization"},
        }

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Send]:
        import httpx2
        import openai

        key = checked_key(self._api_key())
        path, read = (
            ("/responses", read_response) if "api" in self.settings else ("/chat/completions", read_chat)
        )
        async with (
            nullcontext(self._http_client) if self._http_client else openai.DefaultAioHttpClient() as http
        ):
            client = self._client(
                api_key=self._token if self._token_provider else key or "none",
                http_client=http,
                max_retries=0,
                timeout=httpx2.Timeout(None, connect=10),
            )
            if not self._is_default:  # The SDK takes these from the environment, whatever the server.
                client.organization, client.project, client._custom_headers = None, None, {}
            is_steady = not (self._token_provider or self._http_client)
            post = _Poster(client, http, path, self._send_options(client, self._headers), is_steady).post

            async def reply(call: Call) -> Reply:
                response = await post(json.dumps(self._body(call.request)).encode())
                if response.status_code == 401 and not self._has_key():
                    raise InputError(
                        f"{self.endpoint} needs a key. OPENAI_API_KEY goes to OPENAI_BASE_URL only; for "
                        "another server pass api_key=, or name a variable in a notebook's api_key_env."
                    )
                try:
                    return read(read_body(response), self.name)
                except BadAnswer as error:
                    if models_mistake(response.status_code, response.content):
                        return Reply(str(error.body.get("failed_generation", "")), self.name, "malformed")
                    redact(error, key)
                    raise

            yield reply


@dataclass
class _Poster:
    """Posts bodies through the SDK's client.

    That works out the same URL and headers for every call, which doubles the CPU of a send. So where they
    cannot change, the first request that it made is repeated with each later body.
    """

    client: Any
    http: Any
    path: str
    options: dict[str, Any]
    is_steady: bool
    first: Any = None

    async def post(self, body: bytes) -> Any:
        import httpx2
        import openai

        if first := self.first:
            again = httpx2.Request(
                "POST", first.url, headers=first.headers, content=body, extensions=first.extensions
            )
            again.headers["Content-Length"] = str(len(body))
            return await self.http.send(again, follow_redirects=self.options["follow_redirects"])
        try:
            response = await self.client.post(
                self.path, content=body, cast_to=httpx2.Response, options=self.options
            )
        except openai.APIStatusError as error:
            return error.response
        if self.is_steady and not response.history:
            self.first = response.request
        return response


@lru_cache(256)
def _strict(schema: str) -> Any:
    """The SDK's strict form of a JSON schema. It makes that only for a class, so one stands in."""
    import openai

    class Answer(BaseModel):
        @classmethod
        def model_json_schema(cls, *arguments: Any, **options: Any) -> Any:
            return json.loads(schema)

    return openai.pydantic_function_tool(Answer)["function"]["parameters"]
