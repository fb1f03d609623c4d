"""The answers for seeded tables, against those stored in pinned.json.

Values must be equal, and limits equal within the noise of the draws. After a deliberate change of
method, `python tests/stats/test_pinned.py SCENARIO...` stores those scenarios' answers again.
"""

import json
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harnesslab as hl

PINNED = Path(__file__).with_name("pinned.json")
PINNED_DRAWS, TESTED_DRAWS = 19_999, 1999
NOISE = 0.12
"""How far a limit may move, as a share of its interval's width."""

OUTCOMES = ("correct", "silent_wrong", "escalated")
QUANTITIES = (*OUTCOMES, "calls", "cost")
RATES = ("accuracy", "recall", "false_alarm", "pass_rate", "retry_accuracy", "blind_accuracy")
SCENARIOS = {}


def step_rows(step, seed, *, cases=120, repeats=1, accuracy=0.8, retries=1, prefix="c", blind=False):
    """A step with a check of 70% recall. Every tenth case is hard, and every third is long and costs more."""
    rng, rows = np.random.default_rng(seed), []
    for case, repeat in np.ndindex(cases, repeats):
        chance, is_long = accuracy / 4 if case % 10 == 0 else accuracy, case % 3 == 0
        episode = {"step": step, "case": f"{prefix}{case:04}", "repeat": repeat + 1}
        episode |= {"tags": "long" if is_long else "short", "max_attempts": retries + 1, "probe": False}
        for attempt in range(1, retries + 2):
            is_right = rng.random() < chance - 0.2 * is_long
            is_accepted = rng.random() > (0.05 if is_right else 0.7)
            row = episode | {"attempt": attempt, "correct": is_right, "check_passed": is_accepted}
            row["output"] = "right" if is_right else f"wrong {rng.integers(2)}"
            row["cost"] = round(rng.gamma(4, 0.002 if is_long else 0.001), 6)
            row["arm"] = "feedback" if attempt > 1 else None
            rows.append(row)
            if blind and attempt == 2:
                is_right = rng.random() < chance / 2
                rows.append(
                    row | {"arm": "blind", "probe": True, "correct": is_right, "check_passed": is_right}
                )
            if is_accepted:
                break
    return pd.DataFrame(rows).astype({"correct": "boolean", "check_passed": "boolean"})


def pipeline_rows(seed=0, *, separate=False, accuracies=(0.9, 0.8, 0.95), **options):
    steps = [
        step_rows(step, [seed, n], accuracy=accuracy, **({"prefix": step} if separate else {}), **options)
        for n, (step, accuracy) in enumerate(zip("abc", accuracies, strict=False))
    ]
    return pd.concat(steps, ignore_index=True).assign(mode="isolated")


def with_errors(rows):
    """Some episodes end in a failed call, and some other attempts have no grade."""
    rng, rows = np.random.default_rng(7), rows.copy()
    is_last = ~rows.duplicated(["step", "case", "repeat"], keep="last")
    has_failed = is_last & (rng.random(len(rows)) < 0.04)
    rows.loc[has_failed, ["correct", "check_passed"]] = pd.NA
    rows.loc[rng.random(len(rows)) < 0.03, "correct"] = pd.NA
    return rows.assign(error=np.where(has_failed, "timeout", None))


def with_weights(rows):
    return rows.assign(weight=1 + rows["case"].str[1:].astype(int) % 4)


def as_whole_runs(rows):
    """No step runs after one that escalated or failed."""
    is_last = ~rows.duplicated(["step", "case", "repeat"], keep="last")
    stops = (is_last & ~rows["check_passed"].fillna(False)).astype(int)
    earlier_stops = stops.groupby([rows["case"], rows["repeat"]]).cumsum() - stops
    return rows[earlier_stops == 0].assign(mode="end_to_end")


def labelled_rows(labels):
    """A log of 600 cases in four strata, of which only the first cases have a label."""
    rows = step_rows("a", 3, cases=600, retries=0)
    rows["judged"] = rows["correct"] ^ (np.random.default_rng(4).random(len(rows)) < 0.1)
    rows["stratum"] = rows["check_passed"].astype(str) + rows["judged"].astype(str)
    is_labelled = pd.Series(rows.index < labels)
    rows["weight"] = is_labelled / is_labelled.groupby(rows["stratum"]).transform("mean")
    rows["truth_from"] = np.where(is_labelled, "label", None)
    return rows.assign(correct=rows["correct"].where(is_labelled))


