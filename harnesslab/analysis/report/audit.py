"""Six questions about a pipeline's design, answered as far as its attempts can answer them."""

from collections.abc import Iterable

from harnesslab.analysis.report.subject import Section, Subject
from harnesslab.analysis.steps.step import StepResult
from harnesslab.data.provenance import Setup
from harnesslab.stats.episodes import Episodes
from harnesslab.views import sentences
from harnesslab.views.numbers import listed, percent, plural

OPEN = "Open question: "
_READING = "attempt == 1 and input_tokens > 0"


def _names(names: Iterable[str]) -> str:
    return listed(f"“{name}”" for name in names)


def _setups(subject: Subject) -> dict[str, Setup]:
    return {name: record.setup for name, record in subject.records.items() if record.setup}


def _needless_calls(subject: Subject) -> list[str]:
    setups, found = _setups(subject), []
    asking = [step for step in subject.task.steps if step.name in subject.records]
    asking = [step for step in asking if subject.records[step.name].models]
    if asking:
        found.append(f"These steps call a model: {_names(step.name for step in asking)}.")
    if sure := [step.name for step in asking if step.accuracy and step.accuracy.value == 1]:
        found.append(f"Never wrong here, so perhaps simple enough for code: {_names(sure)}.")
    found += [
        f"“{name}” was given blank or garbled text in {plural(setup.damaged, 'case')}."
        for name, setup in setups.items()
        if setup.damaged
    ]
    if setups and not any(setup.damaged for setup in setups.values()):
        found.append("No test input was blank or had garbled characters.")
    return [*found, f"{OPEN}which answers follow from a rule, and is text lost before it reaches a step?"]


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
    found = [f"{kind}: {_names(step.name for step in own)}." for kind, own in kinds.items() if own]
    return found or ["Every step has a check, and a retry or a fallback."]


def _split_work(subject: Subject) -> list[str]:
    task = subject.task
    if len(task.steps) == 1:
        return [f"{OPEN}there is one step here. Does it split dependent work inside itself?"]
    uses = [f"“{name}” on {_names(one.builds_on)}" for name, one in _setups(subject).items() if one.builds_on]
    found = [f"Steps that build on others: {'; '.join(uses)}."] * bool(uses)
    if task.correlation:
        found += sentences.together(task.correlation.dependent[:3]) or [
            "No two steps clearly fail on the same cases."
        ]
    return [*found, f"{OPEN}does any step decide something without knowing what another has decided?"]


def _unused_context(subject: Subject) -> list[str]:
    found, setups, attempts = [], _setups(subject), subject.task.attempts
    if attempts and (first := attempts.frame[["step", "attempt", "input_tokens"]].query(_READING)).size:
        tokens = first.groupby("step")["input_tokens"].mean()
        found.append(f"“{tokens.idxmax()}” reads the most: {tokens.max():,.0f} tokens a first attempt.")
    if setups and len(setups) == len(subject.task.steps):
        unread = set.intersection(*(set(setup.unread) for setup in setups.values()))
        found.append(
            f"No step looks at: {_names(sorted(unread))}." if unread else "Some step uses each input."
        )
    return [*found, f"{OPEN}would a shorter prompt do as well? Measure one, and compare."]


def _poor_value(subject: Subject) -> list[str]:
    found = []
    for step in subject.task.steps:
        caught, alarms, mended = (
            one.count if one and one.value is not None else None
            for one in (step.recall, step.false_alarm, step.retry_accuracy)
        )
        if alarms and alarms > (caught or 0):
            found.append(
                f"The check of “{step.name}” rejected {plural(alarms, 'right answer')} and caught "
                f"{plural(caught or 0, 'mistake')}."
            )
        if mended == 0 and step.retry_accuracy and (step.retry_accuracy.total or 0) >= 3:
            found.append(
                f"The retries of “{step.name}” mended none of {step.retry_accuracy.total:,} mistakes."
            )
    return [*found, f"{OPEN}does each step earn its place? Compare whole runs with and without it."]


def _ceiling(subject: Subject) -> list[str]:
    count = len(subject.task.steps)
    if count == 1:
        return ["There is one step, so nothing compounds."]
    found = [f"{count} steps that each end correct 95% of the time finish {percent(0.95**count)} of tasks."]
    if subject.target:
        needed = percent(subject.target ** (1 / count), 1)
        found.append(f"For a target of {100 * subject.target:g}%, each has to reach about {needed}.")
    return found


def audit(subject: Subject) -> Section:
    questions = {
        "1. Could code replace a model call, and do inputs arrive intact?": _needless_calls,
        "2. Does any step lack a check, or a plan B?": _unguarded,
        "3. Is dependent work split over several agents?": _split_work,
        "4. Is a step given context that it does not use?": _unused_context,
        "5. Does any part cost more than it brings?": _poor_value,
        "6. What ceiling does the number of steps set?": _ceiling,
    }
    return Section("Design audit", points={title: answer(subject) for title, answer in questions.items()})
