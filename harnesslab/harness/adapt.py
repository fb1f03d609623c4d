"""An existing function as a step's work."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from harnesslab.errors import InputError, choices


@dataclass(frozen=True)
class Adapted:
    function: Callable[..., Any]
    sources: Mapping[str, str]

    @property
    def names(self) -> list[str]:
        parameters = inspect.signature(self.function).parameters
        return [
            name
            for key, name in self.sources.items()
            if key != name or parameters[key].default is parameters[key].empty
        ]

    def __call__(self, inputs: Mapping[str, Any]) -> Any:
        return self.function(**{key: inputs[name] for key, name in self.sources.items() if name in inputs})


def adapt(function: Callable[..., Any], /, **sources: str) -> Adapted:
    """Use an existing function as a step's `run`, unchanged.

    Each parameter gets the input or earlier output of the same name, or the one named in `sources`.

    Examples
    --------
    >>> def shout(words, mark="!"):
    ...     return words.upper() + mark
    >>> adapt(shout, words="text")({"text": "hi"})
    'HI!'
    """
    parameters = inspect.signature(function).parameters.values()
    names = [
        parameter.name
        for parameter in parameters
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    ]
    for key in sources.keys() - names:
        raise InputError(f"The function given to adapt has no parameter {key!r}. {choices(key, names)}")
    return Adapted(function, {name: name for name in names} | sources)
