"""Replies in the form of OpenAI's Responses API."""

import openai


def response(*output, status="completed", **more):
    details = {"cached_tokens": 800, "cache_write_tokens": 0}
    usage = {
        "input_tokens": 1000,
        "input_tokens_details": details,
        "output_tokens": 100,
        "total_tokens": 1100,
    }
    body = {
        "id": "r",
        "object": "response",
        "created_at": 1,
        "model": "gpt-4o-mini",
        "error": None,
        "status": status,
    }
    body |= {"output": list(output), "parallel_tool_calls": True, "tool_choice": "auto", "tools": [], **more}
    openai.types.responses.Response.model_validate(body)
    return body | {"usage": usage}


def message(text, kind="output_text"):
    part = {"type": kind, "text": text, "refusal": text, "annotations": []}
    return {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [part]}
