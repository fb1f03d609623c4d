"""How one task of observed code is started: by calling its function, or by running its graph."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, get_type_hints

from pydantic import PydanticUserError, ValidationError

from harnesslab.data.cases import Case, is_blank
from harnesslab.data.media import readable
from harnesslab.data.values import spelling
from harnesslab.errors import InputError, choices
from harnesslab.running.observed.calls import HandedOff, Role
from harnesslab.running.observed.swapping import caches_in
from harnesslab.running.typed import as_type


def hints_of(thing: Any) -> dict[str, Any]:
    with suppress(NameError, TypeError):
        return get_type_hints(thing)
    return {}


def typed_input(case: Case, name: str, value: Any, kind: Any) -> Any:
    """A file's cell is text, and a record a dict. The code gets them in the type that it declares."""
    if kind in (Any, str, type(value)) or not isinstance(value, str | dict | list):
        return value
    for candidate in (value, None) if is_blank(value) else (value,):
        try:
            return as_type(candidate, kind)
        except (PydanticUserError, TypeError):  # No type that data can become.
            return value
        except ValidationError as error:
            problem = error.errors()[0]["msg"]
    wanted = getattr(kind, "__name__", kind)
    raise InputError(f"Case {case.id!r}: the input {name!r} is {value!r:.60}, and no {wanted}. {problem}.")


class Handle:
    """A function. It gets a case's inputs by parameter name."""

    is_graph = False
    interruptions: tuple[type[Exception], ...] = (HandedOff,)
    """The exceptions by which any such code hands a task to a person."""
    nodes: Mapping[str, Any] = {}
    """A graph's, each with the function or runnable that it runs."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def node_of(self, thing: Any) -> str | None:
        """The node that has that name, or that runs that function."""
        return None

    @cached_property
    def _parameters(self) -> list[tuple[inspect.Parameter, Any]]:
        function = self.function
        hints = hints_of(
            function if inspect.isroutine(function) else getattr(function, "func", function.__call__)
        )
        parameters = inspect.signature(function).parameters
        return [(parameter, hints.get(name, Any)) for name, parameter in parameters.items()]

    def inputs_of(self, case: Case) -> dict[str, Any]:
        inputs, taken = dict(readable(case.inputs)), dict[str, Any]()
        for parameter, kind in self._parameters:
            if parameter.kind is parameter.VAR_KEYWORD:
                taken |= inputs
            elif name := spelling(parameter.name, inputs):
                value = inputs.pop(name)
                if parameter.default is parameter.empty or not is_blank(value) or kind in (str, Any):
                    taken[parameter.name] = typed_input(case, name, value, kind)
            elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
                raise InputError(
                    f"The observed function takes {parameter.name!r}, which case {case.id!r} lacks. "
                    f"{choices(parameter.name, case.inputs)} Rename the column, or observe a function of "
                    "your own that takes the columns and calls it."
                )
        return taken

    def starter(
        self, roles: Sequence[Role], doubles: Sequence[tuple[Any, Any]]
    ) -> Callable[[dict[str, Any]], Any]:
        """What does one task, given its inputs."""
        by_position = [each.name for each, _ in self._parameters if each.kind is each.POSITIONAL_ONLY]
        is_cached = self.function in caches_in(self.function)
        function = self.function.__wrapped__ if is_cached else self.function
        return lambda inputs: function(
            *(inputs.pop(name) for name in by_position if name in inputs), **inputs
        )
