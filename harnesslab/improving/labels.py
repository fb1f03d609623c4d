"""Holding a prompt's replies to a list of labels."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal

from pydantic import create_model

from harnesslab.analysis.kinds.wrapping import is_short
from harnesslab.data.values import as_text
from harnesslab.graders.common import text
from harnesslab.harness.prompt import Prompt
from harnesslab.harness.step import Step
from harnesslab.improving.answers import Named, is_offered
from harnesslab.improving.bench import ByCase
from harnesslab.improving.mining import closed_set
from harnesslab.improving.patch import Patch, Value
from harnesslab.stats.arrays import CORRECT


def _label_for(prompt: Prompt, reply: str, labels: Sequence[str]) -> str | None:
    readings = [reply]
    with suppress(Exception):  # The user's `parse` may raise anything.
        readings.append(prompt.read(reply))
    same = [label for label in labels for reading in readings if text(reading, label)]
    return reply.strip() if reply.strip() in labels else next(iter(same), None)


def _reads_as_itself(prompt: Prompt, label: str) -> bool:
    with suppress(Exception):
        return type(output := prompt.read(label)) is str and text(output, label)
    return False


def _labels(step: Step, prompt: Prompt, seen: ByCase, answers: Iterable[Any], named: Named) -> list[str]:
    """Those of the answers, and any other that the prompt offers. Empty if a hand-off would be lost."""
    answers = list(answers)
    if prompt.output or step.each or not all(isinstance(answer, str) for answer in answers):
        return []
    labels = closed_set(answer.strip() for answer in answers) or []
    if not (labels and all(_reads_as_itself(prompt, label) for label in labels)):
        return []
    firsts = [each.episode.attempts[0] for each in seen.values()]
    replies = {(first.text or "").strip() for first in firsts if not first.flaw}
    for label in sorted({*named.get("", ()), *filter(is_short, replies)}):
        if is_offered(prompt, label) and not _label_for(prompt, label, labels):
            labels.append(label)
    hand_offs = [
        first.text or ""
        for first, each in zip(firsts, seen.values(), strict=True)
        if first.rejected_by == "handoff" or (each.should_escalate and each.ending == CORRECT)
    ]
    if step.escalates_on and not hand_offs:
        return []
    return labels if all(_label_for(prompt, reply, labels) for reply in hand_offs) else []


def held_to_labels(
    step: Step, prompt: Prompt, seen: ByCase, answers: Iterable[Any], named: Named
) -> Iterator[Patch]:
    """The label goes through the prompt's own `parse`, as a reply did."""
    labels = _labels(step, prompt, seen, answers, named)
    firsts = [each.episode.attempts[0] for each in seen.values() if not each.should_escalate]
    shown = [_label_for(prompt, as_text(said), labels) for _, said in prompt.examples]
    if not labels or None in shown or not any(first.flaw or first.output not in labels for first in firsts):
        return
    examples = [
        (asked, json.dumps({"label": label}))
        for (asked, _), label in zip(prompt.examples, shown, strict=True)
    ]
    literal: Any = Literal[tuple(labels)]
    parse = prompt.parse or str
    changes = {
        "output": Value(create_model("Label", label=(literal, ...)), "Label"),
        "parse": Value(
            lambda answer: parse(answer.label),
            "lambda answer, parse=step.run.parse: parse(answer.label)"
            if prompt.parse
            else "lambda answer: answer.label",
        ),
        "structured_output": Value.of(True),
        "examples": Value.of(examples),
        "max_tokens": Value.of(prompt.max_tokens and prompt.max_tokens + 20),
    }
    setup = (
        "from typing import Literal\n\nfrom pydantic import BaseModel\n\n\n"
        f"class Label(BaseModel):\n    label: Literal[{', '.join(map(repr, labels))}]\n"
    )
    caution = f"“{step.name}” can now give only the labels in its fix. Add any that the golden set lacks."
    yield Patch(step, "prompt", f"the reply held to {len(labels)} labels", changes, setup, caution=caution)
