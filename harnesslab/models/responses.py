"""The Responses API, in the terms of Chat Completions."""

from collections.abc import Iterator, Mapping
from typing import Any

from harnesslab.models.base import Reply
from harnesslab.models.served import read_usage, tool_call
from harnesslab.models.transport import BadAnswer

_LOGPROBS = "message.output_text.logprobs"


def _part(part: Mapping[str, Any], role: str) -> Mapping[str, Any]:
    if part.get("type") == "text":
        return {"type": "output_text" if role == "assistant" else "input_text", "text": part["text"]}
    if part.get("type") == "image_url":
        image = part["image_url"]
        return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
    if part.get("type") == "file":
        return {"type": "input_file", **part["file"]}
    return part


def _items(message: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    role, content = message["role"], message.get("content")
    if "output_items" in message:
        yield from message["output_items"]
        return
    if role == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": content}
    elif content is not None:
        yield {
            **({"type": "message"} if role == "assistant" else {}),  # llama.cpp cannot do without it.
            "role": role,
            "content": content if isinstance(content, str) else [_part(part, role) for part in content],
        }
    for call in message.get("tool_calls") or ():
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _flat(tool: Mapping[str, Any]) -> dict[str, Any]:
    """A tool, or a choice of tools. Chat Completions nests its fields under its type."""
    kind = tool.get("type", "function")
    return {"type": kind, **tool[kind]} if isinstance(tool.get(kind), Mapping) else dict(tool)


def request_of(chat: Mapping[str, Any]) -> dict[str, Any]:
    """Unless told otherwise, this API has the provider keep every request, and tools strict."""
    body = {"store": False, **chat}
    body["input"] = [item for message in body.pop("messages") for item in _items(message)]
    for name in ("max_completion_tokens", "max_tokens"):
        if name in body:
            body["max_output_tokens"] = body.pop(name)
    if effort := body.pop("reasoning_effort", None):
        body["reasoning"] = {**body.get("reasoning", {}), "effort": effort}
    if shape := body.pop("response_format", None):
        body["text"] = {
            **body.get("text", {}),
            "format": {"type": shape["type"], **shape.get("json_schema", {})},
        }
    if verbosity := body.pop("verbosity", None):
        body["text"] = {**body.get("text", {}), "verbosity": verbosity}
    if body.pop("logprobs", None) and _LOGPROBS not in (included := body.get("include", [])):
        body["include"] = [*included, _LOGPROBS]
    if "tools" in body:
        body["tools"] = [
            ({"strict": False} if "function" in tool else {}) | _flat(tool) for tool in body["tools"]
        ]
    if isinstance(body.get("tool_choice"), Mapping):
        choice = body["tool_choice"] = _flat(body["tool_choice"])
        if "tools" in choice:
            choice["tools"] = list(map(_flat, choice["tools"]))
    return body


def _sent_back(body: dict[str, Any]) -> dict[str, Any] | None:
    """The output as it came, if it holds more than a chat turn can.

    Reasoning that is only an id cannot be sent back unless the provider has kept it.
    """
    thoughts = [item for item in body["output"] if item["type"] == "reasoning"]
    is_whole = body.get("store") or all(
        item.get("encrypted_content") or item.get("content") for item in thoughts
    )
    has_more = thoughts or any(item.get("phase") for item in body["output"])
    return {"output_items": body["output"]} if has_more and is_whole else None


def read_response(body: dict[str, Any], asked_for: str) -> Reply:
    try:
        messages = [item for item in body["output"] if item["type"] == "message"]
        parts = [part for item in messages if item.get("phase") != "commentary" for part in item["content"]]
        texts = [part for part in parts if part["type"] == "output_text"]
        text = "".join(part["text"] for part in texts)
        tokens = [token for part in texts for token in part.get("logprobs") or [None]]
        calls = [
            tool_call(item["call_id"], item) for item in body["output"] if item["type"] == "function_call"
        ]
        reason = (body.get("incomplete_details") or {}).get("reason")
    except (LookupError, TypeError, AttributeError):
        raise BadAnswer("the response holds no output") from None
    if body.get("status") not in (None, "completed", "incomplete"):
        raise BadAnswer(f"the response is {body['status']}")
    flaw = None if text.strip() or calls else "empty"
    if reason == "content_filter" or any(part["type"] == "refusal" for part in parts):
        flaw = "refused"
    elif body.get("status") == "incomplete":
        flaw = "cut off"
    return read_usage(body, asked_for, text, flaw, calls, _sent_back(body) if calls else None, tokens)
