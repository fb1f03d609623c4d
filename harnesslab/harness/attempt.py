"""One attempt: produce an output, over items and votes, and put it before the check."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Coroutine, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from harnesslab.data.values import comparable, digest, spelling, widened
from harnesslab.errors import InputError, RunStopped
from harnesslab.harness.context import Context
from harnesslab.harness.inputs import Inputs, JoinedInputs
from harnesslab.harness.meter import Meter, OverBudget, Runtime
from harnesslab.harness.prompt import Malformed, Prompt, without_reasoning
from harnesslab.harness.step import Step, Work
from harnesslab.harness.template import Unfilled
from harnesslab.harness.verdict import SCORING, Check, Origin, Scored, Scoring, Verdict, as_verdict
from harnesslab.models.base import Model, Place, Reply, Truth
from harnesslab.models.transport import INTERRUPTIONS, SENDS, NoAnswer, deliver

T = TypeVar("T")
STOPS = (InputError, RunStopped)
UNGRADED = ("schema", "exception", "budget", "handoff")
"""What these reject is wrong, and never reaches the grader."""


@dataclass(slots=True)
class Attempt:
    """An output and what became of it. With neither `rejected_by` nor `error`, it was accepted."""

    place: Place
    output: Any = None
    has_output: bool = False
    rejected_by: str | None = None
    """'check', 'schema', 'exception', 'budget', 'vote' or 'handoff'."""
    reason: str = ""
    fatal: bool = False
    error: str | None = None
    """Why there is no verdict."""
    exception: Exception | None = None
    flaw: str | None = None
    replies: list[Reply] = field(default_factory=list)
    seconds: float = 0.0
    excess: float = 0.0
    """The part of `seconds` that may be due to the measurement."""
    parts: Sequence["Attempt"] = ()
    """The attempt at each item, if the step fans out."""
    elements: int = 0
    blamed: Mapping[int, str] | None = None
    """Of that many elements of its list, those that the check found at fault, if it said."""
    carried: Sequence[Reply] = ()
    """The replies behind an item that was kept from an earlier attempt."""
    margin: float | None = None
    """The winner's lead, as a share of the votes."""
    score: float | None = None

    @property
    def text(self) -> str | None:
        return self.heard[-1].text if self.heard else None

    @property
    def heard(self) -> Sequence[Reply]:
        return self.replies or self.carried

    @property
    def feedback(self) -> str:
        # An exception's message may be a dependency's, and must not make requests vary with its version.
        if self.exception:
            return f"the step raised {type(self.exception).__name__}"
        return self.reason or "it failed a check"


class _Handoff(Verdict):
    """A check raised an exception by which its step hands over."""


async def together(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Await all at once. The first exception cancels the others, and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(coroutine) for coroutine in work]
    except ExceptionGroup as errors:
        first = errors.exceptions[0]
    else:
        return [task.result() for task in tasks]
    # Raised out here so that the group is not its context, which would keep a kernel from reporting it.
    raise first


async def decide(
    runtime: Runtime,
    place: Place,
    judge: Check,
    *arguments: Any,
    handoffs: tuple[type[Exception], ...] = (),
    scoring: Scoring | None = None,
) -> tuple[Verdict | str, Meter]:
    """A check's or grader's verdict, or else why it gave none; and its model calls and time."""
    meter = Meter(runtime, place)

    async def ask() -> Verdict:
        token = SCORING.set(scoring)  # An executor's worker would not see it.
        try:
            verdict = as_verdict(await meter.run(judge, *arguments, is_local=scoring is not None))
        finally:
            SCORING.reset(token)
        if scoring and verdict and not isinstance(verdict, Scored):
            raise InputError(
                f"{place.step} passed an output with no score, but the step has threshold=. Return a "
                "number, or False to reject; or leave threshold= out."
            )
        return verdict

    try:
        return await deliver(ask), meter
    except Exception as error:
        is_about_the_output = isinstance(error, Unfilled) and error.name == "output"
        if isinstance(error, STOPS) and not is_about_the_output:
            raise
        if isinstance(error, handoffs) and not isinstance(error, NoAnswer):
            return _Handoff(False, said(error), fatal=True), meter
        return said(error), meter


