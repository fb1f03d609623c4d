"""The exceptions that users see, and helpers for their messages."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from numbers import Integral, Real


class InputError(ValueError):
    """A file, argument or setting cannot be used. The message says where, and why."""

    @property
    def _render_traceback_(self) -> Callable[[], list[str]]:
        """A notebook shows the message alone, unless another exception led to it."""
        if self.__cause__:
            raise AttributeError
        return lambda: [f"{type(self).__name__}: {self}"]


class RunStopped(RuntimeError):
    """A run cannot go on. Its replies are stored, so running it again resumes it."""


def choices(name: str, known: Iterable[str]) -> str:
    """The closest known name to a misspelt one, or else all of them."""
    names = [str(option) for option in known]
    if close := get_close_matches(name, names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"There is: {', '.join(names[:30])}." if names else "There are none."


def require_known(kind: str, name: str, known: Iterable[str]) -> None:
    if name not in (names := list(known)):
        raise InputError(f"There is no {kind} {name!r}. {choices(name, names)}")


def require_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def require_share(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, such as 0.95, not {value!r}.")


def require_amount(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < float("inf"):
        raise InputError(f"{name} must be a number, 0 or more, not {value!r}.")


def require_positive(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < float("inf"):
        raise InputError(f"{name} must be a number above 0, not {value!r}.")
