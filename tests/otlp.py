"""Builders of small OpenTelemetry logs."""

import json
from pathlib import Path


def write(name, *records):
    Path(name).write_text("\n".join(map(json.dumps, records)), encoding="utf-8")
    return name


def span(trace, id, parent="", name="task", start=None, status=1, **values):
    kinds = {int: "intValue", float: "doubleValue", str: "stringValue"}
    pairs = [{"key": k.replace("__", "."), "value": {kinds[type(v)]: v}} for k, v in values.items()]
    ids = {"traceId": trace, "spanId": str(id), "parentSpanId": str(parent), "name": name}
    return ids | {
        "startTimeUnixNano": str((start or id) * 10**9),
        "status": {"code": status},
        "attributes": pairs,
    }


def chat(trace, id, parent, **more):
    usage = (
        {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 100} if "status" not in more else {}
    )
    asked = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o-mini"}
    return span(trace, id, parent, "chat", **asked, **usage, **more)


def evaluated(one, **labels):
    events = [
        span(
            "",
            1,
            name="gen_ai.evaluation.result",
            gen_ai__evaluation__name=name,
            gen_ai__evaluation__score__label=label,
        )
        for name, label in labels.items()
    ]
    return one | {"events": events}


def otlp(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}
