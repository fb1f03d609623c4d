"""The results that `promptfoo eval --output results.json` writes."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from statistics import fmean

from harnesslab.data.values import digest
from harnesslab.files.logs.entries import Entry, JsonObject, Score, text_of

_JUDGES = ("rubric", "model-graded", "factuality", "g-eval", "relevance", "context-", "select-best", "goal-")
_PROVIDER_FAILED = 2


def _assertion(result: JsonObject) -> JsonObject:
    return dict((result.get("metadata") or {}).get("assertionSet") or result.get("assertion") or {})


def _all_of(results: list[JsonObject]) -> Score:
    every = [part for result in results for part in (result, *(result.get("componentResults") or ()))]
    kinds = (_assertion(result).get("type", "") for result in every)
    by = "judge" if any(word in kind for kind in kinds for word in _JUDGES) else "grader"
    if any((result.get("metadata") or {}).get("graderError") for result in every):
        return Score(None, by)
    failed = [result for result in results if not result["pass"]]
    number = fmean(result.get("score") or 0 for result in results)
    passes_whatever_its_score = any(_assertion(result).get("weight") == 0 for result in results)
    reason = failed[0].get("reason") if failed else None
    return Score(number if passes_whatever_its_score else not failed, by, reason, number=number)


def _scores(result: JsonObject) -> dict[str, Score]:
    """One for each metric or kind of assertion. A test with no assertion passes, and has no score."""
    named: dict[str, list[JsonObject]] = defaultdict(list)
    flat = iter((result.get("gradingResult") or {}).get("componentResults") or ())
    for component in flat:
        if assertion := _assertion(component):
            named[assertion.get("metric") or assertion["type"]].append(component)
        # A set's parts are listed again after it.
        list(islice(flat, len(component.get("componentResults") or ())))
    scores = {name: _all_of(components) for name, components in named.items()}
    if named and (whole := _all_of(list(chain(*named.values())))).value is not None:
        scores["success"] = whole._replace(value=result["success"], number=result.get("score"))
    return scores


def _variables(result: JsonObject) -> JsonObject:
    given = (result.get("testCase") or {}).get("vars") or {}
    return {name: value for name, value in given.items() if not name.startswith("__")}


def _identity(result: JsonObject) -> str:
    """A test's index would not do: each repeat has a new one."""
    return digest([sorted(_variables(result).items()), (result.get("testCase") or {}).get("description")])[
        :16
    ]


def entries(log: JsonObject) -> Iterator[Entry]:
    run = log["results"] if isinstance(log["results"], dict) else log
    results = sorted(run["results"], key=lambda result: (result["promptIdx"], result["testIdx"]))
    providers = {
        result["promptIdx"]: result["provider"].get("label") or result["provider"]["id"] for result in results
    }
    columns = Counter(providers.values())
    names: dict[int, str] = {}
    for column, provider in providers.items():
        number = sum(providers[earlier] == provider for earlier in names) + 1
        names[column] = f"{provider}, prompt {number}" if columns[provider] > 1 else provider
    scored = [_scores(result) for result in results]
    tests: dict[str, dict[str, None]] = defaultdict(dict)
    for result in results:
        tests[_identity(result)][str((result.get("testCase") or {}).get("assert"))] = None
    seen: Counter[tuple[int, str]] = Counter()
    for result, scores in zip(results, scored, strict=True):
        test, response = result.get("testCase") or {}, result.get("response") or {}
        case = _identity(result)
        if len(tests[case]) > 1:
            case += f"-{digest(test.get('assert'))[:6]}"
        seen[result["promptIdx"], case] += 1
        usage = {} if response.get("cached") else response.get("tokenUsage") or {}
        equals = [assertion for assertion in test.get("assert") or () if assertion.get("type") == "equals"]
        has_failed = result.get("failureReason") == _PROVIDER_FAILED or response.get("error")
        cells = {
            "variant": names[result["promptIdx"]] if len(names) > 1 else None,
            "case": case,
            "repeat": seen[result["promptIdx"], case],
            "input": text_of(_variables(result)),
            "output": text_of(response.get("output")),
            "expected": text_of(equals[0].get("value")) if equals else None,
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