TABLES = {
    "one step": lambda: step_rows("a", 1),
    "no check": lambda: pipeline_rows(retries=0).drop(columns=["check_passed", "cost"]),
    "no retry": lambda: pipeline_rows(retries=0),
    "no failures": lambda: pipeline_rows(cases=30, retries=0).assign(correct=True, check_passed=True),
    "shared": pipeline_rows,
    "separate": lambda: pipeline_rows(separate=True),
    "repeats": lambda: pipeline_rows(cases=60, repeats=3, retries=2),
    "many cases": lambda: pipeline_rows(cases=800, accuracies=(0.9, 0.8)),
    "errors": lambda: with_errors(pipeline_rows()),
    "errors, separate": lambda: with_errors(pipeline_rows(separate=True, cases=60, repeats=2)),
    "only accepted graded": lambda: step_rows("a", 1).pipe(
        lambda rows: rows.assign(correct=rows["correct"].where(rows["check_passed"]))
    ),
    "continues": lambda: pipeline_rows().pipe(
        lambda rows: rows.assign(on_fail=np.where(rows["step"] == "b", "continue", "escalate"))
    ),
    "weights": lambda: with_weights(pipeline_rows()),
    "strata": lambda: labelled_rows(200),
    "small strata": lambda: labelled_rows(50),
    "stopped": lambda: pipeline_rows().assign(sequential=True),
    "stopped, separate": lambda: pipeline_rows(separate=True).pipe(
        lambda rows: rows.assign(sequential=rows["step"] == "a")
    ),
    "whole runs": lambda: as_whole_runs(pipeline_rows(1)),
    "whole runs, errors": lambda: as_whole_runs(with_errors(pipeline_rows(1))),
    "whole runs, one result": lambda: as_whole_runs(pipeline_rows(1)).pipe(
        lambda rows: rows.assign(result=rows["step"] == "c")
    ),
    "whole runs, repeats": lambda: as_whole_runs(pipeline_rows(1, cases=60, repeats=3)),
    "whole runs, other cases": lambda: as_whole_runs(
        pipeline_rows(1, prefix="d", accuracies=(0.9, 0.4, 0.9))
    ),
    "blind retries": lambda: step_rows("a", 2, cases=200, repeats=2, retries=2, blind=True),
    "five repeats": lambda: pipeline_rows(2, cases=40, repeats=5, accuracies=(0.9, 0.8)),
    "better": lambda: pipeline_rows(5, accuracies=(0.99, 0.99, 0.99)),
    "better, separate": lambda: pipeline_rows(5, separate=True, accuracies=(0.99, 0.99, 0.99)),
    "better, other cases": lambda: pipeline_rows(5, prefix="d", accuracies=(0.99, 0.99, 0.99)),
    "better, weights": lambda: with_weights(pipeline_rows(5, accuracies=(0.99, 0.99, 0.99))),
    "better, repeats": lambda: pipeline_rows(5, cases=60, repeats=3, accuracies=(0.99, 0.99, 0.99)),
}
ASSUMED = hl.Assumed(0.9, recall=0.6, false_alarm=0.03, retries=1, cost=0.002, name="assumed")


@cache
def attempts(table):
    return hl.read_attempts(TABLES[table]())


def scenario(*variations):
    """Register `answers(compose, *arguments)`, once for each variation of its arguments."""

    def register(answers):
        for variation in variations:
            arguments = variation if isinstance(variation, tuple) else (variation,)
            name = f"{answers.__name__}: {' / '.join(arguments)}"
            SCENARIOS[name] = lambda compose, arguments=arguments: answers(compose, *arguments)
        return answers

    return register


def attributes(result, names):
    return {name: getattr(result, name) for name in names}


def composed(compose, table):
    match table:
        case "assumed":
            return compose([ASSUMED, hl.Assumed(0.8, recall=0.7, retries=1, cost=0.004, name="b")])
        case "partly assumed":
            return compose([ASSUMED, attempts("shared")])
        case "unrelated ids":
            return compose(attempts("shared"), shared_cases=False)
        case "mix":
            return compose(attempts("shared"), mix={"long": 0.1})
        case "mix, errors":
            return compose(attempts("errors"), mix={"long": 0.1})
        case "mix, whole runs":
            return compose(attempts("whole runs"), mix={"long": 0.1})
        case "level 80%":
            return compose(attempts("shared"), level=0.8)
    return compose(attempts(table))


@scenario(
    *(table for table in TABLES if not table.startswith("better")),
    *("assumed", "partly assumed", "unrelated ids", "mix", "mix, errors", "mix, whole runs", "level 80%"),
)
def outcomes(compose, table):
    task = composed(compose, table)
    step = task["b" if len(task.steps) > 1 else "a"]
    answers = attributes(task, (*QUANTITIES, "cases", "errors"))
    answers["correct_bounds"] = dict(enumerate(task.correct_bounds or ()))
    return answers | {"step": attributes(step, RATES + OUTCOMES)}


