"""A user's own OpenAI client, with its calls stored and counted during a run."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from harnesslab.data.keys import keys_in, redact, remember
from harnesslab.data.values import plain
from harnesslab.errors import InputError
from harnesslab.harness.meter import CURRENT, Meter
from harnesslab.models.base import Call, Limits, Reply
from harnesslab.models.loop_faults import refusal_for
from harnesslab.models.prices import Price
from harnesslab.models.served import ServedModel, read_body, read_chat, read_usage
from harnesslab.running.calls.gateway import Gateway
from harnesslab.running.calls.remote import REFUSALS

Client = TypeVar("Client")
_PATHS = ("/chat/completions", "/responses", "/embeddings", "/completions")


class _Request(ServedModel):
    """One request of a wrapped client, as a model that the gateway can call."""

    def __init__(
        self, client: Any, price: Price | None, limits: Limits, path: str, arguments: dict[str, Any]
    ) -> None:
        import httpx2

        self.options = dict(arguments.get("options", {}))
        self.parser = self.options.pop("post_parser", lambda result: result)
        body = plain({**arguments["body"], **self.options.get("extra_json", {})})
        super().__init__(str(body.get("model")), str(client.base_url), price)
        self.request, self.limits = {"path": path, **body}, limits
        self.key, self.cast_to = str(client.api_key), arguments["cast_to"]
        self.post = partial(
            client.post, path, body=arguments["body"], cast_to=httpx2.Response, options=self.options
        )
        self.start: Callable[[], Awaitable[Any]]

    async def send(self, call: Call) -> Reply:
        try:
            body = read_body(await self.start())
        except Exception as error:
            redact(error, self.key)
            raise
        read = read_chat if self.request["path"] == "/chat/completions" else read_usage
        reply = replace(read(body, self.name), body=body)
        is_embedding = self.request["path"] == "/embeddings"
        return replace(reply, output_tokens=0) if is_embedding else reply

    def result(self, reply: Reply) -> Any:
        """What the SDK would have returned."""
        return self.parser(self.cast_to.model_construct(**plain(reply.body)))


def _meter_for(path: str, arguments: dict[str, Any]) -> Meter | None:
    """The meter that must count this request, if any."""
    meter, refusals = CURRENT.get(), REFUSALS.get()
    if path.partition("?")[0] not in _PATHS or not (meter or Gateway.measurements or refusals is not None):
        return None
    if refusals is not None:
        refusals.append(
            InputError(
                "A wrapped client was called on the executor, where its calls cannot be stored. Give its "
                "function a second parameter, context, which keeps it in this process."
            )
        )
        raise refusals[0]
    if meter is None:
        raise InputError(
            "A wrapped client was called from a thread of the step's own, where its calls cannot be counted. "
            "Use Step(each=...), or submit contextvars.copy_context().run to the thread."
        )
    if arguments.get("stream") or "X-Stainless-Raw-Response" in arguments.get("options", {}).get(
        "headers", {}
    ):
        meter.fault = InputError(
            "A wrapped client stores whole replies: leave out streaming and raw responses."
        )
        raise meter.fault
    return meter


def wrap(
    client: Client,
    *,
    price: Price | None = None,
    requests_per_minute: float | None = None,
    tokens_per_minute: float | None = None,
) -> Client:
    """A copy of an `OpenAI` or `AsyncOpenAI` client whose calls inside a step are stored and metered.

    Outside a run it behaves as the client does, so production code can keep it. The options are
    those of `OpenAIModel`.
    """
    import openai

    if not isinstance(client, openai.OpenAI | openai.AsyncOpenAI):
        raise InputError(f"wrap takes an openai.OpenAI or openai.AsyncOpenAI client, not {client!r:.80}.")
    original: Any = client
    pace: Any = {"requests_per_minute": requests_per_minute, "tokens_per_minute": tokens_per_minute}
    limits = Limits(timeout=3600, deadline=3600, **pace)  # The client has a timeout of its own.
    copy = partial(type(original).copy, original)
    wrapped, once = copy(), copy(max_retries=0)  # Our transport does the sending again.
    remember(wrapped, [str(original.api_key), *keys_in([original.default_headers, original.default_query])])
    unmetered = wrapped.post

    def post(path: str, **arguments: Any) -> Any:
        if (meter := _meter_for(path, arguments)) is None:
            return unmetered(path, **arguments)
        request = _Request(once, price, limits, path, arguments)
        request.start = lambda: meter.runtime.in_thread(request.post)
        return request.result(meter.call_from_thread(request.request, request))

    async def post_async(path: str, **arguments: Any) -> Any:
        if (meter := _meter_for(path, arguments)) is None:
            return await unmetered(path, **arguments)
        request, loop = _Request(once, price, limits, path, arguments), asyncio.get_running_loop()

        async def start() -> Any:
            try:
                return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(request.post(), loop))
            except Exception as error:
                # With a loop for each case, sending again would pay twice and meet the same fault.
                if loop is not meter.loop and (refusal := refusal_for(error)):
                    raise refusal from None
                raise

        request.start = start
        return request.result(await meter.call_from_any_loop(request.request, request))

    # Every resource of the SDK sends through its client's `post`, which it looks up on first use.
    wrapped.post = post_async if inspect.iscoroutinefunction(unmetered) else post
    wrapped.copy = wrapped.with_options = lambda **options: wrap(copy(**options), price=price, **pace)
    result: Client = wrapped
    return result
