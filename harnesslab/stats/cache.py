"""Results that are kept as long as the object that they belong to."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Result = TypeVar("Result")


class Cache(dict[Hashable, Any]):
    def __call__(self, key: Hashable, make: Callable[[], Result]) -> Result:
        if key not in self:
            self[key] = make()
        result: Result = self[key]
        return result
