"""Existing code, with the names of its steps and checks."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

from harnesslab.data.values import fold
from harnesslab.errors import InputError, choices
from harnesslab.harness.description import summary_of
from harnesslab.harness.exact import default_grader
from harnesslab.harness.pipeline import Pipeline
from harnesslab.harness.step import Step
from harnesslab.harness.verdict import Grader
from harnesslab.running.observed.calls import RESULT, HandedOff, Role
from harnesslab.running.observed.handles import Handle
from harnesslab.running.observed.swapping import copy_of, layers_of
from harnesslab.running.observed.verdicts import OwnCheck

Watchable = Callable[..., Any] | str
"""A function or method, or the name of a graph's node."""


@dataclass(frozen=True)
class _InTheApp:
    """In a `Step`, it stands for functions that only the application itself calls."""

    name: str
    functions: tuple[Any, ...]

    def __post_init__(self) -> None:
        vars(self).update(__name__=self.name, __qualname__=self.name)

    def __call__(self, first: Any, second: Any = None) -> NoReturn:
        raise InputError(f"{self.name} runs only inside the observed code. Measure that as a whole.")


class Observed(Pipeline):
    """What `observe` gives. `roles` say what each watched function or node is."""

    is_observed = True

    def __init__(
        self,
        steps: Sequence[Step],
        results: Sequence[str] | None,
        handle: Handle,
        roles: Sequence[Role],
        doubles: Sequence[tuple[Any, Any]],
        escalates_if: Callable[[Any], Any] | None,
        description: str | None,
    ) -> None:
        super().__init__(steps, results=results, description=description)
        self.handle, self.roles, self.doubles, self.escalates_if = handle, roles, doubles, escalates_if
        self.guards: Mapping[str, Callable[[Any, Any], Any]] = {}

    def guarded(self, guards: Mapping[str, Callable[[Any, Any], Any]]) -> "Observed":
        """As if the code also had those checks on those steps, and handed over what they reject."""
        app = copy.copy(self)
        app.guards = {**self.guards, **guards}
        app.steps = tuple(
            replace(step, check=_InTheApp("an added check", (step.check, guards[step.name])))
            if step.name in guards
            else step
            for step in self.steps
        )
        return app

    def may_be_result(self, name: str) -> bool:
        return True

    def __repr__(self) -> str:
        return f"Observed({', '.join(self.upstream)})"


def _handle_of(thing: Any) -> Handle:
    if any(kind.__module__.startswith("langgraph.") for kind in type(thing).__mro__):
        from harnesslab.running.observed.graph import Graph

        return Graph(thing)
    if not callable(thing) or isinstance(thing, type):
        raise InputError(f"observe takes a function or a compiled LangGraph, not {thing!r:.80}.")
    return Handle(thing)


def _listed(things: Any) -> list[Any]:
    return list(things) if isinstance(things, list | tuple | set | frozenset) else [things]


def _name_of(function: Any) -> str:
    """The name by which its author knows it."""
    if isinstance(function, partial):
        return _name_of(function.func)
    name = getattr(function, "__name__", None) or getattr(function, "name", None) or type(function).__name__
    if inspect.isfunction(function) and "<locals>" in function.__qualname__:  # Perhaps a bare decorator's.
        for inner in filter(inspect.isfunction, inspect.getclosurevars(function).nonlocals.values()):
            if inner.__globals__.get(inner.__name__) is function:
                return inner.__name__
    return str(name)


def _require_watchable(function: Any, what: str, *, is_double: bool = False) -> None:
    layers = layers_of(function)
    generators = [layer.is_generator for layer in layers]
    if isinstance(function, str):
        cause = "that is text. Give the function itself"
    elif isinstance(function, type):
        cause = "it is a class. Name its method"
    elif not layers:
        kind = "is not written in Python" if callable(function) else "is no function"
        cause = f"it {kind}. Name the function of yours that calls it"
    elif all(generators) if is_double else any(generators):
        cause = "it is a generator, which has no one return value. Name the function that reads it"
    else:
        return
    raise InputError(f"{what} {function!r:.80} cannot be {'replaced' if is_double else 'watched'}: {cause}.")


def _role(handle: Handle, thing: Watchable, what: str, name: str | None = None, **fields: Any) -> Role:
    if node := handle.node_of(thing):
        return Role(name or node, handle.nodes[node], node, **fields)
    _require_watchable(thing, what)
    return Role(name or _name_of(thing), thing, body=copy_of(layers_of(thing)[-1].function), **fields)


def _step_roles(handle: Handle, steps: Any, others: Sequence[Role]) -> list[Role]:
    if steps is None:
        taken = {role.node for role in others}
        return [_role(handle, node, "The node", is_named=False) for node in handle.nodes if node not in taken]
    if isinstance(steps, Mapping):
        roles = [_role(handle, step, "The step", name=name) for name, step in steps.items()]
    else:
        roles = [_role(handle, step, "The step") for step in _listed(steps)]
    # A check is no step, even if it is listed with them.
    roles = [role for role in roles if not any(role.function == other.function for other in others)]
    for n, role in enumerate(roles):
        if role.name == "<lambda>" or fold(role.name) in [fold(other.name) for other in roles[:n]]:
            raise InputError(
                f"A step cannot go by the name {role.name!r}, which is not its own. Name the steps, as in "
                "steps={'classify': function}."
            )
        for other in (other for other in roles[:n] if other.function == role.function):
            raise InputError(f"The steps {other.name!r} and {role.name!r} are the same function.")
    return roles


