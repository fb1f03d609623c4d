"""A task with one more step changed."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.analysis.steps.step import StepResult, assumed_step
from harnesslab.stats.change import Change, closer
from harnesslab.stats.estimate import Estimate, Precision
from harnesslab.stats.fixes.scenario import Changed, Scenario
from harnesslab.stats.flow import Chain, on_common_cases, on_paper
from harnesslab.stats.paths import RIGHT

if TYPE_CHECKING:
    from harnesslab.analysis.task import Task


def scenario_after(task: "Task", name: str, change: Change) -> Scenario:
    step, scenario = task[name], task.scenario
    position = task.steps.index(step)
    if not isinstance(step.data, Assumed):
        return scenario.changed(position, change)
    paper = on_paper(position, change.on_paper(step.data))
    return replace(
        scenario, groups=[paper if g.links[0].position == position else g for g in scenario.groups]
    )


def _rate(measured: Estimate | None, given: float | None, share: float = 0) -> Estimate | None:
    rate = measured if given is None else Estimate.exact(given)
    if rate is None or not share:
        return rate
    return Estimate(
        None if rate.value is None else closer(rate.value, share),
        lambda: (closer(rate.low, share), closer(rate.high, share)),
        rate.method,
        rate.level,
    )


def _result(measured: StepResult, step: Changed, precision: Precision) -> StepResult:
    """The step by itself. What describes only the attempts that were really made is left out."""
    data, change = step.paths.step, step.change
    chain = Chain([on_common_cases({0: data}, data.cases)], precision)
    if step.paths.bins is None and np.array_equal(step.paths.weights, data.weights):
        alone = Scenario(chain.groups, precision, {0: step})
    else:
        alone = Scenario.of(chain, {0: step.paths}).changed(0, change)
    return replace(
        measured,
        has_check=measured.has_check or bool(change.recall or change.misses_caught or change.false_alarm),
        accuracy=_rate(measured.accuracy, change.accuracy, change.errors_removed),
        recall=_rate(measured.recall, change.recall, change.misses_caught),
        false_alarm=_rate(measured.false_alarm, change.false_alarm),
        retry_accuracy=None if change.retries == 0 else _rate(measured.retry_accuracy, change.retry_accuracy),
        check_recall=None,
        retry_pass_rate=None,
        blind_accuracy=None,
        correct=alone.correct,
        silent_wrong=alone.silent_wrong,
        escalated=alone.escalated,
        rejections={},
        flaws={},
        diagnosis=None,
        repeats=None,
        change=change,
    )


def _assumptions(name: str, step: Changed) -> list[str]:
    change, paths, notes = step.change, step.paths, []
    if change.accuracy is not None or change.errors_removed:
        notes.append("the new accuracy applies to all cases alike, and retries are as good as they are now")
    if change.recall is not None or change.misses_caught:
        notes.append("newly caught mistakes are as repairable as those caught now")
    if change.retries is not None and change.retries > paths.retries and change.retry_accuracy is None:
        notes.append(
            "retries beyond those run do anything from nothing to as well as the last one"
            if paths.retries
            else "no retry was run, so one could do anything"
        )
    if change.fallback:
        notes.append("the fallback has its accuracy on the very cases that were rejected")
    if RIGHT in paths.taken:
        notes.append("rejected attempts with no grade may be right or wrong")
    return [f"The what-if for {name!r} assumes that {'; '.join(notes)}."] if notes else []


def what_if(task: "Task", name: str, keywords: dict[str, Any]) -> "Task":
    change, base = Change.of(keywords), task.base or task
    scenario, position = scenario_after(task, name, change), task.steps.index(task[name])
    if not change:
        return task
    steps, data = list(task.steps), task[name].data
    steps[position] = (
        replace(
            assumed_step(name, change.on_paper(data), scenario.precision),
            change=(task[name].change or Change()).then(change),
        )
        if isinstance(data, Assumed)
        else _result(base[name], scenario.steps[position], scenario.precision)
    )
    notes = [
        note
        for n, step in scenario.steps.items()
        if step.change
        for note in _assumptions(steps[n].name, step)
    ]
    return replace(task, steps=steps, chain=scenario, runs=None, base=base, notes=[*notes, *base.notes])
