"""What a task's numbers say, in words. Every view takes its sentences from here."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from harnesslab.analysis.cases.correlation import Pair
from harnesslab.analysis.cases.tags import Slices
from harnesslab.analysis.compare.gate import Bar, Status
from harnesslab.analysis.steps.repeats import Repeats
from harnesslab.analysis.steps.step import StepResult
from harnesslab.analysis.task import Task
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate
from harnesslab.views.advice import advice
from harnesslab.views.numbers import bill, dollars, full, listed, number, percent, plural, tallied

OUTCOMES = {"correct": "correct", "silent_wrong": "silently wrong", "escalated": "sent to a person"}
QUANTITIES = OUTCOMES | {"calls": "model calls"}
MARKS = {"met": "✓", "missed": "✗", "undecided": "?"}
_REJECTERS = {
    "check": "the check",
    "schema": "the schema",
    "exception": "an exception",
    "budget": "the budget",
    "vote": "a split vote",
}


def _unknown(step: StepResult) -> str:
    if isinstance(step.data, Episodes) and step.data.attempts["error"].isna().all():
        return f"{step.name}: {step.errors:,} of {step.episodes:,} lack a grade or a verdict."
    graded = f"{step.episodes - step.errors:,} of {step.episodes:,} graded"
    return f"{step.name}: {graded}; {plural(step.errors, 'error')} with no verdict."


def _crashed(step: StepResult) -> str:
    raised = listed((f"{name} in {plural(count, 'attempt')}" for name, count in step.crashes.items()), 3)
    caught = step.check_recall.count if step.check_recall else 0
    return (
        f"“{step.name}” crashed: {raised}. A crash counts as wrong and rejected. Apart from crashes, a check "
        f"caught {plural(caught or 0, 'wrong first attempt')}."
    )


def gaps(task: Task) -> list[str]:
    """What is missing from the data. This belongs beside the headline."""
    found = [_unknown(step) for step in task.steps if step.errors]
    if found and not any(step.accuracy for step in task.steps):
        failed = sum(int(step.attempts["error"].notna().sum()) for step in task.measured.values())
        found = ["No output is graded, so it is not known how many are right."]
        found += [f"{plural(failed, 'attempt')} ended in an error."] * bool(failed)
    elif found:
        found.append("The ranges allow for each of these to be a failure, or a success.")
    found += [_crashed(step) for step in task.steps if step.crashes]
    if task.attempts and task.attempts.partial:
        found.append("Partial run: it stopped at its spending limit.")
    return found


def named_gaps(tasks: Mapping[str, Task]) -> list[str]:
    return [f"{name}: {' '.join(found)}" for name, task in tasks.items() if (found := gaps(task))]


def beside(tasks: Mapping[str, Task]) -> list[str]:
    """One line for each quantity, with every task's value."""
    return [
        f"  {label}: " + ", ".join(f"{side} {full(getattr(task, name))}" for side, task in tasks.items())
        for name, label in QUANTITIES.items()
    ]


def basis(task: Task) -> str:
    if not task.cases:
        return "Exact arithmetic on assumed rates."
    how = (
        "Counted over whole runs of"
        if task.runs
        else "Predicted from"
        if len(task.steps) > 1 or task.base
        else "Measured on"
    )
    mixed = ", weighted to production's mix" * bool(task.mix)
    stopped = " that allow for stopping early" * task.chain.is_sequential
    level = f"{task.correct.level * 100:g}%"
    return f"{how} {plural(task.cases, 'case')}{mixed}. Ranges are {level} intervals{stopped}."


def tally(estimate: Estimate, volume: int) -> str:
    """How many of `volume` tasks, as a phrase."""
    low, value, high = tallied(estimate, volume)
    if value is None and estimate.high:
        return f"between {low} and {high}"
    return "none" if not estimate.high else f"about {value}" if estimate.value else f"at most {high}"


def spending(task: Task, volume: int) -> str:
    calls = task.calls
    uncounted = task.attempts is not None and task.attempts.frame["calls"].isna().any()
    if not calls.high:
        return "No model calls were metered."
    text = f"{'Attempts' if uncounted else 'Model calls'} a task: {full(calls)}."
    if task.cost is None or task.cost.value is None:
        known = (
            f" The calls with a known price cost {dollars(task.known_cost)} in this test."
            if task.known_cost
            else ""
        )
        return f"{text} The cost is not known.{known}"
    low, value, high = (
        bill(volume * one, volume * (task.cost.high - task.cost.low))
        for one in (task.cost.low, task.cost.value, task.cost.high)
    )
    return f"{text} {volume:,} tasks cost about {value}{f' ({low} to {high})' * (low != high)}."


@dataclass(frozen=True)
class Standing:
    status: Status
    text: str


def _apart(limit: float, target: float, rounded: Callable[[float], int]) -> str:
    """A limit that is rounded outwards, with enough digits to be told from the target."""
    shown = [rounded(round(limit * 10 ** (n + 2), 6)) / 10 ** (n + 2) for n in range(7)]
    fits = (n for n, one in enumerate(shown) if one == limit or (abs(one - target) > 1e-12 and 0 < one < 1))
    decimals = next(fits, 6)
    return percent(shown[decimals], decimals)


def standing(task: Task, target: float) -> Standing:
    status, goal = Bar("correct", task.correct, target).status, f"The target of {100 * target:g}% correct"
    low, high = _apart(task.correct.low, target, math.floor), _apart(task.correct.high, target, math.ceil)
    usual = [number(task.correct, one) for one in (task.correct.low, task.correct.high)]
    is_apart = float(usual[0].rstrip("%")) < round(100 * target, 9) < float(usual[1].rstrip("%"))
    span = " to ".join(usual if is_apart else (low, high))
    said = {
        "met": f"at least {low} are correct.",
        "missed": f"at most {high} are correct.",
        "undecided": f"the range is {span}. More graded cases would narrow it.",
    }
    return Standing(status, f"{goal} is {status}: {said[status]}")


