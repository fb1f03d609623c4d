"""Replies in the forms of Anthropic's, Gemini's and Bedrock's own APIs.

Each has 1,000 input tokens, 800 of them cached, and 100 output tokens.
With `call`, it thinks and calls a tool.
"""

import json

SIGNATURE = "c2lnbmF0dXJl"


def anthropic(text="", end="stop", call=None):
    content = [{"type": "text", "text": text}] if text else []
    if call:
        thought = {"type": "thinking", "thinking": "Hm.", "signature": SIGNATURE}
        content = [thought, *content, {"type": "tool_use", "id": "t1", "name": "add", "input": call}]
    reason = {"stop": "tool_use" if call else "end_turn", "length": "max_tokens", "refused": "refusal"}[end]
    usage = {"input_tokens": 200, "cache_read_input_tokens": 800, "output_tokens": 100}
    body = {"id": "m", "type": "message", "role": "assistant", "model": "claude-haiku-4-5"}
    return body | {"content": content, "stop_reason": reason, "usage": usage}


def anthropic_stream(text):
    events = [
        {"type": "message_start", "message": anthropic() | {"stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 100}},
        {"type": "message_stop"},
    ]
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]


def google(text="", end="stop", call=None):
    parts = [{"text": text}] if text else []
    if call:
        parts.append({"functionCall": {"name": "add", "args": call}, "thoughtSignature": SIGNATURE})
    reason = {"stop": "STOP", "length": "MAX_TOKENS", "refused": "SAFETY"}.get(end, end)
    usage = {"promptTokenCount": 1000, "cachedContentTokenCount": 800}
    usage |= {"candidatesTokenCount": 30, "thoughtsTokenCount": 70, "totalTokenCount": 1100}
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": reason}
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-2.5-flash"}


def bedrock(text="", end="stop", call=None):
    content = [{"text": text}] if text else []
    if call:
        thought = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": SIGNATURE}}}
        content = [thought, *content, {"toolUse": {"toolUseId": "t1", "name": "add", "input": call}}]
    reasons = {
        "stop": "tool_use" if call else "end_turn",
        "length": "max_tokens",
        "refused": "content_filtered",
    }
    usage = {"inputTokens": 200, "cacheReadInputTokens": 800, "outputTokens": 100, "totalTokens": 1100}
    message = {"role": "assistant", "content": content}
    return {"output": {"message": message}, "stopReason": reasons.get(end, end), "usage": usage}