@scenario("strata", "small strata")
def judge(compose, table):
    return attributes(composed(compose, table).judges["a"], ("agrees", "passes_wrong", "fails_right"))


@scenario("shared", "separate", "errors", "weights", "stopped", "whole runs")
def tags(compose, table):
    by_tag = composed(compose, table).by_tag
    return {tag: attributes(by_tag[tag], ("cases", *OUTCOMES)) for tag in ("long", "short")}


@scenario("many cases")
def weak_tags(compose, table):
    return {"weak": composed(compose, table).by_tag.weak}


@scenario("shared", "repeats", "errors", "stopped")
def correlation(compose, table):
    result = composed(compose, table).correlation
    pairs = {
        pair.first + pair.second: attributes(pair, ("both", "expected", "correlation", "p"))
        for pair in result.pairs
    }
    return pairs | {"effect": result.effect, "dependent": len(result.dependent)}


@scenario("blind retries", "repeats", "errors", "stopped")
def diagnosis(compose, table):
    task = composed(compose, table)
    result, summary = task["a"].diagnosis, task.to_dict()["steps"][0]["diagnosis"]
    return attributes(result, ("verdict", "retry_verdict")) | {
        "hard_cases": len(result.hard_cases),
        "hard_inputs_p": summary["hard_inputs_p"],
        "retry_minus_first": summary["retry_minus_first"],
        "observed": dict(result.curve.observed),
        "independent": result.curve.independent(4),
        "bracket": dict(enumerate(result.curve.bracket(5))),
    }


@scenario("five repeats", "errors, separate", "whole runs, repeats")
def repeats(compose, table):
    task = composed(compose, table)
    result = task.repeats or task["b"]
    cases = task.repeats or task["b"].repeats
    counts = {name: len(getattr(cases, name)) for name in ("always_right", "flaky", "always_wrong")}
    return counts | {"pass^k": dict(result.pass_hat_k), "pass@k": dict(result.pass_at_k)}


CHANGES = {
    "accuracy": {"accuracy": 0.95},
    "lower accuracy": {"accuracy": 0.5},
    "recall": {"recall": 0.95},
    "lower recall": {"recall": 0.3},
    "false_alarm": {"false_alarm": 0.2},
    "no false alarms": {"false_alarm": 0},
    "errors_removed": {"errors_removed": 0.5},
    "misses_caught": {"misses_caught": 0.5},
    "no retries": {"retries": 0},
    "more retries": {"retries": 3},
    "retry_accuracy": {"retries": 3, "retry_accuracy": 0.6},
    "fallback": {"fallback": 0.9, "fallback_cost": 0.02},
    "several keywords": {"errors_removed": 0.3, "recall": 0.9, "false_alarm": 0.1},
}


def change_and_gain(task, changed):
    gain = attributes(hl.compare(task, changed), ("correct", "silent_wrong", "cost"))
    return attributes(changed, ("correct", "escalated", "calls")) | {"gain": gain}


@scenario(
    *(("shared", change) for change in CHANGES),
    *(
        (table, change)
        for table in ("separate", "repeats", "errors", "no retry", "assumed")
        for change in ("errors_removed", "misses_caught", "more retries")
    ),
    *(
        (table, "recall")
        for table in ("no check", "weights", "mix", "stopped", "partly assumed", "continues")
    ),
)
def what_if(compose, table, change):
    task = composed(compose, table)
    return change_and_gain(task, task.what_if("b", **CHANGES[change]))


@scenario("shared", "separate", "partly assumed")
def what_if_several_steps(compose, table):
    task = composed(compose, table)
    changed = task.what_if(task.steps[0].name, errors_removed=0.5).what_if("b", recall=0.9)
    return change_and_gain(task, changed.what_if("c", retries=0))


GOALS = {
    "correct": {},
    "silent_wrong": {"by": "silent_wrong"},
    "money": {"silent_cost": 40, "escalation_cost": 2},
    "money by calls": {"silent_cost": 5, "escalation_cost": 2, "call_cost": 0.1, "volume": 100},
}


@scenario(
    *(("shared", goal) for goal in GOALS),
    *((table, "correct") for table in ("separate", "errors", "no retry", "assumed")),
)
def ranking(compose, table, goal):
    result = composed(compose, table).rank_fixes(**GOALS[goal])
    return {
        "first": repr(result.first),
        "winner": repr(result.winner),
        "untried": [repr(fix) for fix in result.untried],
        "lead": result.lead,
        "gain": {f"{fix.step} {fix.kind}": fix.gain for fix in result},
    }


