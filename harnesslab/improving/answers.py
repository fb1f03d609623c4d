"""What the golden answers say about the outputs that a step should give."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from harnesslab.data.cases import ESCALATE
from harnesslab.data.parsing import as_number, structure
from harnesslab.data.values import plain
from harnesslab.graders.common import (
    any_of,
    contains,
    field_graders,
    is_common,
    right_output,
    same_set,
    text,
)
from harnesslab.graders.paths import data_of, leaves
from harnesslab.graders.words import bare, mentions
from harnesslab.harness.exact import exact
from harnesslab.harness.prompt import Prompt
from harnesslab.harness.step import Step
from harnesslab.improving.bench import ByCase, Seen

Named = Mapping[str, set[str]]
"""Labels that a prompt offers, by their path in an output."""


def answer_in(step: Step, seen: Seen) -> Any:
    """The golden answer, or None."""
    is_answered = not (seen.should_escalate or seen.answer is None or seen.answer is ESCALATE)
    return right_output(step.grade, seen.answer) if is_answered else None


def _is_one_of(output: Any, answer: Any) -> bool:
    return any_of(output, answer) and not exact(output, answer)


def _says_the_same(output: Any, answer: Any) -> bool:
    """Apart from spelling, order and a tolerance."""
    given, wanted = structure(output), structure(answer)
    if isinstance(given, Mapping) and isinstance(wanted, Mapping):
        return all(_says_the_same(given.get(name), wanted.get(name)) for name in {*given, *wanted})
    if isinstance(given, list) and isinstance(wanted, list):
        is_aligned = len(given) == len(wanted) and all(map(_says_the_same, given, wanted))
        return is_aligned or bool(same_set(text)(given, wanted))
    return text(given, wanted) or None not in (as_number(given), as_number(wanted))


def golden_outputs(step: Step, seen: ByCase) -> dict[str, Any]:
    """By case, the golden answer as an output. The outputs that were graded right show how to read it.

    It is empty if the answers are a rubric, facts to look for, or only some of the fields. A model that was
    taught to reply with those would pass the grader, and be of no use.
    """
    answers = {case: answer for case, each in seen.items() if (answer := answer_in(step, each)) is not None}
    pairs = [
        (plain(seen[case].episode.last.output), answers[case]) for case in answers if seen[case].is_right
    ]

    def mostly(relation: Callable[[Any, Any], bool]) -> bool:
        return 2 * sum(relation(*pair) for pair in pairs) > len(pairs)

    if not pairs:
        grades_all = (
            is_common(step.grade) and step.grade is not contains and field_graders(step.grade) is None
        )
        return answers if grades_all else {}
    if mostly(_says_the_same):
        return answers
    if step.grade is not contains and mostly(_is_one_of):
        return {case: right_output(any_of, answer) for case, answer in answers.items()}
    return {}


def is_offered(prompt: Prompt, label: str) -> bool:
    return bool(bare(label)) and mentions(bare(f"{prompt.system or ''} {prompt.template}"), bare(label))


def named_by_prompt(step: Step, answers: Iterable[Any]) -> Named:
    """The texts in those answers that the prompt itself offers, so that no fix shuts out a rare label."""
    named: dict[str, set[str]] = defaultdict(set)
    for answer in (answer for answer in answers if answer is not ESCALATE):
        for path, value in leaves(data_of(answer)):
            if isinstance(value, str):
                named[path.removesuffix("[]")].add(value.strip())
    prompt = step.run
    return {
        path: {value for value in values if isinstance(prompt, Prompt) and is_offered(prompt, value)}
        for path, values in named.items()
    }
