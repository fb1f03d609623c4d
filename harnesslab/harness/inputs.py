"""The mapping that a step is given."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from harnesslab.data.media import readable
from harnesslab.data.values import spelling

EVERYTHING = "*"
"""Among the names that a step has read: it took all its inputs at once, as `**inputs` does."""


def copied(value: Any) -> Any:
    if type(value) is dict:
        return {key: copied(part) for key, part in value.items()}
    if type(value) in (list, set):
        return type(value)(map(copied, value))
    return value.model_copy(deep=True) if isinstance(value, BaseModel) else value


class Inputs(dict[str, Any]):
    """A private copy of a step's inputs, so that one run cannot change what the next one sees.

    Names match in any letter case, as a file's headers do. Look-ups are noted in `read`, which
    shows whose output a step builds on.
    """

    def __init__(self, values: Mapping[str, Any], read: set[str] | None = None) -> None:
        super().__init__({name: copied(value) for name, value in values.items()})
        self.read = set() if read is None else read
        self.outputs: set[str] = getattr(values, "outputs", set())
        """The names that are known to be earlier steps' outputs."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Inputs, (dict(super().items()),)

    @property
    def names(self) -> list[str]:
        """Its keys. Asking for them does not count as reading."""
        return list(super().keys())

    def _spelt(self, name: Any) -> Any:
        return name if super().__contains__(name) else spelling(name, super().keys()) or name

    def __contains__(self, name: object) -> bool:
        return super().__contains__(self._spelt(name))

    def __getitem__(self, name: str) -> Any:
        self.read.add(name := self._spelt(name))
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        self.read.add(EVERYTHING)
        return super().__iter__()

    def keys(self) -> Any:
        self.read.add(EVERYTHING)
        return super().keys()

    def values(self) -> Any:
        self.read.add(EVERYTHING)
        return super().values()

    def items(self) -> Any:
        self.read.add(EVERYTHING)
        return super().items()

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


class JoinedInputs(dict[str, Any]):
    """A task's inputs, and the `outputs` of earlier steps."""

    def __init__(self, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
        super().__init__({**readable(inputs), **outputs})
        self.outputs = set(outputs)


def may_have_used(name: str, read: set[str]) -> bool:
    return name in read or EVERYTHING in read or not read
