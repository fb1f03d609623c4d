"""Mechanical fixes to a prompt, suggested by how it fails on the tuning cases."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

from harnesslab.data.parsing import structure
from harnesslab.data.values import as_text, plain
from harnesslab.graders.common import text
from harnesslab.harness.attempt import Attempt
from harnesslab.harness.content import Message
from harnesslab.harness.exact import exact
from harnesslab.harness.prompt import Prompt, unfenced
from harnesslab.harness.step import Step
from harnesslab.improving.answers import Named, golden_outputs, is_offered
from harnesslab.improving.bench import ByCase, Seen
from harnesslab.improving.labels import held_to_labels
from harnesslab.improving.patch import Patch, Value
from harnesslab.stats.arrays import CORRECT

MOST_EXAMPLES, MOST_EXAMPLE_TEXT = 8, 2500
"""How many are added, and their characters in all. Each call pays for them."""


@dataclass(frozen=True)
class Example:
    case: str
    question: str
    answer: str
    has_failed: bool


def turns_in(prompt: Prompt, attempt: Attempt) -> list[Message]:
    """The messages of its request that come from the case: one, or a conversation."""
    messages = (attempt.heard[-1].request or {}).get("messages", []) if attempt.heard else []
    return [each for each in messages if each["role"] != "system"][2 * len(prompt.examples) :]


def _hands_over(prompt: Prompt, attempt: Attempt, answers: Iterable[Any]) -> bool:
    """Whether the reply asks for a person: by a hand-off, or by a word that the prompt offers for it."""
    reply = attempt.text or ""
    is_its_word = is_offered(prompt, reply) and not any(text(reply, answer) for answer in answers)
    return attempt.rejected_by == "handoff" or (is_its_word and not attempt.flaw)


def _as_reply(prompt: Prompt, answer: Any) -> str | None:
    """A reply that the prompt reads as that answer."""
    fields = list(prompt.output.model_fields) if prompt.output else []
    for reply in [as_text(answer), *(as_text({name: answer}) for name in fields[:1])]:
        with suppress(Exception):  # The user's `parse` may raise anything.
            if exact(plain(prompt.read(reply)), answer):
                return reply
    return None


def _examples_in(
    step: Step, prompt: Prompt, case: str, seen: Seen, outputs: Mapping[str, Any]
) -> Iterator[Example]:
    """Where the golden answer is not in the form of a reply, the model's own right reply serves."""
    first, last, answer = seen.episode.attempts[0], seen.episode.last, outputs.get(case)
    is_right = seen.ending == CORRECT and (
        not seen.should_escalate or _hands_over(prompt, last, outputs.values())
    )
    was_right = is_right and first is last
    rows = [(first, answer, last.text if is_right else None)]
    if step.each:
        answers = structure(answer)
        is_aligned = isinstance(answers, list) and len(answers) == len(first.parts) and not step.batch
        pairs = zip(first.parts, answers, strict=True) if is_aligned else ()
        rows = [(part, wanted, part.text if was_right else None) for part, wanted in pairs]
    for attempt, wanted, own_reply in rows:
        reply = (wanted is not None and _as_reply(prompt, wanted)) or own_reply
        has_failed = not was_right and (bool(attempt.flaw) or not exact(plain(attempt.output), wanted))
        match turns_in(prompt, attempt):  # An example is one message, so it cannot hold a conversation.
            case [{"content": str(question)}] if question and reply:
                yield Example(case, question, reply.strip(), has_failed)


def _chosen(examples: list[Example], most: int) -> list[Example]:
    """Short ones that the model got wrong, with the different answers taking turns."""
    by_answer: dict[str, list[Example]] = {}
    for example in sorted(examples, key=lambda each: (not each.has_failed, len(each.question), each.case)):
        by_answer.setdefault(example.answer, []).append(example)
    chosen, room = list[Example](), MOST_EXAMPLE_TEXT
    for example in filter(None, chain.from_iterable(zip_longest(*by_answer.values()))):
        size = len(example.question) + len(example.answer)
        if (
            len(chosen) < most
            and (size <= room or not chosen)
            and all(each.case != example.case for each in chosen)
        ):
            chosen.append(example)
            room -= size
    return chosen


def _with_examples(step: Step, prompt: Prompt, seen: ByCase, outputs: Mapping[str, Any]) -> Iterator[Patch]:
    found = [
        example for case, each in seen.items() for example in _examples_in(step, prompt, case, each, outputs)
    ]
    if not (chosen := _chosen(found, min(MOST_EXAMPLES, len(seen) // 6))):
        return
    pairs = [(example.question, example.answer) for example in chosen]
    code = "".join(f"            {pair!r},\n" for pair in pairs)
    examples = Value([*prompt.examples, *pairs], f"[\n            *step.run.examples,\n{code}        ]")
    description = f"{len(pairs)} more {'examples' if pairs[1:] else 'example'} from the tuning cases"
    yield Patch(
        step, "prompt", description, {"examples": examples}, used=frozenset(each.case for each in chosen)
    )


def _without_fence(step: Step, prompt: Prompt) -> Patch:
    parse, code = prompt.parse, "lambda reply, parse=step.run.parse: parse(hl.checks.unfenced(reply))"
    new = (
        Value(lambda reply: parse(unfenced(reply)), code) if parse else Value(unfenced, "hl.checks.unfenced")
    )
    return Patch(step, "prompt", "the reply taken out of its code fence", {"parse": new})


def candidates(step: Step, seen: ByCase, named: Named) -> Iterator[Patch]:
    """Each is suggested only where the step's first attempts show the fault that it fixes."""
    if not isinstance(prompt := step.run, Prompt):
        return
    firsts = [each.episode.attempts[0] for each in seen.values() if not each.should_escalate]
    faults = Counter(fault for first in firsts for fault in (first.flaw, first.rejected_by))
    outputs = golden_outputs(step, seen)
    if prompt.output and not prompt.structured_output and (faults["schema"] or faults["cut off"]):
        yield Patch(step, "prompt", "the reply held to its schema", {"structured_output": Value.of(True)})
    replies = [(run.text or "").strip() for first in firsts for run in first.parts or [first]]
    if not prompt.output and any(unfenced(reply) != reply for reply in replies):
        yield _without_fence(step, prompt)
    yield from held_to_labels(step, prompt, seen, outputs.values(), named)
    if prompt.max_tokens and faults["cut off"]:
        limit = max(4 * prompt.max_tokens, prompt.max_tokens + 100)
        yield Patch(step, "prompt", f"a limit of {limit:,} tokens", {"max_tokens": Value.of(limit)})
    yield from _with_examples(step, prompt, seen, outputs)