def _doubles(handle: Handle, doubles: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    for real, double in doubles.items():
        name = handle.node_of(real) or _name_of(real)
        if not callable(double):
            raise InputError(f"The double of {name} must be a function, not {double!r:.60}.")
        if handle.node_of(real):
            continue
        _require_watchable(real, "The side effect", is_double=True)
        is_async = any(inspect.iscoroutinefunction(layer.function) for layer in layers_of(real))
        if inspect.iscoroutinefunction(double) and not is_async:
            raise InputError(f"The double of {name} is async, and that function is not.")
    return list(doubles.items())


def observe(
    handle: Any,
    steps: Sequence[Watchable] | Mapping[str, Watchable] | None = None,
    *,
    checks: Mapping[str, Watchable | Sequence[Watchable]] | None = None,
    accepts: Mapping[str, Callable[[Any], Any]] | None = None,
    grade: Mapping[str, Grader] | None = None,
    escalates_on: Any = (),
    escalates_if: Callable[[Any], Any] | None = None,
    doubles: Mapping[Watchable, Callable[..., Any]] | None = None,
    results: Sequence[str] | None = None,
    description: str | None = None,
) -> Observed:
    """Existing code as a pipeline that can be measured. No line of it changes.

    A measurement runs it several times for each case, so give `doubles` for all that has side effects.

    Parameters
    ----------
    handle
        The function that does one task, sync or async, or a compiled LangGraph. It gets a case's inputs by
        parameter name, or as its state. What it returns is one more step, named "result".
    steps
        Its functions or methods, as a list or by name. For a graph the default is its nodes.
    checks
        By step, the function or node that checks its output, or a list of them. A false return or an
        exception is a rejection, and calling the step again after that is a retry. It may be a validator
        that a library calls inside the step.
    accepts
        By step, a function that is given what its check returned, and says whether that accepts the output.
    grade
        By step, its grader, as for a `Step`.
    escalates_on
        How a task goes to a person: an exception class, a function or node that does it, or a list of these.
    escalates_if
        A function that is given what `handle` returned, and says whether that task went to a person.
    doubles
        For each function with side effects, a harmless one with the same parameters. While a measurement
        lasts, it takes that function's place in the whole process.
    results
        The steps that a task is judged by, where "result" has no expected answer.
    description
        What it does, for the report. The default is the docstring of `handle`, and each step has its own.

    Examples
    --------
    >>> from harnesslab import Case, compose, measure
    >>> def split(text):
    ...     return text.split()
    >>> def count(text):
    ...     return len(split(text))
    >>> case = Case("a", {"text": "one two"}, {"split": ["one", "two"], "result": 2})
    >>> compose(measure(observe(count, steps=[split]), [case], progress=False))["split"].accuracy.value
    1.0
    """
    given = {"checks": checks, "accepts": accepts, "grade": grade, "doubles": doubles}
    for name in (name for name, value in given.items() if not isinstance(value, Mapping | None)):
        key = "send" if name == "doubles" else "'draft'"
        raise InputError(f"{name} must be a mapping, as in {name}={{{key}: function}}.")
    checks, accepts, grade, app = checks or {}, accepts or {}, grade or {}, _handle_of(handle)
    endings = _listed(escalates_on)
    raised = [kind for kind in endings if isinstance(kind, type) and issubclass(kind, Exception)]
    others = [_role(app, end, "The hand-off", is_handoff=True) for end in endings if end not in raised]
    for step, listed in checks.items():
        for role in (_role(app, check, "The check") for check in _listed(listed)):
            same = next((other for other in others if other.check and other.function == role.function), role)
            same.check = OwnCheck(role.name, role.function, accepts.get(step))
            same.checked += (step,)
            others += [role] if same is role else []
    roles = _step_roles(app, steps, others)
    if any(fold(role.name) == RESULT for role in roles):
        raise InputError(
            f"The name {RESULT!r} is kept for what the whole task returns. Give that step another, as in "
            "steps={'answer': ...}."
        )
    functions = {role.name: role.function for role in roles} | {RESULT: app.function}
    for what, names, known in (
        ("checks", checks, functions),
        ("grade", grade, functions),
        ("accepts", accepts, checks),
    ):
        for name in (name for name in names if name not in known):
            kind = "step with a check" if what == "accepts" else "step"
            raise InputError(f"{what} names {name!r:.60}, which is no {kind}. {choices(str(name), known)}")

    def step_of(name: str) -> Step:
        own = [role for role in others if name in role.checked]
        check = _InTheApp(" and ".join(role.name for role in own), tuple(role.function for role in own))
        may_hand_off = name == RESULT and (raised or len(raised) < len(endings) or escalates_if)
        return Step(
            name,
            _InTheApp(name, (functions[name],)),
            description="What the whole task returns." if name == RESULT else summary_of(functions[name]),
            check=check if own else None,
            grade=grade.get(name, default_grader),
            escalates_on=(*raised, HandedOff) if may_hand_off else (),
        )

    listed_steps = list(map(step_of, functions))
    return Observed(
        listed_steps,
        results,
        app,
        [*roles, *others],
        _doubles(app, doubles or {}),
        escalates_if,
        description or summary_of(handle),
    )