def what_changed(changes: Mapping[str, list[str]], steps: int = 0) -> str:
    return "; ".join(
        kind if len(names) >= steps > 0 or names == ["the task"] else f"{kind} ({listed(names)})"
        for kind, names in changes.items()
    )


def changed(changes: Mapping[str, list[str]]) -> str:
    return f"Changed since then: {what_changed(changes)}." if changes else ""


def weakest(task: Task) -> str:
    """The step that fails most by itself, and whether that is beyond doubt."""
    rated = [
        (step.correct.value, step) for step in task.steps if step.correct and step.correct.value is not None
    ]
    if len(rated) < max(2, len(task.steps)) or task.runs or len({value for value, _ in rated}) == 1:
        return ""
    (value, step), *others = sorted(rated, key=lambda pair: pair[0])
    assert step.correct and step.silent_wrong
    rivals = [other.name for _, other in others if other.correct and other.correct.low <= step.correct.high]
    text = f"The weakest step is “{step.name}”: it ends correct {number(step.correct, value)} of the time"
    if step.silent_wrong.value:
        text += f" and silently wrong {percent(step.silent_wrong.value)}"
    doubt = f" Its range overlaps with: {', '.join(rivals)}." if rivals else ""
    return f"{text}.{doubt}"


def weak_tags(slices: Slices) -> str:
    found = [f"“{tag}” {full(slices.shown[tag].correct)}" for tag in slices.weak]
    return f"Some cases end correct less often than the average: {', '.join(found)}." if found else ""


def together(pairs: Iterable[Pair]) -> list[str]:
    return [
        f"“{pair.first}” and “{pair.second}” fail on the same cases: both on {pair.both:,} of "
        f"{pair.cases:,}, where chance gives {pair.expected:.1f}."
        for pair in pairs
    ]


def kinds(result: Repeats) -> str:
    counts = {kind.replace("_", " "): count for kind, count in result.to_dict().items()}
    few = counts.pop("too few repeats")
    if not any(counts.values()):
        return "No case has two graded repeats, so hard cases cannot be told from bad luck."
    said = ", ".join(f"{count:,} {kind}" for kind, count in reversed(counts.items()))
    return f"Cases over their repeats: {said}{f'; {few:,} with too few repeats to say' * bool(few)}."


def rejections(step: StepResult) -> list[str]:
    found = []
    if step.pass_rate and not step.accuracy:
        again = f" Retries that pass: {full(step.retry_pass_rate)}." * bool(step.retry_pass_rate)
        found.append(f"First attempts that pass the check: {full(step.pass_rate)}.{again}")
    if set(step.rejections) - {"check"}:
        by = ", ".join(f"{count:,} by {_REJECTERS[name]}" for name, count in step.rejections.items())
        found.append(f"Rejected first attempts: {by}. The check's own recall: {full(step.check_recall)}.")
    if step.flaws:
        found.append(f"First replies: {', '.join(f'{n:,} {flaw}' for flaw, n in step.flaws.items())}.")
    return found


def remarks(step: StepResult) -> list[str]:
    """What the table of rates leaves out about a step."""
    found = rejections(step)
    if step.retry_verdict in ("worse", "better"):
        found.append(f"Retries do {step.retry_verdict} than first attempts.")
        if step.retry_basis == "pass rate":
            rate = full(step.retry_pass_rate)
            found.append(f"Some have no grade, so this goes by how often they pass the check: {rate}.")
    if step.diagnosis and step.diagnosis.findings:
        found.append(advice(step.diagnosis))
    elif step.blind_accuracy:
        found.append(f"Mended when asked again without feedback: {full(step.blind_accuracy)}.")
    return found + (over_repeats(step.repeats) if step.repeats and step.episodes > step.cases else [])


def over_repeats(repeats: Repeats) -> list[str]:
    k, single = len(repeats.pass_hat_k), repeats.pass_hat_k[1].value
    if k == 1:
        return [kinds(repeats)]
    hoped = "" if single is None else f", where independence predicts {percent(single**k, 1)}"
    every, once = full(repeats.pass_hat_k[k]), full(repeats.pass_at_k[k])
    return [f"Correct in all of {k} repeats: {every}{hoped}; in at least one: {once}.", kinds(repeats)]


def logged(task: Task) -> str:
    if not task.logged:
        return ""
    cases, correct = plural(task.logged.cases, "logged failure"), full(task.logged.correct)
    return f"Kept apart from these figures: {cases}. Of those, {correct} end correct."


def pointers(task: Task) -> list[str]:
    """What the three outcomes hide."""
    judges = [
        f"The judge of “{name}” agrees with the labels: {full(one.agrees)}."
        for name, one in task.judges.items()
    ]
    repeated = over_repeats(task.repeats) if task.repeats and len(task.steps) > 1 else []
    return list(filter(None, [weakest(task), weak_tags(task.by_tag), *repeated, logged(task), *judges]))


def assumptions(task: Task) -> list[str]:
    notes = list(task.notes)
    if task.correct_bounds:
        low, high = (percent(bound, 1) for bound in task.correct_bounds)
        notes.append(
            f"Without independence, the same step rates allow anything from {low} to {high} correct."
        )
    if task.correlation and task.correlation.dependent:
        pairs = " ".join(together(task.correlation.dependent[:3]))
        notes.append(f"{pairs} The share correct includes the effect: {full(task.correlation.effect)}.")
    return notes
