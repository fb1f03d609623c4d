"""The price and the rate limits of the calls that a user's own client makes."""

import inspect
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

from harnesslab.errors import InputError
from harnesslab.models.base import Limits
from harnesslab.models.prices import Price
from harnesslab.running.capture.apis import Request

Client = TypeVar("Client")
_NAME_FIELDS = ("model_name", "model_id", "model", "deployment_name")
_SERVER_FIELDS = ("base_url", "openai_api_base", "anthropic_api_url", "azure_endpoint", "endpoint_url")


class Terms(NamedTuple):
    price: Price | None = None
    limits: Limits = Limits(timeout=3600, deadline=3600)  # The client has a timeout of its own.


_DEFAULT = Terms()
_OF_CALL: ContextVar[Terms | None] = ContextVar("harnesslab_terms", default=None)
_BY_MODEL: dict[tuple[str | None, str], Terms] = {}
"""By the server's host, or None for any, and the model's name."""


def terms_for(request: Request) -> Terms:
    keys = ((host, request.model) for host in (urlsplit(request.server).netloc, None))
    return _OF_CALL.get() or next(filter(None, map(_BY_MODEL.get, keys)), _DEFAULT)


def _first_text(client: object, fields: Iterable[str]) -> str | None:
    values = (getattr(client, field, None) for field in fields)
    return next((value for value in values if isinstance(value, str)), None)


def _with_terms(client: Any, terms: Terms) -> Any:
    """A copy of an OpenAI or Anthropic client. All its resources send through its `post`."""
    wrapped = type(client).copy(client)
    post, wrapped.harnesslab_terms = wrapped.post, terms

    def post_sync(*arguments: Any, **options: Any) -> Any:
        token = _OF_CALL.set(terms)
        try:
            return post(*arguments, **options)
        finally:
            _OF_CALL.reset(token)

    async def post_async(*arguments: Any, **options: Any) -> Any:
        token = _OF_CALL.set(terms)
        try:
            return await post(*arguments, **options)
        finally:
            _OF_CALL.reset(token)

    wrapped.post = post_async if inspect.iscoroutinefunction(post) else post_sync
    wrapped.copy = wrapped.with_options = lambda **options: _with_terms(client.copy(**options), terms)
    return wrapped


def wrap(
    client: Client,
    *,
    price: Price | None = None,
    requests_per_minute: float | None = None,
    tokens_per_minute: float | None = None,
    model: str | None = None,
) -> Client:
    """The client, with a price and rate limits for its calls inside a run. Outside one, nothing changes.

    A run counts a client's calls without this. For an OpenAI or Anthropic client it returns a copy that has
    the terms. For any other, they hold for every call to its `model`, until that is wrapped again.
    """
    if price is not None and not isinstance(price, Price):
        raise InputError(f"price must be an hl.Price(input=..., output=...), not {price!r}.")
    before = getattr(client, "harnesslab_terms", _DEFAULT)
    pace = {"requests_per_minute": requests_per_minute, "tokens_per_minute": tokens_per_minute}
    limits = replace(before.limits, **{name: limit for name, limit in pace.items() if limit is not None})
    terms = Terms(price or before.price, limits)
    if model is None and all(hasattr(type(client), name) for name in ("post", "copy", "with_options")):
        copy: Client = _with_terms(client, terms)
        return copy
    if name := model or _first_text(client, _NAME_FIELDS):
        server = _first_text(client, _SERVER_FIELDS)
        host = urlsplit(server).netloc if server else None
        _BY_MODEL[host, name] = terms
        # LiteLLM and Google put a prefix before the name that is sent.
        _BY_MODEL[host, name.partition("/")[2] or name] = terms
    elif terms != _DEFAULT:
        raise InputError("Say which model these terms are for, as in hl.wrap(client, model=NAME, ...).")
    return client