@dataclass(slots=True)
class Job:
    """One step with the inputs of one case."""

    runtime: Runtime
    step: Step
    inputs: Mapping[str, Any]
    case: str
    repeat: int = 1
    truth: Truth | None = None
    read: set[str] = field(default_factory=set)
    """The inputs that the step has looked at."""
    when_failure: Exception | None = None
    """What its `when` raised. The step then crashes without running."""
    is_checked: bool = True

    async def attempt(self, number: int, arm: str | None = None, after: Attempt | None = None) -> Attempt:
        """Make attempt `number`. A retry comes `after` a rejected one."""
        place = Place(self.step.name, self.case, self.repeat, number, arm)
        if self.when_failure:
            attempt = _raised(Attempt(place, fatal=True), self.when_failure)
            attempt.reason = f"its `when` raised {attempt.reason}"
        elif self.step.each:
            attempt = await self._fan_out(place, self.step.each, after)
        else:
            attempt = await self._produce(place, self.inputs, after, self.truth)
        if self.step.check and self.is_checked and not attempt.rejected_by and not attempt.error:
            where = replace(place, step=f"{place.step}: check")
            verdict, meter = await decide(
                self.runtime,
                where,
                self.step.check,
                attempt.output,
                Inputs(self.inputs),
                handoffs=self.step.handoffs,
                scoring=self._scoring(attempt),
            )
            attempt.score = verdict.score if isinstance(verdict, Scored) else None
            attempt.replies = [*meter.replies, *attempt.replies]
            attempt.seconds, attempt.excess = attempt.seconds + meter.seconds, attempt.excess + meter.excess
            if isinstance(verdict, str):
                attempt.error = f"check crashed: {verdict}"
            elif isinstance(verdict, _Handoff):
                _handed_off(attempt, verdict.reason)
            elif not verdict and any(n not in range(attempt.elements) for n in verdict.items or ()):
                attempt.error = (
                    f"check crashed: its items must be positions among {attempt.elements} elements"
                )
            elif not verdict:
                attempt.rejected_by, attempt.reason = "check", str(verdict.reason)
                attempt.fatal, attempt.blamed = bool(verdict.fatal), verdict.items
        return attempt

    def _scoring(self, attempt: Attempt) -> Scoring | None:
        if self.step.threshold is None:
            return None
        runs = attempt.parts if self.step.each else [attempt]
        origins = [Origin(run.heard[-1] if run.heard else None, run.margin) for run in runs]
        return Scoring(self.step.threshold, origins)

    async def _fan_out(self, place: Place, each: str, after: Attempt | None) -> Attempt:
        root, *path = each.split(".")
        try:
            items = Inputs(self.inputs, self.read)[root]
            for name in path:
                items = items[name] if isinstance(items, Mapping) else getattr(items, name)
            if isinstance(items, np.ndarray) and items.ndim:
                items = widened(pd.DataFrame({"items": list(items)}))["items"].tolist()
            if not isinstance(items, list | tuple):
                raise TypeError(f"each={each!r} must name a list, not a {type(items).__name__}")
        except (LookupError, AttributeError, TypeError) as error:
            return _raised(Attempt(place), error)
        size = self.step.batch
        others = {name: value for name, value in self.inputs.items() if path or name != root}

        async def run_part(index: int, start: int) -> Attempt:
            earlier = after.parts[index] if after and after.parts else None
            reasons = after and _reasons(after, range(start, start + (size or 1)))
            if earlier and reasons:
                earlier = replace(earlier, reason="; ".join(dict.fromkeys(reasons)))
            elif earlier and not earlier.rejected_by:  # Only the items that failed are done again.
                return replace(earlier, replies=[], seconds=0.0, excess=0.0, carried=earlier.heard)
            position = slice(start, start + size) if size else start
            truth = self.truth
            if truth and isinstance(truth.expected, list) and len(truth.expected) == len(items):
                truth = replace(truth, expected=truth.expected[position])
            inputs = others | {"items" if size else "item": items[position]}
            return await self._produce(replace(place, item=index), inputs, earlier, truth)

        parts = await together(run_part(*where) for where in enumerate(range(0, len(items), size or 1)))
        failed = _decisive(parts) or [part for part in parts if part.rejected_by]
        whole = _merged(place, parts, failed)
        outputs = [part.output for part in parts]
        if size and all(isinstance(output, list) for output in outputs):
            outputs = [value for output in outputs for value in output]
        whole.output, whole.has_output, whole.parts = outputs, all(part.has_output for part in parts), parts
        whole.elements = len(items)
        whole.flaw = next((part.flaw for part in parts if part.flaw), None)
        return whole

    def _produce(
        self, place: Place, inputs: Mapping[str, Any], after: Attempt | None, truth: Truth | None
    ) -> Awaitable[Attempt]:
        is_once = place.arm == "fallback" or self.step.votes == 1
        return (self._run if is_once else self._vote)(place, inputs, after, truth)

    async def _vote(
        self, place: Place, inputs: Mapping[str, Any], after: Attempt | None, truth: Truth | None
    ) -> Attempt:
        count = self.step.votes
        votes = await together(self._run(replace(place, vote=n), inputs, after, truth) for n in range(count))
        if lost := _decisive(votes):
            return _merged(place, votes, lost)
        valid = [(digest(comparable(vote.output)), vote) for vote in votes if not vote.rejected_by]
        if not valid:
            return _merged(place, votes, votes)
        (leader, support), *second = Counter(key for key, _ in valid).most_common(2)
        winner = _merged(place, votes, [vote for key, vote in valid if key == leader])
        winner.margin = (support - (second[0][1] if second else 0)) / count
        if 2 * support <= count:
            winner.rejected_by, winner.reason = "vote", f"no answer had a majority of {count} votes"
        return winner

    async def _run(
        self, place: Place, inputs: Mapping[str, Any], after: Attempt | None, truth: Truth | None
    ) -> Attempt:
        """Run the prompt or function once."""
        step, attempt = self.step, Attempt(place)
        work: Work = step.run
        model = step.model
        if place.arm == "fallback" and step.fallback is not None:
            work, model = (
                (work, step.fallback) if isinstance(step.fallback, Model) else (step.fallback, model)
            )
        takes_context = step.with_context[0 if work is step.run else 1]
        feedback = after.feedback if after and place.arm != "blind" else None

        async def prompted(prompt: Prompt, meter: Meter, given: Inputs) -> Any:
            told = feedback if place.arm == "feedback" else None
            reply = await meter.call(prompt.request(given, told, after.text if after else None))
            attempt.output, attempt.has_output, attempt.flaw = without_reasoning(reply.text), True, reply.flaw
            return prompt.read(reply.text)

        transient = (step.transient,) if isinstance(step.transient, type) else tuple(step.transient)
        if step.side_effects:  # Whoever timed out, the effect may have happened.
            transient += INTERRUPTIONS
        meters: list[Meter] = []

        def once() -> Awaitable[Any]:
            if step.side_effects and meters and meters[-1].has_used_tools:
                raise NoAnswer("a fault followed a tool call, which may have had its effect")
            meters.append(meter := Meter(self.runtime, place, model, step.budget, truth, transient))
            meter.wants_logprobs = step.wants_logprobs
            given = Inputs(inputs, self.read)
            if isinstance(work, Prompt):
                return meter.run(prompted, work, meter, given)
            if not takes_context:  # A cluster would repeat the side effects of a worker that died.
                return meter.run(work, given, is_local=step.side_effects)
            key = digest([place.case, place.repeat, place.step, place.item])[:32]
            context = Context(
                meter, place.attempt, feedback, key, after.heard if after and place.arm == "feedback" else ()
            )
            return meter.run(work, given, context, is_local=True, may_report=True)

        # A fault can hide a success, so side effects are repeated only where an idempotency key guards them.
        is_repeatable = not step.side_effects or isinstance(work, Prompt) or takes_context
        try:
            attempt.output = await deliver(once, transient=transient, sends=SENDS if is_repeatable else 1)
            attempt.has_output = True
        except Unfilled as error:
            if not self._is_from_a_step(error.name):
                raise InputError(f"Step {step.name!r}, case {self.case!r}: {error}") from None
            _raised(attempt, error)
        except STOPS:
            raise
        except NoAnswer as error:
            attempt.error = f"provider failed: {error}"
        except Malformed as error:
            attempt.rejected_by, attempt.reason = "schema", str(error)
            if isinstance(error.__context__, step.handoffs):  # A parser's ValueError.
                _handed_off(attempt, said(error.__context__))
        except OverBudget as error:
            attempt.rejected_by, attempt.reason, attempt.has_output = "budget", str(error), False
        except step.handoffs as error:
            _handed_off(attempt, said(error))
        except Exception as error:
            _raised(attempt, error)
        attempt.replies, attempt.seconds, attempt.excess = (
            meters[-1].replies,
            meters[-1].seconds,
            meters[-1].excess,
        )
        for meter in reversed(meters[:-1]):  # What was not asked again was paid for all the same.
            asked = [reply.request for reply in attempt.replies]
            unrepeated = [reply for reply in meter.replies if reply.request not in asked]
            attempt.replies = unrepeated + attempt.replies
        return attempt

    def _is_from_a_step(self, name: str) -> bool:
        """Whether an input is an earlier step's output, whose shape may be a model's mistake."""
        if self.step.each and name in ("item", "items"):
            name = self.step.each.partition(".")[0]
        return isinstance(self.inputs, JoinedInputs) and spelling(name, self.inputs.outputs) is not None


