"""The first screen: the answers, in plain sentences."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from harnesslab.analysis import wording
from harnesslab.analysis.compare.bars import Bar, Status
from harnesslab.analysis.compare.contest import Contest
from harnesslab.analysis.origins import Origin
from harnesslab.analysis.report.changes import in_tasks, measured_change
from harnesslab.analysis.report.first_fix import fix_first
from harnesslab.analysis.report.subject import Subject
from harnesslab.stats.difference import Difference
from harnesslab.stats.estimate import Estimate
from harnesslab.views import formats
from harnesslab.views.formats import (
    OUTCOME_NAMES,
    Tally,
    capitalised,
    in_dollars,
    joined,
    listed,
    number,
    percent,
    plural,
    tallied,
    tallies,
)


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


def _total_cost(subject: Subject) -> str:
    task, costs = subject.task, subject.costs
    assert costs
    total = task.flow.of_sum(costs.per_task(is_cost_known=task.is_cost_known, times=subject.volume))
    basis = wording.on_costs(costs, is_cost_known=task.is_cost_known)
    return joined(f"{capitalised(in_dollars(total))} for {plural(subject.volume, 'task')}.", *basis)


def _doubts(subject: Subject) -> list[str]:
    """The assumptions behind the three outcomes that the data contradicts or cannot test."""
    task, validation, doubts = subject.task, subject.validation, []
    if len(task.steps) > 1 and task.design.alone is task.design:
        if validation is None:
            doubts.append(
                "This assumes that any step's mistake spoils the task, which only whole runs can test."
            )
        else:
            gap = in_tasks(validation.difference, subject.volume, *validation.differing or ["correct"])
            doubts.append(
                f"{'Contradicted by' if validation.differing else 'Tested on'} whole runs, which gave {gap}."
            )
    elif validation and task.design.alone and validation.observed is not task:
        between = Difference(task.flow, validation.observed.flow, False)
        if between.differing:
            gap = in_tasks(between, subject.volume, *between.differing)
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
    answers = {"Fix first": fix_first(subject)}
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
        answers["Since the baseline"] = f"{change.conclusion()}{shared}: {measured_change(change, volume)}"
    decisions = [subject.improvement.conclusion] if subject.improvement else []
    if subject.improvement and subject.improvement.fixes:
        decisions[0] += " The figures below are from before the fix."
    for title, result in subject.comparisons.items():
        if isinstance(result, Contest):
            decisions.append(f"{title.rstrip('?.:')}: {result.conclusion}")
        else:
            answers.setdefault(title, f"{result.conclusion()}: {measured_change(result, volume)}")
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
