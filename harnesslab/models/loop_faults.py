"""Exceptions that come from the threads and event loops of a run, and say nothing about a step.

Python gives them no types of their own, so they are known by their messages.
"""

import re

from harnesslab.errors import InputError

# Each is matched from the start of "Type: message", since another exception may quote it from an input.
_OTHER_LOOP = re.compile(
    r"RuntimeError: (?:Event loop is closed|Timeout context manager should be used inside a task"
    r"|(?:<|Task ).* (?:bound|attached) to a different (?:event )?loop|Non-thread-safe operation invoked)"
    r"|ValueError: The future belongs to a different loop"
)
_OTHER_THREAD = re.compile(
    r"RuntimeError: (?:There is no current event loop|no running event loop"
    r"|This event loop is already running|asyncio\.run\(\) cannot be called|Cannot run the event loop while"
    r"|main thread is not in main loop|can't start new thread)|ValueError: \w+ only works in main thread"
    r"|ValueError: generator already executing|RuntimeError: Already borrowed"
    r"|ProgrammingError: SQLite objects created in a thread|error: [Cc]annot switch to a different thread"
)


def _search(pattern: re.Pattern[str], error: BaseException | None, depth: int = 0) -> str | None:
    """The first message that fits, of an error or of those behind it."""
    if error is None or depth > 20:
        return None
    if pattern.match(message := f"{type(error).__name__}: {error}"):
        return message
    # Code often tries for a running loop, and goes on inside `except`. That is no cause of what follows.
    behind = error.__cause__ or (error.__context__ if pattern is _OTHER_LOOP else None)
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return next(filter(None, (_search(pattern, inner, depth + 1) for inner in (*members, behind))), None)


def is_from_another_loop(error: BaseException) -> bool:
    """Whether a connection, lock or future was used outside the event loop that it belongs to."""
    return _search(_OTHER_LOOP, error) is not None


def refusal_for(error: BaseException) -> InputError | None:
    """What to tell the user, if the error comes from the loop or thread that their function ran in."""
    if isinstance(error, InputError):
        return None
    if message := _search(_OTHER_LOOP, error):
        return InputError(
            "A function uses an async client or lock that belongs to another event loop. Create it inside "
            "the function. To share one, make the function async, with `await` in place of asyncio.run or "
            "an agent's run_sync, and use the shared "
            f"object nowhere else, not even in a notebook's cell. Python said: {message:.300}"
        )
    if message := _search(_OTHER_THREAD, error):
        return InputError(
            "A function depends on the thread or event loop that it runs in. Sync functions run in worker "
            "threads, and async ones in the library's event loop. Open connections inside the function, "
            "use concurrency=1 for an object that threads cannot share, "
            "await async work in an async function, and limit time with Budget(seconds=), not with "
            f"signals. Python said: {message:.300}"
        )
    return None
