"""A finished run of observed code, read as the episodes of its steps."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from harnesslab.data.cases import ESCALATE
from harnesslab.errors import InputError
from harnesslab.graders.common import right_output
from harnesslab.harness.attempt import Attempt, said
from harnesslab.harness.inputs import Inputs
from harnesslab.harness.verdict import Verdict
from harnesslab.models.base import Place
from harnesslab.models.transport import causes
from harnesslab.running.case_runs import CaseRuns, are_equal
from harnesslab.running.observed.app import Observed
from harnesslab.running.observed.calls import RESULT, Call
from harnesslab.running.observed.episodes import attempts_of
from harnesslab.running.observed.graded import Graded
from harnesslab.running.observed.objects import fields_of, holds, shape
from harnesslab.running.observed.trace import Trace
from harnesslab.running.observed.verdicts import UNKNOWN
from harnesslab.running.observed.visits import Visit, depth_of, visits_of


def answer_of(app: Observed, runs: CaseRuns, step: str) -> Any:
    """The step's golden answer as an output, or None."""
    label = runs.labels.get(step)
    return None if label is None or label is ESCALATE else right_output(app[step].grade, label)


def _are_alike(call: Call, other: Call) -> bool:
    """Whether the other is about the same thing, and no next item."""
    first, then = (
        next((part for name, part in each.shapes.items() if name != "self"), None) for each in (call, other)
    )
    return bool(call.role.node) or first == then or (isinstance(first, str) and first in str(then))


