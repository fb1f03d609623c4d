"""A call's tokens and cost, guessed before it is made."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from harnesslab.data.encoded import without_files
from harnesslab.data.values import as_text, plain
from harnesslab.models.base import Model, Reply, Request

CHARACTERS_A_TOKEN, TOKENS_A_MESSAGE = 4, 4
LONG_REPLY = 1000
"""The tokens that a reply with no limit is taken to have at the most."""
LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_NESTED_LIMITS = {
    "generationConfig": "maxOutputTokens",
    "inferenceConfig": "maxTokens",
    "options": "num_predict",
}
USUAL_CONTEXT = 200_000
"""The context window of a model for which none is listed."""
TOKENS_A_FILE, TOKENS_FOR_TOOLS = 1500, 1000
_UNSEEN_INPUT = re.compile(
    r'"(?:image_url|file_id|file_data|file_url|fileData|inlineData|source|previous_response_id|conversation'
    r'|cachedContent)": |"type": "(?:web_|file_search|code_|mcp)|"googleSearch"'
)
"""What a server reads beside the request's own text."""
_PIECE = re.compile(r" ?[A-Z]?[a-z]{1,4}|[^ ]")


class Quote(NamedTuple):
    """In US dollars: the `most` that a call can cost, and the `least` that must be left for it to be sent.

    `least` has a generous count of the request's tokens, and the whole of the reply's limit if it has one.
    """

    least: float
    most: float


def _text_and_files(value: Any) -> tuple[str, int]:
    data, files = without_files(plain(value))
    return as_text(data), len(files)


def tokens_in(value: Any) -> int:
    text, files = _text_and_files(value)
    return len(text) // CHARACTERS_A_TOKEN + files * TOKENS_A_FILE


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
    nested = (request[name].get(key) for name, key in _NESTED_LIMITS.items() if name in request)
    limits = (*nested, *map(model.settings.get, LIMITS))
    return next((int(limit) for limit in limits if limit and limit > 0), None)


def cost_of(model: Model, given: int, written: int, tier: str | None = None) -> float | None:
    return model.priced(
        Reply("", model.name, input_tokens=given, output_tokens=written, service_tier=tier)
    ).cost


def _tier(model: Model, request: Request) -> str | None:
    """The one service tier that costs more than the usual."""
    return "priority" if {**model.settings, **request}.get("service_tier") == "priority" else None


def quote(model: Model, request: Request) -> Quote:
    """A token is at least a byte. What has no limit of its own can fill the model's context."""
    asked: Mapping[str, Any] = {**model.settings, **request}
    text, files = _text_and_files(asked)
    limit = 0 if "embed" in str(request.get("path", "")).lower() else reply_limit(model, request)
    replies = int(asked.get("n") or asked.get("generationConfig", {}).get("candidateCount") or 1)
    if isinstance(prompts := asked.get("prompt"), list):
        replies *= len(prompts)
    context, tools = model.context_window() or USUAL_CONTEXT, TOKENS_FOR_TOOLS if "tools" in asked else 0
    most_given = (
        context if files or _UNSEEN_INPUT.search(text) else len(text.encode(errors="replace")) + tools
    )
    beyond_ascii = len(text.encode(errors="replace")) - len(text)
    given = round(1.1 * len(_PIECE.findall(text))) + beyond_ascii + files * TOKENS_A_FILE
    if "cache_control" in text or "cachePoint" in text:  # Writing to a cache costs up to twice as much.
        given, most_given = 2 * given, 2 * most_given
    tier = _tier(model, request)
    least = cost_of(model, given, replies * (limit or 0), tier) or 0.0
    most = cost_of(model, most_given, replies * (context if limit is None else limit), tier) or 0.0
    return Quote(least, max(least, most))


def markup(model: Model, request: Request, reply: Reply) -> float:
    """A reply's cost, against its tokens at the rates of the `quote`. A deployment may be another model."""
    quoted = cost_of(model, reply.input_tokens or 0, reply.output_tokens or 0, _tier(model, request))
    return max(1.0, reply.cost / quoted) if quoted and reply.cost else 1.0
