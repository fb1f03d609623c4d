"""What a run has spent, and the caps on it."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager

from harnesslab.errors import InputError, RunStopped, require_positive
from harnesslab.models import tokens
from harnesslab.models.base import Call, Model, Reply


class CapReached(RunStopped):
    """The next call would not fit under `max_cost` or `max_calls`."""


class Allowance:
    """A `max_cost` that several measurements share, one after another. None is no cap."""

    def __init__(self, dollars: float | None) -> None:
        if dollars is not None:
            require_positive("max_cost", dollars)
        self.dollars, self.used = dollars, 0.0
        self.beyond_quote: dict[Hashable, float] = {}
        """For each step and model, the most that a call has cost beyond the least of its quote."""
        self.markup: dict[Hashable, float] = {}
        """And the highest factor by which its tokens were dearer than quoted."""


class Spending:
    """Counts the new calls of one run, and keeps them under its caps.

    A call's cost is known only afterwards, so each one under way holds the most that it can cost. One for
    which that much is not left goes by itself, if the least of its quote is left. So does the first call of
    each step and model. A send that timed out or was cancelled may have been billed, and counts too.
    """

    def __init__(self, max_cost: float | Allowance | None, max_calls: int | None = None) -> None:
        self._allowance = max_cost if isinstance(max_cost, Allowance) else Allowance(max_cost)
        self.max_cost, self.max_calls = self._allowance.dollars, max_calls
        self.cost, self.calls, self.unpriced, self.unanswered = 0.0, 0, 0, 0
        self.went_alone = 0
        """The calls that could have passed the cap, and so had no other beside them."""
        self._beyond_quote = self._allowance.beyond_quote
        self._in_flight: Counter[Hashable] = Counter()
        self._held, self._started, self._landed = 0.0, 0, asyncio.Event()
        self._highest_reported: dict[str, float] = {}
        self._running: Counter[str] = Counter()
        self._has_run: set[str] = set()
        self._stop: Exception | None = None
        self._queue = asyncio.Lock()
        """Calls go in turn: a case that never gets its turn keeps all later ones out of the result."""

    def require_price(self, model: Model) -> None:
        if self.max_cost is not None and not model.has_price():
            raise InputError(
                f"max_cost cannot be enforced: no price is known for {model.name}. "
                "Give the model, or hl.wrap for your own client, price=hl.Price(input=..., output=...); "
                "or use max_calls."
            )

    def _is_left(self, dollars: float) -> bool:
        cap, used = self.max_cost, self._allowance.used
        return cap is None or (used < cap and used + dollars <= cap * (1 + 1e-9))

    @property
    def _cost_cap(self) -> CapReached:
        return CapReached(f"max_cost of ${self.max_cost:g} is reached")

    @property
    def _has_calls_left(self) -> bool:
        return self.max_calls is None or self._started < self.max_calls

    def _reached(self) -> Exception:
        calls_cap = CapReached(f"max_calls of {self.max_calls or 0:,} is reached")
        self._stop = self._stop or (self._cost_cap if self._has_calls_left else calls_cap)
        return self._stop

    def abandoned(self, model: Model, call: Call) -> None:
        self.unanswered += 1
        if self.max_cost is not None:
            self._allowance.used += self._expected(model, call)

    def _expected(self, model: Model, call: Call) -> float:
        """What a send that got no reply is taken to have cost."""
        unlimited = (
            0 if tokens.reply_limit(model, call.request) else tokens.cost_of(model, 0, tokens.LONG_REPLY)
        )
        beyond = self._beyond_quote.get((call.place.step, model.name), unlimited or 0.0)
        return tokens.quote(model, call.request).least + beyond

    def require_room_to_resend(self, model: Model, call: Call) -> None:
        if self.max_cost is None:
            return
        is_alone = self._in_flight.total() == 1
        if not self._is_left(self._expected(model, call) if is_alone else self._held):
            raise self._cost_cap

    async def _room_for(self, kind: Hashable, quote: tokens.Quote) -> float:
        """Wait until the call may go. Returns what it holds."""
        while True:
            markup = self._allowance.markup.get(kind, 1.0)
            least = markup * quote.least + self._beyond_quote.get(kind, 0.0)
            most = max(least, markup * quote.most)
            is_first = self.max_cost is not None and kind not in self._beyond_quote and self._in_flight[kind]
            may_go = self._has_calls_left and not (self._stop or is_first)
            if may_go and self._is_left(self._held + most):
                return most
            if not self._in_flight.total():  # Stop only now, so that no paid call is cancelled.
                if not (may_go and self._is_left(least)):
                    raise self._reached()
                self.went_alone += 1
                return most
            self._landed.clear()
            await self._landed.wait()

    async def pay(self, model: Model, call: Call, send: Callable[[], Awaitable[Reply]]) -> Reply:
        kind = call.place.step, model.name
        quote = tokens.Quote(0, 0) if self.max_cost is None else tokens.quote(model, call.request)
        async with self._queue:
            held = await self._room_for(kind, quote)
        self._in_flight[kind] += 1
        self._started += 1
        self._held += held
        try:
            reply = await send()
        finally:
            self._in_flight[kind] -= 1
            self._held = self._held - held if self._in_flight.total() else 0.0
            self._landed.set()
        if reply.cost is not None and self.max_cost is not None:
            markup = max(tokens.markup(model, call.request, reply), self._allowance.markup.get(kind, 1.0))
            self._allowance.markup[kind] = markup
            self._beyond_quote[kind] = max(
                reply.cost - markup * quote.least, self._beyond_quote.get(kind, 0.0)
            )
        elif (
            reply.cost is None and reply.flaw == "malformed"
        ):  # The server says no more than that. It may have been billed.
            self.calls, self.unpriced = self.calls + 1, self.unpriced + 1
            self._allowance.used += 0 if self.max_cost is None else self._expected(model, call)
            return reply
        self._count(reply, f"the server of {reply.model} reports no usage")
        return reply

    def reported(self, step: str, reply: Reply) -> None:
        """Count a call that was made out of sight, and so could not be held back."""
        self._started += 1
        self._highest_reported[step] = max(reply.cost or 0.0, self._highest_reported.get(step, 0.0))
        self._count(reply, f"step {step!r} made a call whose cost cannot be known")

    def _fits(self, runs: int, each: float) -> bool:
        has_calls = self.max_calls is None or self._started + runs <= self.max_calls
        return not self._stop and has_calls and self._is_left(self._held + runs * each)

    @asynccontextmanager
    async def running(self, step: str, *, may_report: bool) -> AsyncIterator[None]:
        """A step that reports its calls can be held back only before it runs. So its first run goes alone."""
        while self.max_cost is not None or self.max_calls is not None:
            highest, others = self._highest_reported.get(step), self._running[step]
            if highest is None and not (may_report and others and step not in self._has_run):
                break
            if highest is not None and self._fits(others + 1, highest):
                break
            if not others:
                raise self._reached()
            self._landed.clear()
            await self._landed.wait()
        self._running[step] += 1
        try:
            yield
        finally:
            self._running[step] -= 1
            self._has_run.add(step)
            self._landed.set()

    def _count(self, reply: Reply, why_unpriced: str) -> None:
        self.calls += 1
        if reply.cost is not None:
            self.cost += reply.cost
            self._allowance.used += reply.cost
            return
        self.unpriced += 1
        if self.max_cost is not None:
            self._stop = InputError(f"max_cost cannot be enforced: {why_unpriced}.")
