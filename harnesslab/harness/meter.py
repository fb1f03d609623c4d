"""Running a user's function, with its model calls counted and held to the step's budget."""

import asyncio
import contextvars
import inspect
import io
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, Protocol

from harnesslab.data.values import as_text, digest
from harnesslab.errors import InputError, RunStopped
from harnesslab.harness.prompt import asks_for_reasoning, without_reasoning
from harnesslab.harness.step import Budget
from harnesslab.harness.stopwatch import Stalls, Stopwatch
from harnesslab.harness.verdict import AsyncCheck
from harnesslab.models.base import Call, Model, Place, Reply, Request, Truth
from harnesslab.models.loop_faults import refusal_for
from harnesslab.models.transport import CallTimeout

Messages = str | Sequence[Mapping[str, Any]]


class Runtime(Protocol):
    """What the harness needs from whoever runs it."""

    concurrency: int
    thread_slots: asyncio.Semaphore
    stalls: Stalls
    measuring: bool
    is_closed: bool
    fault: Exception | None

    async def in_thread(self, function: Callable[..., Any], *arguments: Any) -> Any: ...

    @property
    def remote(self) -> Callable[[Callable[..., Any], tuple[Any, ...]], Awaitable[Any]] | None: ...

    async def reply(self, model: Model | None, call: Call) -> Reply: ...

    def report(self, place: Place, reply: Reply) -> None: ...

    def running(self, place: Place, *, may_report: bool) -> AbstractAsyncContextManager[None]: ...


class OverBudget(Exception):
    """An attempt has used more than its step allows."""


class OnWorker:
    """In place of a meter on an executor's worker, from where no model call can be counted."""

    is_over = was_called = False

    def at_work(self) -> NoReturn:
        self.was_called = True
        raise RunStopped("this function calls a model, and will run in the main process")


