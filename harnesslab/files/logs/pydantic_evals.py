"""A report of pydantic-evals, as its `EvaluationReportAdapter` writes it."""

from collections import Counter
from collections.abc import Iterator

from harnesslab.files.logs.entries import Entry, JsonObject, Score, text_of

_JUDGES = ("LLMJudge", "GEval")
_METRICS = {
    "calls": "requests",
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cost": "cost",
}


def entries(report: JsonObject) -> Iterator[Entry]:
    seen: Counter[str] = Counter()
    for result in [*report["cases"], *(report.get("failures") or ())]:
        case = result.get("source_case_name") or result["name"]
        seen[case] += 1
        cells = {ours: (result.get("metrics") or {}).get(theirs) for ours, theirs in _METRICS.items()} | {
            "case": case,
            "repeat": seen[case],
            "input": text_of(result["inputs"]),
            "output": text_of(result.get("output")),
            "expected": text_of(result.get("expected_output")),
            "error": result.get("error_message"),
            "seconds": result.get("task_duration"),
        }
        scores = {}
        for kind in ("assertions", "scores", "labels"):
            for name, score in (result.get(kind) or {}).items():
                by = "judge" if any(judge in str(score.get("source")) for judge in _JUDGES) else "grader"
                scores[name] = Score(score["value"], by, score.get("reason"))
        yield Entry(cells, scores)
