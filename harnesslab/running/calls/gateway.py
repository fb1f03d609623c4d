"""The one door that a run's model calls go through: store, limits, transport."""

import asyncio
import contextvars
import json
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
)
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from typing import Any

from harnesslab.data.disk import require_writable
from harnesslab.data.keys import redacted
from harnesslab.data.values import digest
from harnesslab.errors import InputError, RunStopped
from harnesslab.harness.meter import CURRENT, Meter
from harnesslab.harness.prompt import Prompt
from harnesslab.harness.step import Step
from harnesslab.harness.stopwatch import Stalls
from harnesslab.models.base import Call, Model, Place, Reply, Request
from harnesslab.models.provider_model import as_model
from harnesslab.models.replay import NotRecorded, Replay, wordings
from harnesslab.models.tokens import LIMITS
from harnesslab.models.transport import NoAnswer
from harnesslab.running.calls.commits import Commits
from harnesslab.running.calls.remote import Remote
from harnesslab.running.calls.sending import Sender
from harnesslab.running.calls.spending import Allowance, CapReached, Spending
from harnesslab.running.calls.store import REPLAYING, Store, key_of, record_of
from harnesslab.running.calls.threads import Threads
from harnesslab.running.calls.wording import Wording
from harnesslab.running.capture.hooks import capturing

_PARAMETERS = ["model", "temperature", "top_p", "seed", "reasoning_effort", "reasoning", *LIMITS]


def no_model(step: str) -> InputError:
    return InputError(
        f"Step {step!r} calls a model, and none was given. Pass model=, such as hl.OpenAIModel(NAME)."
    )


