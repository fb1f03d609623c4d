"""A store as the event loop uses it, which waits for the disk only when the run ends."""

import asyncio
import threading
from collections.abc import Callable, Mapping, Sequence
from queue import SimpleQueue
from typing import Any

from harnesslab.data.disk import require_writable
from harnesslab.errors import InputError
from harnesslab.running.calls.store import Store

_Queued = tuple[Callable[[Any], Any], Any, "asyncio.Future[Any]"]


def _settle(jobs: Sequence[_Queued], results: Sequence[Any]) -> None:
    for (*_, future), result in zip(jobs, results, strict=True):
        if not future.done():
            future.set_exception(result) if isinstance(result, Exception) else future.set_result(result)


class Commits:
    """One thread writes. Whatever arrives during a commit shares the next, and its wait for the disk."""

    def __init__(self, store: Store) -> None:
        try:
            require_writable(store.path)  # Now, and not once a reply has been paid for.
        except InputError:
            store.close()
            raise
        self.store, self._loop = store, asyncio.get_running_loop()
        self._jobs: SimpleQueue[_Queued | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="harnesslab-store", daemon=True)
        self._thread.start()

    def _queued(self, operation: Callable[[Any], Any], item: Any) -> "asyncio.Future[Any]":
        self._jobs.put((operation, item, future := self._loop.create_future()))
        return future

    async def get(self, key: str) -> str | None:
        try:
            return self.store.peek(key)
        except BlockingIOError:
            record: str | None = await self._queued(self.store.get, key)
            return record

    def put(self, row: tuple[str, str | None, str]) -> "asyncio.Future[None]":
        """Done once the row is on the disk. It is written even if nobody waits any more."""
        return self._queued(self.store.put, row)

    def _work(self) -> None:
        while True:
            waiting = [self._jobs.get()]
            waiting += [self._jobs.get() for _ in range(self._jobs.qsize())]
            for operation in (self.store.get, self.store.put):
                if jobs := [job for job in waiting if job and job[0] == operation]:
                    self._serve(operation, jobs)
            if None in waiting:
                return

    def _serve(self, operation: Callable[[Any], Any], jobs: Sequence[_Queued]) -> None:
        try:
            results = operation([item for _, item, _ in jobs]) or [None] * len(jobs)
        except Exception as error:
            results = [error] * len(jobs)
        self._loop.call_soon_threadsafe(_settle, jobs, results)

    def close(self, gaps: Mapping[str, str]) -> None:
        self._jobs.put(None)
        self._thread.join()
        try:
            if gaps:
                self.store.put_gaps(gaps)
        finally:
            self.store.close()
