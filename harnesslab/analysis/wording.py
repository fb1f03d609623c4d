"""What a task's numbers say, in words. Every view of a task takes its sentences from here."""

from collections.abc import Iterable, Mapping

import numpy as np

from harnesslab.analysis import mistakes
from harnesslab.analysis.origins import described
from harnesslab.analysis.reliability import Reliability
from harnesslab.analysis.steps.step import StepResult, what_if_sentence
from harnesslab.data.attempts import COLUMNS, Attempts
from harnesslab.stats.arrays import COST
from harnesslab.stats.cohort import Cohort
from harnesslab.stats.costs import Costs
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.paths import Imputation
from harnesslab.stats.policy import ChangedStep
from harnesslab.views.formats import dollars, full, in_dollars, joined, listed, number, percent, plural

FEW_CLUSTERS = 10


def source(*tasks: Reliability) -> str:
    """Where their numbers came from."""
    what_ifs = dict.fromkeys(what_if_sentence(task.changes) for task in tasks)
    return joined(*what_ifs, described(origin for task in tasks for origin in task.origins))


def size(task: Reliability) -> str:
    cases = plural(task.cases, "case")
    return f"{cases} in {plural(task.clusters, 'cluster')}" if task.clusters else cases


def basis(task: Reliability) -> str:
    if not task.cases:
        return "Exact arithmetic on assumed rates."
    how = "Predicted from" if len(task.parts) > 1 or task.base else "Measured on"
    if task.is_end_to_end:
        how = "Counted over whole runs of"
    mixed = ", weighted to production's mix" if task.mix else ""
    stopped = (
        " that allow for stopping early" if any(sample.is_sequential for sample in task.flow.samples) else ""
    )
    level = f"{task.precision.level * 100:g}%"
    judged = ""
    if task.is_end_to_end and len(task.parts) > 1:
        judged = f", judged by {listed((f'“{name}”' for name in task.results), 6)}"
    if task.is_product:
        judged = ", assuming that every mistake spoils the task"
    return f"{how} {size(task)}{mixed}{judged}. Ranges are {level} intervals{stopped}."


def _unknown(step: StepResult) -> str:
    if isinstance(step.data, Episodes) and not step.data.attempts.errored.any():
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


def _few_clusters(task: Reliability) -> list[str]:
    if not task.clusters:
        return []
    advice = "so the ranges are wide, and only cases from new clusters will narrow them."
    if task.clusters < FEW_CLUSTERS:
        return [f"The cases come from only {plural(task.clusters, 'cluster')}, {advice}"]
    clustered = (sample for sample in task.flow.samples if sample.is_clustered)
    if any(sample.weights.sum() / sample.unseen_weight < FEW_CLUSTERS - 1e-9 for sample in clustered):
        return [f"A few large clusters hold most of the cases, {advice}"]
    return []


def gaps(task: Reliability) -> list[str]:
    """What is missing from the data. This belongs beside the headline."""
    task = task.base or task
    gaps = [_unknown(step) for step in task.steps if step.errors]
    if task.unknown_hand_offs:
        gaps.append(
            f"In cases that should go to a person: {plural(task.unknown_hand_offs, 'error')} with no verdict."
        )
    if task.design.alone and task.is_end_to_end and task.errors:
        gaps.append(f"{plural(task.errors, 'whole task')} had an error with no verdict.")
    if gaps and not any(step.accuracy for step in task.steps):
        gaps = ["No output is graded, so it is not known how many are right."]
        if failed := sum(int(step.attempts.errored.sum()) for step in task.measured):
            gaps.append(f"{plural(failed, 'attempt')} ended in an error.")
    elif gaps:
        gaps.append("The ranges allow for each of these to be a failure, or a success.")
    gaps += [_crashed(step) for step in task.steps if step.crashes]
    gaps += _few_clusters(task)
    for step in task.measured:
        if missed := int((step.skipped & (step.first.right == 0) & ~step.should_escalate).sum()):
            gaps.append(
                f"“{step.name}” was skipped in {plural(missed, 'task')} whose case has an answer for it. "
                "Those count as wrong."
            )
    if task.attempts and task.attempts.partial:
        gaps.append("Partial run: it stopped at its spending limit.")
    return gaps


def named_gaps(tasks: Mapping[str, Reliability]) -> list[str]:
    return [f"{name}: {' '.join(missing)}" for name, task in tasks.items() if (missing := gaps(task))]


