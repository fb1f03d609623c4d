"""What the golden answers say about the outputs that a step should give."""

from collections.abc import Callable, Mapping
from typing import Any

from harnesslab.data.cases import ESCALATE
from harnesslab.data.parsing import structure
from harnesslab.data.values import plain
from harnesslab.graders.common import any_of, contains, is_common, right_output, text
from harnesslab.harness.exact import exact
from harnesslab.harness.step import Step
from harnesslab.improving.bench import ByCase, Seen
from harnesslab.running.observed.updates import is_same_kind


def answer_in(step: Step, seen: Seen) -> Any:
    """The golden answer, or None."""
    is_answered = not (seen.should_escalate or seen.answer is None or seen.answer is ESCALATE)
    return right_output(step.grade, seen.answer) if is_answered else None


def _is_one_of(output: Any, answer: Any) -> bool:
    return any_of(output, answer) and not exact(output, answer)


def _says_more_than(output: Any, answer: Any) -> bool:
    given, wanted = structure(output), structure(answer)
    if isinstance(given, Mapping) and isinstance(wanted, Mapping):
        return any(_says_more_than(given[name], wanted[name]) for name in given.keys() & wanted.keys())
    return isinstance(given, str) and contains(given, answer) and not text(given, answer)


def golden_outputs(step: Step, seen: ByCase) -> dict[str, Any]:
    """By case, the golden answer as an output. The outputs that were graded right show how to read it.

    It is empty if the answers are facts that the grader looks for. A model that was taught to reply with
    those alone would pass the grader, and be of no use.
    """
    answers = {case: answer for case, each in seen.items() if (answer := answer_in(step, each)) is not None}
    shown = [case for case in answers if seen[case].is_right]
    if not shown and (step.grade is contains or not is_common(step.grade)):
        shown = [case for case in answers if seen[case].episode.last.has_output]

    def mostly(relation: Callable[[Any, Any], bool]) -> bool:
        pairs = ((plain(seen[case].episode.last.output), answers[case]) for case in shown)
        return 2 * sum(relation(*pair) for pair in pairs) > len(shown)

    if step.grade is not contains and mostly(_is_one_of):
        return {case: right_output(any_of, answer) for case, answer in answers.items()}
    are_facts = mostly(_says_more_than) or mostly(lambda output, answer: not is_same_kind(output, answer))
    return {} if are_facts else answers
