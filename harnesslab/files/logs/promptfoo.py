"""The results that `promptfoo eval --output results.json` writes."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from harnesslab.files.logs.entries import Entry, Record, Score, text_of
from harnesslab.values import digest

_JUDGES = ("rubric", "model-graded", "factuality", "g-eval", "relevance", "context-", "select-best")
_PROVIDER_FAILED = 2


def _all_of(results: list[Record]) -> Score:
    kinds = (one["assertion"].get("type", "") for one in results)
    by = "judge" if any(word in kind for kind in kinds for word in _JUDGES) else "grader"
    failed = [one for one in results if not one["pass"]]
    if any((one.get("metadata") or {}).get("graderError") for one in failed):
        return Score(None, by)
    return Score(not failed, by, failed[0].get("reason") if failed else None)


def _scores(result: Record) -> dict[str, Score]:
    """One for each metric or kind of assertion. A test with no assertion passes, and has no score."""
    named: dict[str, list[Record]] = defaultdict(list)
    parts = [
        one
        for one in (result.get("gradingResult") or {}).get("componentResults") or ()
        if one.get("assertion")
    ]
    for one in parts:
        named[one["assertion"].get("metric") or one["assertion"]["type"]].append(one)
    scores = {name: _all_of(own) for name, own in named.items()}
    if parts and (whole := _all_of(parts)).value is not None:
        scores["success"] = whole._replace(value=result["success"])
    return scores


def entries(log: Record) -> Iterator[Entry]:
    run = log["results"] if isinstance(log["results"], dict) else log
    results = sorted(run["results"], key=lambda one: (one["promptIdx"], one["testIdx"]))
    providers = {one["promptIdx"]: one["provider"].get("label") or one["provider"]["id"] for one in results}
    columns = Counter(providers.values())
    names: dict[int, str] = {}
    for column, provider in providers.items():
        number = sum(providers[one] == provider for one in names) + 1
        names[column] = f"{provider}, prompt {number}" if columns[provider] > 1 else provider
    scored = [_scores(result) for result in results]
    if len({name for scores in scored for name in scores}) == 2:  # With one kind, `success` says the same.
        scored = [{k: one for k, one in scores.items() if k != "success"} for scores in scored]
    seen: Counter[tuple[int, str]] = Counter()
    for result, scores in zip(results, scored, strict=True):
        test, response = result.get("testCase") or {}, result.get("response") or {}
        given = {name: one for name, one in (test.get("vars") or {}).items() if not name.startswith("__")}
        case = digest([sorted(given.items()), test.get("description")])[:16]  # A repeat has a new index.
        seen[result["promptIdx"], case] += 1
        usage = {} if response.get("cached") else response.get("tokenUsage") or {}
        expected = [one.get("value") for one in test.get("assert") or () if one.get("type") == "equals"]
        has_failed = result.get("failureReason") == _PROVIDER_FAILED or response.get("error")
        cells = {
            "variant": names[result["promptIdx"]] if len(names) > 1 else None,
            "case": case,
            "repeat": seen[result["promptIdx"], case],
            "input": text_of(given),
            "output": text_of(response.get("output")),
            "expected": text_of(expected[0]) if expected else None,
            "error": str(result.get("error") or "the provider failed") if has_failed else None,
            "calls": usage.get("numRequests") or None,
            "input_tokens": usage.get("prompt"),
            "output_tokens": usage.get("completion"),
            "cost": (response.get("cost") or None) if usage else None,  # An unknown price is written as 0.
            "seconds": result["latencyMs"] / 1000 if usage and result.get("latencyMs") else None,
            "model": result["provider"]["id"],
            "replied_at": run.get("timestamp"),
        }
        yield Entry(cells, scores)
