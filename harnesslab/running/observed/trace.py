"""One run of observed code on one case: each call of a step or check, as it happens."""

import asyncio
import copy
import inspect
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple, Protocol

from harnesslab.errors import InputError, RunStopped
from harnesslab.harness.attempt import STOPS, said
from harnesslab.harness.meter import CURRENT, Meter, Runtime
from harnesslab.harness.verdict import Verdict
from harnesslab.models.base import Place, Reply
from harnesslab.models.transport import NoAnswer, require_own_fault
from harnesslab.running.capture.hooks import job_number
from harnesslab.running.observed.objects import attributes_of, holds, is_data, kept, shape
from harnesslab.running.observed.verdicts import OwnCheck

RESULT = "result"
MOST_CALLS = 100_000
"""Of steps and checks in one task."""


class HandedOff(Exception):
    """The task went to a person by other means than an exception of its own."""


class Stop(BaseException):
    """Ends a run of the observed code. It is no `Exception`, so that the code's own retries let it pass."""


@dataclass(eq=False)
class Role:
    """A watched function or node: a step, a `check` of the `checked` steps, or the way to a person."""

    name: str
    function: Any
    node: str | None = None
    is_named: bool = True
    """False for a node that is a step only because it is in the graph."""
    check: OwnCheck | None = None
    checked: tuple[str, ...] = ()
    is_handoff: bool = False

    @property
    def is_step(self) -> bool:
        return not (self.check or self.is_handoff)


@dataclass(eq=False)
class Call:
    """One call of a step or a check. `started` and `ended` count the events of its trace.

    Attributes
    ----------
    arguments, shapes, read
        By parameter; for a node, by the keys of its state, of which it looked at those in `read`.
    lane
        Where it ran. Lanes sort in the order in which the code handed its work to threads.
    returned, handed
        A copy of what it returned, and the very object that the caller got.
    error
        Why it has no outcome, which is no fault of the step's.
    changed
        What it changed about its arguments.
    source, is_golden
        For a call that was not made: the earlier one that it repeats, and whether with a golden answer.
    judgements
        The calls of checks on its output. Those with itself as `parent` were made inside it.
    heard
        For such a check, how many replies the step had by then.
    """

    role: Role
    arguments: dict[str, Any]
    parent: "Call | None"
    lane: tuple[int, int]
    started: int
    shapes: dict[str, Hashable] = field(default_factory=dict)
    read: set[str] = field(default_factory=set)
    ended: int | None = None
    returned: Any = None
    handed: Any = None
    exception: BaseException | None = None
    error: str | None = None
    was_awaited: bool = False
    changed: dict[Any, Any] = field(default_factory=dict)
    returns_argument: bool = False
    replies: list[Reply] = field(default_factory=list)
    seconds: float = 0.0
    source: "Call | None" = None
    is_golden: bool = False
    judgements: list["Call"] = field(default_factory=list)
    subject: "Call | None" = None
    verdict: Verdict | None = None
    is_read_from_conduct: bool = False
    heard: int = 0

    @property
    def has_output(self) -> bool:
        return self.ended is not None and not (self.exception or self.error)

    @property
    def later_judgements(self) -> list["Call"]:
        return [each for each in self.judgements if each.ended is not None and not each.is_inside(self)]

    @property
    def is_rejected(self) -> bool:
        verdicts = (each.verdict for each in self.later_judgements)
        return not self.has_output or any(verdict is not None and not verdict for verdict in verdicts)

    def is_inside(self, other: "Call") -> bool:
        return self.parent is not None and (self.parent is other or self.parent.is_inside(other))

    def precedes(self, other: "Call") -> bool:
        """Whether the other's output can depend on this one's."""
        return self.is_inside(other) or (self.ended is not None and self.ended < other.started)


class Given(NamedTuple):
    """What a call returns in place of its own result. `amend` makes that of the real one."""

    source: Call | None
    amend: Callable[[Any], Any]
    is_golden: bool = False
    must_run: bool = False


class Script(Protocol):
    def given(self, trace: "Trace", call: Call) -> Given | None:
        """None to let the call be. It may raise `Stop`."""


class _ReadState(dict[str, Any]):
    """A node's state, which notes the keys that are looked up."""

    read: set[str]

    def __getitem__(self, key: str) -> Any:
        self.read.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.read.add(key)
        return super().get(key, default)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict.copy(self),)


