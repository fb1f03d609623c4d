"""The part of what a call returned that is graded, and a golden answer put in its place."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from harnesslab.data.parsing import structure
from harnesslab.graders.common import is_common
from harnesslab.graders.judge import Judge
from harnesslab.harness.exact import default_grader, exact
from harnesslab.harness.step import Step
from harnesslab.running.observed.calls import RESULT, Call
from harnesslab.running.observed.objects import Path, at, is_data, slots_of, with_part
from harnesslab.running.observed.stand_ins import is_null_word, typed
from harnesslab.running.observed.state import stores
from harnesslab.running.observed.updates import KeyFinder, is_same_kind, paths_by_key, to_text
from harnesslab.running.observed.validated import Validated
from harnesslab.running.observed.verdicts import UNKNOWN
from harnesslab.running.observed.visits import depth_of


class Graded:
    """How one step's outputs are read. With `has_update`, they are a node's updates or a final state."""

    def __init__(self, step: Step, answers: Sequence[Any], *, has_update: bool, annotation: Any) -> None:
        self._annotation, self._is_common = annotation, is_common(step.grade)
        self._is_exact = step.grade in (exact, default_grader)
        gets_state = step.name == RESULT and not (self._is_common or isinstance(step.grade, Judge))
        self._has_update = has_update and not gets_state
        self.keys = KeyFinder(step.name, answers, is_exact=self._is_exact)
        self.validated = Validated(self.keys.is_an_answer)
        self._example: Any = None
        """Its latest output, which shows the type where a call has none."""
        self.has_fitted = not self._is_exact
        """Whether its grader could have passed any output so far, as far as their kinds go."""

    def _update_of(self, call: Call) -> Any:
        """A node's update; or what a function has changed, if it works on a state and returns no more."""
        if self._has_update:
            return call.returned or {}
        return call.changed if call.changed and (call.returned is None or call.returns_argument) else None

    def deepest(self, call: Call) -> Any:
        """Its output, as far as that can be told without the answer: of an update, the most nested value."""
        if (update := self._update_of(call)) is None:
            return call.returned
        values = [at(update, path) for key, path in slots_of(update).items() if key != "goto"]
        return max((value for value in values if not to_text(value)), key=depth_of, default="")

    def output(self, call: Call, answer: Any) -> Any:
        if (update := self._update_of(call)) is None:
            output = call.returned
        elif paths := paths_by_key(update, answer):
            self.has_fitted = True
            return {key: at(update, path) for key, path in paths.items() if path}
        elif path := self.keys.path(call, update, answer):
            output = at(update, path)
        else:
            return update or None
        self._example = self._example if output is None else output
        self.has_fitted |= answer is not None and is_data(output) and is_same_kind(output, answer)
        return answer if output is None and is_null_word(answer) else output

    def rejected_output(self, call: Call, checks: Sequence[Call], answer: Any) -> Any:
        """The one that validators rejected inside a call; or UNKNOWN. A user's grader gets it as a model."""
        output = self.validated.output(call, checks, answer)
        model = type(self._example) if isinstance(self._example, BaseModel) else self._annotation
        if (
            type(output) is dict
            and not self._is_common
            and isinstance(model, type)
            and issubclass(model, BaseModel)
        ):
            return model.model_construct(**output)
        return output

    def standing_in(self, calls: Sequence[Call], answer: Any) -> Any:
        """What the first of these calls would have returned if it had been right; or UNKNOWN."""
        call = next((call for call in calls if call.has_output), calls[0])
        if self._has_update:
            return self._update_with(call, answer)
        if call.changed and (self._update_of(call) is not None or stores(call.changed, call.returned)):
            return UNKNOWN  # Later steps may read the real output where this one has put it.
        if call.returned is None:
            return typed(answer, self._example, self._annotation)
        return typed(answer, call.returned, self._annotation, may_be_partial=not self._is_exact)

    def _update_with(self, call: Call, answer: Any) -> Any:
        update, wanted = self._update_of(call), structure(answer)
        if paths := paths_by_key(update, answer):
            for key, path in paths.items():
                update = self._put(update, path or (key,), wanted[key], at(update, path) if path else None)
            return update
        if path := self.keys.path(call, update, answer):
            return self._put(update, path, answer, at(update, path))
        if list(map(len, found := list(self.keys.found.values()))) == [1]:  # This call has failed to give it.
            return self._put({}, found[0], answer, self._example)
        return dict(wanted) if isinstance(wanted, Mapping) and not self.keys.found else UNKNOWN

    def _put(self, update: Any, path: Path, answer: Any, real: Any) -> Any:
        value = answer if real is None else typed(answer, real, Any, may_be_partial=not self._is_exact)
        if update is UNKNOWN or value is UNKNOWN:
            return UNKNOWN
        if "goto" in slots_of(update) and path != ("goto",) and value != real:
            if (
                update.goto != real
            ):  # The node may have chosen the route by its answer, in a way that is not seen.
                return UNKNOWN
            update = with_part(update, ("goto",), value)
        return with_part(update, path, value)
