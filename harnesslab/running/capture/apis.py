"""Which HTTP requests are model calls, and what their responses say."""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import unquote

from harnesslab.models.base import Reply
from harnesslab.models.served import read_body, read_chat, read_usage
from harnesslab.models.transport import BadAnswer, NoAnswer


class Api(NamedTuple):
    """A call's path ends in `path`, and its body has the `fields`, so that other traffic is left alone.

    A whole response has one of the fields in `answers`.
    """

    name: str
    path: str
    fields: tuple[str, ...]
    answers: tuple[str, ...] = ()


_APIS = (
    Api("chat", r"/chat/completions", ("messages",)),
    Api("responses", r"/responses(?:/compact)?", ("model",), ("output",)),
    Api("responses", r"/responses", ("prompt",), ("output",)),
    Api("embeddings", r"/embeddings", ("model", "input"), ("data",)),
    Api("completions", r"/completions", ("model", "prompt"), ("choices",)),
    Api("anthropic", r"/messages", ("model", "messages", "max_tokens"), ("content",)),
    Api(
        "anthropic", r"/models/([^/]+):(?:rawPredict|streamRawPredict)", ("anthropic_version",), ("content",)
    ),
    Api(
        "google", r"/models/([^/]+):(?:generateContent|streamGenerateContent)", ("contents",), ("candidates",)
    ),
    Api("google", r"/models/([^/]+):(?:embedContent|batchEmbedContents|predict)", ()),
    Api("aws", r"/model/([^/]+)/(?:converse|converse-stream)", (), ("output",)),
    Api("aws", r"/model/([^/]+)/(?:invoke|invoke-with-response-stream)", ()),
    Api("ollama", r"/api/(?:chat|generate|embed)", ("model",)),
    Api("other", r"/(?:interactions|chat|embed|rerank|images/generations)", ("model",)),
)
_ANY_PATH = re.compile(f"(?:{'|'.join(api.path for api in _APIS)})$")
_UNREAD = re.compile(
    r"/(?:audio/(?:speech|transcriptions|translations)|images/(?:edits|variations|generations))$"
)
_ENDS = {
    "chat": r'"finish_reason": ?"|"usage": ?\{|data: ?\[DONE\]',
    "responses": r'"response\.(?:completed|incomplete)"',
    "anthropic": r'"message_(?:delta|stop)"',
    "google": r'"finishReason"',
    "aws": r'"stopReason"|"usage"|"bytes"',
    "ollama": r'"done": ?true',
}
"""What a stream holds once it has come to its end."""
_OWN_RATES = (
    "cache_write_1h_tokens",
    "input_audio_tokens",
    "output_audio_tokens",
    "output_image_tokens",
    "web_searches",
)
"""What has a rate apart from the four counts of a `Reply`."""
_TEXTS = {"text", "content", "response", "arguments", "partial_json"}
_KEPT_HEADERS = re.compile(r"content-type|(?:x-|x-amzn-)?request-?id|x-amzn-bedrock-[\w-]+|x-amzn-errortype")


class Request(NamedTuple):
    """A model call. `server` and `path` hold no query, where a key could be."""

    api: Api
    server: str
    path: str
    model: str
    body: dict[str, Any]


def recognised(method: str, url: str, content: object) -> Request | None:
    """The request as a model call, if it is one."""
    address, _, query = url.partition("?")
    if method.upper() != "POST" or not _ANY_PATH.search(address) or not isinstance(content, str | bytes):
        return None
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        return None
    for api in _APIS if isinstance(body, dict) else ():
        if (match := re.search(f"{api.path}$", address)) and all(field in body for field in api.fields):
            path = match[0] + ("?alt=sse" if "alt=sse" in query.split("&") else "")
            server = address[: match.start()]
            deployment = server.partition("/deployments/")[2]
            model = (
                unquote(match[1]) if match.groups() else body.get("model") or deployment or "an unnamed model"
            )
            return Request(api, server, path, str(model), body)
    return None


def is_unread_call(method: str, url: str) -> bool:
    """Whether it is a call for sound or images, whose request or response is no JSON."""
    return method.upper() == "POST" and bool(_UNREAD.search(url.partition("?")[0]))


class Response(NamedTuple):
    """A whole HTTP response, of any client. Its headers' names are in lower case."""

    status_code: int
    headers: Mapping[str, str]
    content: bytes
    original: Any = None
    """The library's own object, if that can be read again."""

    @classmethod
    def of(cls, status: int, headers: Mapping[str, str], content: bytes, original: Any = None) -> "Response":
        return cls(status, {name.lower(): value for name, value in headers.items()}, content, original)

    @classmethod
    def stored_in(cls, reply: Reply) -> "Response":
        http = reply.http or {}
        if "base64" in http:
            content = base64.b64decode(http["base64"])
        else:
            content = (http["text"] if "text" in http else json.dumps(reply.body)).encode()
        return cls(
            http.get("status", 200), http.get("headers", {"content-type": "application/json"}), content
        )

    @property
    def is_success(self) -> bool:
        return 200 <= self.status_code < 300

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")

    @property
    def safe_headers(self) -> dict[str, str]:
        """Those that a client needs. Others may hold a cookie, or describe bytes that were decoded since."""
        return {name: value for name, value in self.headers.items() if _KEPT_HEADERS.fullmatch(name)}


def _aws_events(content: bytes) -> Iterator[dict[str, Any]]:
    from botocore.eventstream import EventStreamBuffer

    buffer = EventStreamBuffer()
    buffer.add_data(content)
    for message in buffer:
        event = json.loads(message.payload or "{}")
        if kind := message.headers.get(":exception-type"):
            raise BadAnswer(f"{kind}: {event.get('message')}", 400 if kind == "validationException" else 502)
        yield json.loads(base64.b64decode(event["bytes"])) if "bytes" in event else event


