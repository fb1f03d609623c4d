"""Measure the steps of an LLM pipeline, and predict how often the whole task succeeds."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harnesslab import checks as checks
    from harnesslab import golden as golden
    from harnesslab import graders as graders
    from harnesslab import labels as labels
    from harnesslab import plan as plan
    from harnesslab import testing as testing
    from harnesslab import tools as tools
    from harnesslab.public import *  # noqa: F403
else:
    _MODULES = ["checks", "golden", "graders", "labels", "plan", "testing", "tools"]

    def __getattr__(name: str) -> Any:
        """The library is loaded when it is first used, so that `harnesslab --help` need not wait for it."""
        if name in _MODULES:
            return import_module(f"harnesslab.{name}")
        if name == "__all__" or not (name.startswith("_") or find_spec(f"harnesslab.{name}")):
            public = import_module("harnesslab.public")
            globals().update(
                {key: getattr(public, key) for key in public.__all__}, __all__=public.__all__ + _MODULES
            )
        if name not in globals():
            raise AttributeError(f"module 'harnesslab' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return __getattr__("__all__")
