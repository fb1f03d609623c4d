"""The first screen: the answers, in plain sentences."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from harnesslab.analysis import wording
from harnesslab.analysis.compare.comparison import Comparison
from harnesslab.analysis.compare.contest import Contest
from harnesslab.analysis.compare.gate import Bar, Status
from harnesslab.analysis.designs.whole_tasks import WholeTasks
from harnesslab.analysis.fixes.fix import NO_GAIN
from harnesslab.analysis.fixes.ranking import Ranking
from harnesslab.analysis.origins import Origin
from harnesslab.analysis.report.subject import Improved, Subject
from harnesslab.stats.difference import Difference
from harnesslab.stats.estimate import Estimate
from harnesslab.views import formats
from harnesslab.views.formats import (
    OUTCOME_NAMES,
    Tally,
    bill,
    capitalised,
    joined,
    listed,
    number,
    percent,
    plural,
    tallied,
    tallies,
)
from harnesslab.views.sheet import clipped

_COUNTED = {"correct": "correct tasks", "silent_wrong": "silently wrong", "escalated": "sent to a person"}
_SUPPOSED = {
    "prompt": "Removing half of that step's mistakes",
    "check": "Catching half of the mistakes that now get past that step",
    "retry": "That",
}


@dataclass(frozen=True)
class Standing:
    status: Status
    text: str


@dataclass(frozen=True)
class Headline:
    decisions: list[str]
    lead: str
    source: str
    gaps: list[str]
    standing: Standing | None
    answers: dict[str, str]


def _tally(share: Estimate, volume: int, counts: Tally | None = None) -> str:
    """How many of `volume` tasks, as a phrase."""
    low, value, high = counts or tallied(share, volume)
    if not share.high:
        return "none"
    if value is None:
        return f"between {low} and {high}"
    return f"about {value}" if share.value else f"at most {high}"


def _apart(limit: float, target: float, rounded: Callable[[float], int]) -> str:
    """A limit that is rounded outwards, with enough digits to be told from the target."""
    shown = [rounded(round(limit * 10 ** (n + 2), 6)) / 10 ** (n + 2) for n in range(7)]
    fits = (
        n
        for n, share in enumerate(shown)
        if share == limit or (abs(share - target) > 1e-12 and 0 < share < 1)
    )
    decimals = next(fits, 6)
    return percent(shown[decimals], decimals)


def standing(correct: Estimate, target: float) -> Standing:
    status = Bar("correct", correct, target).status
    low, high = _apart(correct.low, target, math.floor), _apart(correct.high, target, math.ceil)
    usual = [number(correct, limit) for limit in (correct.low, correct.high)]
    least, most = (float(limit.rstrip("%")) - round(100 * target, 9) for limit in usual)
    shows_it = {"met": least > 0, "missed": most < 0, "undecided": least < 0 < most}[status]
    span = " to ".join(dict.fromkeys(usual if shows_it else (low, high)))
    reason = f"the range is {span}." if correct.high > correct.low else f"{span} are correct."
    if status == "undecided":
        reason += " More graded cases would narrow it."
    return Standing(status, f"The target of {100 * target:g}% correct is {status}: {reason}")


def _standing(subject: Subject, target: float) -> Standing:
    """Whole runs decide where they contradict a prediction."""
    predicted, validation = standing(subject.task.correct, target), subject.validation
    if validation is None or subject.task.is_end_to_end:
        return predicted
    observed = standing(validation.observed.correct, target)
    if validation.differing or observed.status not in (predicted.status, "undecided"):
        return Standing(
            observed.status, f"{observed.text} That goes by whole runs, and not by the prediction above."
        )
    return predicted


def _more(count: str) -> str:
    return "no more" if count == "0" else f"{count[1:]} {'more' if count[0] == '+' else 'fewer'}"


def _moved(change: Estimate, volume: int, what: str) -> str:
    """A change in an outcome, in words and in tasks."""
    low, value, high = tallied(change, volume)
    least, most = sorted((low, high), key=lambda count: abs(float(count.replace(",", ""))))
    span = f"{_more(low)} to {_more(high)}"
    if least[0] in ("0", most[0]):
        span = f"{least.lstrip('+-')} to {_more(most)}"
    if value is None:
        return f"from {span} {what}"
    return joined("" if value == "0" else "about", _more(value), what, "" if low == high else f"({span})")


def _changes(change: Difference, volume: int, *outcomes: str) -> str:
    outcomes = outcomes or ("correct", "silent_wrong")
    return ", and ".join(_moved(getattr(change, name), volume, _COUNTED[name]) for name in outcomes)


def _sum(amount: Estimate) -> str:
    low, high = (bill(limit, amount.high - amount.low) for limit in (amount.low, amount.high))
    if amount.value is None:
        return f"between {low} and {high}"
    return f"about {bill(amount.value, amount.high - amount.low)}" + (
        "" if low == high else f" ({low} to {high})"
    )


def _measured(change: Comparison, volume: int) -> str:
    """What a change did, in tasks and in money."""
    saved = f" That saves {_sum(change.saving.times(volume))} on {volume:,} tasks." if change.saving else ""
    return joined(f"{_changes(change, volume)}.{saved}", change.on_latency())


def _found_fix(found: Improved, subject: Subject) -> str:
    assert found.comparison
    fixes = (
        f"for “{fix.step}”, {clipped(fix.description) if subject.case_text else f'a {fix.kind} fix'}"
        for fix in found.fixes
    )
    held_out = plural(found.comparison.after.cases, "held-out case")
    result = _measured(found.comparison, subject.volume)
    return f"{capitalised('; '.join(fixes))}. Measured on {held_out}, that gave {result}"


def _total_cost(subject: Subject) -> str:
    task, costs = subject.task, subject.costs
    assert costs
    total = task.flow.of_sum(costs.per_task(is_cost_known=task.is_cost_known, times=subject.volume))
    basis = wording.on_costs(costs, is_cost_known=task.is_cost_known)
    return joined(f"{capitalised(_sum(total))} for {plural(subject.volume, 'task')}.", *basis)


def _first_fix(ranking: Ranking, volume: int) -> str:
    fix = ranking.first
    if fix.guess <= NO_GAIN:
        return joined("No single fix is known to gain anything on these cases.", ranking.to_try)
    measured = [
        rival.name
        for rival in islice((each for each in ranking.each_rival() if each not in ranking.untried), 2)
    ]
    rivals = f"{measured[0]} or another fix" if len(measured) > 1 else "".join(measured)
    if not rivals:
        doubt = f"It is clearly ahead of the other {'measured fixes' if ranking.rivals else 'fixes'}."
    elif ranking.needs_whole_tasks:
        doubt = f"It is a best guess: if later steps survive mistakes, {rivals} may do better."
    elif ranking.task.cases:
        doubt = f"It is a best guess: {rivals} may do as well."
    else:
        doubt = f"It ties with {measured[0]}."
    advice = f"{capitalised(fix.name)}. {_SUPPOSED[fix.kind]} would give {_changes(fix, volume)}."
    if ranking.goal.by == "money":
        advice += f" That would save {_sum(fix.gain)}."
    return joined(advice, doubt, ranking.to_try)


def _first_failure(tasks: WholeTasks) -> str:
    shares = tasks.first_failures()
    if not shares:
        return "No task is known to have failed, so these runs point to no fix."
    unknown = shares.pop(None, 0.0)
    name = max(shares, key=shares.__getitem__, default=None)
    if name is None or unknown > shares[name]:
        ungraded = [f"“{step.name}”" for step in tasks.episodes if np.isnan(step.first.right).any()]
        return (
            f"These runs cannot say where the failures began, since outputs of {listed(ungraded)} were not "
            "graded. Add expected answers for them, or have someone mark the first wrong step in a sample of "
            "the failures, with hl.labels.sample_failures."
        )
    share = f"at least {percent(shares[name])}" if unknown else percent(shares[name])
    return (
        f"Look at “{name}”: in this test, {share} of the failures began there. "
        "Whole runs alone cannot say what a fix would gain."
    )


def _fix_first(subject: Subject) -> str:
    task = subject.task
    if subject.improvement and subject.improvement.fixes:
        return _found_fix(subject.improvement, subject)
    if ranking := subject.ranking:
        basis = "" if ranking.task is task else "This rests on the steps measured one by one."
        step = task[ranking.first.step] if ranking.task is task else None
        if step and task.is_end_to_end and len(task.steps) > 1 and step.impact:
            gain = _moved(step.impact, subject.volume, _COUNTED["correct"])
            basis = f"If “{step.name}” were always right, there would be {gain}."
        if ungraded := [
            f"“{step.name}”"
            for step in task.steps
            if step.escalated and step.escalated.value and not step.accuracy
        ]:
            basis = joined(
                basis, f"Tasks also stop at {listed(ungraded)}, whose fixes need grades to be ranked."
            )
        return joined(_first_fix(ranking, subject.volume), basis)
    if task.whole_tasks and task.correct.value is not None:
        return _first_failure(task.whole_tasks)
    return "Too few answers are graded to say. Label a sample of them first."


def _doubts(subject: Subject) -> list[str]:
    """The assumptions behind the three outcomes that the data contradicts or cannot test."""
    task, validation, doubts = subject.task, subject.validation, []
    if len(task.steps) > 1 and task.design.alone is task.design:
        if validation is None:
            doubts.append(
                "This assumes that any step's mistake spoils the task, which only whole runs can test."
            )
        else:
            gap = _changes(validation.difference, subject.volume, *validation.differing or ["correct"])
            doubts.append(
                f"{'Contradicted by' if validation.differing else 'Tested on'} whole runs, which gave {gap}."
            )
    elif validation and task.design.alone and validation.observed is not task:
        between = Difference(task.flow, validation.observed.flow, False)
        if between.differing:
            gap = _changes(between, subject.volume, *between.differing)
            doubts.append(f"Contradicted by other whole runs, which gave {gap}.")
    if bounds := task.correct_bounds:
        low, _, high = tallied(Estimate(None, lambda: bounds), subject.volume)
        doubts.append(
            f"It also assumes that steps fail independently; if not, {low} to {high} may be correct."
        )
    if Origin("uncalibrated judge") in task.origins:
        doubts.append(
            "Nobody has checked the model that judged the answers, so these figures may be far off."
        )
    if subject.case_text and (weak := task.by_tag.weak):
        weakest = task.by_tag.shown[weak[0]]
        assert weakest.correct
        share, others = formats.value(weakest.correct), listed(f"“{tag}”" for tag in weak[1:])
        doubts.append(f"Of the {plural(weakest.cases, 'case')} tagged “{weak[0]}”, {share} end correct.")
        if others:
            doubts.append(f"Cases tagged {others} also do clearly worse than the rest.")
    for contest in subject.comparisons.values():
        if (
            isinstance(contest, Contest)
            and contest.is_optimistic
            and task.attempts is contest.tasks[contest.best].attempts
        ):
            doubts.append(f"These figures are optimistic, because the same cases chose “{contest.best}”.")
    if task.cases:
        doubts.append("The ranges hold only if real tasks are like the test cases.")
    return doubts


def headline(subject: Subject) -> Headline:
    task, volume, change = subject.task, subject.volume, subject.baseline
    counts = tallies(task, volume)
    right, wrong, sent = (_tally(getattr(task, name), volume, counts[name]) for name in OUTCOME_NAMES)
    answers = {"Fix first": _fix_first(subject)}
    if subject.costs:
        answers["Total cost"] = _total_cost(subject)
    answers["Model cost"] = wording.spending(task, volume)
    for timing in wording.timing(task):
        answers["Latency"] = capitalised(timing.removeprefix("Latency: "))
    if task.is_product and task.best_case:
        best = _tally(task.best_case, volume)
        answers = {
            "At best": f"If later steps survive all the mistakes that they can, {best} end correct."
        } | answers
    if task.has_hand_offs:
        answers["Work for people"] = (
            f"{capitalised(_tally(task.workload, volume))} tasks in all. Of those, "
            f"{_tally(task.rightly_escalated, volume)} need a person, and count as correct."
        )
    if change:
        is_part = change.is_paired and any(change.unmatched.values())
        shared = f", on only the {plural(change.after.cases, 'case')} that both have" if is_part else ""
        answers["Since the baseline"] = f"{change.conclusion()}{shared}: {_measured(change, volume)}"
    decisions = [subject.improvement.conclusion] if subject.improvement else []
    for title, result in subject.comparisons.items():
        if isinstance(result, Contest):
            decisions.append(f"{title.rstrip('?.:')}: {result.conclusion}")
        else:
            answers.setdefault(title, f"{result.conclusion()}: {_measured(result, volume)}")
    if doubts := _doubts(subject):
        answers["Bear in mind"] = joined(*doubts)
    opening = "If every mistake spoils its task, then of" if task.is_product else "Of"
    lead = f"{opening} {plural(volume, 'task')}, {right} end correct, {wrong} are silently wrong, "
    lead += f"and {sent} are sent to a person"
    if task.has_hand_offs:
        lead += f" without need. People handle {_tally(task.workload, volume)} in all"
    return Headline(
        decisions,
        f"{lead}.",
        joined(wording.source(task), wording.basis(task)),
        wording.gaps(task),
        None if subject.target is None else _standing(subject, subject.target),
        answers,
    )