class Played:
    """`calls` has those of each step that ended, with the steps in the order in which they first did."""

    def __init__(self, app: Observed, graded: Mapping[str, Graded], runs: CaseRuns, trace: Trace) -> None:
        self._app, self._graded, self._runs, self.trace = app, graded, runs, trace
        ended = {
            step: [call for call in calls if call.ended is not None] for step, calls in trace.calls.items()
        }
        in_order = sorted(filter(None, ended.values()), key=lambda calls: calls[0].ended or 0)
        self.calls = {calls[0].role.name: calls for calls in in_order}
        self._root = next(iter(self.calls.get(RESULT, ())), None)
        if self._root:
            self._root.returned = self._in_order_of_writing(self._root.returned)
        self.handoff = self._handoff()
        """Why the task went to a person, if it did."""
        self._read_from_conduct()
        self._attempts: dict[str, list[list[Attempt]]] = {}
        for step in (step for step in self.calls if step in app.guards):
            if self._is_stopped_at(step):
                break

    def _is_stopped_at(self, step: str) -> bool:
        """If the step's added check rejects its output, the task ends there as if that were in the code."""
        last, call = self.attempts(step)[-1][-1], self.calls[step][-1]
        if call.is_golden or last.rejected_by or not last.has_output:
            return False
        verdict = self._app.guards[step](last.output, Inputs({**self._runs.case.inputs, **call.arguments}))
        if verdict:
            return False
        last.rejected_by, last.reason, self.handoff = "check", verdict.reason, verdict.reason
        later = [name for name, calls in self.calls.items() if name != RESULT and call.precedes(calls[0])]
        self.calls = {name: calls for name, calls in self.calls.items() if name not in later}
        self._attempts = {step: self._attempts[step]}
        for name in ("_last", "visits"):
            vars(self).pop(name, None)
        return True

    def _in_order_of_writing(self, state: Any) -> Any:
        """A graph's final state, with the keys that were written last at the end."""
        if not (self._app.handle.is_graph and type(state) is dict):
            return state
        calls = sorted(
            (call for calls in self.calls.values() for call in calls[-1:]), key=lambda call: call.ended or 0
        )
        written = {
            key: n
            for n, call in enumerate(calls)
            if call.role.node and type(call.returned) is dict
            for key in call.returned
            if call.shapes.get(key, self) != shape(call.returned[key])
        }
        return dict(sorted(state.items(), key=lambda item: written.get(item[0], -1)))

    @cached_property
    def _last(self) -> Call | None:
        """The latest call of a step."""
        calls = [calls[-1] for step, calls in self.calls.items() if step != RESULT]
        return max(calls, key=lambda call: call.ended or 0, default=None)

    def _is_handoff(self, error: BaseException | None) -> bool:
        kinds = (*self._app[RESULT].handoffs, *self._app.handle.interruptions)
        return error is not None and any(isinstance(cause, kinds) for cause in causes(error))

    def _handoff(self) -> str | None:
        root, last, escalates_if = self._root, self._last, self._app.escalates_if
        for call in [last, *(last.later_judgements if last else ()), root]:
            if call and call.exception and self._is_handoff(call.exception):
                return said(call.exception)
        try:
            if escalates_if and root and root.has_output and escalates_if(root.returned):
                return self.trace.handoff or "its result says that it went to a person"
        except Exception as error:
            raise InputError(f"escalates_if failed on case {self.trace.case!r}: {said(error)}.") from None
        return self.trace.handoff

    def _chosen(self, step: str) -> Call | None:
        """The call whose output went on, if that is not the step's last: as of several samples, the best."""
        calls = [call for call in self.calls[step] if call.has_output]
        if len(calls) < 2 or calls[0].role.node or step == RESULT:
            return None
        later = [call for other in self.calls.values() for call in other if calls[-1].precedes(call)]
        given = [each.returned if each is self._root else each.arguments for each in later]
        went_on = [call for call in calls if holds(given, call.returned)]
        return went_on[-1] if went_on and calls[-1] not in went_on else None

    def _read_from_conduct(self) -> None:
        """A check whose return value gives no verdict rejected what the code did again, or handed over."""
        for step, calls in self.calls.items():
            checks = [(call, each) for call in calls for each in call.judgements if each.verdict is None]
            chosen = self._chosen(step) if checks else None
            is_single = self.answer(step) is not None and not depth_of(self.answer(step))
            for call, check in ((call, check) for call, check in checks if check.has_output):
                again = (other for other in calls if check.precedes(other))
                is_redone = (
                    any(is_single or _are_alike(call, other) for other in again) and call is not chosen
                )
                is_handed_over = self.handoff and not (self._last and check.precedes(self._last))
                check.is_read_from_conduct = not check.is_inside(call)
                check.verdict = Verdict(not (check.is_read_from_conduct and (is_redone or is_handed_over)))

    @property
    def is_finished(self) -> bool:
        """Whether the task came to an answer."""
        return bool(self._root and self._root.has_output and not self.handoff)

    @property
    def was_cut_short(self) -> bool:
        """By the measurement itself, or by a provider's fault."""
        return self._root is None or bool(self._root.error)

    @property
    def has_refused_answer(self) -> bool:
        """Whether the code would not go on with a golden answer: it asked again, gave up or crashed."""
        golden = [call for calls in self.calls.values() for call in calls if call.is_golden]
        is_rejected = any(call.is_rejected for call in golden)
        return bool(golden and (self.trace.cuts or is_rejected or (self.crash and not self.culprit)))

    @property
    def crash(self) -> BaseException | None:
        return self._root.exception if self._root and not self.handoff else None

    @cached_property
    def culprit(self) -> str | None:
        """The step at which a task ended without an answer, unless the code around the steps ended it."""
        if self.is_finished or self._last is None:
            return None
        behind = list(causes(self.crash)) if self.crash else []
        for step in self.calls:
            last = self.attempts(step)[-1][-1] if step != RESULT else None
            if last and (last.error or any(call.exception in behind for call in self.calls[step][-1:])):
                return step
        step = self._last.role.name
        return step if self.attempts(step)[-1][-1].rejected_by else None

    def answer(self, step: str) -> Any:
        return answer_of(self._app, self._runs, step)

    @cached_property
    def visits(self) -> dict[str, list[Visit]]:
        visits: dict[str, list[Visit]] = {}
        known = [dict(self._runs.case.inputs)]
        for step, calls in self.calls.items():
            visits[step] = [Visit([calls])]
            if step != RESULT:
                visits[step] = visits_of(calls, known, self.answer(step), self._graded[step].deepest)
            if not visits[step][0].fans_out and (chosen := self._chosen(step)):
                visits[step].append(Visit([[chosen]], is_chosen=True))
            known.append({step: [tries[-1].returned for tries in visits[step][0].items]})
        return visits

    def attempts(self, step: str) -> list[list[Attempt]]:
        """By visit."""
        if step not in self._attempts:
            place, graded = Place(step, self.trace.case, self.trace.repeat), self._graded[step]
            visits = [attempts_of(visit, place, graded, self.answer(step)) for visit in self.visits[step]]
            last, call = visits[-1][-1], self.calls[step][-1]
            raised = [each.exception for each in (call, *call.later_judgements)]
            is_own = step == RESULT or (call is self._last and any(map(self._is_handoff, raised)))
            if self.handoff and is_own and not last.error:
                visits[-1][-1] = replace(
                    last, rejected_by="handoff", reason=self.handoff, fatal=True, exception=None
                )
            self._attempts[step] = visits
        return self._attempts[step]

    @cached_property
    def outputs(self) -> dict[str, Any]:
        """What each step gave in the end."""
        lasts = {
            step: self.attempts(step)[-1][-1] for step in self.calls if step != RESULT or self.is_finished
        }
        return {step: last.output for step, last in lasts.items() if last.has_output}

    def after(self, step: str) -> list[str]:
        """The steps that ran after that one's last call."""
        return [name for name, calls in self.calls.items() if self.calls[step][-1].precedes(calls[-1])]

    def standing_in(self, step: str) -> list[tuple[Call, Any]] | None:
        """For each item's first call, what it returns with the golden answer. None if that cannot be made."""
        visit, answer = self.visits[step][0], self.answer(step)
        if answer is None or (answers := visit.answers(answer)) is None:
            return None
        values = [self._graded[step].standing_in(*pair) for pair in zip(visit.items, answers, strict=True)]
        if any(value is UNKNOWN for value in values) or self._leaves_trace(visit.items[0][0], values[0]):
            return None
        return [(tries[0], value) for tries, value in zip(visit.items, values, strict=True)]

    def _leaves_trace(self, call: Call, golden: Any) -> bool:
        """Whether a node has also put its wrong answer into a key that is read later, such as a prompt."""
        real, put = (fields_of(each) or {} for each in (call.returned, golden))
        if not call.role.node or real.keys() != put.keys():
            return False
        wrong = [
            value
            for key, value in real.items()
            if isinstance(value, str) and value.strip() and value != put[key]
        ]
        read = {
            key for calls in self.calls.values() for each in calls if call.precedes(each) for key in each.read
        }
        texts = [
            text
            for key in read
            if isinstance(text := put.get(key), str) and text == real[key] != call.arguments.get(key)
        ]
        return any(re.search(rf"\b{re.escape(value)}\b", text) for value in wrong for text in texts)

    def is_as_golden(self, step: str) -> bool:
        """Whether the code went on just as it would have with the golden answer."""
        visits = self.visits[step]
        if any(attempts[-1].rejected_by or attempts[-1].error for attempts in self.attempts(step)):
            return False
        answers = [visit.answers(self.answer(step)) for visit in visits]
        return all(
            each is not None
            and are_equal(self._graded[step].standing_in(tries[-1:], each[n]), tries[-1].returned)
            for visit, each in zip(visits, answers, strict=True)
            for n, tries in enumerate(visit.items)
        )
