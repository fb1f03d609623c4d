"""OpenTelemetry's JSON, in the GenAI and the OpenInference conventions."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from harnesslab.files.logs.entries import JsonObject, LoggedCall, Score, call, text_of
from harnesslab.files.logs.traces import Span

_CALLS = {"chat", "text_completion", "generate_content", "embeddings", "completion", "llm", "embedding"}
_TOKENS = [
    [*(f"gen_ai.usage.{name}_tokens" for name in gen_ai.split()), f"llm.token_count.{open_inference}"]
    for gen_ai, open_inference in [
        ("input prompt", "prompt"),
        ("cache_read.input cache_read_input", "prompt_details.cache_read"),
        ("cache_write.input cache_creation.input cache_creation_input", "prompt_details.cache_write"),
        ("output completion", "completion"),
    ]
]
_EVALUATION = "gen_ai.evaluation.result"
_FEEDBACK = re.compile(r"(trace\.)?((?:annotation|evaluation)s\.\d+)\.(?:annotation|evaluation)\.(\w+)")
_MESSAGE = re.compile(
    r"(gen_ai\.prompt|gen_ai\.completion|llm\.(?:in|out)put_messages)\.(\d+)(?:\.message)?\.content"
)
_GIVEN_BY = {"HUMAN": "label", "LLM": "judge"}


def _value(typed: JsonObject) -> Any:
    match next(iter(typed.items()), None):
        case ("intValue", number):
            return int(number)
        case ("arrayValue", array):
            return [_value(element) for element in array.get("values", ())]
        case ("kvlistValue", pairs):
            return _attributes(pairs.get("values"))
        case (_, value):
            return value
    return None


def _attributes(pairs: Iterable[JsonObject] | None) -> JsonObject:
    return {pair["key"]: _value(pair.get("value") or {}) for pair in pairs or ()}


def _first(attributes: JsonObject, *names: str) -> Any:
    return next((attributes[name] for name in names if attributes.get(name) is not None), None)


def _call(attributes: JsonObject) -> LoggedCall | None:
    kind = str(
        _first(attributes, "openinference.span.kind", "gen_ai.operation.name", "llm.request.type") or ""
    ).lower()
    if kind not in _CALLS and (kind or "gen_ai.request.model" not in attributes):
        return None
    tokens = [_first(attributes, *names) for names in _TOKENS]
    model = _first(
        attributes, "gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "embedding.model_name"
    )
    if kind.startswith("embedding"):
        tokens[3] = 0
    return call(model, tokens, attributes.get("llm.cost.total"))


def _said(attributes: JsonObject, side: str) -> str | None:
    """The last message of the "input" or the "output", or else its whole value."""
    prefixes = ("gen_ai.prompt" if side == "input" else "gen_ai.completion", f"llm.{side}_messages")
    matches = filter(None, map(_MESSAGE.fullmatch, attributes))
    if numbered := {int(match[2]): attributes[match[0]] for match in matches if match[1] in prefixes}:
        return text_of(numbered[max(numbered)])
    messages = attributes.get(f"gen_ai.{side}.messages")
    with suppress(ValueError, LookupError, TypeError):
        last = (json.loads(messages) if isinstance(messages, str) else messages or [])[-1]
        return "".join(part["content"] for part in last["parts"] if part["type"] == "text") or text_of(last)
    return text_of(attributes.get(f"{side}.value", messages))


def _evaluations(events: Iterable[JsonObject]) -> dict[str, Score]:
    scores = {}
    for event in events:
        attributes = _attributes(event.get("attributes"))
        if _EVALUATION in (event.get("name"), event.get("eventName"), attributes.get("event.name")):
            label, number, reason = (
                attributes.get(f"gen_ai.evaluation.{part}")
                for part in ("score.label", "score.value", "explanation")
            )
            scores[attributes["gen_ai.evaluation.name"]] = _score(label, number, None, reason)
    return scores


def _score(label: Any, number: Any, kind: Any, reason: Any) -> Score:
    is_plain = str(label).lower() in ("pass", "fail", "correct", "incorrect")
    value = label if is_plain or number is None else number
    return Score(value, _GIVEN_BY.get(kind, "grader"), reason, label=label, number=number)


def _span(record: JsonObject) -> Span:
    attributes, status = _attributes(record.get("attributes")), record.get("status") or {}
    start, end = (int(record.get(f"{edge}TimeUnixNano") or 0) / 1e9 for edge in ("start", "end"))
    has_failed = status.get("code") in (2, "STATUS_CODE_ERROR")
    cause = status.get("message") or attributes.get("error.type") or "error"
    span = Span(
        trace=record["traceId"],
        id=record["spanId"],
        parent=record.get("parentSpanId"),
        name=record.get("name") or "span",
        start=start,
        seconds=end - start if 0 < start <= end else None,
        input=_said(attributes, "input"),
        output=_said(attributes, "output"),
        error=f"failed: {cause}" if has_failed else None,
        call=_call(attributes),
        is_evaluator=attributes.get("openinference.span.kind") == "EVALUATOR",
        scores=_evaluations(record.get("events") or ()),
    )
    feedback: dict[tuple[str, str], JsonObject] = defaultdict(dict)
    for match in filter(None, map(_FEEDBACK.fullmatch, attributes)):
        feedback[match[1], match[2]][match[3]] = attributes[match[0]]
    for (is_whole, _), annotation in feedback.items():
        parts = (annotation.get(name) for name in ("label", "score", "annotator_kind", "explanation"))
        (span.trace_scores if is_whole else span.scores)[annotation["name"]] = _score(*parts)
    return span


def spans(document: JsonObject) -> Iterator[Span]:
    for resource in document.get("resourceSpans") or document.get("batches") or ():
        for scope in resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans") or ():
            yield from map(_span, scope.get("spans") or ())
    for resource in document.get("resourceLogs") or ():
        for record in chain.from_iterable(scope.get("logRecords") or () for scope in resource["scopeLogs"]):
            if record.get("spanId") and (scores := _evaluations([record])):
                yield Span(record["traceId"], record["spanId"], scores=scores)
