"""What every model behind an OpenAI-style server has in common: its address, answers and prices."""

import json
import math
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from harnesslab.data.list_prices import list_price
from harnesslab.errors import InputError
from harnesslab.models.base import Model, Reply
from harnesslab.models.blame import blame_in
from harnesslab.models.prices import Price, with_cost
from harnesslab.models.tokens import cost_of
from harnesslab.models.transport import BadAnswer

_REASONING = ("reasoning_content", "reasoning_details", "reasoning", "extra_content")


def address(url: str) -> str:
    """A server's URL without the parts that can hold a secret."""
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise InputError("base_url must start with http:// or https://, as in http://127.0.0.1:8000/v1.")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}{parts.path.rstrip('/')}"


def _parsed(content: bytes | str) -> Any:
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        return None
    match body:
        case [{"error": _} as inner]:  # Gemini puts a list around it.
            return inner
    return body


def read_body(response: Any) -> dict[str, Any]:
    """The JSON object of an HTTP response. One with status 200 may be an error page, or hold an error."""
    body = _parsed(response.content)
    error = body.get("error") if isinstance(body, dict) else f"it is not a JSON object: {response.text[:300]}"
    if response.is_success and not error:
        return dict(body)
    if isinstance(error, dict):
        detail = error
    else:
        detail = {"message": error or response.text[:1000]} | (body if isinstance(body, dict) else {})
    message = str(detail.get("message"))
    for name, value in response.headers.items():
        if name.lower() == "x-amzn-errortype":
            detail["type"] = value.partition(":")[0]
            message = f"{detail['type']}: {message}"
    match detail:
        case {"metadata": {"raw": upstream}}:  # OpenRouter's own message says only that there was an error.
            message += f": {upstream}"
    status = int(code) if (code := str(detail.get("code"))).isdecimal() else 502
    raise BadAnswer(
        message, status if response.is_success else response.status_code, detail, response.headers
    )


def models_mistake(status: int, body: Any) -> bool:
    """Whether a response says that the provider could not parse what the model wrote, such as a tool call.

    That is a wrong answer, to be kept and never sent again. `body` is the response's bytes, text or JSON.
    """
    if status >= 400:
        return blame_in(str(body)) == "model"
    match _parsed(body) if isinstance(body, bytes | str) else body:
        case {"error": error} if error:
            said = error
        case {"choices": [dict(choice), *_]}:
            said = [choice.get(name) for name in ("finish_reason", "native_finish_reason", "error")]
        case {"candidates": [{"finishReason": reason}, *_]} | {"stopReason": reason}:
            said = reason
        case _:
            return False
    return blame_in(str(said)) == "model"


def _count(holder: Any, *names: str) -> int | None:
    counts = (holder.get(name) for name in names if isinstance(holder, dict))
    return next((count for count in counts if isinstance(count, int)), None)


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _billed(usage: dict[str, Any]) -> float | None:
    """OpenRouter's charge. With a key of the user's own that is a fee, and the provider bills the rest."""
    parts = [usage.get("cost")]
    if usage.get("is_byok"):
        details = usage.get("cost_details")
        parts.append(details.get("upstream_inference_cost") if isinstance(details, dict) else None)
    amounts = [part for part in parts if isinstance(part, int | float) and 0 <= part < math.inf]
    return float(sum(amounts)) if amounts == parts else None


def _logprobs(tokens: Any) -> list[float] | None:
    """All of them or none. The tokens' text is not kept, since a key in pieces could not be masked."""
    if not isinstance(tokens, list):
        return None
    given = [token.get("logprob") if isinstance(token, dict) else None for token in tokens]
    numbers = [float(value) for value in given if isinstance(value, int | float) and value < math.inf]
    return numbers if numbers and len(numbers) == len(given) else None


def read_usage(
    body: dict[str, Any],
    asked_for: str,
    text: str = "",
    flaw: str | None = None,
    calls: Sequence[dict[str, Any]] = (),
    reasoning: dict[str, Any] | None = None,
    tokens: Any = None,
) -> Reply:
    """A reply with the token counts of a Chat Completions or Responses body."""
    usage = body["usage"] if isinstance(body.get("usage"), dict) else {}
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    written = _count(usage, "completion_tokens", "output_tokens")
    given, total = _count(usage, "prompt_tokens"), _count(usage, "total_tokens")
    if (
        given and total and total - given > (written or 0)
    ):  # Gemini and Grok count thinking only in the total.
        written = total - given
    return Reply(
        # JSON can hold half a surrogate pair, which could not be sent back with a retry.
        text=text.encode(errors="replace").decode(),
        flaw=flaw,
        model=str(body.get("model") or asked_for),
        input_tokens=_count(usage, "prompt_tokens", "input_tokens"),
        cached_tokens=_count(details, "cached_tokens"),
        cache_write_tokens=_count(details, "cache_write_tokens"),
        output_tokens=written,
        billed=_billed(usage),
        service_tier=_text(body.get("service_tier")),
        provider=_text(body.get("provider")),
        fingerprint=body.get("system_fingerprint"),
        tool_calls=calls or None,
        reasoning=reasoning or None,
        logprobs=_logprobs(tokens),
    )


def tool_call(id: str, function: dict[str, Any]) -> dict[str, Any]:
    given = function.get("arguments") or ""
    arguments = given if isinstance(given, str) else json.dumps(given)
    return {"id": id, "type": "function", "function": {"name": str(function["name"]), "arguments": arguments}}


def read_chat(body: dict[str, Any], asked_for: str) -> Reply:
    """The reply in a Chat Completions body."""
    try:
        choice = body["choices"][0]
        finish, message = choice.get("finish_reason"), choice["message"]
        text = message.get("content") or ""
        if isinstance(text, list):
            text = "".join(part.get("text", "") for part in text)
        calls = [
            # Gemini wants its signature back in the next turn.
            tool_call(call.get("id") or f"call_{n}", call["function"])
            | {k: call[k] for k in call if k == "extra_content"}
            for n, call in enumerate(message.get("tool_calls") or ())
            if "function" in call
        ]
        empty = not text.strip() and not message.get("tool_calls")
    except (LookupError, TypeError, AttributeError):
        raise BadAnswer("the response holds no message") from None
    if (finish != "stop" or empty) and models_mistake(200, body):
        return read_usage(body, asked_for, text, "malformed")
    if finish == "error" or choice.get("error"):
        raise BadAnswer("the provider failed during the reply")
    flaw = None
    if finish == "length":
        flaw = "cut off"
    elif finish == "content_filter" or message.get("refusal"):
        flaw = "refused"
    elif empty:
        flaw = "empty"
    reasoning = {name: message[name] for name in _REASONING if calls and message.get(name)}
    tokens = given.get("content") if isinstance(given := choice.get("logprobs"), dict) else None
    return read_usage(body, asked_for, text, flaw, calls, reasoning, tokens)


class ServedModel(Model):
    """A model at an address, whose replies are stored and paid for."""

    endpoint: str

    def __init__(self, name: str, url: str, price: Price | None) -> None:
        if price is not None and not isinstance(price, Price):
            raise InputError(f"price must be an hl.Price(input=..., output=...), not {price!r}.")
        self.name, self.endpoint, self.price = name, address(url), price

    def priced(self, reply: Reply) -> Reply:
        return with_cost(reply, asked_for=self.name, endpoint=self.endpoint, price=self.price)

    def has_price(self) -> bool:
        return cost_of(self, 1, 1) is not None

    def context_window(self) -> int | None:
        listed = list_price((self.name, self.name), self.endpoint)
        return listed.context_window if listed else None
