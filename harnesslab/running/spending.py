"""What a run has spent, and the cap on it."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable

from harnesslab.errors import InputError, RunStopped
from harnesslab.models.base import Model, Reply


class CapReached(RunStopped):
    """The next call would not fit under `max_cost`."""


class Spending:
    """Counts the new calls of one run, and keeps their cost under `cap`.

    A call's cost is known only afterwards. So each call in flight reserves the dearest cost seen
    for its kind, and the first call of a kind goes alone.
    """

    def __init__(self, cap: float | None) -> None:
        self.cap = cap
        self.cost, self.calls, self.unpriced = 0.0, 0, 0
        self._dearest: dict[Hashable, float] = {}
        self._in_flight: list[Hashable] = []
        self._landed = asyncio.Event()
        self._stop: Exception | None = None

    def require_price(self, model: Model) -> None:
        if self.cap is not None and not model.has_price():
            raise InputError(
                f"max_cost cannot be enforced: no price is known for {model.name}. "
                "Give the model price=hl.Price(input=..., output=...), or leave max_cost out."
            )

    def _fits(self, kind: Hashable, cap: float) -> bool:
        if self._stop or (kind not in self._dearest and kind in self._in_flight):
            return False
        reserved = sum(self._dearest.get(one, 0.0) for one in [*self._in_flight, kind])
        return self.cost < cap and self.cost + reserved <= cap * (1 + 1e-9)

    async def pay(self, kind: Hashable, call: Callable[[], Awaitable[Reply]]) -> Reply:
        while self.cap is not None and not self._fits(kind, self.cap):
            if not self._in_flight:  # Stop only now, so that no paid call is cancelled.
                self._stop = self._stop or CapReached(f"max_cost of ${self.cap:g} is reached")
                raise self._stop
            self._landed.clear()
            await self._landed.wait()
        self._in_flight.append(kind)
        try:
            reply = await call()
        finally:
            self._in_flight.remove(kind)
            self._landed.set()
        self.calls += 1
        if reply.cost is None:
            self.unpriced += 1
            self._stop = InputError(
                f"max_cost cannot be enforced: the server of {reply.model} reports no usage."
            )
        else:
            self.cost += reply.cost
            self._dearest[kind] = max(reply.cost, self._dearest.get(kind, 0.0))
        return reply
