"""A store as the event loop uses it, which waits for the disk only when the run ends."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import Any

from harnesslab.running.calls.store import Store

_Operation = Callable[[list[Any]], Any]


class Commits:
    """One thread writes. Whatever arrives during a commit shares the next, and its wait for the disk."""

    def __init__(self, store: Store) -> None:
        self.store, self._thread, self._lock = store, ThreadPoolExecutor(1, "harnesslab-store"), Lock()
        self._batches: dict[_Operation, tuple[list[Any], asyncio.Future[Any]]] = {}

    async def _batched(self, operation: _Operation, item: Any) -> Any:
        """The operation's result for the whole batch. It runs even if nobody waits any more."""
        with self._lock:
            if operation not in self._batches:
                self._batches[operation] = [], asyncio.wrap_future(self._thread.submit(self._run, operation))
            items, result = self._batches[operation]
            items.append(item)
        return await asyncio.shield(result)

    def _run(self, operation: _Operation) -> Any:
        with self._lock:
            items, _ = self._batches.pop(operation)
        return operation(items)

    async def get(self, key: str) -> str | None:
        try:
            return self.store.peek(key)
        except BlockingIOError:
            records: dict[str, str] = await self._batched(self.store.get, key)
            return records.get(key)

    async def put(self, row: tuple[str, str | None, str]) -> None:
        """Done once the row is on the disk."""
        await self._batched(self.store.put, row)

    def close(self, gaps: Mapping[str, str]) -> None:
        self._thread.shutdown()
        if gaps:
            self.store.put_gaps(gaps)
