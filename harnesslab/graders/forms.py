"""Noticing that the default grader rejects a step's outputs for their form alone."""

import keyword
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from harnesslab.analysis.kinds.wrapping import DENIAL, LONGEST_LEAD_IN
from harnesslab.data.keys import redacted
from harnesslab.data.parsing import structure
from harnesslab.data.values import as_text
from harnesslab.errors import InputError
from harnesslab.graders import common
from harnesslab.graders.parsing import loose_structure
from harnesslab.graders.words import bare, mentions
from harnesslab.harness.exact import exact


class Graded(NamedTuple):
    output: Any
    expected: Any
    inputs: Mapping[str, Any]
    is_exact: bool


class _Candidate(NamedTuple):
    name: str
    grade: Callable[[Any, Any], Any]
    is_form: Callable[[Graded], bool] = lambda graded: True
    """Whether all that the grader overlooks in this output is form."""

    def passes(self, graded: Graded) -> bool:
        try:
            return (graded.is_exact or self.is_form(graded)) and bool(
                self.grade(graded.output, graded.expected)
            )
        except Exception:  # A grader that cannot read these values does not fit them.
            return False


def _has_no_order(graded: Graded) -> bool:
    is_list = [isinstance(loose_structure(value), list | tuple) for value in graded[:2]]
    return isinstance(graded.output, set | frozenset) or is_list[0] != is_list[1]


def _is_rounding(graded: Graded) -> bool:
    return isinstance(graded.output, float) and abs(graded.output - float(graded.expected)) < 1e-6


def _has_no_times(graded: Graded) -> bool:
    return not all(":" in as_text(value).replace("00:00:00", "") for value in graded[:2])


def _only_states_it(graded: Graded, answers: set[str]) -> bool:
    """Whether the words around the answer neither deny it, nor offer another, nor repeat an input."""
    if not isinstance(loose_structure(graded.output), str):
        return False
    rest = said = bare(graded.output)
    if any(isinstance(value, str) and bare(value) == said for value in graded.inputs.values()):
        return False
    for answer in common.accepted_answers(graded.expected):
        rest = rest.replace(bare(as_text(answer)), " ")
    if len(rest) > LONGEST_LEAD_IN or DENIAL.search(rest):
        return False
    return not any(answer in rest and mentions(rest, answer) for answer in answers)


def _candidates(outputs: Sequence[Graded]) -> Iterator[_Candidate]:
    """The stricter graders come first."""
    yield _Candidate("hl.graders.exact", exact)
    yield _Candidate("hl.graders.numeric()", common.numeric())
    yield _Candidate("hl.graders.numeric(relative=1e-9)", common.numeric(relative=1e-9), _is_rounding)
    yield _Candidate("hl.graders.text", common.text)
    yield _Candidate("hl.graders.any_of", common.any_of)
    yield _Candidate("hl.graders.any_of(hl.graders.text)", common.any_of(common.text))
    yield _Candidate("hl.graders.any_of(hl.graders.numeric())", common.any_of(common.numeric()))
    yield _Candidate("hl.graders.same_set", common.same_set, _has_no_order)
    yield _Candidate("hl.graders.same_set(hl.graders.text)", common.same_set(common.text), _has_no_order)
    yield _Candidate("hl.graders.amount()", common.amount())
    yield _Candidate("hl.graders.amount(decimal='.')", common.amount(decimal="."))
    yield _Candidate("hl.graders.amount(decimal=',')", common.amount(decimal=","))
    yield _Candidate("hl.graders.date()", common.date(), _has_no_times)
    yield _Candidate("hl.graders.date(day_first=True)", common.date(day_first=True), _has_no_times)
    yield _Candidate("hl.graders.date(day_first=False)", common.date(day_first=False), _has_no_times)
    yield from _by_field(outputs)
    yield from _by_one_field(outputs)
    # A single letter or digit in a sentence is seldom meant as another answer.
    answers = {answer for graded in outputs if len(answer := bare(as_text(graded.expected))) > 1}

    def states_it(graded: Graded) -> bool:
        return _only_states_it(graded, answers)

    yield _Candidate("hl.graders.contains", common.contains, states_it)
    yield _Candidate("hl.graders.any_of(hl.graders.contains)", common.any_of(common.contains), states_it)


def _by_field(outputs: Sequence[Graded]) -> Iterator[_Candidate]:
    """`fields` with the best grader for each field, if the outputs have fields."""
    records = [
        graded._replace(output=given, expected=wanted)
        for graded in outputs
        if isinstance(given := structure(graded.output), Mapping)
        and isinstance(wanted := loose_structure(graded.expected), Mapping)
    ]
    if not records:
        return
    chosen = {}
    for name in records[0].expected:
        if isinstance(name, str) and all(name in record.expected for record in records):
            column = [
                Graded(given[name], wanted[name], inputs, exact(given[name], wanted[name]))
                for given, wanted, inputs, _ in records
                if name in given
            ]
            if (best := _best(column)).grade is not exact:
                chosen[name] = best
    arguments = ", ".join(
        f"{name}={best.name}"
        if name.isidentifier() and not keyword.iskeyword(name)
        else f"**{{{name!r}: {best.name}}}"
        for name, best in chosen.items()
    )
    grade = common.fields(**{name: best.grade for name, best in chosen.items()})
    yield _Candidate(f"hl.graders.fields({arguments})", grade)


def _by_one_field(outputs: Sequence[Graded]) -> Iterator[_Candidate]:
    """For outputs that hold the answer beside other fields, such as a reason."""
    first = next((graded for graded in outputs if isinstance(structure(graded.output), Mapping)), None)
    if first is None:
        return

    def field(name: str) -> str:
        if isinstance(first.output, str):
            return f"json.loads(output)[{name!r}]"
        if isinstance(first.output, Mapping):
            return f"output[{name!r}]"
        declared = getattr(type(first.output), "model_fields", {})
        attributes = {each.serialization_alias: attribute for attribute, each in declared.items()}
        return f"output.{attributes.get(name, name)}"

    for name in structure(first.output):

        def grade(output: Any, expected: Any, name: str = name) -> bool:
            return common.text(structure(output)[name], expected)

        yield _Candidate(f"lambda output, expected: hl.graders.text({field(name)}, expected)", grade)


def _best(outputs: Sequence[Graded]) -> _Candidate:
    return max(_candidates(outputs), key=lambda candidate: sum(map(candidate.passes, outputs)))


def require_fitting_grader(step: str, outputs: Sequence[Graded]) -> None:
    """Refuse if form alone fails two outputs or more, a tenth of all, and twice as many as pass."""
    rejected = [graded for graded in outputs if not graded.is_exact]
    passed = len(outputs) - len(rejected)
    least = max(2 * passed, len(outputs) / 10, 2)
    if len(rejected) < least:
        return
    best = _best(outputs)
    by_form = list(filter(best.passes, rejected))
    if len(by_form) >= least:
        output, expected = (redacted(as_text(value)) for value in by_form[0][:2])
        raise InputError(
            f"Step {step!r}: the default grader passes {passed} of the first {len(outputs)} outputs, and "
            f"rejects {len(by_form)} only for their form, such as {output!r:.200} for {expected!r:.200}. "
            f"Give the step grade={best.name}, which accepts those; or, if the form matters, "
            "grade=hl.graders.exact. Live replies are stored, so measuring again does not pay for them."
        )