def _reasons(attempt: Attempt, positions: range) -> list[str]:
    """What the check held against those elements. Unless it named some, it rejected them all."""
    if attempt.rejected_by != "check":
        return []
    if not attempt.blamed:
        return [attempt.reason]
    return [str(attempt.blamed[n]) for n in positions if n in attempt.blamed]


def said(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _handed_off(attempt: Attempt, reason: str) -> None:
    attempt.rejected_by, attempt.reason, attempt.fatal = "handoff", reason, True


def _decisive(runs: Sequence[Attempt]) -> list[Attempt]:
    """The items or votes that settle the attempt, whatever the others gave."""
    return [run for run in runs if run.rejected_by == "handoff"] or [run for run in runs if run.error]


def _raised(attempt: Attempt, error: Exception) -> Attempt:
    attempt.rejected_by, attempt.reason = "exception", said(error)
    attempt.exception, attempt.has_output = error, False
    return attempt


def _merged(place: Place, runs: Sequence[Attempt], deciding: Sequence[Attempt]) -> Attempt:
    """The first of the `deciding` runs, charged with the replies of them all. They ran at the same time."""
    first = deciding[0] if deciding else Attempt(place)
    others = [reply for run in runs if run is not first for reply in run.replies]
    seconds = max((run.seconds for run in runs), default=0.0)
    excess = seconds - max((run.seconds - run.excess for run in runs), default=0.0)
    return replace(first, place=place, replies=[*others, *first.replies], seconds=seconds, excess=excess)
