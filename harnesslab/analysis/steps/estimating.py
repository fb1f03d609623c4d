"""From a step's episodes, its assumed rates or a what-if to its results."""

from dataclasses import replace

import numpy as np

from harnesslab.analysis.kinds.fault import RAISED
from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.analysis.steps.diagnosis import Diagnosis
from harnesslab.analysis.steps.rates import Share, after_catch, lacks_grades, rate
from harnesslab.analysis.steps.repeats import Repeats
from harnesslab.analysis.steps.step import StepResult
from harnesslab.stats.arrays import CORRECT, ESCALATED, SILENT, Array
from harnesslab.stats.change import Change, towards_one
from harnesslab.stats.cohort import Node
from harnesslab.stats.episodes import Episodes, NthAttempt
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.flow import Flow, step_flow
from harnesslab.stats.sample import Precision
from harnesslab.views.formats import plural


def assumed_step(name: str, step: Assumed, change: Change | None = None) -> StepResult:
    flow, exact = Flow.of(Node.constant(step.quantities), None, Precision()), Estimate.exact
    return StepResult(
        name=name,
        data=step,
        has_check=bool(step.recall or step.false_alarm),
        accuracy=exact(step.accuracy),
        recall=exact(step.recall),
        false_alarm=exact(step.false_alarm),
        pass_rate=exact(step.pass_rate(step.accuracy)),
        retry_accuracy=exact(step.on_retry) if step.retries else None,
        retry_pass_rate=exact(step.pass_rate(step.on_retry)) if step.retries else None,
        correct=flow.correct,
        silent_wrong=flow.silent_wrong,
        escalated=flow.escalated,
        change=change,
    )


def _crashes(step: Episodes) -> dict[str, int]:
    raised = (step.column("rejected_by") == "exception").to_numpy()
    if not raised.any():
        return {}
    types = step.column("reason", raised).str.extract(RAISED, expand=False)
    return {str(name): int(count) for name, count in types.fillna("an exception").value_counts().items()}


def _left_out(step: Episodes) -> list[str]:
    sentences, ran = [], ~step.skipped & ~step.is_revisit
    if misrouted := int((step.attempts.misrouted[step.is_first] & ran).sum()):
        sentences.append(f"Left out of its rates: {plural(misrouted, 'task')} that took a wrong route to it.")
    if should := int((step.needs_person & ran).sum()):
        last = step.last_visits
        sent = int((last.should_escalate & (last.outcomes.values[ESCALATED] == 1)).sum())
        tasks = plural(should, "task")
        sentences.append(
            f"Left out of its rates: {tasks} that should go to a person. It sent {sent:,} of them."
        )
    return sentences


def measured_step(every: Episodes, precision: Precision, *, needs_truth: bool, is_alone: bool) -> StepResult:
    """In a whole task a step is not `is_alone`, and one with no answers to be graded by needs no truth."""
    if (step := every.ordinary) is None:
        return StepResult(name=every.name, data=every, has_check=every.has_check, left_out=_left_out(every))
    first, outcomes, flow = step.first, step.outcomes, step_flow(step, precision)
    rejected_by, is_selected = (
        step.column("rejected_by", step.is_first).fillna("check"),
        first.is_graded_by_verdict,
    )

    def rejected(given: Array) -> Estimate | None:
        share = rate(step, Share(1 - first.passed, given, (True, False)), precision, bounds_only=is_selected)
        if share is None or step.has_check:
            return share
        return replace(Estimate.exact(0.0), count=0, total=share.total)

    def fixed(retry: NthAttempt) -> Estimate | None:
        return rate(step, after_catch(first, retry), precision, bounds_only=lacks_grades(first, retry))

    def ending(outcome: int) -> Estimate:
        is_known = ~outcomes.is_unknown | (~outcomes.possible[outcome] & (not is_graded))
        count = int((outcomes.possible[outcome] & is_known).sum())
        return replace(flow.estimate(outcome), count=count, total=int(is_known.sum()))

    is_graded = step.is_graded and not np.isnan(first.right).all()
    repeated = step.column("repeated_calls", step.is_first)
    lacks_verdict = outcomes.is_unknown | first.errored | step.retry.errored
    return StepResult(
        name=step.name,
        data=step,
        has_check=step.has_check,
        left_out=_left_out(every),
        cases=len(step.sample),
        episodes=len(step),
        errors=int(lacks_verdict.sum() if needs_truth else step.attempts.errored.sum()),
        accuracy=rate(step, Share.of_all(first.right), precision, bounds_only=is_selected)
        if is_graded
        else None,
        recall=rejected(1 - first.right),
        false_alarm=rejected(first.right),
        check_recall=rejected(np.where(rejected_by == "check", 1 - first.right, 0.0)),
        pass_rate=rate(step, Share.of_all(first.passed), precision) if step.has_check else None,
        retry_accuracy=fixed(step.retry),
        retry_pass_rate=rate(step, Share(step.retry.passed, step.retry.made.astype(float)), precision),
        blind_accuracy=fixed(step.blind),
        correct=ending(CORRECT) if needs_truth else None,
        silent_wrong=ending(SILENT) if needs_truth else None,
        escalated=ending(ESCALATED),
        rejections={str(by): int(n) for by, n in rejected_by[first.passed == 0].value_counts().items()},
        flaws={str(flaw): int(n) for flaw, n in step.column("flaw", step.is_first).value_counts().items()},
        crashes=_crashes(step),
        repeated_calls=tuple(map(int, repeated[repeated > 0])),
        is_code=not step.attempts.calls[step.is_first].any(),
        diagnosis=Diagnosis(step, precision, is_alone),
        repeats=Repeats(step.name, outcomes, [step], precision) if needs_truth else None,
    )


def _changed_rate(measured: Estimate | None, given: float | None, share: float = 0) -> Estimate | None:
    before = measured if given is None else Estimate.exact(given)
    if before is None or not share:
        return before
    return Estimate(
        None if before.value is None else towards_one(before.value, share),
        lambda: (towards_one(before.low, share), towards_one(before.high, share)),
        before.method,
        before.level,
    )


def changed_step(measured: StepResult, change: Change, precision: Precision) -> StepResult:
    """The step by itself, in a what-if. What describes only the attempts that were made is left out."""
    assert isinstance(measured.data, Episodes)
    if not measured.cases:
        return replace(measured, change=change)
    flow = step_flow(measured.data, precision).changed(0, change)
    return StepResult(
        name=measured.name,
        data=measured.data,
        has_check=measured.has_check or bool(change.recall or change.misses_caught or change.false_alarm),
        left_out=measured.left_out,
        cases=measured.cases,
        episodes=measured.episodes,
        errors=measured.errors,
        accuracy=_changed_rate(measured.accuracy, change.accuracy, change.errors_removed),
        recall=_changed_rate(measured.recall, change.recall, change.misses_caught),
        false_alarm=_changed_rate(measured.false_alarm, change.false_alarm),
        pass_rate=measured.pass_rate,
        retry_accuracy=None
        if change.retries == 0
        else _changed_rate(measured.retry_accuracy, change.retry_accuracy),
        correct=flow.correct,
        silent_wrong=flow.silent_wrong,
        escalated=flow.escalated,
        is_code=measured.is_code,
        change=change,
    )
