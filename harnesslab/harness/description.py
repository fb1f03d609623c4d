"""What a step or a pipeline does, in its author's words."""

import inspect
from functools import partial
from typing import Any

from harnesslab.errors import InputError
from harnesslab.harness.adapt import Adapted


def require_description(text: object) -> None:
    if not isinstance(text, str | None):
        raise InputError(f"description must be text, not {text!r:.60}.")


def summary_of(thing: Any) -> str | None:
    """The first paragraph of the docstring of a user's function, method or module."""
    while isinstance(thing, Adapted | partial):
        thing = thing.function if isinstance(thing, Adapted) else thing.func
    if not (inspect.isfunction(thing) or inspect.ismethod(thing) or inspect.ismodule(thing)):
        return None
    if getattr(thing, "__module__", "").startswith("harnesslab."):
        return None
    return " ".join(inspect.cleandoc(thing.__doc__ or "").partition("\n\n")[0].split()) or None
