"""The time that a piece of work would take in production."""

from time import perf_counter, process_time


class Stopwatch:
    """It stands still while a model is asked, and is then charged the model's own time.

    So neither a queue nor a rate limit counts, and a reused reply is as slow as it was when it was new.
    Calls that are under way together overlap.

    Attributes
    ----------
    is_parallel
        Whether the work has started threads or tasks.
    """

    def __init__(self) -> None:
        self._seconds, self._busy, self.waiting, self.is_parallel = 0.0, 0.0, 0, False
        self._reused = self._longest_reused = 0.0
        self.start()

    def start(self) -> None:
        self._since = perf_counter(), process_time()

    def read(self) -> float:
        wall, busy = self._since
        self.start()
        if not self.waiting:
            self._seconds += self._since[0] - wall
            self._busy += min(self._since[0] - wall, self._since[1] - busy)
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

    def excess(self, *, is_shared: bool) -> float:
        """The most by which the reading may be too long.

        Python runs one thread at a time, so while the process was busy, work that `is_shared` with other
        cases may have waited for them. And reused replies return at once, so parallel ones may not overlap.
        """
        return self._busy * is_shared + max(self._reused - self._longest_reused, 0) * self.is_parallel
