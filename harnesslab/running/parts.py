"""Grading the parts of an output: each field, and the answer inside a wrong form.

These grades fill the column `fields`. They never change whether an attempt is right, and never call a model.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn, cast

from harnesslab.analysis.kinds.fault import ANSWER
from harnesslab.analysis.kinds.wrapping import answer_in, is_short, json_in
from harnesslab.data.keys import redacted
from harnesslab.data.values import as_text
from harnesslab.errors import InputError
from harnesslab.graders.common import field_graders
from harnesslab.graders.parsing import loose_structure
from harnesslab.graders.seeing import seeing
from harnesslab.harness.attempt import Attempt, Job, decide
from harnesslab.harness.exact import default_grader, exact
from harnesslab.harness.meter import Runtime
from harnesslab.harness.prompt import Prompt
from harnesslab.harness.verdict import Grader
from harnesslab.running.typed import as_graded, like, named_like

_NO_ANSWER: Any = object()
Grades = dict[str, bool | None]


@dataclass
class _Offline:
    """A run that answers no model call, and keeps functions in this process."""

    runtime: Runtime
    remote: None = None

    async def reply(self, *call: Any) -> NoReturn:
        raise InputError("No model is asked about the parts of an output.")

    def __getattr__(self, name: str) -> Any:
        return getattr(self.runtime, name)


@dataclass(frozen=True, slots=True)
class Parts:
    runtime: Runtime
    job: Job
    attempt: Attempt
    expected: Any

    async def _passes(self, grader: Grader, output: Any, expected: Any) -> bool | None:
        """None if the grader crashes, or needs a model."""
        if grader in (exact, default_grader):
            return exact(output, expected)
        place = replace(self.attempt.place, step=f"{self.job.step.name}: grader")
        offline = cast(Runtime, _Offline(self.runtime))
        try:
            verdict, _ = await decide(offline, place, seeing(grader, self.job.inputs), output, expected)
        except InputError:
            return None
        return None if isinstance(verdict, str) else bool(verdict)

    def _unwrapped(self, attempt: Attempt, output: Any, expected: Any) -> Any:
        """The output that the step would have had if its reply had been the answer alone."""
        wanted, prompt = loose_structure(expected), self.job.step.run
        if attempt.parts:
            if self.job.step.batch or not isinstance(wanted, list) or len(wanted) != len(attempt.parts):
                return _NO_ANSWER if attempt.rejected_by == "schema" else output
            items = list(map(self._unwrapped, attempt.parts, output, wanted))
            return _NO_ANSWER if any(item is _NO_ANSWER for item in items) else items
        if not isinstance(output, str):
            return output
        if attempt.rejected_by == "schema" and isinstance(prompt, Prompt):
            data = json_in(output) if prompt.output else None
            try:
                return prompt.read(answer_in(output, wanted) if data is None else as_text(data))
            except Exception:  # A user's parser may raise anything on what is no reply.
                return json_in(output) or _NO_ANSWER
        answer = answer_in(output, wanted)
        if attempt.flaw and answer == output.strip() and not is_short(wanted) and json_in(output) is None:
            return _NO_ANSWER  # A grader may pass the half of a text that was written.
        return answer

    async def _by_own_graders(self, graders: Mapping[str, Grader], given: Any, wanted: Any) -> Grades:
        return {
            name: name in given and await self._passes(grader, given[name], wanted.get(name))
            for name, grader in (dict.fromkeys(wanted, exact) | dict(graders)).items()
        }

    async def _by_whole_grader(self, answer: Any, given: Any, wanted: Any) -> Grades:
        """A field that differs is wrong if the grader fails an answer in which only that one does."""

        async def passes(record: dict[str, Any]) -> bool | None:
            typed = as_text(record) if isinstance(answer, str) else like(answer, record, is_right=False)
            return await self._passes(self.job.step.grade, typed, self.expected)

        grades = await self._by_own_graders({}, given, wanted)
        differing = [name for name in wanted if name in given and not grades[name]]
        is_telling = differing and await passes({**given, **wanted})
        for name in differing:
            grades[name] = await passes({**given, **wanted, name: given[name]}) if is_telling else None
        # Where each is let through alone, they fail only together.
        return grades | dict.fromkeys(differing) if all(grades.values()) else grades

    async def _fields(self, answer: Any, is_right: bool | None) -> Grades:
        grader = self.job.step.grade
        if not isinstance(wanted := loose_structure(self.expected), Mapping):
            return {}
        given = loose_structure(named_like(answer, self.expected))
        given = given if isinstance(given, Mapping) else {}
        graders = {} if grader in (exact, default_grader) else field_graders(grader)
        if graders is None and given.keys().isdisjoint(wanted):  # The answer holds facts for its grader.
            return {}
        if is_right:
            return {name: True for name in [*wanted, *(graders or ())] if name in given}
        if graders is None:
            grades = await self._by_whole_grader(answer, given, wanted)
        else:
            grades = await self._by_own_graders(graders, given, wanted)
        suspects = [name for name, grade in grades.items() if not grade]
        return grades | {suspects[0]: False} if is_right is False and len(suspects) == 1 else grades

    async def cell(self, output: Any, is_right: bool | None) -> str | None:
        """`is_right` is the grader's verdict on the output, or None if it was failed without one."""
        if self.expected is None or (is_right and isinstance(output, str) and "{" not in output):
            return None
        try:
            grades = await self._grades(output, is_right)
        except (RecursionError, ValueError, TypeError):  # An output can be anything, and it has its grade.
            return None
        return redacted(json.dumps(grades, ensure_ascii=False)) if grades else None

    async def _grades(self, output: Any, is_right: bool | None) -> Grades:
        whole: Grades = {}
        if not is_right:
            answer = self._unwrapped(self.attempt, output, self.expected)
            answer = as_graded(self.job.step, answer, self.expected)
            if answer is _NO_ANSWER:
                output, is_right = None, None
            elif is_right is None or (isinstance(answer, str | list) and as_text(answer) != as_text(output)):
                is_right = await self._passes(self.job.step.grade, answer, self.expected)
                output, whole = answer, {ANSWER: is_right}
        return {str(name): grade for name, grade in (await self._fields(output, is_right)).items()} | whole
