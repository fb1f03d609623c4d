"""The first screen: the answers, in plain sentences."""

from dataclasses import replace

import numpy as np

from harnesslab.analysis.designs.whole_tasks import Runs
from harnesslab.analysis.fixes.ranking import Ranking
from harnesslab.analysis.report.subject import Subject
from harnesslab.stats.difference import Difference
from harnesslab.stats.estimate import Estimate
from harnesslab.views import comparison, fixes, sentences
from harnesslab.views.numbers import listed, percent, plural, tallied


def lead(subject: Subject) -> str:
    right, wrong, sent = (
        sentences.tally(getattr(subject.task, name), subject.volume) for name in sentences.OUTCOMES
    )
    outcomes = f"{right} end correct, {wrong} are silently wrong, and {sent} go to a person"
    return f"Of {plural(subject.volume, 'task')}, {outcomes}."


def standing(subject: Subject, target: float) -> sentences.Standing:
    """Whole runs decide where they contradict a prediction."""
    own, validation = sentences.standing(subject.task, target), subject.validation
    if validation is None or subject.task.runs:
        return own
    seen = sentences.standing(validation.observed, target)
    if validation.differing or seen.status not in (own.status, "undecided"):
        return replace(seen, text=f"{seen.text} That goes by whole runs, and not by the prediction above.")
    return own


def _more(count: str) -> str:
    return "no more" if count == "0" else f"{count[1:]} {'more' if count[0] == '+' else 'fewer'}"


def moved(change: Estimate, volume: int, what: str) -> str:
    """A change in an outcome, in words and in tasks."""
    low, value, high = tallied(change, volume)
    least, most = sorted((low, high), key=lambda count: abs(float(count.replace(",", ""))))
    span = (
        f"{least.lstrip('+-')} to {_more(most)}"
        if least[0] in ("0", most[0])
        else f"{_more(low)} to {_more(high)}"
    )
    if value is None:
        return f"from {span} {what}"
    return f"{'about ' * (value != '0')}{_more(value)} {what}" + f" ({span})" * (low != high)


_COUNTED = {"correct": "correct tasks", "silent_wrong": "silent errors", "escalated": "tasks for a person"}


def _both(change: Difference, volume: int) -> str:
    return _each(change, volume, ["correct", "silent_wrong"])


def _each(change: Difference, volume: int, outcomes: list[str]) -> str:
    return ", and ".join(moved(getattr(change, name), volume, _COUNTED[name]) for name in outcomes)


_SUPPOSED = {
    "prompt": "Removing half of that step's mistakes",
    "check": "Catching half of the mistakes that now get past that step",
    "retry": "That",
}


def first_fix(ranking: Ranking, volume: int) -> str:
    fix = ranking.first
    if fix.guess <= 1e-10:
        return f"No single fix is known to gain anything on these cases. {fixes.to_try(ranking)}".strip()
    name, rivals = fixes.named(fix), [rival for rival in ranking.rivals if rival not in ranking.untried]
    if not rivals:
        doubt = f"It is clearly ahead of the other {'measured ' if ranking.rivals else ''}fixes."
    elif ranking.task.cases:
        doubt = f"It is a best guess: {listed(map(fixes.named, rivals), 1)} may do as well."
    else:
        doubt = f"It ties with {listed(map(fixes.named, rivals), 1)}."
    advice = f"{name[0].upper()}{name[1:]}. {_SUPPOSED[fix.kind]} would give {_both(fix, volume)}. {doubt}"
    return f"{advice} {fixes.to_try(ranking)}".strip()


def _first_failure(runs: Runs) -> str:
    shares = runs.first_failures()
    if not shares:
        return "No task is known to have failed, so these runs point to no fix."
    unknown = shares.pop(None, 0.0)
    name = max(shares, key=shares.__getitem__, default=None)
    if name is None or unknown > shares[name]:
        ungraded = [f"“{step.name}”" for step in runs.steps if np.isnan(step.first.right).any()]
        return (
            f"These runs cannot say where the failures began, since outputs of {listed(ungraded)} were not "
            "graded. Add expected answers for them, or label a sample."
        )
    at_least = "at least " if unknown else ""
    return (
        f"Look at “{name}”: in this test, {at_least}{percent(shares[name])} of the failures began there. "
        "Whole runs alone cannot say what a fix would buy."
    )


def _fix_first(subject: Subject) -> str:
    if ranking := subject.ranking:
        basis = " This rests on the steps measured one by one." * (ranking.task is not subject.task)
        return first_fix(ranking, subject.volume) + basis
    if subject.task.runs and subject.task.correct.value is not None:
        return _first_failure(subject.task.runs)
    return "Too few answers are graded to say. Label a sample of them first."


def _doubts(subject: Subject) -> list[str]:
    """The assumptions behind the three outcomes that the data contradicts or cannot test."""
    task, validation, found = subject.task, subject.validation, []
    if len(task.steps) > 1 and not task.runs:
        if validation is None:
            found.append(
                "This assumes that any step's mistake spoils the task, which only whole runs can test."
            )
        else:
            gap = _each(validation.difference, subject.volume, validation.differing or ["correct"])
            found.append(
                f"{'Contradicted by' if validation.differing else 'Tested on'} whole runs, which gave {gap}."
            )
    if task.correct_bounds:
        low, _, high = tallied(Estimate(None, lambda: task.correct_bounds or (0, 1)), subject.volume)
        found.append(
            f"It also assumes that steps fail independently; if not, {low} to {high} may be correct."
        )
    if any(origin.source == "uncalibrated judge" for origin in task.origins):
        found.append("Nobody has checked the model that judged the answers, so these figures may be far off.")
    if subject.case_text and (weak := task.by_tag.weak):
        found.append(f"Some kinds of case do clearly worse than this: {listed(weak, 3)}.")
    if task.cases:
        found.append("The ranges hold only if real tasks are like the test cases.")
    return found


def answers(subject: Subject) -> dict[str, str]:
    task, volume, change = subject.task, subject.volume, subject.baseline
    found = {"Fix first": _fix_first(subject), "Cost": sentences.spending(task, volume)}
    if change:
        is_part = change.is_paired and any(change.unmatched.values())
        shared = f", on only the {plural(change.after.cases, 'case')} that both have" * is_part
        said = comparison.said(change.verdict, change)
        found["Since the baseline"] = f"{said}{shared}: {_both(change, volume)}."
    found["Bear in mind"] = " ".join(_doubts(subject))
    return {label: text for label, text in found.items() if text}