class Meter:
    """The model as one run of a step, check or grader sees it. It counts every reply."""

    def __init__(
        self,
        runtime: Runtime,
        place: Place,
        model: Model | None = None,
        budget: Budget | None = None,
        truth: Truth | None = None,
        transient: tuple[type[Exception], ...] = (),
        *,
        loop: asyncio.AbstractEventLoop | None = None,
        turns: dict[str, int] | None = None,
        stopwatch: Stopwatch | None = None,
    ) -> None:
        self.runtime, self.place, self.loop = runtime, place, loop or asyncio.get_running_loop()
        self._model, self._budget, self._truth = model, budget or Budget(), truth
        self.transient, self.has_used_tools = transient, False
        self.wants_logprobs = False
        """Whether to ask the step's model for them. A request of a user's own client is never changed."""
        self.replies: list[Reply] = []
        self.fault: Exception | None = None
        """Why a call failed. It stands even if the user's code swallows the exception."""
        self._refusal: Exception | None = None
        """A server's refusal of one request. It is the fault unless a later call is answered."""
        self._was_cancelled = self._has_returned = False
        self._turns = {} if turns is None else turns
        self._timer: asyncio.Timeout | None = None
        self._stopwatch, self.seconds, self.excess = stopwatch or Stopwatch(runtime.stalls), 0.0, 0.0
        self._caller: asyncio.Task[Any] | None = None

    def ask(self, messages: Messages, **parameters: Any) -> str:
        """The model's reply to a text or a list of chat messages. For sync functions."""
        request = _request(messages, parameters)
        return _answer(request, self.call_from_thread(request))

    async def ask_async(self, messages: Messages, **parameters: Any) -> str:
        """The model's reply to a text or a list of chat messages. For async functions."""
        request = _request(messages, parameters)
        return _answer(request, await self.call_from_any_loop(request))

    @property
    def is_over(self) -> bool:
        """Whether its function has returned and its run has ended, so that a thread is on its own again."""
        return self._has_returned and self.runtime.is_closed

    @property
    def failure(self) -> Exception | None:
        """What its function ends with, whatever that returns or raises."""
        return self.fault or self._refusal

    def hands_over(self, is_done: Callable[[], bool], *, is_daemon: bool = False) -> None:
        """Its function has started a thread or a job. Only observed code is waited for."""
        self._stopwatch.is_parallel = True

    def end(self) -> None:
        """Its function has returned."""
        self._has_returned = True

    def at_work(self) -> "Meter":
        """Itself, if a call that is made now can still be counted."""
        if self.runtime.is_closed:
            raise RunStopped("The run has ended.")
        if self._has_returned and not self.fault:
            self.runtime.fault = InputError(
                f"A thread or task that step {self.place.step!r} started calls a model after the step has "
                "returned, so the call belongs to no case. Wait for it inside the step, or use a "
                "ThreadPoolExecutor."
            )
            raise self.runtime.fault
        return self

    def report(self, reply: Reply) -> None:
        """Count a call that was made where it cannot be seen."""
        self.replies.append(reply)
        if asyncio._get_running_loop() is self.loop:
            self.runtime.report(self.place, reply)
        else:
            self.loop.call_soon_threadsafe(self.runtime.report, self.place, reply)

    def call_from_thread(self, request: Request, model: Model | None = None) -> Reply:
        if asyncio._get_running_loop() is self.loop:
            self.fault = InputError(
                f"Step {self.place.step!r} makes a blocking model call in an async function. "
                "Use ask_async or an async client there, or make the function sync."
            )
            raise self.fault
        return asyncio.run_coroutine_threadsafe(self.call(request, model), self.loop).result()

    async def call_from_any_loop(self, request: Request, model: Model | None = None) -> Reply:
        self._caller = self._caller or asyncio.current_task()
        self._stopwatch.is_parallel |= self._caller is not asyncio.current_task()
        try:
            if asyncio.get_running_loop() is self.loop:
                return await self.call(request, model)
            return await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(self.call(request, model), self.loop)
            )
        except asyncio.CancelledError:
            self._was_cancelled = True
            raise

    async def call(self, request: Request, model: Model | None = None) -> Reply:
        if self.fault:
            raise self.fault
        if self.wants_logprobs and model is None:
            request = {**request, "logprobs": True}
        follows = self._refusal
        try:
            if self._budget.turns and sum(self._turns.values()) >= self._budget.turns:
                raise OverBudget(f"it needed more than its budget of {self._budget.turns} turns")
            key = digest(request)
            turn = self._turns[key] = self._turns.get(key, 0) + 1
            call = Call(self.place if turn == 1 else replace(self.place, turn=turn), request, self._truth)
            reply = await self._timed(model or self._model, call)
            self._require_tokens()
        except Exception as error:
            if model and model.can_recover and not isinstance(error, RunStopped | OverBudget):
                self._refusal = error
            else:
                self.fault = error
            raise
        if self._refusal is follows:
            self._refusal = None
        return reply

    def _require_tokens(self) -> None:
        if self._budget.tokens is None:
            return
        counted = (reply for reply in self.replies if reply.at and reply.flaw != "malformed")
        counts = [n for reply in counted for n in (reply.input_tokens, reply.output_tokens)]
        if None in counts:
            raise InputError(f"Step {self.place.step!r} has a token budget, but its server reports no usage.")
        if sum(filter(None, counts)) > self._budget.tokens:
            raise OverBudget(f"it used more than its budget of {self._budget.tokens} tokens")

    async def _timed(self, model: Model | None, call: Call) -> Reply:
        """Get a reply. In the lab, a time budget goes by the stopwatch."""
        timer, watch = self._timer if self.runtime.measuring else None, self._stopwatch
        if timer and not timer.expired():
            timer.reschedule(None)
        asked, began, took, was_reused = watch.pause(), time.perf_counter(), 0.0, False
        token = CURRENT.set(None)  # What the run itself sends is not captured again.
        try:
            reply = await self.runtime.reply(model, call)
            took = reply.seconds if reply.at else time.perf_counter() - began
            was_reused = time.perf_counter() - began < took / 2
        except asyncio.CancelledError:
            self.replies.append(Reply("", "", request=call.request))  # It may be billed, at an unknown cost.
            raise
        finally:
            watch.resume(asked, took, was_reused=was_reused)
            CURRENT.reset(token)
        if reply.text and not (reply.flaw or reply.tool_calls or _answer(call.request, reply)):
            reply = replace(reply, flaw="empty")
        self.replies.append(replace(reply, request=call.request))
        if timer and timer is self._timer and not watch.waiting and not timer.expired():
            if (left := (self._budget.seconds or 0) - watch.read()) <= 0:
                raise self._too_slow()
            timer.reschedule(self.loop.time() + left)
        return reply

    def _too_slow(self) -> OverBudget:
        return OverBudget(f"it took longer than its budget of {self._budget.seconds:g} s")

    async def run(
        self, function: Callable[..., Any], *arguments: Any, is_local: bool = False, may_report: bool = False
    ) -> Any:
        """Call a user's function, sync or async, with this meter counting its model calls."""
        async with self.runtime.running(self.place, may_report=may_report):
            if is_async(function):
                return await self._run(function, arguments)
            # A queue on the executor would count against a time budget.
            remote = None if is_local or self._budget.seconds else self.runtime.remote
            async with self.runtime.thread_slots:  # Taken before the budget's clock starts.
                return await self._run(
                    remote or partial(self.runtime.in_thread, guarded), (function, arguments)
                )

    async def _run(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        self._has_returned, token = False, CURRENT.set(self)
        self._stopwatch.start()
        timer = self._timer = asyncio.timeout(self._budget.seconds) if self._budget.seconds else None
        try:
            async with timer or nullcontext():
                result = await finished(function(*arguments))
            self._has_returned = True
        except Exception as error:
            self._has_returned = not (timer and timer.expired())
            if not self._has_returned:
                self.fault = self._too_slow()
            if not self.failure:
                if self._was_cancelled and isinstance(error, TimeoutError):
                    raise CallTimeout from error
                raise
        finally:
            self._timer, self.seconds = None, self._stopwatch.read()
            self.excess = self._stopwatch.excess(is_shared=self.runtime.concurrency > 1)
            CURRENT.reset(token)
        if fault := self.failure:
            raise fault
        return result


CURRENT = contextvars.ContextVar[Meter | OnWorker | None]("harnesslab_meter", default=None)


def is_async(function: Any) -> bool:
    return isinstance(function, AsyncCheck) or any(
        inspect.iscoroutinefunction(candidate) or inspect.isasyncgenfunction(candidate)
        for candidate in (function, type(function).__call__)
    )


def is_pending(result: Any) -> bool:
    """Whether a function's result has yet to be awaited, or read with `async for`."""
    return hasattr(type(result), "__await__") or hasattr(type(result), "__anext__")


async def finished(result: Any) -> Any:
    """A function's result once it is awaited, with an iterator of either kind as a list."""
    try:
        while hasattr(type(result), "__await__"):
            result = await result
        return [element async for element in result] if is_pending(result) else _kept(result)
    except (SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        # The function's own. It would end the event loop, or silently end the worker that ran it.
        raise RuntimeError(f"the function raised {error!r}") from error


def _kept(output: Any) -> Any:
    """An iterator as a list, since the check, the grader and the next step all have to read it."""
    return list(output) if hasattr(type(output), "__next__") and not isinstance(output, io.IOBase) else output


def guarded(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        return _kept(function(*arguments))
    except (StopIteration, SystemExit) as error:  # These would hang or end the event loop.
        raise RuntimeError(f"the function raised {error!r}") from error
    except Exception as error:
        if refusal := refusal_for(error):
            raise refusal from None
        raise


def _answer(request: Request, reply: Reply) -> str:
    """A reply's text without its reasoning, unless the request asks for that by its tag."""
    answer = without_reasoning(reply.text)
    is_wanted = answer != reply.text and asks_for_reasoning(as_text(request), reply.text)
    return reply.text if is_wanted else answer


def _request(messages: Messages, parameters: Mapping[str, Any]) -> Request:
    turns = (
        [{"role": "user", "content": messages}] if isinstance(messages, str) else list(map(dict, messages))
    )
    return {"messages": turns, **dict(sorted(parameters.items()))}
