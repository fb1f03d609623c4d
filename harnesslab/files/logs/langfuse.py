"""Langfuse's traces, observations and scores: downloaded, exported in a batch, or from its API."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from harnesslab.errors import InputError
from harnesslab.files.logs.entries import JsonObject, Score, call, text_of
from harnesslab.files.logs.traces import Span

_GIVEN_BY = {"ANNOTATION": "label", "EVAL": "judge"}
_COSTS = ("totalCost", "calculatedTotalCost")
_NO_SCORES = {"input", "output", "metadata", "tags", "traceTags", "observations", "scores"}
_NO_SCORES |= {"toolCalls", "toolCallNames"}


def _in_camel_case(record: JsonObject) -> JsonObject:
    """A blob export has the API's fields in snake case."""
    if "project_id" not in record:
        return record
    return {re.sub("_(.)", lambda match: match[1].upper(), name): value for name, value in record.items()}


def is_record(record: JsonObject) -> bool:
    record = _in_camel_case(record)
    if isinstance(rows := record.get("data"), list) and "meta" in record:
        return bool(rows) and isinstance(rows[0], dict) and is_record(rows[0])
    shapes = [{"trace", "observations"}, {"id", "timestamp", "sessionId", "release"}]
    shapes += [{"id", "traceId", "type", "startTime"}, {"id", "name", "source", "dataType"}]
    shapes += [{"traceId", "name", "source", "dataType"}]
    if isinstance(rows := record.get("observations"), list) and rows and "scores" in record:
        shapes += [{"observations"}] if isinstance(rows[0], dict) and is_record(rows[0]) else []
    return any(shape <= record.keys() for shape in shapes)


def _text(value: Any) -> str | None:
    """An export holds inputs and outputs as JSON text, at times twice over."""
    with suppress(ValueError, RecursionError):
        if isinstance(value, str) and value.startswith('"'):
            value = json.loads(value)
    is_message = isinstance(value, dict) and value.get("role") == "assistant" and value.get("content")
    return text_of(value["content"] if is_message else value)


def _time(text: str | None) -> float:
    moment = datetime.fromisoformat(text) if text else datetime.fromtimestamp(0, UTC)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _subject(score: JsonObject, trace: str | None) -> tuple[str | None, str | None]:
    """The trace and the observation that were scored. A score of a session or an experiment has neither."""
    match score.get("subject"):
        case {"kind": "trace", "id": id}:
            return id, None
        case {"kind": "observation", "id": id}:
            return score["subject"].get("traceId") or trace, id
        case None if not trace and "traceId" not in score:
            raise InputError("its scores do not say what was scored. Fetch them with fields=subject")
    return trace or score.get("traceId"), score.get("observationId")


def _scored(scores: Iterable[Any], holder: str | None = None) -> Iterator[Span]:
    """The API's list of traces has only the scores' ids."""
    for record in (score for score in scores if isinstance(score, dict)):
        is_text = record.get("dataType") in ("CATEGORICAL", "TEXT") and "stringValue" in record
        value = record["stringValue"] if is_text else record.get("value")
        score = Score(
            value,
            _GIVEN_BY.get(record.get("source", ""), "grader"),
            record.get("comment"),
            _time(record.get("timestamp")),
        )
        trace, observation = _subject(record, holder)
        if observation:
            yield Span(trace or "", observation, scores={record["name"]: score})
        elif trace:
            yield Span(trace, f"trace {trace}", trace_scores={record["name"]: score})


def _columns(record: JsonObject) -> dict[str, Score]:
    """A batch export has a list of values under each score's name."""
    lists = {k: cell for k, cell in record.items() if k not in _NO_SCORES and isinstance(cell, list) and cell}
    return {
        name: Score(values[0] if len(set(values)) == 1 else values)
        for name, values in lists.items()
        if all(isinstance(value, str | int | float) for value in values)
    }


def _observation(record: JsonObject) -> Span:
    start, end = _time(record["startTime"]), _time(record.get("endTime"))
    span = Span(
        trace=record["traceId"],
        id=record["id"],
        parent=record.get("parentObservationId") or f"trace {record['traceId']}",
        name=record.get("name") or record["type"],
        start=start,
        seconds=end - start if end >= start else None,
        input=_text(record.get("input")),
        output=_text(record.get("output")),
        error=f"failed: {record.get('statusMessage') or 'error'}" if record.get("level") == "ERROR" else None,
        is_evaluator=record["type"] == "EVALUATOR",
        scores=_columns(record),
        tags=", ".join(record.get("tags") or record.get("traceTags") or ()),
    )
    if record["type"] not in ("GENERATION", "EMBEDDING"):
        return span
    usage = {name: int(count or 0) for name, count in (record.get("usageDetails") or {}).items()}
    tokens = [
        sum(n for name, n in usage.items() if side in name) if usage else None for side in ("input", "output")
    ]
    cached, kept = (
        sum(n for name, n in usage.items() if "input" in name and any(word in name for word in words))
        for words in (("cached", "cache_read"), ("cache_creation", "cache_write"))
    )
    costs = [(record.get("costDetails") or {}).get("total"), *map(record.get, _COSTS)]
    cost = next((float(total) for total in costs if total and float(total)), None)  # Unknown is written as 0.
    model = record.get("model") or record.get("providedModelName")
    return replace(span, call=call(model, [tokens[0], cached, kept, tokens[1]], cost))


def _trace(trace: JsonObject, observations: Iterable[Any]) -> Iterator[Span]:
    parts = [
        _observation({"traceId": trace["id"]} | observation)
        for observation in observations
        if isinstance(observation, dict)
    ]
    root = f"trace {trace['id']}"
    yield Span(
        trace=trace["id"],
        id=root,
        name=trace.get("name") or "trace",
        start=_time(trace.get("timestamp")),
        seconds=trace.get("latency"),
        input=_text(trace.get("input")),
        output=_text(trace.get("output")),
        scores=_columns(trace),
        tags=", ".join(trace.get("tags") or ()),
        total_cost=float(trace.get("totalCost") or 0) or None,
    )
    yield from parts
    yield from _scored(trace.get("scores") or (), trace["id"])


def spans(record: JsonObject) -> Iterator[Span]:
    record = _in_camel_case(record)
    if "meta" in record and "data" in record:
        yield from (span for row in record["data"] for span in spans(row))
    elif "trace" in record:
        yield from _trace(record["trace"], record["observations"])
    elif "dataType" in record:
        yield from _scored([record])
    elif "id" not in record:
        yield from map(_observation, record["observations"])
        yield from _scored(record["scores"])
    elif "startTime" in record:
        yield _observation(record)
    else:
        yield from _trace(record, record.get("observations") or ())
