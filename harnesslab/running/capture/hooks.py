"""Putting the capture in place while any run lasts, and taking it away afterwards."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from itertools import count
from types import ModuleType
from typing import Any

from harnesslab.harness.meter import CURRENT, Meter, OnWorker
from harnesslab.running.capture.clients import BY_MODULE, Replacement

_jobs, _job_numbers = threading.local(), count(1)


def _under(
    meter: Meter | OnWorker | None, function: Callable[..., Any], /, *arguments: Any, **options: Any
) -> Any:
    token = CURRENT.set(meter)
    try:
        return function(*arguments, **options)
    finally:
        CURRENT.reset(token)


def job_number() -> int:
    """Of the work that this thread is doing for a step. Later work has a higher one, and other threads 0."""
    return getattr(_jobs, "number", 0)


def _handed_over(meter: Meter | OnWorker, function: Callable[..., Any]) -> Callable[..., Any]:
    number = next(_job_numbers)

    def job(*arguments: Any, **options: Any) -> Any:
        _jobs.number = number
        return _under(meter, function, *arguments, **options)

    return job


def _threads() -> Iterator[Replacement]:
    """Work that a step hands to a thread keeps its meter. A pool's threads serve anybody, and keep none."""
    start_thread, submit_work = threading.Thread.start, ThreadPoolExecutor.submit

    def start(thread: threading.Thread) -> None:
        if meter := CURRENT.get():
            thread.run = _handed_over(meter, thread.run)  # type: ignore[method-assign]
        _under(None, start_thread, thread)
        if isinstance(meter, Meter):
            meter.hands_over(lambda: not thread.is_alive(), is_daemon=thread.daemon)

    def submit(
        pool: ThreadPoolExecutor, function: Callable[..., Any], /, *arguments: Any, **options: Any
    ) -> Any:
        if not (meter := CURRENT.get()):
            return submit_work(pool, function, *arguments, **options)
        future = _under(None, submit_work, pool, _handed_over(meter, function), *arguments, **options)
        if isinstance(meter, Meter):
            meter.hands_over(future.done)
        return future

    yield threading.Thread, "start", start
    yield ThreadPoolExecutor, "submit", submit


class _Hooks(MetaPathFinder):
    """It imports no HTTP library itself, and waits for those that a step has yet to import."""

    def __init__(self) -> None:
        self._lock, self._runs = threading.RLock(), 0
        self._replaced: list[tuple[Replacement, Callable[..., Any]]] = []

    def _replace(self, replacements: Iterator[Replacement]) -> None:
        replacements_made = list(replacements)  # That may import, which must not wait for the lock.
        with self._lock:
            for owner, name, method in replacements_made if self._runs else ():
                self._replaced.append(((owner, name, method), getattr(owner, name)))
                setattr(owner, name, method)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in BY_MODULE:
            return None
        specs = (finder.find_spec(name, path, target) for finder in list(sys.meta_path) if finder is not self)
        if (spec := next(filter(None, specs), None)) and (loader := spec.loader):
            load = loader.exec_module

            def load_and_replace(module: ModuleType) -> None:
                load(module)
                if module.__name__ == name:
                    self._replace(BY_MODULE[name](module))

            loader.exec_module = load_and_replace  # type: ignore[method-assign]
        return spec

    def enter(self) -> None:
        with self._lock:
            self._runs += 1
            if self._runs == 1:
                sys.meta_path.insert(0, self)
                self._replace(_threads())
                for name in BY_MODULE.keys() & sys.modules.keys():
                    self._replace(BY_MODULE[name](import_module(name)))

    def leave(self) -> None:
        with self._lock:
            self._runs -= 1
            if not self._runs:
                sys.meta_path.remove(self)
                for (owner, name, method), original in reversed(self._replaced):
                    if (
                        getattr(owner, name) is method
                    ):  # Otherwise somebody has wrapped it, and still needs it.
                        setattr(owner, name, original)
                self._replaced.clear()


_hooks = _Hooks()
if hasattr(os, "register_at_fork"):  # A child process has no event loop to take its calls to.
    os.register_at_fork(after_in_child=partial(CURRENT.set, None))


@contextmanager
def capturing() -> Iterator[None]:
    """Meanwhile, model calls that are made under a meter go through it. All else is passed on as it is."""
    _hooks.enter()
    try:
        yield
    finally:
        _hooks.leave()
