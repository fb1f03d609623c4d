"""Results as plain text, for a terminal."""

import re
import textwrap
from collections.abc import Iterable

from harnesslab.analysis.steps.step import StepResult
from harnesslab.analysis.task import Task
from harnesslab.views import origins, sentences, slices
from harnesslab.views.numbers import full, percent, plural

LABELS = {
    "accuracy": "accuracy",
    "recall": "recall",
    "false_alarm": "false alarms",
    "retry_accuracy": "retry accuracy",
    "correct": "ends correct",
}


def printable(text: str) -> str:
    """Without the control characters by which a name could steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def page(lines: Iterable[str]) -> str:
    clean = map(printable, lines)
    return "\n".join(
        textwrap.fill(line, 100, subsequent_indent="  ", break_on_hyphens=False) for line in clean
    )


def step_lines(step: StepResult) -> list[str]:
    size = f"{plural(step.cases, 'case')}, {plural(step.episodes, 'episode')}, {plural(step.errors, 'error')}"
    every = ["?" if one.value is None else percent(one.value, 1) for one in step.pass_hat_k.values()][:10]
    shown = LABELS if step.has_check else ("accuracy", "correct")
    facts = [size if step.cases else "assumed"]
    if not step.has_check:
        facts.append("no check")
    if not step.accuracy:
        facts.append("not graded")
    return [
        f"{step.name}: {', '.join(facts)}",
        *(f"  {LABELS[name]:<18}{full(getattr(step, name))}" for name in shown if step.accuracy),
        *([f"  {f'pass^1..{len(every)}':<18}{', '.join(every)}"] if len(every) > 1 else []),
        *(f"  {remark}" for remark in sentences.remarks(step)),
    ]


def headline(task: Task) -> list[str]:
    return [
        origins.source(task),
        sentences.basis(task),
        *sentences.gaps(task),
        *(f"  {label:<18}{full(getattr(task, name))}" for name, label in sentences.OUTCOMES.items()),
        sentences.spending(task, 1000),
        *sentences.pointers(task),
    ]


def task_lines(task: Task) -> list[str]:
    steps = [line for step in task.steps for line in ("", *step_lines(step))]
    tags = ["", "By tag:", *slices.of_tags(task.by_tag, with_steps=False).table()] if task.by_tag.tags else []
    return [*headline(task), *steps, *tags, "", *(f"- {note}" for note in sentences.assumptions(task))]
