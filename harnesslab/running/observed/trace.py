"""One run of observed code on one case: each call of a step or check, as it happens."""

import asyncio
import copy
import inspect
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any, Protocol

from harnesslab.errors import InputError, RunStopped
from harnesslab.harness.attempt import STOPS, said
from harnesslab.harness.meter import CURRENT, Meter, Runtime
from harnesslab.harness.stopwatch import Stopwatch
from harnesslab.harness.verdict import Verdict
from harnesslab.models.base import Place
from harnesslab.models.transport import NoAnswer, require_own_fault
from harnesslab.running.capture.hooks import job_number
from harnesslab.running.observed.calls import RESULT, Call, Given, Role
from harnesslab.running.observed.objects import attributes_of, holds, kept, shape
from harnesslab.running.observed.state import Reach

MOST_CALLS = 100_000
"""Of steps and checks in one task."""
_MOST_CUTS, _MOST_STOPS = 3, 1000
"""Code that catches every `Stop` is left to run on after that many, or else to end the measurement."""


class Stop(BaseException):
    """Ends a run of the observed code. It is no `Exception`, so that the code's own retries let it pass."""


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
        super().__init__(
            trace.runtime, place, loop=trace.loop, turns=trace.turns[place.step], stopwatch=trace.stopwatch
        )
        self.trace, self.watched, self.replies = trace, call, call.replies
        self.last_failure: tuple[Exception, int] | None = None

    def hands_over(self, is_done: Callable[[], bool], *, is_daemon: bool = False) -> None:
        super().hands_over(is_done)
        self.trace.background.append((is_done, is_daemon))


def current_trace() -> "Trace | None":
    meter = CURRENT.get()
    return meter.trace if isinstance(meter, _CallMeter) else None


def _lane() -> tuple[int, int]:
    task = asyncio.current_task() if asyncio._get_running_loop() else None
    return job_number(), id(task) if task else threading.get_ident()


def _inside_decorator(meter: _CallMeter, proceed: Callable[[], Any]) -> Any:
    """A call of the function that is already under way. After an exception, it is a decorator's retry."""
    if meter.last_failure:
        meter.watched.failures.append(meter.last_failure)
    meter.last_failure = None

    @contextmanager
    def noting() -> Iterator[None]:
        try:
            yield
        except Exception as error:
            with suppress(NoAnswer, *STOPS):
                require_own_fault(error)
                meter.last_failure = None if meter.failure else (error, len(meter.replies))
            raise

    async def awaited(pending: Coroutine[Any, Any, Any]) -> Any:
        with noting():
            return await pending

    with noting():
        result = proceed()
    return awaited(result) if inspect.iscoroutine(result) else result


class Trace:
    """The calls of one run, as they are made.

    Attributes
    ----------
    calls
        By step.
    fault, handoff
        What ends the whole measurement, and how the task went to a person.
    background
        For the threads and tasks that the code has started: whether each is done, and whether it is a daemon.
    seconds
        How long the whole task took, by the `stopwatch`.
    is_stuck
        Set if the code will not stop.
    """

    def __init__(self, runtime: Runtime, session: object, case: str, repeat: int, script: Script) -> None:
        self.runtime, self.loop, self.session = runtime, asyncio.get_running_loop(), session
        self.case, self.repeat, self._script = case, repeat, script
        self.calls: dict[str, list[Call]] = defaultdict(list)
        self.background: list[tuple[Callable[[], bool], bool]] = []
        self.is_stuck, self.cuts, self._stops = asyncio.Event(), 0, 0
        self.turns: dict[str, dict[str, int]] = defaultdict(dict)
        self.fault: Exception | None = None
        self.handoff: str | None = None
        self.is_stopped, self.running, self.checks_called = False, 0, set[Role]()
        self.stopwatch, self.seconds = Stopwatch(runtime.stalls), 0.0
        self._clock, self._lock = count(), threading.RLock()

    def stop(self, fault: Exception | None = None) -> Stop:
        self.is_stopped, self.fault = True, self.fault or fault
        return Stop()

    def cut(self) -> None:
        """End the run, since the rest of it would show nothing."""
        self.cuts += 1
        if self.cuts <= _MOST_CUTS:
            raise Stop

    def _require_running(self) -> None:
        if not self.is_stopped:
            return
        self._stops += 1
        if self._stops > _MOST_STOPS + sum(map(len, self.calls.values())):
            self.fault = self.fault or RunStopped(
                f"Case {self.case!r} had to be stopped, but the code catches every exception and tries again "
                "without end. Let it catch Exception, and not BaseException. Restart Python to end that loop."
            )
            self.loop.call_soon_threadsafe(self.is_stuck.set)
            time.sleep(0.1)
        raise Stop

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
        self._require_running()
        if role.is_handoff:
            self.handoff = f"it went to {role.name}"
            return proceed(*arguments, **options)
        if isinstance(outer, _CallMeter) and parent and parent.role is role:
            return _inside_decorator(outer, lambda: proceed(*arguments, **options))
        named = {
            names[n] if n < len(names) else f"argument {n + 1}": each for n, each in enumerate(arguments)
        }
        named |= options
        call = Call(role, named, parent, _lane(), 0, read=set(named))
        if role.node:
            arguments = (self._as_state(call, *arguments),)
        with self._lock:
            given = self._begin(call)
        is_validator = call.subject and call.is_inside(call.subject)
        reach = Reach([] if role.node or is_validator else list(named.values()), role.body)
        return _Work(self, call, given, reach).do(lambda: proceed(*arguments, **options))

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
    """One call under way, sync or async."""

    def __init__(self, trace: Trace, call: Call, given: Given | None, reach: Reach) -> None:
        self._trace, self._call, self._given, self._started = trace, call, given, time.perf_counter()
        step = f"{call.subject.role.name}: check" if call.subject else call.role.name
        self._meter = _CallMeter(trace, call, Place(step, trace.case, trace.repeat))
        self._reach = reach
        if call.role.name == RESULT and not call.parent:
            trace.stopwatch.start()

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
        call.changed = self._reach.changes(result) if not given or given.must_run else {}
        call.returns_argument = any(result is argument for argument in self._reach.arguments)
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
        call, trace = self._call, self._trace
        call.seconds = time.perf_counter() - self._started
        if call.role.name == RESULT:
            trace.seconds = trace.stopwatch.read()
        self._meter.end()
        is_stopped = trace.is_stopped or (trace.cuts and call.role.name == RESULT)
        if call.role.name != RESULT or not is_stopped:  # What the code makes of being stopped is no result.
            trace.end(call)
        if is_stopped:
            raise Stop
