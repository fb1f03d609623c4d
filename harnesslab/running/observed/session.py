"""Observed code while a measurement lasts: its functions watched, and its side effects replaced."""

import asyncio
import contextvars
import inspect
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

from harnesslab.errors import InputError
from harnesslab.harness.meter import finished, is_pending
from harnesslab.models.base import Place
from harnesslab.running.blocking import loop_named
from harnesslab.running.calls.gateway import Gateway
from harnesslab.running.observed.app import Observed
from harnesslab.running.observed.objects import kept
from harnesslab.running.observed.swapping import Layer, bypassed, caches_in, layers_of, wrapped
from harnesslab.running.observed.trace import RESULT, Role, Script, Stop, Trace, current_trace

_LONGEST_WAIT = 3.0
"""For tasks that are under way when a measurement is interrupted, in seconds."""
_IN_DOUBLE = contextvars.ContextVar[Any]("harnesslab_double", default=None)


def _through_double(
    layer: Layer, double: Callable[..., Any], proceed: Callable[..., Any], arguments: Any, options: Any
) -> Any:
    if not layer.is_called_with(arguments, options):
        return proceed(*arguments, **options)
    if _IN_DOUBLE.get() is double:
        raise InputError(f"The double of {layer.function.__name__} calls the function that it replaces.")
    token = _IN_DOUBLE.set(double)
    try:
        return double(*arguments[len(layer.bound) :], **options)
    finally:
        _IN_DOUBLE.reset(token)


def _joined(pieces: Any) -> Any:
    """A reply that is streamed counts as one text."""
    return "".join(pieces) if pieces and all(isinstance(piece, str) for piece in pieces) else pieces


class Session:
    def __init__(self, app: Observed, gateway: Gateway) -> None:
        self._app, self._gateway = app, gateway
        self._start = app.handle.starter(app.roles)
        self._root = Role(RESULT, app.handle.function)
        self._under_way: dict[Trace, Future[Any] | None] = {}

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
                wrapper = partial(_through_double, layer, double)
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
                    await asyncio.to_thread(self._wait, _LONGEST_WAIT) if self._under_way else None
        finally:
            if self._under_way:  # A thread cannot be ended, and must not reach the real side effects.
                doubles.callback(self._wait, float("inf"))
                threading.Thread(target=doubles.close, daemon=True).start()
            else:
                doubles.close()

    def _wait(self, seconds: float) -> None:
        ends = time.monotonic() + seconds
        while self._under_way and time.monotonic() < ends:
            time.sleep(0.01)

    def _task(self, trace: Trace, inputs: dict[str, Any]) -> Any:
        result = self._start(kept(inputs))
        is_stream = inspect.isgenerator(result) or inspect.isasyncgen(result)
        if is_pending(result):
            # On a loop of its own, so that a blocking call in async code holds up only what it would anyway.
            pending = asyncio.run_coroutine_threadsafe(self._awaited(trace, result), loop_named("observed"))
            self._under_way[trace] = pending
            result = pending.result()
        return _joined(list(result)) if is_stream else result

    async def _awaited(self, trace: Trace, pending: Any) -> Any:
        with trace.busy():
            return await finished(pending)

    def _run(self, trace: Trace, inputs: dict[str, Any]) -> None:
        try:
            with suppress(
                Exception, Stop, BaseExceptionGroup, SystemExit
            ):  # The trace has what became of it.
                trace.call(self._root, lambda: self._task(trace, inputs), (), {})
            while trace.running:  # Steps that ran beside the one at which the task ended.
                time.sleep(0.002)
        finally:
            del self._under_way[trace]

    async def play(self, case: str, repeat: int, inputs: dict[str, Any], script: Script) -> Trace:
        """Run the code once."""
        trace = Trace(self._gateway, self, case, repeat, script)
        async with self._gateway.running(Place(RESULT, case, repeat), may_report=False):
            self._under_way[trace] = None
            try:
                await self._gateway.in_thread(self._run, trace, inputs)
            finally:
                trace.is_stopped = True
                if pending := self._under_way.get(trace):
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
