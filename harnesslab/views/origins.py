"""Where the numbers came from, in words. Every result says so."""

from collections.abc import Iterable
from dataclasses import replace

from harnesslab.analysis.origins import Origin, origins
from harnesslab.analysis.steps.step import StepResult
from harnesslab.analysis.task import Task
from harnesslab.stats.episodes import Episodes
from harnesslab.views.numbers import dollars, percent

_FACTS = {
    "assumed": "Assumed rates: not measured.",
    "uncalibrated judge": "Graded by an uncalibrated model judge, whose mistakes are not in the ranges.",
    "corrected judge": "Graded by a model judge, and corrected with a labelled sample.",
    "labelled sample": "Estimated from a labelled sample.",
    "logged failures": "These cases were chosen for having failed, so the rates are not production's.",
}
_CHANGES = {
    "accuracy": "accuracy {}",
    "errors_removed": "{} of its errors removed",
    "recall": "recall {}",
    "misses_caught": "{} of its misses caught",
    "false_alarm": "false alarms {}",
    "retry_accuracy": "retry accuracy {}",
    "fallback": "a fallback of accuracy {}",
}


def _source(origin: Origin) -> str:
    models = ", ".join(origin.models)
    days = " to ".join(dict.fromkeys(filter(None, (origin.first_day, origin.last_day))))
    match origin.source:
        case "live":
            reused = f" ({origin.reused:,} reused from the store)" if origin.reused else ""
            return f"Live replies{f' from {models}' * bool(models)}{f', {days}' * bool(days)}{reused}."
        case "replayed":
            return f"Replayed: real replies from {models}{f', recorded {days}' * bool(days)}."
        case "simulated" | "scripted":
            return f"{origin.source.capitalize()} replies: no real model answered."
        case "code":
            return "Plain code, run live with no metered model call."
        case known if known in _FACTS:
            return _FACTS[known]
        case other:
            return f"Imported results{f' ({other})' * (other != 'imported')}{f' of {models}' * bool(models)}."


def source(task: Task) -> str:
    return sources([task])


def sources(tasks: Iterable[Task]) -> str:
    every = list(tasks)
    origins = described(origin for task in every for origin in task.origins)
    return " ".join(filter(None, [*dict.fromkeys(what_if(task.steps) for task in every), origins]))


def _changed(name: str, value: float) -> str:
    if name == "retries":
        return f"retries {value}"
    if name == "fallback_cost":
        return f"at {dollars(value)}"
    return "no fallback" if value is False else _CHANGES[name].format(percent(value, 1).replace(".0%", "%"))


def what_if(steps: Iterable[StepResult]) -> str:
    changes = [
        f"“{step.name}” with {', '.join(_changed(*item) for item in step.change.to_dict().items())}"
        for step in steps
        if step.change
    ]
    return f"A what-if, not a measurement: {'; '.join(changes)}." if changes else ""


def described(origins: Iterable[Origin]) -> str:
    """One whose models are all named for another, on the same days, is not said again."""
    every = sorted(dict.fromkeys(origins), key=lambda one: (one.source in _FACTS, one.source == "code"))

    def is_within(one: Origin, other: Origin) -> bool:
        return set(one.models) < set(other.models) and replace(one, models=other.models) == other

    said = (one for one in every if not any(is_within(one, other) for other in every))
    return " ".join(dict.fromkeys(map(_source, said)))


def source_of(steps: Iterable[Episodes]) -> str:
    return described(origins([step.attempts for step in steps], any_assumed=False))


def step_source(step: StepResult) -> str:
    source = source_of([step.data]) if isinstance(step.data, Episodes) else described([Origin("assumed")])
    return f"{what_if([step])} {source}".strip()
