"""Getting between a function and all its callers for a while, under whatever name they know it.

The function object stays where it is, and only its code is swapped.
"""

import gc
import inspect
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from operator import setitem
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

Wrapper = Callable[..., Any]
"""A function of (proceed, arguments, options), where `proceed(*arguments, **options)` makes the call."""
_INNER = ("__wrapped__", "func", "coroutine", "fn")
"""Where decorators and frameworks' tools keep the function that they were given."""
_MOST_LAYERS = 50
_FORWARDER = """
def closure({cells}):
    {kind} forward(*arguments, **options):
        if False:
            [{cells}]
        swap = "the swap"
        return {call}(arguments, options)
    return forward
"""


@dataclass(frozen=True)
class Layer:
    """A Python function through which calls go: a decorator's wrapper, or the function inside.

    Calls count if they begin with the `bound` arguments, as those of one object's method do.
    """

    function: FunctionType
    bound: tuple[Any, ...] = ()
    keywords: Mapping[str, Any] = field(default_factory=dict)

    def is_called_with(self, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> bool:
        return (
            len(arguments) >= len(self.bound)
            and all(map(_is_or_inherits, arguments, self.bound))
            and all(options.get(name) is value for name, value in self.keywords.items())
        )

    @property
    def is_generator(self) -> bool:
        return inspect.isgeneratorfunction(self.function) or inspect.isasyncgenfunction(self.function)


def _is_or_inherits(given: Any, bound: Any) -> bool:
    """instructor calls a validator on its own subclass of the model."""
    return given is bound or (isinstance(bound, type) and isinstance(given, type) and bound in given.__mro__)


def _is_cache(thing: Any) -> bool:
    return type(thing).__name__ == "_lru_cache_wrapper"


def _unwrapped(thing: Any) -> Iterator[Layer | Any]:
    """Its layers from the outside in, and the caches between them."""
    waiting: list[tuple[Any, tuple[Any, ...], Mapping[str, Any]]] = [(thing, (), {})]
    for _ in range(_MOST_LAYERS):
        if not waiting:
            return
        thing, bound, keywords = waiting.pop(0)
        if isinstance(thing, MethodType):
            waiting.append((thing.__func__, (thing.__self__, *bound), keywords))
        elif isinstance(thing, partial):
            waiting.append((thing.func, (*thing.args, *bound), {**thing.keywords, **keywords}))
        elif not isinstance(thing, type):
            if isinstance(thing, FunctionType):
                yield Layer(thing, bound, keywords)
            elif _is_cache(thing):
                yield thing
            elif isinstance(call := inspect.getattr_static(type(thing), "__call__", None), FunctionType):
                yield Layer(call, (thing, *bound), keywords)
            inner = (inspect.getattr_static(thing, name, None) for name in _INNER)
            waiting += [(each, bound, keywords) for each in inner if callable(each)]


def layers_of(thing: Any) -> list[Layer]:
    return [layer for layer in _unwrapped(thing) if isinstance(layer, Layer)]


def caches_in(thing: Any) -> list[Any]:
    return list(filter(_is_cache, _unwrapped(thing)))


@lru_cache
def _forwarder(cells: int, is_async: bool) -> CodeType:
    """Python gives a function only code that has as many free variables as its own."""
    source = _FORWARDER.format(
        cells=", ".join(f"cell{n}" for n in range(cells)),
        kind="async def" if is_async else "def",
        call="await swap.awaited" if is_async else "swap.called",
    )
    code = compile(source, __file__, "exec")
    for _ in ("closure", "forward"):
        code = next(constant for constant in code.co_consts if isinstance(constant, CodeType))
    return code


def copy_of(function: FunctionType) -> FunctionType:
    copy = FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


class _Swap:
    def __init__(self, function: FunctionType) -> None:
        self._function, self._code = function, function.__code__
        self._original = copy_of(function)
        self.wrappers: tuple[Wrapper, ...] = ()
        self._lends_signature = "__signature__" not in vars(function)
        if self._lends_signature:  # Frameworks read it to decide what to pass.
            vars(function)["__signature__"] = inspect.signature(function)
        code = _forwarder(len(self._code.co_freevars), bool(self._code.co_flags & inspect.CO_COROUTINE))
        constants = tuple(self if constant == "the swap" else constant for constant in code.co_consts)
        function.__code__ = code.replace(co_consts=constants, co_name=self._code.co_name)

    def called(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        proceed: Callable[..., Any] = self._original
        for wrapper in self.wrappers:
            proceed = partial(_through, wrapper, proceed)
        return proceed(*arguments, **options)

    async def awaited(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        result = self.called(arguments, options)
        return await result if inspect.iscoroutine(result) else result

    def undo(self) -> None:
        self._function.__code__ = self._code
        if self._lends_signature:
            del vars(self._function)["__signature__"]


def _through(wrapper: Wrapper, proceed: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    return wrapper(proceed, arguments, options)


_swaps: dict[FunctionType, _Swap] = {}
_lock = threading.Lock()


@contextmanager
def wrapped(function: FunctionType, wrapper: Wrapper, *, is_innermost: bool = False) -> Iterator[None]:
    """Meanwhile, every call of the function goes through `wrapper`."""
    with _lock:
        swap = _swaps[function] = _swaps.get(function) or _Swap(function)
        swap.wrappers = (wrapper, *swap.wrappers) if is_innermost else (*swap.wrappers, wrapper)
    try:
        yield
    finally:
        with _lock:
            swap.wrappers = tuple(other for other in swap.wrappers if other is not wrapper)
            if not swap.wrappers:
                _swaps.pop(function).undo()


def _setters(value: Any) -> Iterator[Callable[[Any], None]]:
    """One for each variable, class attribute and entry of a dict or list that holds the value."""
    for holder in gc.get_referrers(value):
        if isinstance(holder, CellType):
            yield partial(setattr, holder, "cell_contents")
        elif isinstance(holder, list):
            yield from (partial(setitem, holder, n) for n, held in enumerate(holder) if held is value)
        elif isinstance(holder, dict):
            owners = gc.get_referrers(holder) if "__module__" in holder else ()
            owner = next((owner for owner in owners if isinstance(owner, type)), None)
            for key in [key for key, held in list(holder.items()) if held is value]:
                yield partial(setattr, owner, key) if owner else partial(setitem, holder, key)


def _replace_everywhere(old: Any, new: Any) -> None:
    for put in list(_setters(old)):
        with suppress(IndexError):  # A list that has changed since.
            put(new)


@contextmanager
def bypassed(cache: Any) -> Iterator[None]:
    """Meanwhile, callers of a `functools` cache reach its function, since a cache hides calls."""
    # In a tuple, so that this function's own variables are not among those that are set.
    both = cache, lru_cache(maxsize=0)(cache.__wrapped__)
    _replace_everywhere(*both)
    try:
        yield
    finally:
        _replace_everywhere(*reversed(both))
