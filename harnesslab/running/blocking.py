"""Waiting for async work from a script or a notebook cell, without touching the caller's loop."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

from harnesslab.errors import InputError, RunStopped

T = TypeVar("T")
_MOST_THREADS = 1024
"""For `asyncio.to_thread`. Its default, a few more than the cores, would limit the cases under way."""
_lock = threading.Lock()


@cache
def _loop(name: str, process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(_MOST_THREADS))
    threading.Thread(target=loop.run_forever, name=name, daemon=True).start()
    return loop


def loop_named(name: str) -> asyncio.AbstractEventLoop:
    """One loop for the life of a process, since users' async clients stay tied to their first loop."""
    with _lock:
        return _loop(name, os.getpid())


def block_on(work: Callable[[], Coroutine[Any, Any, T]], tick: Callable[[], None] = lambda: None) -> T:
    """Run `work` on the library's own thread, calling `tick` meanwhile. An interrupt cancels it."""
    loop = loop_named("harnesslab")
    if asyncio._get_running_loop() is loop:
        raise InputError("An async step cannot start another run. Make the step a sync function.")
    ended = threading.Event()

    async def watched() -> T:
        try:
            return await work()
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(watched(), loop)
    try:
        while not wait([future], timeout=0.2).done:
            tick()
    except BaseException:
        future.cancel()
        ended.wait(5)
        raise
    if isinstance(error := future.exception(), InputError | RunStopped):
        raise error.with_traceback(None)  # The message says it all, and the frames are the library's.
    return future.result()
