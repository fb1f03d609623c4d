"""What every model behind an OpenAI-style server has in common: its address, answers and prices."""

import json
from typing import Any
from urllib.parse import urlsplit

from harnesslab.errors import InputError
from harnesslab.models.base import Model, Reply
from harnesslab.models.prices import Price, with_cost
from harnesslab.models.transport import BadAnswer


def address(url: str) -> str:
    """A server's URL without the parts that can hold a secret."""
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise InputError("base_url must start with http:// or https://, as in http://127.0.0.1:8000/v1.")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}{parts.path.rstrip('/')}"


def read_body(content: bytes) -> dict[str, Any]:
    """The JSON object of a 200 response. The SDK passes error pages and error objects through."""
    try:
        body = json.loads(content)
    except ValueError:
        body = None
    if not isinstance(body, dict):
        raise BadAnswer("the response is not a JSON object")
    if error := body.get("error"):
        detail = error if isinstance(error, dict) else {"message": error}
        code = detail.get("code")
        status = int(str(code)) if str(code).isdecimal() else 502
        raise BadAnswer(str(detail.get("message")), status, code or detail.get("type"))
    return body


def _count(holder: Any, *names: str) -> int | None:
    found = (holder.get(name) for name in names if isinstance(holder, dict))
    return next((count for count in found if isinstance(count, int)), None)


def read_usage(body: dict[str, Any], asked_for: str, text: str = "", flaw: str | None = None) -> Reply:
    """A reply with the token counts of a Chat Completions or Responses body."""
    usage = body["usage"] if isinstance(body.get("usage"), dict) else {}
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    return Reply(
        text=text,
        flaw=flaw,
        model=str(body.get("model") or asked_for),
        input_tokens=_count(usage, "prompt_tokens", "input_tokens"),
        cached_tokens=_count(details, "cached_tokens"),
        cache_write_tokens=_count(details, "cache_write_tokens"),
        output_tokens=_count(usage, "completion_tokens", "output_tokens"),
        service_tier=body.get("service_tier"),
        fingerprint=body.get("system_fingerprint"),
    )


def read_chat(body: dict[str, Any], asked_for: str) -> Reply:
    """The reply in a Chat Completions body."""
    try:
        choice = body["choices"][0]
        finish, message = choice.get("finish_reason"), choice["message"]
        text = message.get("content") or ""
        if isinstance(text, list):
            text = "".join(part.get("text", "") for part in text)
        empty = not text.strip() and not message.get("tool_calls")
    except (LookupError, TypeError, AttributeError):
        raise BadAnswer("the response holds no message") from None
    if finish == "error":
        raise BadAnswer("the provider failed during the reply")
    flaw = None
    if finish == "length":
        flaw = "cut off"
    elif finish == "content_filter" or message.get("refusal"):
        flaw = "refused"
    elif empty:
        flaw = "empty"
    # JSON can hold half a surrogate pair, which could not be sent back with a retry.
    return read_usage(body, asked_for, text.encode(errors="replace").decode(), flaw)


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
        return self.priced(Reply("", self.name, input_tokens=1, output_tokens=1)).cost is not None