class Gateway:
    """Answers each call from a recording, from the store, or from a live model, in that order."""

    def __init__(
        self,
        model: Model | str | None,
        store: str | PathLike[str] | None,
        *,
        concurrency: int,
        measuring: bool,
        fresh: bool = False,
        max_cost: float | Allowance | None = None,
        max_calls: int | None = None,
        executor: Any = None,
        is_free: bool = False,
    ) -> None:
        self.model, self.measuring, self.spending = as_model(model), measuring, Spending(max_cost, max_calls)
        self.replayed, self.reused = 0, 0
        self.made_up = 0
        """The replies of scripted and simulated models. No cap counts them, unless `most_made_up` is set."""
        self.most_made_up: int | None = None
        self.oldest_reused: str | None = None
        self.concurrency, self.thread_slots = concurrency, asyncio.Semaphore(concurrency)
        self.stalls = Stalls()
        self.remote = None if executor is None else Remote(executor, self.in_thread).call
        self.settings: dict[str, set[str]] = defaultdict(set)
        """For each step, the request parameters that it used, as JSON."""
        self._noted: set[tuple[str, str | None, str]] = set()
        self.is_replaying = REPLAYING in os.environ
        self._store_path, self._fresh, self._is_free = store, fresh and not self.is_replaying, is_free
        self._gaps: dict[str, str] = {}
        self._slots = asyncio.Semaphore(concurrency)
        self._stack = AsyncExitStack()
        # `thread_slots` is the limit, since a function that overran its budget keeps its thread.
        self._threads = Threads()
        self._stack.callback(self._threads.close)
        self._sender = Sender(concurrency, self.spending, self._stack)
        self._tasks: set[asyncio.Task[Any]] = set()
        self.is_closed = False
        self.fault: Exception | None = None
        """What has gone wrong outside any attempt, and ends the run."""
        self.wording, self._outer = Wording(), CURRENT.get()
        self._shared: dict[tuple[str, int], dict[object, Reply]] = {}

    async def in_thread(self, function: Callable[..., Any], *arguments: Any) -> Any:
        job = self._threads.submit(partial(contextvars.copy_context().run, function, *arguments))
        try:
            return await asyncio.wrap_future(job)
        except TimeoutError:  # asyncio raises a copy, without the traceback that shows whose timeout it was.
            pass
        return job.result()

    @cached_property
    def _commits(self) -> Commits | None:
        if self._store_path is None:
            return None
        store = self._stack.enter_context(closing(Store(self._store_path)))
        require_writable(store.path)  # Now, and not once a reply has been paid for.
        commits = Commits(store)
        self._stack.callback(commits.close, self._gaps)
        return commits

    @property
    def store_path(self) -> str | PathLike[str] | None:
        return self._store_path

    def prepare(self, steps: Iterable[Step]) -> None:
        """Refuse, before any call, a missing model, key or price."""
        if isinstance(self.model, Replay) or self.is_replaying:
            return
        for step in steps:
            model = step.model or self.model
            if model is None and any(isinstance(work, Prompt) for work in step.works):
                raise no_model(step.name)
            for candidate in (model, step.fallback):
                if isinstance(candidate, Model):
                    candidate.prepare()
                    self.spending.require_price(candidate)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with self._stack:
            self._stack.enter_context(capturing())
            if self.measuring:
                self._stack.enter_context(self.stalls.watching())
            try:
                yield
                if self.fault:
                    raise self.fault
            finally:
                self.is_closed = True
                pending = self._tasks - {asyncio.current_task()}
                for task in pending:  # Calls made from threads belong to no task group.
                    task.cancel()
                await asyncio.gather(*pending, return_exceptions=True)

    def report(self, place: Place, reply: Reply) -> None:
        if reply.source == "live" and not reply.reused:
            self.spending.reported(place.step, reply)

    def running(self, place: Place, *, may_report: bool) -> AbstractAsyncContextManager[None]:
        """Around a user's function. It raises whatever has ended the run."""
        if self.fault:
            raise self.fault
        return self.spending.running(place.step, may_report=may_report)

    @contextmanager
    def sharing(self, case: str, repeat: int) -> Iterator[None]:
        """Meanwhile, a request that is made again in the same place of that task gets the same reply."""
        self._shared[case, repeat] = {}
        try:
            yield
        finally:
            del self._shared[case, repeat]

    async def reply(self, model: Model | None, call: Call) -> Reply:
        if self.is_closed:
            raise RunStopped("The run has ended.")
        if (shared := self._shared.get((call.place.case, call.place.repeat))) is None:
            return self._passed_up(await self._answer(model, call))
        key = call.place, digest([call.request, model and [model.name, model.endpoint, dict(model.settings)]])
        if key in shared:
            return replace(shared[key], reused=True)
        reply = self._passed_up(await self._answer(model, call))
        if reply.source != "simulated":  # That also depends on whether the earlier steps were right.
            shared[key] = reply
        return reply

    def _passed_up(self, reply: Reply) -> Reply:
        """The calls of a run inside another run's step are that step's too."""
        if isinstance(self._outer, Meter):
            self._outer.report(reply)
        return reply

    async def _answer(self, model: Model | None, call: Call) -> Reply:
        model = model or self.model
        if model is None:
            raise no_model(call.place.step)
        if isinstance(self.model, Replay):
            self.replayed += 1
            settings, reply = (model if isinstance(model, Replay) else self.model).recorded(call, model)
            self._note(call, model, settings)
            return reply
        self._note(call, model, model.settings)
        if model.endpoint is None:
            if self.most_made_up is not None and self.made_up >= self.most_made_up:
                raise CapReached("max_calls is reached")
            self.made_up += 1
            return await model.send(call)
        commits, keys = self._commits, [key_of(model, worded) for worded in wordings(call)]
        for key in keys:
            if commits and not self._fresh and (record := await commits.get(key)):
                stored = commits.store.reply_in(record)
                self.reused += 1
                self.oldest_reused = min(filter(None, (self.oldest_reused, stored.at)), default=None)
                return model.priced(stored)
        if self.is_closed:
            raise RunStopped("The run has ended.")
        if self.is_replaying:
            gaps = filter(None, map(commits.store.gap, keys) if commits else ())
            raise self._as_before(call, min(gaps, key=lambda gap: gap == "cap", default=None))
        if self._is_free:
            raise InputError(
                f"{self._store_path} has no reply for step {call.place.step!r}, case {call.place.case!r} "
                f"(repeat {call.place.repeat}), and no model is called here. Run measure first, with the "
                "same prompt, model, repeats and store."
            )
        self.spending.require_price(model)
        task = asyncio.current_task()
        assert task is not None
        self._tasks.add(task)

        async def paid() -> Reply:
            reply = await self._sender.reply(model, call)
            if commits:
                await commits.put((keys[0], model.endpoint, record_of(model, call, reply)))
            return reply

        try:
            async with self._slots:  # Held until the reply is on the disk, so a crash loses at most these.
                return await self.spending.pay(model, call, paid)
        except (NoAnswer, CapReached) as error:
            reason = "cap" if isinstance(error, CapReached) else redacted(str(error))
            self._gaps[keys[0]] = reason.encode(errors="replace").decode()
            raise
        finally:
            self._tasks.discard(task)

    def _note(self, call: Call, model: Model, settings: Request) -> None:
        self.wording.note(call)
        if (key := (call.place.step, call.place.arm, model.name)) not in self._noted:
            self._noted.add(key)
            requested = {name: call.request[name] for name in _PARAMETERS if name in call.request}
            if given := {**settings, **requested}:
                self.settings[call.place.step].add(json.dumps(given, sort_keys=True))

    def _as_before(self, call: Call, gap: str | None) -> Exception:
        """What became of a call that got no reply in the run that is being replayed."""
        match gap:
            case "cap":
                return CapReached("the replayed run stopped here, at its limit")
            case str(reason):
                return NoAnswer(reason)
        return NotRecorded(
            f"The run has no stored reply for step {call.place.step!r}, case {call.place.case!r}, and a "
            "replay calls no model."
        )
