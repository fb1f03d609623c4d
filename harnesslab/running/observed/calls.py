"""What is kept of each call of a watched function."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harnesslab.harness.verdict import Verdict
from harnesslab.models.base import Reply
from harnesslab.running.observed.verdicts import OwnCheck

RESULT = "result"


class HandedOff(Exception):
    """The task went to a person by other means than an exception of its own."""


@dataclass(eq=False)
class Role:
    """A watched function or node: a step, a `check` of the `checked` steps, or the way to a person."""

    name: str
    function: Any
    node: str | None = None
    is_named: bool = True
    """False for a node that is a step only because it is in the graph."""
    check: OwnCheck | None = None
    checked: tuple[str, ...] = ()
    is_handoff: bool = False
    body: Any = None
    """A copy of the function inside any decorators, whose code stays as it was written."""

    @property
    def is_step(self) -> bool:
        return not (self.check or self.is_handoff)


@dataclass(eq=False)
class Call:
    """One call of a step or a check. `started` and `ended` count the events of its trace.

    Attributes
    ----------
    arguments, shapes, read
        By parameter; for a node, by the keys of its state, of which it looked at those in `read`.
    lane
        Where it ran. Lanes sort in the order in which the code handed its work to threads.
    returned, handed
        A copy of what it returned, and the very object that the caller got.
    error
        Why it has no outcome, which is no fault of the step's.
    changed
        What it changed about its arguments, and the variables in which it stored its output.
    failures
        What the function raised before a decorator called it again, each with how many replies it had.
    source, is_golden
        For a call that was not made: the earlier one that it repeats, and whether with a golden answer.
    judgements
        The calls of checks on its output. Those with itself as `parent` were made inside it.
    heard
        For such a check, how many replies the step had by then.
    """

    role: Role
    arguments: dict[str, Any]
    parent: "Call | None"
    lane: tuple[int, int]
    started: int
    shapes: dict[str, Hashable] = field(default_factory=dict)
    read: set[str] = field(default_factory=set)
    ended: int | None = None
    returned: Any = None
    handed: Any = None
    exception: BaseException | None = None
    error: str | None = None
    was_awaited: bool = False
    changed: dict[Any, Any] = field(default_factory=dict)
    returns_argument: bool = False
    failures: list[tuple[Exception, int]] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    seconds: float = 0.0
    source: "Call | None" = None
    is_golden: bool = False
    judgements: list["Call"] = field(default_factory=list)
    subject: "Call | None" = None
    verdict: Verdict | None = None
    is_read_from_conduct: bool = False
    heard: int = 0

    @property
    def has_output(self) -> bool:
        return self.ended is not None and not (self.exception or self.error)

    @property
    def later_judgements(self) -> list["Call"]:
        return [each for each in self.judgements if each.ended is not None and not each.is_inside(self)]

    @property
    def is_rejected(self) -> bool:
        verdicts = (each.verdict for each in self.later_judgements)
        return not self.has_output or any(verdict is not None and not verdict for verdict in verdicts)

    def is_inside(self, other: "Call") -> bool:
        return self.parent is not None and (self.parent is other or self.parent.is_inside(other))

    def precedes(self, other: "Call") -> bool:
        """Whether the other's output can depend on this one's."""
        return self.is_inside(other) or (self.ended is not None and self.ended < other.started)


class Given(NamedTuple):
    """What a call returns in place of its own result. `amend` makes that of the real one."""

    source: Call | None
    amend: Callable[[Any], Any]
    is_golden: bool = False
    must_run: bool = False