def workload(task: Reliability) -> list[str]:
    if not task.has_hand_offs:
        return []
    return [
        f"The correct tasks include {full(task.rightly_escalated)} that were rightly sent to a person. "
        f"In all, people handle {full(task.workload)}."
    ]


def spending(task: Reliability, volume: int) -> str:
    if not task.calls.high:
        return "No model calls were metered."
    is_uncounted = any((step.column("calls").isna() & ~step.attempts.skipped).any() for step in task.measured)
    calls = f"{'Attempts' if is_uncounted else 'Model calls'} a task: {full(task.calls)}."
    cost = task.cost
    if cost is None or cost.value is None:
        known = (
            task.known_cost and f"The calls with a known price cost {dollars(task.known_cost)} in this test."
        )
        return joined(calls, "The cost is not known.", known or "")
    return f"{calls} {volume:,} tasks cost {in_dollars(cost.times(volume))}."


def saved(change: Estimate) -> str:
    """A change in cost, as a phrase."""
    if (change.low + change.high if change.value is None else change.value) > 0:
        return f"it costs {full(change)} more"
    return f"it saves {full(change.times(-1))}"


def on_costs(costs: Costs | None, *, is_cost_known: bool) -> list[str]:
    if costs is None:
        return []
    calls = (
        "and the model calls"
        if is_cost_known and costs.call != 0
        else "and leaves out the model calls, whose cost is not known"
    )
    return [
        f"The total cost counts {dollars(costs.silent)} for a silently wrong task, "
        f"{dollars(costs.escalation)} for each that is sent to a person, {calls}."
    ]


def timing(task: Reliability) -> list[str]:
    if not (latency := task.shown_latency):
        return []
    p50, p95 = full(latency.p50), full(latency.p95)
    untimed = (
        f"The ranges allow for {plural(latency.untimed, 'task')} that broke off or had no time."
        if latency.untimed
        else ""
    )
    return [
        joined(
            f"Latency: half of the tasks finish within {p50}, and 95% within {p95}.",
            untimed,
            *on_inflation(task),
        )
    ]


def on_inflation(*tasks: Reliability) -> list[str]:
    if not any(task.shown_latency and task.shown_latency.may_be_inflated for task in tasks):
        return []
    return [
        "These times may be too long, since cases held each other up or parallel calls were replayed. To "
        "settle it, measure with concurrency=1 and fresh=True."
    ]


def weakest(task: Reliability) -> str:
    """The step that fails most by itself, and whether that is beyond doubt. A branch counts by its share."""
    lost: dict[str, tuple[float, float, float]] = {}
    for step in task.steps if task.design.alone is task.design else ():
        share = step.reached.value if step.is_conditional else 1
        if step.correct and step.correct.value is not None and share is not None:
            correct = step.correct
            lost[step.name] = (
                share * (1 - step.correct.value),
                share * (1 - correct.high),
                share * (1 - correct.low),
            )
    if len(lost) < max(2, len(task.steps)) or len({value for value, _, _ in lost.values()}) == 1:
        return ""
    name, *others = sorted(lost, key=lambda name: -lost[name][0])
    step, rivals = task[name], [other for other in others if lost[other][2] >= lost[name][1]]
    assert step.correct and step.correct.value is not None and step.silent_wrong
    weighed = ", by the tasks that it loses," if any(step.is_conditional for step in task.steps) else ""
    ends_correct = number(step.correct, step.correct.value)
    text = f"The weakest step{weighed} is “{name}”: it ends correct {ends_correct} of the time"
    if step.silent_wrong.value:
        text += f" and silently wrong {percent(step.silent_wrong.value)}"
    return f"{text}. Its range overlaps with: {', '.join(rivals)}." if rivals else f"{text}."


def logged(task: Reliability) -> str:
    if not task.logged:
        return ""
    cases, correct = plural(task.logged.cases, "logged failure"), full(task.logged.correct)
    return f"Kept apart from these figures: {cases}. Of those, {correct} end correct."


def over_repeats(task: Reliability) -> list[str]:
    return task.repeats.sentences() if task.repeats and len(task.parts) > 1 else []