class _CallMeter(Meter):
    def __init__(self, trace: "Trace", call: Call, place: Place) -> None:
        # Requests are counted over the task, so that a retry or an item is never given another's reply.
        super().__init__(trace.runtime, place, loop=trace.loop, turns=trace.turns[place.step])
        self.trace, self.watched, self.replies = trace, call, call.replies


def current_trace() -> "Trace | None":
    meter = CURRENT.get()
    return meter.trace if isinstance(meter, _CallMeter) else None


def _lane() -> tuple[int, int]:
    task = asyncio.current_task() if asyncio._get_running_loop() else None
    return job_number(), id(task) if task else threading.get_ident()


class Trace:
    """`fault` ends the whole measurement, and `handoff` says how the task went to a person."""

    def __init__(self, runtime: Runtime, session: object, case: str, repeat: int, script: Script) -> None:
        self.runtime, self.loop, self.session = runtime, asyncio.get_running_loop(), session
        self.case, self.repeat, self._script = case, repeat, script
        self.calls: dict[str, list[Call]] = defaultdict(list)
        """By step."""
        self.turns: dict[str, dict[str, int]] = defaultdict(dict)
        self.fault: Exception | None = None
        self.handoff: str | None = None
        self.is_stopped, self.running, self.checks_called = False, 0, set[Role]()
        self._clock, self._lock = count(), threading.RLock()

    def stop(self, fault: Exception | None = None) -> Stop:
        self.is_stopped, self.fault = True, self.fault or fault
        return Stop()

    def call(
        self,
        role: Role,
        proceed: Callable[..., Any],
        arguments: tuple[Any, ...],
        options: dict[str, Any],
        names: tuple[str, ...] = (),
    ) -> Any:
        """Make a call of a watched function, whose first parameters have those `names`."""
        outer = CURRENT.get()
        parent = outer.watched if isinstance(outer, _CallMeter) and outer.trace is self else None
        if self.is_stopped:
            raise Stop
        if role.is_handoff:
            self.handoff = f"it went to {role.name}"
        if role.is_handoff or (parent and parent.role is role):  # The latter is a decorator's, or recursion.
            return proceed(*arguments, **options)
        named = {
            names[n] if n < len(names) else f"argument {n + 1}": each for n, each in enumerate(arguments)
        }
        named |= options
        call = Call(role, named, parent, _lane(), 0, read=set(named))
        if role.node:
            arguments = (self._as_state(call, *arguments),)
        with self._lock:
            given = self._begin(call)
        watched = [] if role.node or role.name == RESULT else list(named.values())
        work = _Work(self, call, given, watched)
        return work.do(lambda: proceed(*arguments, **options))

    def _as_state(self, call: Call, state: Any) -> Any:
        call.arguments = {str(key): value for key, value in attributes_of(state).items()} or call.arguments
        call.read = set() if type(state) is dict else set(call.arguments)
        if type(state) is dict:
            state = _ReadState(state)
            state.read = call.read
        return state

    def _begin(self, call: Call) -> Given | None:
        if (tick := next(self._clock)) > 2 * MOST_CALLS:
            cause = (
                f"In case {self.case!r} the observed code made over {MOST_CALLS:,} calls of steps and checks."
            )
            raise self.stop(RunStopped(f"{cause} It may be in an endless loop."))
        call.started, call.shapes = tick, {name: shape(value) for name, value in call.arguments.items()}
        if call.role.check:
            self.checks_called.add(call.role)
            if subject := self._subject_of(call):
                call.subject, call.heard = subject, len(subject.replies)
        call.arguments = {
            name: copy.copy(value) if type(value) in (dict, list) else value
            for name, value in call.arguments.items()
        }
        given = self._script.given(self, call)
        if call.subject:
            call.subject.judgements.append(call)
        elif call.role.is_step:
            self.calls[call.role.name].append(call)
        return given

    def _subject_of(self, check: Call) -> Call | None:
        """The call whose output a check is about: the one around it, one that it was given, or the latest."""
        steps, around = check.role.checked, check.parent
        while around and around.role.name not in steps:
            around = around.parent
        if around:
            return around
        values, latest = list(check.arguments.values()), None
        calls = sorted(
            (call for step in steps for call in self.calls.get(step, ())), key=lambda call: -call.started
        )
        calls = [call for call in calls if call.has_output]
        unjudged = [call for call in calls if all(each.role is not check.role for each in call.judgements)]
        for fits in (
            lambda call: any(call.handed is value for value in values),
            lambda call: len(unjudged) > 1 and holds(values, call.returned),
            lambda call: call.lane == check.lane,
            lambda call: True,
        ):
            if latest := next(filter(fits, unjudged), None):
                break
        return latest or next(iter(calls), None)

    def end(self, call: Call) -> None:
        with self._lock:
            call.ended = next(self._clock)

    @contextmanager
    def busy(self) -> Iterator[None]:
        with self._lock:
            self.running += 1
        try:
            yield
        finally:
            with self._lock:
                self.running -= 1


