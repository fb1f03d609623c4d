"""What a rerun of observed code is handed in place of its steps' own results, and when it may stop."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from harnesslab.running.observed.calls import RESULT, Call, Given
from harnesslab.running.observed.objects import holds, is_data, kept, parts_of
from harnesslab.running.observed.trace import Trace
from harnesslab.running.observed.verdicts import UNKNOWN

MOST_EXTRA_CALLS = 25
"""A loop that waits for another answer would never end on the golden one."""


def _repeated(call: Call, source: Call) -> Given:
    """The call ends as `source` did. If that changed its arguments, it runs again, on the same replies."""

    def amend(_: Any) -> Any:
        if not source.changed:
            call.failures += source.failures
            call.replies += [replace(reply, reused=True) for reply in source.replies]
            call.judgements += [
                replace(each, parent=call) for each in source.judgements if each.is_inside(source)
            ]
        if source.exception:
            raise source.exception
        return kept(source.returned)

    return Given(source, (lambda real: real) if source.changed else amend, must_run=bool(source.changed))


def _accepting(call: Call, subject: Call) -> Given:
    """A golden answer passes the step's check, which need not run if an earlier call shows how it says so."""
    check, given = call.role.check, list(call.arguments.values())
    assert check is not None
    sources = [
        each for each in (subject.source.later_judgements if subject.source else ()) if each.role is call.role
    ]
    if check.only_raises:
        return Given(next(iter(sources), None), lambda _: None)
    if call.role.node:
        given = [call.arguments]
    for source in (each for each in sources if each.has_output and not each.changed and each.subject):
        accepting = check.accepting(source.returned, [])
        judged = source.subject.returned if source.subject else None
        texts = [part for part in parts_of(judged) if isinstance(part, str) and len(part) > 1]
        is_echo = not isinstance(accepting, bool) and any(holds(accepting, part) for part in [judged, *texts])
        if accepting is not UNKNOWN and is_data(accepting) and not is_echo:
            return Given(source, lambda _: kept(accepting))  # noqa: B023

    def amend(real: Any) -> Any:
        accepting = check.accepting(real, given)
        return real if accepting is UNKNOWN else accepting

    return Given(None, amend, must_run=True)


class Rerun:
    """With nothing added, the code runs as it is. `may_stop` is asked before each step's first call."""

    def __init__(self, may_stop: Callable[[Trace], bool] = lambda _: False) -> None:
        self._may_stop = may_stop
        self._known: dict[str, list[tuple[Call, Any]]] = {}
        self._golden: set[str] = set()
        self._left: dict[str, list[tuple[Call, Any]]] = {}
        self._extra: Counter[str] = Counter()

    def repeat(self, step: str, calls: Sequence[Call]) -> None:
        self._known[step] = [(call, None) for call in calls if not call.error]

    def answer(self, step: str, values: Sequence[tuple[Call, Any]]) -> None:
        """Each value is returned by the call that is like the one beside it."""
        self._known[step] = list(values)
        self._golden.add(step)

    def rewound(self) -> "Rerun":
        self._left, self._extra = {step: list(known) for step, known in self._known.items()}, Counter()
        return self

    def given(self, trace: Trace, call: Call) -> Given | None:
        if call.role.check:
            return self._for_check(call)
        step = call.role.name
        if step not in self._known:
            if step != RESULT and step not in trace.calls and (trace.cuts or self._may_stop(trace)):
                trace.cut()
            return None
        left = self._left[step]
        if not left and step in self._golden:
            self._extra[step] += 1
            checks = trace.calls[step][-1].judgements
            is_refused = any(not each.verdict for each in checks)  # In a way that cannot be overruled.
            if is_refused or self._extra[step] > MOST_EXTRA_CALLS:
                trace.cut()
                return None
            left += self._known[step]
        if not left:
            return None
        source, value = left.pop(
            next((n for n, (each, _) in enumerate(left) if each.shapes == call.shapes), 0)
        )
        if step not in self._golden:
            return _repeated(call, source)
        return Given(
            source, lambda _: kept(value), is_golden=True, must_run=bool(source.changed) and source.has_output
        )

    def _for_check(self, call: Call) -> Given | None:
        if (subject := call.subject) is None or call.is_inside(subject):
            return None
        if subject.is_golden:
            return _accepting(call, subject)
        done = sum(each.role is call.role for each in subject.later_judgements)
        sources = subject.source.later_judgements if subject.source else []
        same = [each for each in sources if each.role is call.role and not each.error][done:]
        return _repeated(call, same[0]) if same else None
