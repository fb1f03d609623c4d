"""Putting faulty copies of the golden answers before a check."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from random import Random
from typing import Any

import pandas as pd
from pydantic import PydanticUserError

from harnesslab.analysis.kinds.differences import differences, field_of
from harnesslab.analysis.steps.blind_spots import BlindSpots
from harnesslab.data.cases import ESCALATE, Case
from harnesslab.data.keys import redacted
from harnesslab.data.parsing import structure
from harnesslab.data.values import as_text, plain
from harnesslab.errors import InputError
from harnesslab.files.golden import Golden
from harnesslab.graders.common import needs_answer, right_output
from harnesslab.graders.seeing import seeing
from harnesslab.harness.attempt import decide
from harnesslab.harness.inputs import Inputs, copied
from harnesslab.harness.pipeline import Pipeline, as_pipeline
from harnesslab.harness.prompt import Malformed, Prompt
from harnesslab.harness.step import Step
from harnesslab.harness.verdict import Check, Scoring, Verdict
from harnesslab.harness.walk import walk
from harnesslab.models.base import Model, Place
from harnesslab.running.answers import cases_for, labels_of
from harnesslab.running.blocking import block_on
from harnesslab.running.calls.gateway import Gateway
from harnesslab.running.calls.store import default_store
from harnesslab.running.trials.mutations import MUTATIONS, parts_of, with_part
from harnesslab.running.trials.try_checks import named
from harnesslab.running.typed import as_type, output_type

Mutation = Callable[[Any, Any], Any]
Reader = Callable[[Any], Any]
_UNREADABLE = (Malformed, ValueError, TypeError, NameError, PydanticUserError)
_TRIES = 5
"""A grader may forgive a fault, so it is tried in this many places."""


def _readers(step: Step) -> Iterator[Reader]:
    """The ways from an expected answer to an output: as the prompt's reply, or by the step's type."""
    if isinstance(prompt := step.run, Prompt) and not step.batch:

        def read(data: Any) -> Any:
            return (
                [prompt.read(as_text(item)) for item in structure(data)]
                if step.each
                else prompt.read(as_text(data))
            )

        yield read
    yield lambda data: as_type(data, output_type(step))


@dataclass(frozen=True)
class _Subject:
    """One case of the step, whose golden answer its grader and its check both accept."""

    case: str
    inputs: Mapping[str, Any]
    label: Any
    answer: Any
    """The label, or the first of those that it accepts."""
    data: Any
    read: Reader


class _Mutator:
    def __init__(self, pipeline: Pipeline, step: Step, gateway: Gateway) -> None:
        self.pipeline, self.step, self.gateway = pipeline, step, gateway
        self.left_out: dict[str, str] = {}
        self.rows: list[dict[str, Any]] = []

    async def _judged(self, case: str, judge: Check, output: Any, beside: Any) -> Verdict | str:
        place = Place(f"{self.step.name}: mutant", case)
        is_scored = judge is self.step.check and self.step.threshold is not None
        scoring = Scoring(self.step.threshold or 0.0) if is_scored else None
        return (await decide(self.gateway, place, judge, copied(output), beside, scoring=scoring))[0]

    async def _reader(self, step: Step, case: str, label: Any, inputs: Mapping[str, Any]) -> Reader | None:
        """The first by which the golden answer is right."""
        grade = seeing(step.grade, inputs)
        for read in _readers(step):
            try:
                output = read(copied(right_output(step.grade, label)))
            except Exception:  # A user's parser may raise anything on what is no reply.
                continue
            if isinstance(verdict := await self._judged(case, grade, output, label), Verdict) and verdict:
                return read
        return None

    async def _checked(self, case: str, output: Any, inputs: Mapping[str, Any]) -> Verdict | str:
        if self.step.check is None:
            return Verdict(True)
        return await self._judged(case, self.step.check, output, Inputs(inputs))

    async def subject(self, case: Case) -> _Subject | None:
        labels = labels_of(case, self.pipeline)
        unneeded = self.pipeline.upstream.keys() - self.pipeline.upstream[self.step.name] - {self.step.name}
        outputs = dict.fromkeys(unneeded)
        for step, inputs, is_skipped, *_ in walk(self.pipeline, case.inputs, outputs):
            if is_skipped and step.name != self.step.name:
                continue
            if is_skipped or (label := labels.get(step.name, ESCALATE)) is ESCALATE:
                self.left_out[case.id] = "the golden answers lead to no output of this step"
                return None
            if label is None and not needs_answer(step.grade):
                self.left_out[case.id] = f"it has no expected answer for {step.name!r}"
                return None
            answer, read = right_output(step.grade, label), await self._reader(step, case.id, label, inputs)
            if step.name != self.step.name:
                outputs[step.name] = read(answer) if read else answer
        if not read:
            self.left_out[case.id] = "its expected answer is no output that the grader accepts"
        elif isinstance(verdict := await self._checked(case.id, read(answer), inputs), str):
            self.left_out[case.id] = redacted(f"the check crashed on its expected answer: {verdict}")
        elif not verdict:
            self.left_out[case.id] = "the check rejects its expected answer"
        else:
            is_json = isinstance(answer, str) and structure(answer) != answer
            data = structure(answer) if is_json else read(answer)
            return _Subject(case.id, inputs, label, answer, plain(data), read)
        return None

    async def offer(self, subject: _Subject, name: str, mutants: Iterator[tuple[str, Any]]) -> None:
        """Put the first mutant that is really wrong before the check."""
        for field, mutant in islice(mutants, _TRIES):
            row = {"case": subject.case, "mutation": name, "field": field, "mutant": as_text(mutant)}
            try:
                output = subject.read(mutant)
            except _UNREADABLE:
                return self.rows.append(row | {"caught": True, "by": "schema"})
            grader = seeing(self.step.grade, subject.inputs)
            grade = await self._judged(subject.case, grader, output, subject.label)
            if isinstance(grade, Verdict) and not grade:
                verdict = await self._checked(subject.case, output, subject.inputs)
                if isinstance(verdict, str):
                    return self.rows.append(row | {"error": redacted(verdict)})
                return self.rows.append(row | {"caught": not verdict, "by": None if verdict else "check"})


def _built_in(
    name: str, subject: _Subject, values: Mapping[str, Sequence[Any]], seed: int
) -> Iterator[tuple[str, Any]]:
    rng, parts = Random(f"{seed} {name} {subject.case}"), list(parts_of(subject.data))
    for path, part in rng.sample(parts, len(parts)):
        if (faulty := MUTATIONS[name](part, rng, values.get(field_of(path), ()))) is not None:
            yield field_of(path), with_part(subject.data, path, faulty)


def _custom(mutation: Mutation, subject: _Subject) -> Iterator[tuple[str, Any]]:
    if (mutant := mutation(copied(subject.read(subject.answer)), Inputs(subject.inputs))) is not None:
        yield differences(mutant, subject.data)[0][0], plain(mutant)


def blind_spots(
    work: Step | Pipeline,
    golden: Golden,
    *,
    step: str | None = None,
    check: Check | None = None,
    mutations: Sequence[Mutation] | Mapping[str, Mutation] = (),
    model: Model | str | None = None,
    seed: int = 0,
) -> BlindSpots:
    """Which kinds of fault a check misses, found by mutating the golden answers. The step is not run.

    This says nothing of how often a model makes each fault, so it is not recall.

    Parameters
    ----------
    step
        The step whose check to test, if `work` has several.
    check
        Another check, in place of the step's.
    mutations
        More faults. `mutation(answer, inputs)` returns a wrong answer, or None where it does not apply.
    model
        Only for a check or grader that calls one.
    """
    pipeline, custom = as_pipeline(work), named(mutations, "mutation")
    target = pipeline.only(step) if check is None else replace(pipeline.only(step), check=check)
    cases = sorted(cases_for(pipeline, golden, end_to_end=False), key=lambda case: case.id)
    mutator = _Mutator(pipeline, target, Gateway(model, default_store(), concurrency=1, measuring=True))

    async def run() -> None:
        async with mutator.gateway.opened():
            subjects = [subject for case in cases if (subject := await mutator.subject(case))]
            distinct: dict[str, dict[Any, None]] = defaultdict(dict)
            for path, part in (located for subject in subjects for located in parts_of(subject.data)):
                if not isinstance(part, dict | list):
                    distinct[field_of(path)][part] = None
            values = {field: list(parts) for field, parts in distinct.items()}
            for subject in subjects:
                for name in MUTATIONS | custom:
                    if name in custom:
                        await mutator.offer(subject, name, _custom(custom[name], subject))
                    else:
                        await mutator.offer(subject, name, _built_in(name, subject, values, seed))

    block_on(run)
    if len(mutator.left_out) == len(cases):
        case, why = next(iter(mutator.left_out.items()))
        raise InputError(f"Step {target.name!r} has no answer to mutate. In case {case!r}, {why}.")
    frame = pd.DataFrame(
        mutator.rows, columns=["case", "mutation", "field", "mutant", "caught", "by", "error"]
    )
    return BlindSpots(
        target.name, list(MUTATIONS | custom), frame.astype({"caught": "boolean"}), mutator.left_out
    )
