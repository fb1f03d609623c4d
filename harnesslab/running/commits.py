"""A store's reads and writes in groups, off the event loop."""

import asyncio
from collections.abc import Mapping
from typing import Any

from harnesslab.running.store import Store
from harnesslab.running.threads import Threads


class Commits:
    """Whatever arrives during one commit shares the next, so many replies wait for the disk once."""

    def __init__(self, store: Store) -> None:
        self.store, self._threads = store, Threads()
        self._reads: list[tuple[str, asyncio.Future[str | None]]] = []
        self._writes: list[tuple[tuple[str, str | None, str], asyncio.Future[None]]] = []
        self._task: asyncio.Task[None] | None = None

    def _queued(self, queue: list[Any], item: Any) -> "asyncio.Future[Any]":
        loop = asyncio.get_running_loop()
        queue.append((item, loop.create_future()))
        self._task = self._task or loop.create_task(self._work())
        future: asyncio.Future[Any] = queue[-1][1]
        return future

    def get(self, key: str) -> "asyncio.Future[str | None]":
        return self._queued(self._reads, key)

    def put(self, row: tuple[str, str | None, str]) -> "asyncio.Future[None]":
        """Done once the row is on the disk. It is written even if nobody waits any more."""
        return self._queued(self._writes, row)

    async def _work(self) -> None:
        while self._reads or self._writes:
            reads, self._reads = self._reads, []
            await self._serve(reads, self.store.get)
            writes, self._writes = self._writes, []
            await self._serve(writes, self.store.put)
        self._task = None

    async def _serve(self, waiting: list[Any], operation: Any) -> None:
        if not waiting:
            return
        try:
            results = await self._threads.submit(operation, [item for item, _ in waiting])
        except Exception as error:
            results = [error] * len(waiting)
        for (_, future), result in zip(waiting, results or [None] * len(waiting), strict=True):
            if not future.done():
                future.set_exception(result) if isinstance(result, Exception) else future.set_result(result)

    async def close(self, gaps: Mapping[str, str]) -> None:
        try:
            if self._task:
                await self._task
            if gaps:
                self.store.put_gaps(gaps)
        finally:
            self._threads.close()
            self.store.close()
