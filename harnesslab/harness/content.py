"""Values as the content of a message, and conversations as turns, in the form of Chat Completions."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel

from harnesslab.data.media import as_media, is_media_path, media_in
from harnesslab.data.values import as_text, list_in, plain

Message = dict[str, Any]
Piece = str | dict[str, Any]
"""Text, or another part of a message."""
_ROLES = {role: role for role in ("system", "developer", "user", "assistant", "tool")}
_ROLES |= {"human": "user", "ai": "assistant", "model": "assistant"}
_KEPT = ("name", "tool_calls", "tool_call_id")
_STARTS_AS_MESSAGES = re.compile(r"\s*\[\s*\{")
_NAMED_AS_CONVERSATION = re.compile("messages|history|chat|conversation|dialog|turns|thread", re.IGNORECASE)


def pieces_of(value: Any) -> list[Piece]:
    """A value as text, with any files at their places. Raises `ValueError` for one that cannot be sent."""
    if files := as_media(value):
        return [media.part() for media in files]
    if not media_in(value):
        return [as_text(value)]
    if isinstance(value, dict):
        return [piece for key, part in value.items() for piece in (f"{key}: ", *pieces_of(part), "\n")][:-1]
    return [piece for part in value for piece in (*pieces_of(part), "\n")][:-1]


def content_of(pieces: Iterable[Piece]) -> str | list[dict[str, Any]]:
    """One text if there is nothing else. Otherwise parts, without the blank ones that some servers refuse."""
    parts: list[Any] = []
    for piece in pieces:
        if isinstance(piece, str) and parts and isinstance(parts[-1], str):
            parts[-1] += piece
        else:
            parts.append(piece)
    if all(isinstance(part, str) for part in parts):
        return "".join(parts)
    kept = (part for part in parts if not isinstance(part, str) or part.strip())
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in kept]


def _filled(record: Mapping[Any, Any]) -> dict[str, Any]:
    """Parquet and the SDKs give every record all the keys that any has."""
    return {key: value for key, value in record.items() if value is not None}


def _part(part: Any) -> list[Piece]:
    if is_media_path(part) and not as_media(part):
        raise ValueError(f"the path {str(part)!r} is no input of the task, so it is not read.")
    if not (isinstance(part, Mapping) and "type" in part):
        return pieces_of(part)
    match part := _filled(part):
        case {"type": "image_url", "image_url": {"url": url, **options}}:
            if files := as_media(url):
                url = files[0].part().get("image_url", {}).get("url")
            if not re.match("https?://|gs://|s3://|data:", str(url)):
                raise ValueError("an image_url must be a URL, or an image file of the golden set.")
            return [{"type": "image_url", "image_url": {"url": url, **_filled(options)}}]
    return [plain(part)]


def message_content(content: Any) -> Any:
    """The content of a message that the user wrote: text, a file, or a list of those and of parts."""
    if content is None:
        return None
    parts = content if isinstance(content, list | tuple | np.ndarray) else [content]
    return content_of([piece for part in parts for piece in (*_part(part), "\n")][:-1])


def _turn(message: Any) -> Message | None:
    message = message.model_dump() if isinstance(message, BaseModel) else message
    if not (isinstance(message, Mapping) and ("content" in message or "tool_calls" in message)):
        return None
    if not (role := _ROLES.get(str(message.get("role")).lower())):
        return None
    kept = _filled({key: plain(message.get(key)) for key in _KEPT})
    return {"role": role, "content": message.get("content"), **kept}


def turns_in(value: Any, name: str) -> list[Message] | None:
    """The turns of a conversation, or None for any other value. An empty one is known only by its `name`."""
    if isinstance(value, str):
        text, value = value, list_in(value)
        if value is None and _STARTS_AS_MESSAGES.match(text) and _NAMED_AS_CONVERSATION.search(name):
            raise ValueError("its list of messages is not valid JSON, or is cut off.")
    elif value is None:
        value = []
    if not (isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)):
        return None
    turns = list(filter(None, map(_turn, value)))
    if len(turns) < len(value) or not (turns or _NAMED_AS_CONVERSATION.search(name)):
        return None
    return [turn | {"content": message_content(turn["content"])} for turn in turns]
