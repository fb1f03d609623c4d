"""How fast requests go to one model: as the user says, and as the server's rate limits allow."""

import asyncio
import math
import time

from harnesslab.models.base import Limits, Model, Reply, Request
from harnesslab.models.tokens import input_tokens, reply_limit
from harnesslab.models.transport import LONGEST_WAIT, asked_wait, status_of


class Throttle:
    """A 429 halves the sends under way, and each round of successes allows one more.

    A `Retry-After` holds back every send. The user's own limits space the sends evenly.
    """

    def __init__(self, concurrency: int) -> None:
        self.most, self.allowed = concurrency, float(concurrency)
        self._request_gap = self._token_gap = 0.0
        self._active, self._left = 0, asyncio.Event()
        self._halved_at = self._paused_until = self._request_at = self._tokens_at = 0.0
        self._output = 0
        self._turn = asyncio.Lock()

    def obey(self, limits: Limits) -> None:
        """Several objects can stand for one model. The strictest limits count."""
        self._request_gap = max(self._request_gap, 60 / (limits.requests_per_minute or math.inf))
        self._token_gap = max(self._token_gap, 60 / (limits.tokens_per_minute or math.inf))

    def tokens_of(self, model: Model, request: Request) -> int:
        if not self._token_gap:
            return 0
        return input_tokens(request) + (reply_limit(model, request) or self._output)

    async def enter(self, tokens: int) -> None:
        """Wait for a free place, and then for the time to send. The first to come is the first to go."""
        async with self._turn:
            while self._active >= int(self.allowed):
                self._left.clear()
                await self._left.wait()
            while (wait := max(self._paused_until, self._request_at, self._tokens_at) - time.monotonic()) > 0:
                await asyncio.sleep(wait)
        self._active += 1
        now = time.monotonic()
        self._request_at, self._tokens_at = now + self._request_gap, now + tokens * self._token_gap

    def answered(self, reply: Reply, estimate: int) -> None:
        self.allowed = min(self.most, self.allowed + 1 / self.allowed)
        if self._token_gap and reply.input_tokens is not None:
            self._output = reply.output_tokens or 0
            self._tokens_at += self._token_gap * max(0, reply.input_tokens + self._output - estimate)

    def failed(self, error: BaseException, started: float) -> None:
        status, wait, now = status_of(error), asked_wait(error), time.monotonic()
        if status in (429, 503) and wait and wait <= LONGEST_WAIT:
            self._paused_until = max(self._paused_until, now + wait)
        if status == 429 and started > self._halved_at:  # Earlier sends only repeat the same news.
            self.allowed, self._halved_at = max(1.0, min(self.allowed, self._active) / 2), now

    def leave(self) -> None:
        self._active -= 1
        self._left.set()
