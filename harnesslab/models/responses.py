"""The Responses API, in the terms of Chat Completions."""

from collections.abc import Iterator, Mapping
from typing import Any

from harnesslab.models.base import Reply
from harnesslab.models.served import read_usage, tool_call
from harnesslab.models.transport import BadAnswer


def _part(part: Mapping[str, Any], role: str) -> Mapping[str, Any]:
    if part.get("type") == "text":
        return {"type": "output_text" if role == "assistant" else "input_text", "text": part["text"]}
    if part.get("type") == "image_url":
        image = part["image_url"]
        return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
    return part


def _items(message: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    role, content = message["role"], message.get("content")
    if role == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": content}
    elif content is not None:
        yield {
            "role": role,
            "content": content if isinstance(content, str) else [_part(part, role) for part in content],
        }
    for call in message.get("tool_calls") or ():
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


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
    if "tools" in body:
        body["tools"] = [
            {"type": "function", "strict": False, **tool["function"]} if "function" in tool else tool
            for tool in body["tools"]
        ]
    return body


def read_response(body: dict[str, Any], asked_for: str) -> Reply:
    try:
        parts = [part for item in body["output"] if item["type"] == "message" for part in item["content"]]
        text = "".join(part["text"] for part in parts if part["type"] == "output_text")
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
    return read_usage(body, asked_for, text, flaw, calls)
