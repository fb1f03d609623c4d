"""The price and the rate limits of the calls that a user's own client makes."""

import inspect
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from harnesslab.errors import InputError
from harnesslab.models.base import Limits
from harnesslab.models.prices import Price
from harnesslab.running.capture.apis import Request

Client = TypeVar("Client")
_NAME_FIELDS = ("model_name", "model_id", "model")


class Terms(NamedTuple):
    price: Price | None = None
    limits: Limits = Limits(timeout=3600, deadline=3600)  # The client has a timeout of its own.


_DEFAULT = Terms()
_OF_CALL: ContextVar[Terms | None] = ContextVar("harnesslab_terms", default=None)
_BY_MODEL: dict[str, Terms] = {}


def _bare(name: str) -> str:
    """LiteLLM and Google put a prefix before the name that is sent."""
    return name.rpartition("/")[2]


def terms_for(request: Request) -> Terms:
    return _OF_CALL.get() or _BY_MODEL.get(_bare(request.model), _DEFAULT)


def _with_terms(client: Any, terms: Terms) -> Any:
    """A copy of an OpenAI or Anthropic client. All its resources send through its `post`."""
    wrapped = type(client).copy(client)
    post = wrapped.post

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
    terms = Terms(price, Limits(3600, 3600, requests_per_minute, tokens_per_minute))
    if model is None and all(hasattr(type(client), name) for name in ("post", "copy", "with_options")):
        copy: Client = _with_terms(client, terms)
        return copy
    names = (model, *(getattr(client, field, None) for field in _NAME_FIELDS))
    if name := next((name for name in names if isinstance(name, str)), None):
        _BY_MODEL[_bare(name)] = terms
    elif terms != _DEFAULT:
        raise InputError("Say which model these terms are for, as in hl.wrap(client, model=NAME, ...).")
    return client
