"""Threads for users' sync functions."""

import asyncio
import contextvars
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any


class Threads:
    """A pool in which quick functions share one hand-over, and slow ones get a thread each.

    `ThreadPoolExecutor` wakes a thread and then the loop for every call, which costs more than a
    whole episode. Here a thread works through the queue, and wakes one more in case it gets stuck.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._jobs: deque[tuple[asyncio.Future[Any], Callable[..., Any], tuple[Any, ...]]] = deque()
        self._done: deque[tuple[asyncio.Future[Any], Any, BaseException | None]] = deque()
        self._bell: SimpleQueue[bool] = SimpleQueue()
        self._lock = threading.Lock()
        self._idle, self._is_waking, self._is_reporting = 0, False, False

    def submit(self, function: Callable[..., Any], *arguments: Any) -> "asyncio.Future[Any]":
        future = self._loop.create_future()
        self._jobs.append((future, contextvars.copy_context().run, (function, *arguments)))
        self._wake_one()
        return future

    def close(self) -> None:
        self._jobs.clear()
        self._bell.put(False)

    def _wake_one(self) -> None:
        with self._lock:
            if self._is_waking:
                return
            self._is_waking = True
            if self._idle:
                self._idle -= 1
                return self._bell.put(True)
        threading.Thread(target=self._work, name="harnesslab-step").start()

    def _work(self) -> None:
        while True:
            self._is_waking = False
            self._report()
            self._drain()
            with self._lock:
                self._idle += 1
            self._report()
            if not self._bell.get():
                return self._bell.put(False)

    def _drain(self) -> None:
        while True:
            try:
                future, function, arguments = self._jobs.popleft()
            except IndexError:
                return
            # This job may be slow, so what is queued or finished must not wait for it.
            (self._wake_one if self._jobs else self._report)()
            try:
                self._done.append((future, None if future.cancelled() else function(*arguments), None))
            except BaseException as error:
                self._done.append((future, None, error))

    def _report(self) -> None:
        if self._done and not self._is_reporting:
            self._is_reporting = True
            with suppress(RuntimeError):  # The loop is closed.
                self._loop.call_soon_threadsafe(self._settle)

    def _settle(self) -> None:
        self._is_reporting = False
        while self._done:
            future, result, error = self._done.popleft()
            if not future.done():
                future.set_exception(error) if error else future.set_result(result)
