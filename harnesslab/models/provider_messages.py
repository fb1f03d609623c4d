"""pydantic-ai's messages, in the terms of Chat Completions."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import messages as ai
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from harnesslab.errors import InputError
from harnesslab.models.base import Reply
from harnesslab.models.blame import blame_in
from harnesslab.models.served import tool_call
from harnesslab.models.transport import BadAnswer, NoAnswer

_RESPONSE = TypeAdapter(ai.ModelResponse)
_SENT_BACK = {"parts", "model_name", "provider_name", "canonical_system"}
_RENAMED = {"stop": "stop_sequences", "max_completion_tokens": "max_tokens", "reasoning_effort": "thinking"}


def _part(part: Mapping[str, Any]) -> ai.UserContent:
    match part:
        case {"type": "text", "text": str(text)}:
            return text
        case {"image_url": {"url": str(url)}} | {"file": {"file_data": str(url)}} if url.startswith("data:"):
            return ai.BinaryContent.from_data_uri(url)
        case {"image_url": {"url": str(url)}}:
            return ai.ImageUrl(url)
    raise InputError(
        f"A ProviderModel takes text, images and files with their data, not this {part.get('type')}."
    )


def _text(content: Any) -> str:
    if isinstance(content, str | None):
        return content or ""
    if any(part.get("type") != "text" for part in content):
        raise InputError("A ProviderModel takes images and files only in a user's turn.")
    return "".join(part["text"] for part in content)


def _response(turn: Mapping[str, Any]) -> ai.ModelResponse:
    if "provider_response" in turn:
        return _RESPONSE.validate_python(turn["provider_response"])
    calls = [
        ai.ToolCallPart(call["function"]["name"], call["function"]["arguments"], call["id"])
        for call in turn.get("tool_calls") or ()
    ]
    return ai.ModelResponse([*([ai.TextPart(text)] if (text := _text(turn.get("content"))) else []), *calls])


def messages_of(turns: Sequence[Mapping[str, Any]]) -> list[ai.ModelMessage]:
    names = {call["id"]: call["function"]["name"] for turn in turns for call in turn.get("tool_calls") or ()}
    messages: list[ai.ModelMessage] = []
    for turn in turns:
        part: ai.ModelRequestPart
        match turn["role"], turn.get("content"):
            case "assistant", _:
                messages.append(_response(turn))
                continue
            case "system" | "developer", content:
                part = ai.SystemPromptPart(_text(content))
            case "tool", content:
                part = ai.ToolReturnPart(names[turn["tool_call_id"]], _text(content), turn["tool_call_id"])
            case "user", content:
                part = ai.UserPromptPart(
                    content if isinstance(content, str) else list(map(_part, content or ()))
                )
            case role, _:
                raise InputError(f"A turn's role must be system, user, assistant or tool, not {role!r:.40}.")
        if messages and isinstance(last := messages[-1], ai.ModelRequest):
            last.parts = [*last.parts, part]
        else:
            messages.append(ai.ModelRequest([part]))
    return messages


def parameters_of(
    tools: Sequence[Mapping[str, Any]], schema: Mapping[str, Any] | None
) -> ModelRequestParameters:
    definitions = [
        ToolDefinition(
            name=function["name"],
            description=function.get("description"),
            parameters_json_schema=function.get("parameters", {"type": "object", "properties": {}}),
            strict=function.get("strict", False),
        )
        for function in (tool["function"] for tool in tools)
    ]
    if not schema:
        return ModelRequestParameters(function_tools=definitions)
    answer = OutputObjectDefinition(dict(schema), "answer", strict=True)
    return ModelRequestParameters(
        function_tools=definitions, output_mode="native", output_object=answer, prompted_output_template=False
    )


def settings_of(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters under pydantic-ai's names. Of two names for one, the later counts."""
    settings = {_RENAMED.get(name, name): value for name, value in parameters.items() if value is not None}
    if isinstance(stop := settings.get("stop_sequences"), str):
        settings["stop_sequences"] = [stop]
    if settings.get("thinking") == "none":
        settings["thinking"] = False
    match settings.get("tool_choice"):
        case {"function": {"name": name}}:
            settings["tool_choice"] = [name]
    return settings


def read_reply(response: ai.ModelResponse, asked_for: str) -> Reply:
    details, finish, usage = response.provider_details or {}, response.finish_reason, response.usage
    texts = [part for part in response.parts if isinstance(part, ai.TextPart)]
    text = "".join(
        part.content for part in texts if (part.provider_details or {}).get("phase") != "commentary"
    )
    calls = [
        tool_call(call.tool_call_id, {"name": call.tool_name, "arguments": call.args or "{}"})
        for call in response.tool_calls
    ]
    flaw = {"length": "cut off", "content_filter": "refused"}.get(finish or "")
    if "block_reason" in details:
        raise NoAnswer("the provider's filter blocked the input")
    if blame_in(str(details.get("finish_reason"))) == "model":
        flaw = "malformed"
    elif finish == "error" or response.state != "complete" or not (finish or details or response.parts):
        raise BadAnswer("the provider failed during the reply")
    elif not (flaw or calls or text.strip()):
        flaw = "empty"
    is_counted = bool(usage.input_tokens)  # pydantic-ai gives zeros where the server gave no counts.
    return Reply(
        text=text.encode(errors="replace").decode(),
        model=response.model_name or asked_for,
        flaw=flaw,
        input_tokens=usage.input_tokens if is_counted else None,
        cached_tokens=usage.cache_read_tokens or None,
        cache_write_tokens=usage.cache_write_tokens or None,
        output_tokens=usage.output_tokens if is_counted else None,
        service_tier=details.get("service_tier"),
        billed=None if usage.cost is None else float(usage.cost),
        tool_calls=calls or None,
        reasoning={"provider_response": _RESPONSE.dump_python(response, mode="json", include=_SENT_BACK)}
        if calls
        else None,
    )