def pointers(task: Reliability) -> list[str]:
    """What the three outcomes hide."""
    judges = [
        f"The judge of “{name}” agrees with the labels: {full(judge.agrees)}."
        for name, judge in task.judges.items()
    ]
    return list(
        filter(
            None,
            [
                weakest(task),
                mistakes.final_answers_only(task),
                *mistakes.unlike_golden(task),
                task.by_tag.warning,
                *over_repeats(task),
                logged(task),
                *judges,
            ],
        )
    )


def _what_if_notes(step: ChangedStep) -> Iterable[str]:
    change, paths = step.change, step.paths
    if change.changes_accuracy:
        yield "the new accuracy applies to all cases alike, and retries are as good as they are now"
    if change.recall is not None or change.misses_caught:
        yield "newly caught mistakes are as repairable as those caught now"
    if change.retries is not None and change.retries > paths.retries and change.retry_accuracy is None:
        if paths.retries:
            yield "retries beyond those run do anything from nothing to as well as the last one"
        else:
            yield "no retry was run, so one could do anything"
    if change.fallback:
        yield "the fallback has its accuracy on the very cases that were rejected"
    if paths.has_ungraded_rejections:
        yield "rejected attempts with no grade may be right or wrong"


def _table_notes(attempts: Attempts, *, with_imported: bool) -> Iterable[str]:
    frame = attempts.frame
    is_own = frame["setup"].notna().any()  # Otherwise the column may hold somebody's comments on the cases.
    if with_imported or is_own:
        yield from frame["note"].dropna().unique()
    elif frame["note"].notna().any():
        yield "The table has notes, which are left out."
    if attempts.partial:
        yield "The run is partial: it reached its spending limit. The finished cases are a random sample."
    if frame["sequential"].any():
        yield (
            "The run could stop as soon as its result was clear. Its ranges allow for that, and are wider. "
            "Its values may be biased away from the target."
        )
    if frame["stratum"].notna().any():
        yield (
            f"The labelled cases are weighted to stand for all {frame['case'].nunique():,}. "
            "The counts shown are unweighted."
        )
    elif frame["weight"].notna().any():
        yield "Cases are weighted by the table's weight column; the counts shown are unweighted."
    if unused := [name for name in frame.columns if name not in COLUMNS]:
        yield f"These columns were not used: {', '.join(map(str, unused[:20]))}."
    yield "The ranges cover chance in the choice of cases, but not a golden set unlike production."


def notes(task: Reliability, *, with_tags: bool = True) -> list[str]:
    """The assumptions behind its numbers."""
    what_ifs = [
        f"The what-if for {step.paths.episodes.name!r} assumes that {'; '.join(assumed)}."
        for step in task.flow.changes.values()
        if (assumed := list(_what_if_notes(step)))
    ]
    if task.base and task.base.is_end_to_end and len(task.parts) > 1:
        what_ifs.append(
            "A mistake that is fixed gains what its patched rerun did, and a new one fares like the step's "
            "others. A real fix also changes outputs that were right already, so measure it."
        )
    mix = []
    if task.mix:
        shares = ", ".join(f"{100 * share:g}% {tag}" for tag, share in task.mix.items())
        named = f": {shares}" if with_tags else ""
        mix = [f"Cases are weighted to production's mix{named}. The counts shown are unweighted."]
    table = _table_notes(task.attempts, with_imported=with_tags) if task.attempts else ()
    return [*what_ifs, *task.reading_notes, *mix, *(task.base or task).design.notes, *table]


def _is_dominated_by_few(cohort: Cohort) -> bool:
    costs = np.sort(np.sum([step[COST] for step in cohort.by_case(Imputation())], axis=0))[::-1]
    return bool(costs[: len(costs) // 20].sum() > costs.sum() / 2)


def assumptions(task: Reliability, *, with_tags: bool = True) -> list[str]:
    """The notes, and what the data says about them."""
    assumptions = notes(task, with_tags=with_tags)
    if any(map(_is_dominated_by_few, task.flow.measured)):
        assumptions.append(
            "A twentieth of the cases carry over half of the cost. One far more expensive case, of a kind "
            "that has not been seen yet, could take the cost past its range."
        )
    if task.correct_bounds:
        low, high = (percent(bound, 1) for bound in task.correct_bounds)
        assumptions.append(
            f"Without independence, the same step rates allow anything from {low} to {high} correct."
        )
    if task.correlation and task.correlation.dependent:
        pairs = " ".join(map(str, task.correlation.dependent[:3]))
        assumptions.append(f"{pairs} The share correct includes the effect: {full(task.correlation.effect)}.")
    return assumptions
