"""One paid call: its connection, its throttle, its sends and its deadline."""

import asyncio
import time
from contextlib import AsyncExitStack
from dataclasses import replace
from datetime import UTC, datetime

from harnesslab.data.keys import redacted
from harnesslab.errors import InputError, RunStopped
from harnesslab.models.base import Call, Model, Reply, Send
from harnesslab.models.loop_faults import is_from_another_loop
from harnesslab.models.transport import INTERRUPTIONS, NoAnswer, deliver, is_timeout
from harnesslab.running.calls.spending import Spending
from harnesslab.running.calls.throttle import Throttle


class Sender:
    def __init__(self, concurrency: int, spending: Spending, stack: AsyncExitStack) -> None:
        self._concurrency, self._spending, self._stack = concurrency, spending, stack
        self._connections: dict[Model, Send] = {}
        self._throttles: dict[tuple[str | None, str], Throttle] = {}
        self._answering: set[str | None] = set()

    async def _connection(self, model: Model) -> Send:
        if type(model).connect is Model.connect:
            return model.send
        if model not in self._connections:
            try:
                self._connections[model] = await self._stack.enter_async_context(model.connect())
            except Exception as error:
                raise InputError(
                    redacted(f"{model!r} cannot connect: {type(error).__name__}: {error}")
                ) from None
        return self._connections[model]

    async def reply(self, model: Model, call: Call) -> Reply:
        send, limits = await self._connection(model), model.limits
        if (key := (model.endpoint, model.name)) not in self._throttles:
            self._throttles[key] = Throttle(self._concurrency)
        throttle, ends = self._throttles[key], None
        throttle.obey(limits)
        expected, was_abandoned = throttle.tokens_of(model, call.request), False

        async def once() -> Reply:
            nonlocal ends, was_abandoned
            if was_abandoned:
                self._spending.require_room_to_resend(model, call)
            queued = time.monotonic()
            await throttle.enter(expected)
            started = time.monotonic()
            ends = started + limits.deadline if ends is None else ends + started - queued
            try:
                if started >= ends:
                    raise NoAnswer(f"no reply within the deadline of {limits.deadline:g} s")
                async with asyncio.timeout(min(limits.timeout, ends - started)):  # The SDK's is per read.
                    reply = await send(call)
                throttle.answered(reply, expected)
            except (Exception, asyncio.CancelledError) as error:
                throttle.failed(error, started)
                was_abandoned = (
                    isinstance(error, asyncio.CancelledError)
                    or is_timeout(error)
                    or is_from_another_loop(error)
                )
                if was_abandoned:
                    self._spending.abandoned(model, call)
                raise
            finally:
                throttle.leave()
            now = datetime.now(UTC).isoformat(timespec="seconds")
            return replace(reply, seconds=round(time.monotonic() - started, 3), at=now)

        try:
            is_up = model.endpoint in self._answering
            reply = await deliver(once, transient=INTERRUPTIONS, endpoint=model.endpoint, patient=is_up)
        except (InputError, RunStopped, NoAnswer):
            raise
        except Exception as error:  # Whatever else goes wrong in sending is not the model's failure.
            raise NoAnswer(f"{type(error).__name__}: {error}") from error
        self._answering.add(model.endpoint)
        return model.priced(reply)
