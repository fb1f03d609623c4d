"""Writes traces.json: the recorded whole runs, in the form that an OpenTelemetry exporter gives them."""

import json
from pathlib import Path
from typing import Any

import harnesslab as hl
from harnesslab import lab

HERE = Path(__file__).parent
RECORDED = 1_798_848_000
"""A time on the day of the recording. The spans' times show only their order."""


def attributes(values: dict[str, Any]) -> list[dict[str, Any]]:
    kinds = {int: "intValue", str: "stringValue"}
    return [{"key": key, "value": {kinds[type(one)]: str(one)}} for key, one in values.items()]


def span(task: int, number: int, parent: int, name: str, values: dict[str, Any]) -> dict[str, Any]:
    ids = {
        "traceId": f"{task:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" * bool(parent),
    }
    start = f"{RECORDED + number}000000000"
    return ids | {"name": name, "startTimeUnixNano": start, "attributes": attributes(values)}


def scores(**given: bool | None) -> dict[str, Any]:
    found: dict[str, Any] = {}
    known = {name: value for name, value in given.items() if value is not None}
    for n, (name, value) in enumerate(known.items()):
        found |= {f"evaluations.{n}.evaluation.name": name, f"evaluations.{n}.evaluation.score": int(value)}
    return found


def export() -> str:
    cases = hl.read_golden(HERE / "holdout.jsonl")
    pipeline, model = (
        lab.load(str(HERE / "../../notebooks/pipelines/invoices.py")),
        hl.testing.Replay(HERE / "recording.jsonl"),
    )
    rows = hl.measure(pipeline, cases, model=model, end_to_end=True, progress=False).frame
    lines = []
    for task, case in enumerate(cases, start=1):
        spans = [span(task, 1, 0, "invoice", {"input.value": json.dumps(case.inputs)})]
        for row in rows[rows["case"] == case.id].fillna({"output": ""}).to_dict("records"):
            step = len(spans) + 1
            given = scores(passed=row["check_passed"], correct=row["correct"])
            spans.append(span(task, step, 1, row["step"], {"output.value": row["output"], **given}))
            called = {"openinference.span.kind": "LLM", "llm.model_name": row["model"]}
            spans += [span(task, step + n + 1, step, "chat", called) for n in range(int(row["calls"]))]
        lines.append(
            json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}, separators=(",", ":"))
        )
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    (HERE / "traces.json").write_text(export(), encoding="utf-8")
