"""A unit of work, with its check, its grader and its policy."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Literal

from harnesslab.errors import InputError, require_count, require_positive
from harnesslab.harness.description import require_description
from harnesslab.harness.exact import default_grader, exact
from harnesslab.harness.prompt import Prompt
from harnesslab.harness.scores import confidence, uses, vote_margin
from harnesslab.harness.verdict import Check, Grader, inputs_signature
from harnesslab.models.base import Model
from harnesslab.models.provider_model import as_model

Work = Prompt | Callable[..., Any]


@dataclass(frozen=True, kw_only=True)
class Budget:
    """The most that one attempt may use; with fan-out or votes, each item or vote.

    An attempt that goes over is wrong and rejected. `tokens` counts input and output, `turns`
    counts model calls, and `seconds` leaves out time spent queuing or waiting out a rate limit.
    """

    tokens: int | None = None
    turns: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if limit is not None:
                require_positive(f"A budget's {name}", limit)


@dataclass(frozen=True)
class Step:
    """One unit of work in a pipeline.

    Parameters
    ----------
    name
        Later steps find this step's output under it.
    run
        A `Prompt`, or a sync or async function of `(inputs)` or `(inputs, context)`.
    description
        What it does, for the report and for labellers. The default is its function's docstring.
    when
        `when(inputs)` returns whether the step runs. If not, later steps get None in its place.
    check
        `check(output, inputs)` returns a bool or a `Verdict`. It never sees the expected answer.
    threshold
        The check then returns a score, and this or more is accepted; it may still reject with False.
        `-math.inf` records scores and rejects none. `hl.checks.threshold` chooses one from them.
    grade
        `grade(output, expected)` returns a bool. It exists only in the lab. The default is `exact`,
        but a measurement is refused if that would reject most right outputs for their form alone.
        `grade(output, expected, inputs)` also gets the step's inputs, in a parameter named `inputs` or
        else in a required third one. `grade(output, inputs)`, by that name, needs no expected answer.
    retries
        Further attempts after a rejection.
    retry
        "feedback" tells a retry why the last attempt was rejected; "blind" asks again unchanged.
    fallback
        One last attempt after the retries: another model, another prompt, or a function.
    on_fail
        What follows the last rejection: "escalate" to a person, or "continue" with that output.
    votes
        Runs an attempt this many times and takes the majority. No majority is a rejection.
    each, batch
        Runs once for every element of the list `each` ("orders", or "extract.lines"), which the
        run sees as the input `item`; with `batch`, for that many at a time, as `items`.
    model
        This step's own model, in place of the run's.
    budget
        Limits on tokens, turns and time.
    needs
        The steps whose outputs it is given. The default is all that are listed before it.
    side_effects, double
        A step that changes the world is measured through its `double`, a harmless stand-in.
    transient
        More exceptions of `run` that are a provider's passing fault, and not a wrong answer.
    escalates_on
        The exceptions by which it hands the task to a person, with no retry. They are no crashes.
    """

    name: str
    run: Work
    _: KW_ONLY
    description: str | None = None
    when: Callable[[Any], bool] | None = None
    check: Check | None = None
    threshold: float | None = None
    grade: Grader = default_grader
    retries: int = 0
    retry: Literal["feedback", "blind"] = "feedback"
    fallback: Work | Model | None = None
    on_fail: Literal["escalate", "continue"] = "escalate"
    votes: int = 1
    each: str | None = None
    batch: int | None = None
    model: Model | None = None
    budget: Budget | None = None
    needs: Sequence[str] | None = None
    side_effects: bool = False
    double: Work | None = None
    transient: Sequence[type[Exception]] | type[Exception] = ()
    escalates_on: Sequence[type[Exception]] | type[Exception] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name or self.name != self.name.strip():
            raise InputError(f"A step's name must be text with no outer spaces, not {self.name!r}.")
        if isinstance(self.needs, str):
            object.__setattr__(self, "needs", [self.needs])
        try:
            self._validate()
        except InputError as error:
            raise InputError(f"Step {self.name!r}: {error}") from None

    def _validate(self) -> None:
        require_description(self.description)
        require_count("retries", self.retries, 0)
        require_count("votes", self.votes, 1)
        for name, allowed in (("retry", ("feedback", "blind")), ("on_fail", ("escalate", "continue"))):
            if getattr(self, name) not in allowed:
                raise InputError(f"{name} must be {' or '.join(allowed)}, not {getattr(self, name)!r}.")
        for work in [*self.works, self.double or self.run]:
            if not isinstance(work, Prompt):
                takes_context(work)
        if self.check is not None and not _accepts(self.check, 2):
            raise InputError("check must be a function of (output, inputs).")
        self._validate_threshold()
        inputs_signature(self.grade)
        if self.when is not None and not _accepts(self.when, 1):
            raise InputError("when must be a function of (inputs) that returns True or False.")
        if inspect.iscoroutinefunction(self.when):
            raise InputError("when cannot be async. Let an earlier step do that work, and read its output.")
        if not isinstance(self.escalates_on, type | list | tuple) or not all(
            isinstance(kind, type) and issubclass(kind, Exception) for kind in self.handoffs
        ):
            raise InputError(
                f"escalates_on must be an exception class or a tuple of them, not {self.escalates_on!r:.60}."
            )
        if getattr(self.check, "needs_expected", False):
            raise InputError(
                "a check never sees the expected answer, so its question cannot have {expected}."
            )
        if self.check == (exact if self.grade is default_grader else self.grade):
            raise InputError("the check cannot be its own grader: that makes recall 100% by construction.")
        object.__setattr__(self, "model", as_model(self.model))
        if self.batch is not None:
            require_count("batch", self.batch, 1)
            if self.each is None:
                raise InputError("batch needs each=, the list to cut into batches.")
        if self.side_effects and self.votes > 1:
            raise InputError("a vote would repeat its side effects.")

    def _validate_threshold(self) -> None:
        given: object = self.threshold
        if given is None:
            if self.wants_logprobs or uses(self.check, vote_margin):
                raise InputError(
                    "its check gives a score, and a score is not a verdict. Add threshold=0.9, or "
                    "threshold=-math.inf to record the scores and reject none."
                )
            return
        if isinstance(given, bool) or not isinstance(given, Real) or math.isnan(given):
            raise InputError(f"threshold must be a number, not {given!r:.60}.")
        object.__setattr__(self, "threshold", float(given))
        if self.check is None:
            raise InputError("threshold needs a check that returns a score, such as hl.checks.confidence.")
        if uses(self.check, vote_margin) and self.votes == 1:
            raise InputError("vote_margin needs a vote, such as votes=5.")
        if uses(self.check, vote_margin) and self.fallback is not None:
            raise InputError("a fallback runs once, so vote_margin cannot score it.")

    @cached_property
    def wants_logprobs(self) -> bool:
        return uses(self.check, confidence)

    @property
    def works(self) -> list[Work]:
        """The prompts and functions that its attempts can run."""
        if self.fallback is None or isinstance(self.fallback, Model):
            return [self.run]
        return [self.run, self.fallback]

    @cached_property
    def with_context(self) -> list[bool]:
        """Which of its `works` take the context."""
        return [not isinstance(work, Prompt) and takes_context(work) for work in self.works]

    @property
    def handoffs(self) -> tuple[type[Exception], ...]:
        return (self.escalates_on,) if isinstance(self.escalates_on, type) else tuple(self.escalates_on)

    @property
    def max_attempts(self) -> int:
        return 1 + self.retries + (self.fallback is not None)

    @property
    def can_reject(self) -> bool:
        """Whether anything but a crash can reject its output."""
        shaped = any(isinstance(work, Prompt) and (work.output or work.parse) for work in self.works)
        return bool(self.check or shaped or self.budget or self.votes > 1 or self.escalates_on)

    @property
    def names(self) -> list[str]:
        """The inputs that it is known to need before it runs."""
        names = [name for work in (*self.works, self.when) for name in getattr(work, "names", ())]
        if self.each is None:
            return names
        element = "items" if self.batch else "item"
        return [self.each.partition(".")[0], *(name for name in names if name != element)]


def _accepts(function: Any, arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*range(arguments))
    except ValueError:  # Some built-ins have no signature.
        return True
    except TypeError:
        return False
    return True


def takes_context(function: Callable[..., Any]) -> bool:
    """Whether a step's function has a second parameter that is required or named for the context."""
    if not (_accepts(function, 1) or _accepts(function, 2)):
        raise InputError(
            f"{function!r:.80} is not a Prompt or a function of (inputs) or (inputs, context). "
            "Put text in hl.Prompt(...), and a function with other parameters in hl.adapt(...)."
        )
    if not _accepts(function, 1):
        return True
    parameters = [] if function.__class__ is type else list(inspect.signature(function).parameters)
    return parameters[1:2] in (["context"], ["ctx"])
