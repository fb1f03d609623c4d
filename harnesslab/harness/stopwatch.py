"""The time that a piece of work would take in production."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from time import perf_counter, process_time


class Stalls:
    """For how long the event loop has been held up, as by a blocking wait in async code. Every case waits."""

    _TICK = 0.01

    def __init__(self) -> None:
        self._state = 0.0, inf
        """The seconds until the last tick, and when that was."""

    def seconds(self) -> float:
        earlier, ticked = self._state
        gap = perf_counter() - ticked
        return earlier + (gap if gap > 3 * self._TICK else 0)

    def _tick(self) -> None:
        self._state = self.seconds(), perf_counter()
        self._next = asyncio.get_running_loop().call_later(self._TICK, self._tick)

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._tick()
        try:
            yield
        finally:
            self._next.cancel()
            self._state = self.seconds(), inf


class Stopwatch:
    """It stands still while a model is asked, and is then charged the model's own time.

    So neither a queue nor a rate limit counts, and a reused reply is as slow as it was when it was new.
    Calls that are under way together overlap.

    Attributes
    ----------
    is_parallel
        Whether the work has started threads or tasks.
    """

    def __init__(self, stalls: Stalls) -> None:
        self._seconds, self._busy, self.waiting, self.is_parallel = 0.0, 0.0, 0, False
        self._reused = self._longest_reused = self._stalled_while_waiting = 0.0
        self._stalls = stalls
        self.start()

    def start(self) -> None:
        self._since = perf_counter(), process_time(), self._stalls.seconds()

    def read(self) -> float:
        before = self._since
        self.start()
        wall, busy, stalled = (now - then for now, then in zip(self._since, before, strict=True))
        if self.waiting:
            self._stalled_while_waiting += stalled
        else:
            self._seconds += wall
            self._busy += min(wall, busy + stalled)
        return self._seconds

    def pause(self) -> float:
        """A model is asked. Returns the reading, to which its time is to be added."""
        reading = self.read()
        self.waiting += 1
        return reading

    def resume(self, asked: float, took: float, *, was_reused: bool) -> None:
        before = self.read()
        self._seconds, self.waiting = max(before, asked + took), self.waiting - 1
        if was_reused:
            self._reused += self._seconds - before
            self._longest_reused = max(self._longest_reused, took)
        else:  # The model's own time was taken on the loop too.
            self._busy += min(self._stalled_while_waiting, took)
        self._stalled_while_waiting = 0

    def excess(self, *, is_shared: bool) -> float:
        """The most by which the reading may be too long.

        While the process was busy or its loop was held up, work that `is_shared` with other cases may have
        waited for them. And reused replies return at once, so parallel ones may not overlap.
        """
        return self._busy * is_shared + max(self._reused - self._longest_reused, 0) * self.is_parallel
