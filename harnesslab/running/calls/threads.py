"""Threads for users' sync functions."""

from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Semaphore, Thread
from typing import Any


class Threads:
    """A pool with no limit. For a `ThreadPoolExecutor`, Python would wait at exit, even if it is stuck."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._idle = Semaphore(0)

    def submit(self, function: Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        self._jobs.put((future, function))
        if not self._idle.acquire(blocking=False):
            Thread(target=self._work, name="harnesslab-step", daemon=True).start()
        return future

    def _work(self) -> None:
        while job := self._jobs.get():
            future, function = job
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function())
                except BaseException as error:
                    future.set_exception(error)
            self._idle.release()
        self.close()  # For the next thread.

    def close(self) -> None:
        self._jobs.put(None)