@scenario("shared", "separate", "assumed")
def break_even(compose, table):
    result = composed(compose, table).break_even("b")
    return {
        f"{outcome} at {recall}": result.at(recall, outcome)
        for outcome in OUTCOMES[:2]
        for recall in (0.85, 1)
    }


@scenario(
    ("shared", "better"),
    ("shared", "shared"),
    ("errors", "better"),
    ("stopped", "better"),
    ("repeats", "better, repeats"),
    ("weights", "better, weights"),
    ("separate", "better, separate"),
    ("shared", "better, other cases"),
    ("whole runs", "whole runs, errors"),
    ("assumed", "shared"),
)
def compare(compose, before, after):
    change = hl.compare(composed(compose, before), composed(compose, after))
    answers = attributes(change, (*QUANTITIES, "verdict"))
    answers |= {"fixed": len(change.fixed), "broken": len(change.broken), "step": change.steps["b"].correct}
    if "weights" not in before:  # A weighted p-value comes from draws.
        answers["p_value"] = change.p_value
    return answers


@scenario(("shared", "no retry", "better"))
def contest(compose, *tables):
    result = hl.compare({table: composed(compose, table) for table in tables})
    changes = {table: result[table].correct for table in tables[1:]}
    return attributes(result, ("best", "winner", "verdicts")) | changes


@scenario(
    ("shared", "whole runs"),
    ("errors", "whole runs, errors"),
    ("separate", "whole runs, one result"),
    ("shared", "whole runs, other cases"),
)
def validate(compose, steps, whole):
    result = hl.validate(composed(compose, steps), composed(compose, whole))
    answers = attributes(result.difference, QUANTITIES) | attributes(result, ("verdict", "parts_at"))
    return answers | {"b": result.frame.loc["b"].to_dict()}


@scenario("shared", "separate", "five repeats", "errors", "assumed", ("shared", "better"))
def policies(compose, *tables):
    frontier = hl.plan.cheapest({table: composed(compose, table) for table in tables}, target=0.4)
    policies = frontier.policies
    ends = {
        name: attributes(policy, QUANTITIES) | {"settings": repr(dict(policy.settings))}
        for name, policy in (("first", policies[0]), ("last", policies[-1]))
    }
    return ends | {
        **attributes(frontier, ("verdict", "ceiling", "ceiling_correct")),
        "correct": {n: policy.correct.value for n, policy in enumerate(policies)},
    }


def flattened(answer, path=""):
    """Each answer by its path. An estimate becomes a tuple of its value and limits."""
    if hasattr(answer, "low"):
        return {path: (answer.value, answer.low, answer.high)}
    if not isinstance(answer, dict):
        return {path: answer}
    if "low" in answer:
        return {path: (answer["value"], answer["low"], answer["high"])}
    parts = [flattened(inner, f"{path}.{key}".lstrip(".")) for key, inner in answer.items()]
    return {key: inner for part in parts for key, inner in part.items()}


def answers_of(name, draws, seed=0):
    return flattened(SCENARIOS[name](partial(hl.compose, draws=draws, seed=seed)))


def agrees(answer, pinned):
    if not (isinstance(answer, tuple) and isinstance(pinned, list)):
        return answer == pytest.approx(pinned, abs=1e-9)
    value, low, high = pinned
    return agrees(answer[0], value) and answer[1:] == pytest.approx(
        (low, high), abs=NOISE * (high - low) + 1e-6
    )


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_answers_are_the_pinned_ones(name):
    pinned, answers = json.loads(PINNED.read_text())[name], answers_of(name, TESTED_DRAWS)
    differences = [
        f"{path}: {answers.get(path, 'absent')}, but pinned {pinned.get(path, 'absent')}"
        for path in pinned | answers
        if not agrees(answers.get(path, "absent"), pinned.get(path, "absent"))
    ]
    assert not differences, "\n".join(differences)


def rounded(answer):
    if isinstance(answer, tuple):
        value, low, high = answer
        return [rounded(value), round(low, 6), round(high, 6)]
    return round(answer, 11) if isinstance(answer, float) else answer


def pin(names):
    """Store the present answers of those scenarios, a line for each."""
    pinned = json.loads(PINNED.read_text())
    for name in names:
        pinned[name] = {path: rounded(answer) for path, answer in answers_of(name, PINNED_DRAWS, 1).items()}
    lines = [f"{json.dumps(name)}: {json.dumps(pinned[name])}" for name in SCENARIOS if name in pinned]
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    pin(sys.argv[1:] or SCENARIOS)
