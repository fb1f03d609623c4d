"""The time that a piece of work would take in production."""

from time import perf_counter


class Stopwatch:
    """It stands still while a model is asked, and is then charged the model's own time.

    So neither a queue nor a rate limit counts, and a reused reply is as slow as it was when it was new.
    Calls that are under way together overlap.
    """

    def __init__(self) -> None:
        self._seconds, self._since, self.waiting = 0.0, perf_counter(), 0

    def start(self) -> None:
        self._since = perf_counter()

    def read(self) -> float:
        now = perf_counter()
        if not self.waiting:
            self._seconds += now - self._since
        self._since = now
        return self._seconds

    def pause(self) -> float:
        """A model is asked. Returns the reading, to which its time is to be added."""
        reading = self.read()
        self.waiting += 1
        return reading

    def resume(self, at_least: float) -> None:
        self._seconds = max(self.read(), at_least)
        self.waiting -= 1
