"""Users' sync functions on an executor of theirs, such as a process pool or a Dask cluster."""

import asyncio
import contextvars
import pickle
import traceback
import uuid
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from functools import lru_cache
from typing import Any

from harnesslab.errors import InputError, RunStopped
from harnesslab.harness.context import guarded
from harnesslab.harness.inputs import Inputs
from harnesslab.models.transport import NoAnswer

IS_REMOTE = contextvars.ContextVar("harnesslab_remote", default=False)
_function = lru_cache(64)(pickle.loads)


def _dumps(value: Any, what: str) -> bytes:
    import cloudpickle

    try:
        data: bytes = cloudpickle.dumps(value)
    except Exception as error:
        raise InputError(f"{what} cannot be sent between processes: {error}. Leave out executor=.") from None
    return data


def _on_worker(function: bytes, arguments: bytes, unique: str) -> bytes:
    """`unique` keeps Dask from merging repeats, which look alike. The function's exception is returned."""
    given, result, failure = pickle.loads(arguments), None, None
    run, token = _function(function), IS_REMOTE.set(True)
    try:
        result = guarded(run, given)
    except Exception as error:
        failure = error
        try:
            pickle.loads(_dumps(error, "It"))
        except Exception:  # An exception with arguments of its own may not survive. Its name can.
            failure = type(type(error).__name__, (Exception,), {})(str(error))
        failure.add_note("On the worker:\n" + "".join(traceback.format_tb(error.__traceback__)))
    finally:
        IS_REMOTE.reset(token)
    return _dumps((result, failure, [one.read for one in given if isinstance(one, Inputs)]), "An output")


class Remote:
    """The executor's own failures are never the step's."""

    def __init__(self, executor: Any) -> None:
        self._executor = executor.get_executor() if hasattr(executor, "get_executor") else executor
        if not hasattr(self._executor, "submit"):
            raise InputError(
                f"executor must be a concurrent.futures executor or a Dask client, not {executor!r:.80}."
            )
        self._packed: dict[int, tuple[Callable[..., Any], bytes]] = {}

    async def call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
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
            result, failure, reads = pickle.loads(await asyncio.wrap_future(future))
        except InputError:
            raise
        except (Exception, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            if isinstance(error, BrokenExecutor | asyncio.CancelledError | ImportError):
                raise RunStopped(f"The executor failed: {error!r}. Mend it, and run again.") from None
            raise NoAnswer(f"the executor lost the work ({type(error).__name__})") from None
        for given, read in zip((one for one in arguments if isinstance(one, Inputs)), reads, strict=True):
            given.read |= read
        if failure:
            raise failure
        return result