def _events(response: Response) -> list[dict[str, Any]] | None:
    """Those of a streamed response. None if it is one JSON object, or no stream."""
    kind = response.headers.get("content-type", "")
    if "eventstream" in kind:
        return list(_aws_events(response.content))
    if "event-stream" in kind or response.content.startswith((b"data:", b"event:")):
        blocks = re.split(r"\r?\n\r?\n", response.text)
        texts = ["\n".join(re.findall(r"(?:^|\n)data: ?([^\r\n]*)", block)) for block in blocks]
        return [json.loads(text) for text in texts if text.startswith("{")]
    if "ndjson" in kind:
        return [json.loads(line) for line in response.content.splitlines() if line.strip()]
    return json.loads(response.content) if response.content.startswith(b"[") else None


def _texts(data: Any, name: str = "") -> Iterator[str]:
    """The pieces of a reply's text and of its tool calls, for the transcript."""
    if isinstance(data, str) and name in _TEXTS:
        yield data
    elif isinstance(data, dict) and name in ("input", "args"):
        yield json.dumps(data) if data else ""
    elif isinstance(data, dict):
        for key, value in data.items():
            yield from _texts(value, key)
    elif isinstance(data, list):
        for value in data:
            yield from _texts(value, name)


def _merged(events: list[dict[str, Any]]) -> dict[str, Any]:
    """A stream's last word on the model and on each count. Anthropic's begin inside a `message`."""
    merged: dict[str, Any] = {}
    for part in (part for event in events for part in (event.get("message"), event)):
        for name, value in part.items() if isinstance(part, dict) else ():
            if name == "usage" and isinstance(value, dict):
                value = merged.get(name, {}) | {
                    key: count for key, count in value.items() if count is not None
                }
            if value is not None:
                merged[name] = value
    return merged


def _counted(reply: Reply, api: str, body: dict[str, Any], headers: Mapping[str, str]) -> Reply:
    """With the token counts of an API other than OpenAI's."""
    import genai_prices

    if api == "ollama":
        return replace(
            reply, input_tokens=body.get("prompt_eval_count"), output_tokens=body.get("eval_count", 0)
        )
    if api == "aws" and "inputTokens" not in (body.get("usage") or {}):  # A model's own format.
        if "input_tokens" not in (body.get("usage") or {}):
            metrics = body.get("amazon-bedrock-invocationMetrics", {})
            given, written = (
                metrics.get(f"{side}TokenCount", headers.get(f"x-amzn-bedrock-{side}-token-count"))
                for side in ("input", "output")
            )
            counts = [None if count is None else int(count) for count in (given, written)]
            return replace(reply, input_tokens=counts[0], output_tokens=counts[1])
        api = "anthropic"
    try:
        only_usage = {name: body[name] for name in ("usage", "usageMetadata") if name in body}
        usage: Any = genai_prices.extract_usage(only_usage, provider_id=api).usage
    except ValueError:
        return replace(reply, input_tokens=None, output_tokens=None)
    if any(getattr(usage, name, None) for name in _OWN_RATES):
        with suppress(LookupError):
            reply = replace(reply, billed=float(genai_prices.calc_price(usage, reply.model).total_price))
    return replace(
        reply,
        input_tokens=usage.input_tokens,
        cached_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens or 0,
    )


def _require_unblocked(body: Mapping[str, Any]) -> None:
    """Gemini says so in a response with status 200."""
    if (body.get("promptFeedback") or {}).get("blockReason"):
        raise NoAnswer("the provider's filter blocked the input")


def read(request: Request, response: Response) -> Reply:
    """The reply, with all that is needed to hand the response to the client again. Raises `BadAnswer`."""
    http: dict[str, Any] = {"headers": response.safe_headers}
    try:
        events = _events(response) if response.is_success else None
    except ValueError:
        raise BadAnswer("the stream is not valid JSON") from None
    if events is None:
        body = whole = read_body(response)
        if request.api.name == "chat":
            return replace(read_chat(body, request.model), body=body, http=http)
        _require_unblocked(body)
        if request.api.answers and body.keys().isdisjoint(request.api.answers):
            raise BadAnswer(f"the response holds no reply: {response.text[:300]}")
        events = [body]
    else:
        whole, is_binary = None, "eventstream" in response.headers.get("content-type", "")
        http |= (
            {"base64": base64.b64encode(response.content).decode()} if is_binary else {"text": response.text}
        )
        if request.api.name == "responses":  # Its last event repeats all the others.
            events = [event.get("response", event) for event in events[-1:]]
        if not events:
            raise BadAnswer("the stream is empty")
        for event in (event for event in events if event.get("error") or event.get("type") == "error"):
            read_body(Response(200, {}, json.dumps({"error": event.get("error") or event}).encode()))
        _require_unblocked(body := _merged(events))
        if not re.search(_ENDS.get(request.api.name, ""), response.text):
            raise BadAnswer("the stream broke off")
    outputs = [event.get("output", event) for event in events]
    reply = read_usage(body, body.get("modelVersion") or request.model, "".join(_texts(outputs)))
    if request.api.name in ("anthropic", "google", "aws", "ollama"):
        reply = _counted(reply, request.api.name, body, response.headers)
    elif request.api.name == "embeddings":
        reply = replace(reply, output_tokens=0)
    return replace(reply, body=whole, http=http)
