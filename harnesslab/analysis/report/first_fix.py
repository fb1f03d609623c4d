"""What the report's first page says to fix first."""

from itertools import islice

import numpy as np

from harnesslab.analysis.designs.whole_tasks import WholeTasks
from harnesslab.analysis.fixes.fix import NO_GAIN
from harnesslab.analysis.fixes.ranking import Ranking
from harnesslab.analysis.report.changes import in_tasks, measured_change, moved
from harnesslab.analysis.report.subject import Improved, Subject
from harnesslab.views.formats import (
    capitalised,
    in_dollars,
    joined,
    listed,
    percent,
    plural,
)
from harnesslab.views.sheet import clipped

_SUPPOSED = {
    "prompt": "Removing half of that step's mistakes",
    "check": "Catching half of the mistakes that now get past that step",
    "retry": "That",
}


def _found_fix(found: Improved, subject: Subject) -> str:
    assert found.comparison
    fixes = (
        f"for “{fix.step}”, {clipped(fix.description) if subject.case_text else f'a {fix.kind} fix'}"
        for fix in found.fixes
    )
    held_out = plural(found.comparison.after.cases, "held-out case")
    result = measured_change(found.comparison, subject.volume)
    return f"{capitalised('; '.join(fixes))}. Measured on {held_out}, that gave {result}"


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
    advice = f"{capitalised(fix.name)}. {_SUPPOSED[fix.kind]} would give {in_tasks(fix, volume)}."
    if ranking.goal.by == "money":
        advice += f" That would save {in_dollars(fix.gain)}."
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


def fix_first(subject: Subject) -> str:
    task = subject.task
    if subject.improvement and subject.improvement.fixes:
        return _found_fix(subject.improvement, subject)
    if ranking := subject.ranking:
        basis = "" if ranking.task is task else "This rests on the steps measured one by one."
        step = task[ranking.first.step] if ranking.task is task else None
        if step and task.is_end_to_end and len(task.steps) > 1 and step.impact:
            gain = moved(step.impact, subject.volume, "correct tasks")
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
