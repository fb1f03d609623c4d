"""What a run has spent, and the caps on it."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable

from harnesslab.errors import InputError, RunStopped, require_positive
from harnesslab.models.base import Model, Reply


class CapReached(RunStopped):
    """The next call would not fit under `max_cost` or `max_calls`."""


class Allowance:
    """A `max_cost` that several measurements share, one after another. None is no cap."""

    def __init__(self, dollars: float | None) -> None:
        if dollars is not None:
            require_positive("max_cost", dollars)
        self.dollars, self.used = dollars, 0.0
        self.highest_cost: dict[Hashable, float] = {}


class Spending:
    """Counts the new calls of one run, and keeps them under its caps.

    A call's cost is known only afterwards. So each call in flight reserves the highest cost seen
    for its kind, and the first call of a kind goes alone. A send that timed out or was cancelled
    may have been billed, and counts as that much.
    """

    def __init__(self, max_cost: float | Allowance | None, max_calls: int | None = None) -> None:
        self._allowance = max_cost if isinstance(max_cost, Allowance) else Allowance(max_cost)
        self.max_cost, self.max_calls = self._allowance.dollars, max_calls
        self.cost, self.calls, self.unpriced, self.unanswered = 0.0, 0, 0, 0
        self._highest_cost = self._allowance.highest_cost
        self._in_flight: Counter[Hashable] = Counter()
        self._started, self._landed = 0, asyncio.Event()
        self._stop: Exception | None = None

    def require_price(self, model: Model) -> None:
        if self.max_cost is not None and not model.has_price():
            raise InputError(
                f"max_cost cannot be enforced: no price is known for {model.name}. "
                "Give the model price=hl.Price(input=..., output=...), or use max_calls."
            )

    def abandoned(self, kind: Hashable, estimate: float) -> None:
        self.unanswered += 1
        self._allowance.used += self._highest_cost.get(kind, estimate)

    def _committed(self) -> float:
        reserved = sum(self._highest_cost.get(kind, 0.0) * count for kind, count in self._in_flight.items())
        return self._allowance.used + reserved

    def require_room_to_resend(self) -> None:
        if self.max_cost is not None and self._committed() > self.max_cost * (1 + 1e-9):
            raise CapReached(f"max_cost of ${self.max_cost:g} is reached")

    def _obstacle(self, kind: Hashable) -> str | None:
        if self.max_calls is not None and self._started >= self.max_calls:
            return f"max_calls of {self.max_calls:,} is reached"
        if (cap := self.max_cost) is None:
            return None
        is_blind = kind not in self._highest_cost and self._in_flight[kind]
        has_room = self._committed() + self._highest_cost.get(kind, 0.0) <= cap * (1 + 1e-9)
        fits = not (self._stop or is_blind) and self._allowance.used < cap and has_room
        return None if fits else f"max_cost of ${cap:g} is reached"

    async def pay(self, kind: Hashable, call: Callable[[], Awaitable[Reply]]) -> Reply:
        while obstacle := self._obstacle(kind):
            if not self._in_flight.total():  # Stop only now, so that no paid call is cancelled.
                self._stop = self._stop or CapReached(obstacle)
                raise self._stop
            self._landed.clear()
            await self._landed.wait()
        self._in_flight[kind] += 1
        self._started += 1
        try:
            reply = await call()
        finally:
            self._in_flight[kind] -= 1
            self._landed.set()
        self.calls += 1
        if reply.cost is not None:
            self.cost += reply.cost
            self._allowance.used += reply.cost
            self._highest_cost[kind] = max(reply.cost, self._highest_cost.get(kind, 0.0))
            return reply
        self.unpriced += 1
        if self.max_cost is not None:
            self._stop = InputError(
                f"max_cost cannot be enforced: the server of {reply.model} reports no usage."
            )
        return reply
