"""What the attempts show of a pipeline's design, and what they leave open."""

from collections.abc import Iterable

import numpy as np

from harnesslab.analysis.report.subject import Section, Subject
from harnesslab.analysis.steps.step import StepResult
from harnesslab.data.provenance import Setup
from harnesslab.stats.episodes import Episodes
from harnesslab.views.formats import listed, percent, plural

OPEN_QUESTIONS = (
    "Do some answers follow from a rule, so that code could give them?",
    "Does a step decide something without knowing what another has decided?",
    "Would a shorter prompt, or one step fewer, do as well? Measure it, and compare.",
)


def _names(names: Iterable[str]) -> str:
    return listed(f"“{name}”" for name in names)


def _setups(subject: Subject) -> dict[str, Setup]:
    return {name: record.setup for name, record in subject.records.items() if record.setup}


def _needless_calls(subject: Subject) -> list[str]:
    setups, answers = _setups(subject), []
    asking = [step for step in subject.task.steps if step.name in subject.records]
    asking = [step for step in asking if subject.records[step.name].models]
    if sure := [step.name for step in asking if step.accuracy and step.accuracy.value == 1]:
        answers.append(f"Never wrong here, so perhaps simple enough for code: {_names(sure)}.")
    answers += [
        f"“{name}” was given blank or garbled text in {plural(setup.damaged, 'case')}."
        for name, setup in setups.items()
        if setup.damaged
    ]
    if setups and not any(setup.damaged for setup in setups.values()):
        answers.append("No test input was blank or had garbled characters.")
    return answers


def _has_plan_b(step: StepResult) -> bool:
    return step.data.max_attempts > 1 if isinstance(step.data, Episodes) else step.data.calls > 1


def _unguarded(subject: Subject) -> list[str]:
    steps = subject.task.steps
    checked = [step for step in steps if step.has_check]
    kinds = {
        "No check": [step for step in steps if not step.has_check],
        "A check, but no retry or fallback was seen": [step for step in checked if not _has_plan_b(step)],
        "A check that caught none of the step's mistakes": [
            step for step in checked if step.recall and step.recall.value == 0
        ],
        "Rejected outputs are passed on, and nobody is called": [
            step for step in checked if isinstance(step.data, Episodes) and not step.data.can_escalate
        ],
    }
    answers = [f"{kind}: {_names(step.name for step in steps)}." for kind, steps in kinds.items() if steps]
    return answers or ["Every step has a check, and a retry or a fallback."]


def _split_work(subject: Subject) -> list[str]:
    task = subject.task
    if len(task.steps) == 1:
        return []
    uses = [
        f"“{name}” on {_names(setup.builds_on)}"
        for name, setup in _setups(subject).items()
        if setup.builds_on
    ]
    answers = [f"Steps that build on others: {'; '.join(uses)}."] if uses else []
    if task.correlation:
        answers += list(map(str, task.correlation.dependent[:3])) or [
            "No two steps clearly fail on the same cases."
        ]
    return answers


def _unused_context(subject: Subject) -> list[str]:
    answers, setups, tokens = [], _setups(subject), {}
    for step in filter(None, (step.ordinary for step in subject.task.measured)):
        counts = step.column("input_tokens", step.is_first).to_numpy(float, na_value=np.nan)
        if (counts > 0).any():
            tokens[step.name] = counts[counts > 0].mean()
    if tokens:
        longest = max(tokens, key=tokens.__getitem__)
        answers.append(f"“{longest}” reads the most: {tokens[longest]:,.0f} tokens a first attempt.")
    if setups and len(setups) == len(subject.task.steps):
        unread = set.intersection(*(set(setup.unread) for setup in setups.values()))
        answers.append(
            f"No step looks at: {_names(sorted(unread))}." if unread else "Some step uses each input."
        )
    return answers


def _poor_value(subject: Subject) -> list[str]:
    answers = []
    for step in subject.task.steps:
        caught, alarms, fixed = (
            rate.count if rate and rate.value is not None else None
            for rate in (step.recall, step.false_alarm, step.retry_accuracy)
        )
        if alarms and alarms > (caught or 0):
            answers.append(
                f"The check of “{step.name}” rejected {plural(alarms, 'right answer')} and caught "
                f"{plural(caught or 0, 'mistake')}."
            )
        if fixed == 0 and step.retry_accuracy and (step.retry_accuracy.total or 0) >= 3:
            answers.append(
                f"The retries of “{step.name}” fixed none of {step.retry_accuracy.total:,} mistakes."
            )
    return answers


def _ceiling(subject: Subject) -> list[str]:
    count = len(subject.task.steps)
    if any(step.is_conditional for step in subject.task.steps):
        count = max(1, round(sum(step.reached.value or 0 for step in subject.task.steps)))
    if count == 1:
        return []
    answers = [f"{count} steps that each end correct 95% of the time finish {percent(0.95**count)} of tasks."]
    if subject.target:
        needed = percent(subject.target ** (1 / count), 1)
        answers.append(f"For a target of {100 * subject.target:g}%, each has to reach about {needed}.")
    return answers


def audit(subject: Subject) -> Section:
    questions = {
        "Could code replace a model call, and do inputs arrive intact?": _needless_calls,
        "Does any step lack a check, a retry or a fallback?": _unguarded,
        "Which steps depend on each other?": _split_work,
        "Is a step given context that it does not use?": _unused_context,
        "Does any part cost more than it brings?": _poor_value,
        "What ceiling does the number of steps set?": _ceiling,
    }
    answered = {title: answers for title, answer in questions.items() if (answers := answer(subject))}
    return Section("Design audit", points={**answered, "What the data cannot answer": OPEN_QUESTIONS})
