"""Observed code while a measurement lasts: its functions watched, and its side effects replaced."""

import asyncio
import contextvars
import inspect
import math
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

from harnesslab.errors import InputError
from harnesslab.harness.meter import CURRENT, Meter, finished, is_pending
from harnesslab.models.base import Place
from harnesslab.running.blocking import loop_named
from harnesslab.running.calls.gateway import Gateway
from harnesslab.running.observed.app import Observed
from harnesslab.running.observed.calls import RESULT, Role
from harnesslab.running.observed.objects import kept
from harnesslab.running.observed.swapping import Layer, bypassed, caches_in, layers_of, wrapped
from harnesslab.running.observed.trace import Script, Stop, Trace, current_trace

_LONGEST_WAIT = 3.0
"""For what a task leaves running, and for the tasks under way at an interrupt, in seconds."""
_IN_DOUBLE = contextvars.ContextVar[Any]("harnesslab_double", default=None)


def _task_of_the_code(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
    task: asyncio.Task[Any] = asyncio.Task(work, loop=loop, **options)
    if isinstance(meter := CURRENT.get(), Meter):
        meter.hands_over(task.done)
    return task


def _wait_until(is_done: Callable[[], bool], seconds: float = _LONGEST_WAIT) -> None:
    ends, pause = time.monotonic() + seconds, 0.0005
    while not is_done() and time.monotonic() < ends:
        time.sleep(pause := min(2 * pause, 0.05))


def _joined(pieces: Any) -> Any:
    """A reply that is streamed counts as one text."""
    return "".join(pieces) if pieces and all(isinstance(piece, str) for piece in pieces) else pieces


class Session:
    def __init__(self, app: Observed, gateway: Gateway) -> None:
        self._app, self._gateway = app, gateway
        self._start = app.handle.starter(app.roles, app.doubles)
        self._root = Role(RESULT, app.handle.function)
        self._under_way: dict[Trace, Future[Any] | None] = {}
        self._left_running: list[tuple[Callable[[], bool], bool]] = []
        self._is_over = False

    def _through_double(
        self,
        layer: Layer,
        double: Callable[..., Any],
        proceed: Callable[..., Any],
        arguments: Any,
        options: Any,
    ) -> Any:
        """Once the measurement is over, only for the work that it has left running."""
        is_ours = not self._is_over or ((trace := current_trace()) is not None and trace.session is self)
        if not (is_ours and layer.is_called_with(arguments, options)):
            return proceed(*arguments, **options)
        if _IN_DOUBLE.get() is double:
            raise InputError(f"The double of {layer.function.__name__} calls the function that it replaces.")
        token = _IN_DOUBLE.set(double)
        try:
            return double(*arguments[len(layer.bound) :], **options)
        finally:
            _IN_DOUBLE.reset(token)

    def _watch(
        self, role: Role, layer: Layer, names: Any, proceed: Callable[..., Any], arguments: Any, options: Any
    ) -> Any:
        trace = current_trace()
        if not (trace and trace.session is self and layer.is_called_with(arguments, options)):
            return proceed(*arguments, **options)
        return trace.call(role, proceed, arguments, options, names)

    def _install(self, watches: ExitStack, doubles: ExitStack) -> None:
        roles = [role for role in self._app.roles if not role.node]
        layers = [(role, layer) for role in roles for layer in layers_of(role.function)]
        for role, layer in layers:
            parameters = inspect.signature(layer.function).parameters.values()
            names = tuple(each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD)
            watches.enter_context(wrapped(layer.function, partial(self._watch, role, layer, names)))
        for real, double in self._app.doubles:
            for layer in (layer for layer in layers_of(real) if not layer.is_generator):
                wrapper = partial(self._through_double, layer, double)
                doubles.enter_context(wrapped(layer.function, wrapper, is_innermost=True))
        for role in roles:
            for cache in caches_in(role.function):
                watches.callback(_require_unused, role, cache, cache.cache_info())
                watches.enter_context(bypassed(cache))

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        doubles = ExitStack()
        try:
            with ExitStack() as watches:
                self._install(watches, doubles)
                try:
                    yield
                finally:
                    if not (is_quiet := partial(self._is_quiet, daemons=bool(self._app.doubles)))():
                        await asyncio.to_thread(_wait_until, is_quiet)
        finally:
            self._is_over = True
            if self._is_quiet():
                doubles.close()
            else:  # A thread cannot be ended, and must not reach the real side effects.
                doubles.callback(_wait_until, self._is_quiet, math.inf)
                threading.Thread(target=doubles.close, daemon=True).start()

    def _is_quiet(self, *, daemons: bool = False) -> bool:
        left = (is_done() for is_done, is_daemon in self._left_running if daemons or not is_daemon)
        return not self._under_way and all(left)

    def _task(self, trace: Trace, inputs: dict[str, Any]) -> Any:
        try:
            result = self._start(kept(inputs))
            is_stream = inspect.isgenerator(result) or inspect.isasyncgen(result)
            if is_pending(result):
                # On a loop of its own, so that a blocking call in async code holds up only what it would.
                (loop := loop_named("observed")).set_task_factory(_task_of_the_code)
                pending = self._under_way[trace] = asyncio.run_coroutine_threadsafe(finished(result), loop)
                result = pending.result()
            return _joined(list(result)) if is_stream else result
        finally:  # What it has left running may still call a step or a model.
            _wait_until(lambda: all(is_daemon or is_done() for is_done, is_daemon in trace.background))

    def _run(self, trace: Trace, inputs: dict[str, Any]) -> None:
        try:
            with suppress(Exception, Stop, BaseExceptionGroup, SystemExit):  # The trace has how it ended.
                trace.call(self._root, lambda: self._task(trace, inputs), (), {})
            _wait_until(lambda: not trace.running, math.inf)
        finally:
            self._left_running += [(is_done, daemon) for is_done, daemon in trace.background if not is_done()]
            del self._under_way[trace]

    async def play(self, case: str, repeat: int, inputs: dict[str, Any], script: Script) -> Trace:
        """Run the code once."""
        trace = Trace(self._gateway, self, case, repeat, script)
        async with self._gateway.running(Place(RESULT, case, repeat), may_report=False):
            self._under_way[trace] = None
            endings = self._gateway.in_thread(self._run, trace, inputs), trace.is_stuck.wait()
            waiting = list(map(asyncio.ensure_future, endings))
            try:
                await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
            finally:
                trace.is_stopped = True
                for pending in filter(None, [waiting[1], self._under_way.get(trace)]):
                    pending.cancel()
        if trace.fault:
            raise trace.fault
        return trace


def _require_unused(role: Role, cache: Any, before: Any) -> None:
    if cache.cache_info() != before:
        cache.cache_clear()
        raise InputError(
            f"{role.name} cannot be watched: the code reaches it through its cache, which hides calls. Name "
            "the function that calls it."
        )