class _Work:
    """One call under way, sync or async. `watched` are the arguments that it might change."""

    def __init__(self, trace: Trace, call: Call, given: Given | None, watched: list[Any]) -> None:
        self._trace, self._call, self._given, self._started = trace, call, given, time.perf_counter()
        step = f"{call.subject.role.name}: check" if call.subject else call.role.name
        self._meter = _CallMeter(trace, call, Place(step, trace.case, trace.repeat))
        self._watched = watched
        self._before = [{key: shape(part) for key, part in attributes_of(each).items()} for each in watched]

    def do(self, proceed: Callable[[], Any]) -> Any:
        if (given := self._given) and not given.must_run:
            was_awaited = self._call.role.node or (given.source and given.source.was_awaited)
            return self._later(None) if was_awaited else self._now(lambda: None)
        return self._now(proceed)

    def _now(self, proceed: Callable[[], Any]) -> Any:
        with self._metered():
            result = proceed()
            if inspect.iscoroutine(result):
                return self._later(result)
            return self._returned(result)

    async def _later(self, pending: Coroutine[Any, Any, Any] | None) -> Any:
        self._call.was_awaited = True
        with self._metered():
            return self._returned(await pending if pending else None)

    @contextmanager
    def _metered(self) -> Iterator[None]:
        token = CURRENT.set(self._meter)
        with self._trace.busy():
            try:
                yield
            except (Exception, asyncio.CancelledError, SystemExit) as error:
                if self._call.ended is None:
                    self._raised(error)
                raise
            finally:
                CURRENT.reset(token)

    def _returned(self, result: Any) -> Any:
        call, given = self._call, self._given
        self._require_replies()
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise InputError(
                f"{call.role.name} cannot be watched: it returns a generator, which has no one value. Name "
                "the function that reads it."
            )
        for argument, before in zip(self._watched, self._before, strict=True):
            after = attributes_of(argument).items()
            call.changed |= {
                key: kept(part)
                for key, part in after
                if is_data(part) and before.get(key, self) != shape(part)
            }
        call.returns_argument = any(result is argument for argument in self._watched)
        if given:
            call.source, call.is_golden = given.source, given.is_golden
            result = given.amend(result)
        call.handed, call.returned = result, kept(result)
        if check := call.role.check:
            try:
                call.verdict = check.verdict(
                    result, [call.arguments] if call.role.node else [*call.arguments.values()]
                )
            except Exception as error:
                raise InputError(f"accepts failed on what {check.name} returned: {said(error)}.") from None
        self._end()
        return result

    def _require_replies(self) -> None:
        """A model call that failed ends the task, whatever the code made of it."""
        if (failure := self._meter.failure) is None:
            return
        if not isinstance(failure, NoAnswer):
            raise self._trace.stop(failure)
        self._call.error = f"provider failed: {failure}"
        self._end()
        raise self._trace.stop()

    def _raised(self, error: BaseException) -> None:
        call = self._call
        self._require_replies()
        try:
            if isinstance(error, Exception):
                require_own_fault(error)
            if isinstance(error, STOPS):
                raise error
            call.exception, call.verdict = error, Verdict(False, said(error))
        except NoAnswer as fault:
            call.error = f"provider failed: {fault}"
        except STOPS as fault:
            raise self._trace.stop(fault) from None
        if self._given:
            call.source = self._given.source
        self._end()

    def _end(self) -> None:
        self._call.seconds = time.perf_counter() - self._started
        self._meter.end()
        self._trace.end(self._call)
        if self._trace.is_stopped and self._call.role.name != RESULT:
            raise Stop
