"""A call's tokens and cost, guessed before it is made."""

from typing import Any

from harnesslab.data.values import as_text
from harnesslab.models.base import Model, Reply, Request

CHARACTERS_A_TOKEN, TOKENS_A_MESSAGE = 4, 4
LONG_REPLY = 1000
"""The tokens that a reply with no limit is taken to have at the most."""
LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def tokens_in(value: Any) -> int:
    return len(as_text(value)) // CHARACTERS_A_TOKEN


def input_tokens(request: Request) -> int:
    """Those of the messages and tools; or of the whole request, in another API."""
    if "messages" not in request:
        return tokens_in(request)
    turns = (turn.get("content") or turn for turn in request["messages"])
    tools = tokens_in(request.get("tools") or "")
    return tools + sum(TOKENS_A_MESSAGE + tokens_in(turn) for turn in turns)


def reply_limit(model: Model, request: Request) -> int | None:
    """The request's own limit, with any room that the model adds; or else the model's."""
    limit = next((int(request[name]) for name in LIMITS if request.get(name)), None)
    if limit:
        return limit + int(model.settings.get("extra_tokens", 0))
    return next((int(model.settings[name]) for name in LIMITS if model.settings.get(name)), None)


def cost_of(model: Model, given: int, written: int) -> float | None:
    return model.priced(Reply("", model.name, input_tokens=given, output_tokens=written)).cost
