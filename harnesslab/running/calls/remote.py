"""Users' sync functions on an executor of theirs, such as a process pool or a Dask cluster."""

import asyncio
import pickle
import traceback
import uuid
from collections.abc import Awaitable, Callable
from concurrent.futures import BrokenExecutor
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

from harnesslab.errors import InputError, RunStopped
from harnesslab.harness.inputs import Inputs
from harnesslab.harness.meter import CURRENT, OnWorker, guarded
from harnesslab.models.transport import NoAnswer, causes, headers_of, packages_of, status_of
from harnesslab.running.capture.hooks import capturing

_function = lru_cache(64)(pickle.loads)


def _dumps(value: Any, what: str) -> bytes:
    import cloudpickle

    try:
        data: bytes = cloudpickle.dumps(value)
    except Exception as error:
        raise InputError(f"{what} cannot be sent between processes: {error}. Leave out executor=.") from None
    return data


def _flattened(error: Exception) -> list[tuple[type, str, dict[str, Any]]]:
    """What tells a provider's fault from the step's. Pickling loses causes, and fails on clients' errors."""
    chain = []
    for cause in causes(error):
        facts: dict[str, Any] = {name: str(getattr(cause, name, None)) for name in ("code", "type", "body")}
        headers = {
            name.lower(): value for name, value in headers_of(cause).items() if "retry" in name.lower()
        }
        facts["response"] = SimpleNamespace(status_code=status_of(cause), headers=headers)
        facts["worker_packages"] = packages_of(cause)
        facts["__notes__"] = ["On the worker:\n" + "".join(traceback.format_tb(cause.__traceback__))]
        chain.append((type(cause), str(cause), facts))
    return chain


def _rebuilt(chain: list[tuple[type, str, dict[str, Any]]]) -> Exception:
    (kind, text, facts), *rest = chain
    facts |= {"__init__": BaseException.__init__, "__str__": BaseException.__str__}
    try:
        error: Exception = type(kind.__name__, (kind,), facts)(text)
    except TypeError:  # It takes no subclass.
        error = type(kind.__name__, (Exception,), facts)(text)
    error.__cause__ = _rebuilt(rest) if rest else None
    return error


def _on_worker(function: bytes, arguments: bytes, unique: str) -> bytes:
    """`unique` keeps Dask from merging repeats, which look alike.

    It returns the function's exception too; and nothing at all if the function came to a model call.
    """
    given, result, failure, meter = pickle.loads(arguments), None, None, OnWorker()
    run, token = _function(function), CURRENT.set(meter)
    try:
        with capturing():
            result = guarded(run, given)
    except Exception as error:
        failure = _flattened(error)
    finally:
        CURRENT.reset(token)
    if meter.was_called:
        return pickle.dumps(None)
    reads = [argument.read for argument in given if isinstance(argument, Inputs)]
    return _dumps((result, failure, reads), "An output")


class Remote:
    """The executor's own failures are never the step's."""

    def __init__(self, executor: Any, in_thread: Callable[..., Awaitable[Any]]) -> None:
        self._in_thread, self._calling_models = in_thread, set[int]()
        self._executor = executor.get_executor() if hasattr(executor, "get_executor") else executor
        if not hasattr(self._executor, "submit"):
            raise InputError(
                f"executor must be a concurrent.futures executor or a Dask client, not {executor!r:.80}."
            )
        self._packed: dict[int, tuple[Callable[..., Any], bytes]] = {}

    async def call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        if id(function) in self._calling_models:
            return await self._in_thread(guarded, function, arguments)
        if id(function) not in self._packed:
            self._packed[id(function)] = function, _dumps(function, f"{function!r:.80}")
        job = self._packed[id(function)][1], _dumps(arguments, "A case"), uuid.uuid4().hex
        try:
            future = self._executor.submit(_on_worker, *job)
        except Exception as error:
            raise RunStopped(
                f"The executor takes no work: {error!r}. Start another, and run again."
            ) from None
        try:
            returned = pickle.loads(await asyncio.wrap_future(future))
        except InputError:
            raise
        except (Exception, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            if isinstance(error, BrokenExecutor | asyncio.CancelledError | ImportError):
                raise RunStopped(f"The executor failed: {error!r}. Fix it, and run again.") from None
            raise NoAnswer(f"the executor lost the work ({type(error).__name__})") from None
        if returned is None:  # Nothing was sent. Its calls can be counted only here.
            self._calling_models.add(id(function))
            return await self.call(function, arguments)
        result, failure, reads = returned
        inputs = [argument for argument in arguments if isinstance(argument, Inputs)]
        for given, read in zip(inputs, reads, strict=True):
            given.read |= read
        if failure:
            raise _rebuilt(failure)
        return result
