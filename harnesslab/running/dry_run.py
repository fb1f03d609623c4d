"""The calls and the cost of a measurement, before any is made."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from harnesslab.data.cases import ESCALATE, Case
from harnesslab.data.disk import expanded
from harnesslab.errors import require_count
from harnesslab.files.golden import Golden
from harnesslab.graders.combined import Combined
from harnesslab.graders.judge import Judge, judges_in
from harnesslab.graders.parsing import loose_structure
from harnesslab.harness.attempt import Job, decide
from harnesslab.harness.pipeline import Pipeline, as_pipeline
from harnesslab.harness.prompt import Prompt
from harnesslab.harness.step import Step
from harnesslab.harness.verdict import Check
from harnesslab.harness.walk import Turn
from harnesslab.models import tokens
from harnesslab.models.base import Call, Model, Place, Reply
from harnesslab.models.replay import Replay, wordings
from harnesslab.models.transport import NoAnswer
from harnesslab.running.answers import labels_of
from harnesslab.running.blocking import block_on
from harnesslab.running.calls.gateway import Gateway, no_model
from harnesslab.running.calls.store import Store, default_store, key_of
from harnesslab.running.modes import Modes, planned
from harnesslab.running.rehearsal import rehearse


@dataclass(frozen=True, repr=False)
class DryRun:
    """The new calls if every first attempt passes, and if every retry is used; and their rough cost.

    Attributes
    ----------
    cost
        US dollars. None if a model has no price.
    stored
        The first attempts' calls that the store already holds.
    unknown
        The steps that are not in these figures.
    following
        Of the most calls, those that whole tasks and patched reruns make only after a mistake.
    runs
        How often observed code runs, with no mistake and at the most. None for any other pipeline.
    """

    calls: tuple[int, int]
    cost: tuple[float, float] | None
    stored: int
    unknown: list[str]
    following: int = 0
    runs: tuple[int, int] | None = None

    def __repr__(self) -> str:
        if not (self.calls[1] or self.stored or self.unknown):
            return "Dry run: no live model would be called, so nothing is spent."
        calls = " to ".join(dict.fromkeys(f"{count:,}" for count in self.calls))
        cost = "of unknown cost" if self.cost is None else "roughly ${:,.4f} to ${:,.4f}".format(*self.cost)
        said = [f"Dry run: {calls} new calls, {cost}." if self.calls[1] or not self.runs else "Dry run."]
        if self.following:
            said.append(
                f"Of the most calls, {self.following:,} follow mistakes to the end of the task. "
                "They are made only where an output differs from its golden answer, so expect far fewer."
            )
        if self.stored:
            said.append(f"{self.stored:,} replies are stored already.")
        if self.unknown:
            said.append(f"Not counted, since only running them would tell: {', '.join(self.unknown)}.")
        if self.runs:
            times = " to ".join(dict.fromkeys(f"{count:,}" for count in self.runs))
            said.append(f"Your code will run {times} times, with any side effects that have no double.")
        return " ".join(said)


def _cost(model: Model, given: int, written: int) -> float:
    cost = tokens.cost_of(model, given, written)
    return math.nan if cost is None else cost


class _Counting(Gateway):
    """Notes each call, and answers none."""

    def __init__(self, model: Model | str | None, modes: Modes, *, blind: bool) -> None:
        super().__init__(model, None, concurrency=8, measuring=True)
        self._blind, self._asked = blind, list[tuple[Model, Call]]()
        self._calls, self._cost, self._stored = [0, 0], [0.0, 0.0], 0
        self._modes, self._following = modes, 0
        self._unknown: dict[str, None] = {}

    async def reply(self, model: Model | None, call: Call) -> Reply:
        if not (model := model or self.model):
            raise no_model(call.place.step)
        if model.endpoint and not isinstance(self.model, Replay):
            self._asked.append((model, call))
        raise NoAnswer("this is a dry run")

    async def count(self, pipeline: Pipeline, cases: Sequence[Case], repeats: int, path: Path) -> DryRun:
        with closing(Store(path)) if path.exists() else nullcontext() as store:
            for case in cases:
                labels = labels_of(case, pipeline)
                for turn, is_certain in rehearse(pipeline, case, labels):
                    step, answer = turn.step, labels.get(turn.step.name, "")
                    if turn.failure or not is_certain:
                        self._unknown[step.name] = None
                    if pipeline.is_observed and step.name not in labels:
                        self._unknown[step.name] = None
                        continue
                    runs = self._runs(turn)
                    if turn.failure or not is_certain or runs == (0, 0):
                        continue
                    if answer is ESCALATE:
                        answer = ""
                    for repeat in range(1, repeats + 1):
                        await self._first_attempt(step, turn.inputs, case, repeat, answer)
                        self._add(step, answer, store, *runs)
        (fewest, most), (low, high) = self._calls, self._cost
        cost = None if math.isnan(high) else (low, high)
        times = None
        if pipeline.is_observed:
            reruns = sum(self._reruns(pipeline, case) for case in cases)
            times = len(cases) * repeats, (len(cases) + reruns) * repeats
        return DryRun((fewest, most), cost, self._stored, list(self._unknown), self._following, times)

    def _reruns(self, pipeline: Pipeline, case: Case) -> int:
        """Observed code runs again for each step whose answer stands in, and for each that is patched."""
        labels = labels_of(case, pipeline)
        answers = sum(labels.get(step.name) not in (None, ESCALATE) for step in pipeline.steps[:-1])
        return answers * ((self._modes.alone and not case.should_escalate) + self._modes.patched)

    def _runs(self, turn: Turn) -> tuple[int, int]:
        """The step's episodes if all goes well, and the most that mistakes before it can add.

        A whole task can give it other inputs or another route, and so can the rerun of each earlier step.
        """
        modes, earlier, usual = self._modes, len(turn.inputs.outputs), int(not turn.is_skipped)
        is_reachable = usual or not turn.read.isdisjoint(turn.inputs.outputs)
        if not (modes.whole and earlier and is_reachable):
            return usual, 0
        in_whole_task = 1 if modes.alone or not usual else 0
        return usual, in_whole_task + (earlier if modes.patched else 0)

    async def _first_attempt(
        self, step: Step, inputs: Mapping[str, Any], case: Case, repeat: int, answer: Any
    ) -> None:
        job = Job(self, step, inputs, case.id, repeat, is_checked=False)
        if not isinstance(step.run, Prompt) or (await job.attempt(1)).exception:
            self._unknown[step.name] = None
        for role, check in (("check", step.check), ("grader", step.grade)):
            place = Place(f"{step.name}: {role}", case.id, repeat)
            for judge, part in self._questions(step, check, answer):
                await decide(self, place, judge, part, {**inputs, "expected": part})

    def _questions(self, step: Step, check: Check | None, answer: Any) -> Iterator[tuple[Judge, Any]]:
        """Each judge, with the part of the answer that it is asked about."""
        if isinstance(check, Judge):
            yield check, answer
        elif isinstance(check, Combined) and check.__name__ in ("all_of", "fields"):
            by_field = loose_structure(answer) if check.__name__ == "fields" else None
            for name, part in check.parts.items():
                shown = by_field.get(name, "") if isinstance(by_field, Mapping) else answer
                yield from self._questions(step, part, shown)
        elif any(judges_in(check)):  # It is asked about pairs of elements, until they match.
            self._unknown[f"{step.name}'s judge"] = None

    def _add(self, step: Step, answer: Any, store: Store | None, usual: int, further: int) -> None:
        """Count the calls of that first attempt, and of the retries and episodes that may follow."""
        asked, self._asked = self._asked, []
        items = max(1, sum(call.place.step == step.name for _, call in asked) // step.votes)
        shortest = tokens.tokens_in(answer) // items + 1
        for model, call in asked:
            is_stored = bool(store and store.get([key_of(model, worded) for worded in wordings(call)]))
            given = tokens.input_tokens(call.request)
            longest = tokens.reply_limit(model, call.request) or shortest + tokens.LONG_REPLY
            retries = [model] * step.retries
            if step.fallback is not None:
                retries.append(step.fallback if isinstance(step.fallback, Model) else model)
            probes = [model] if self._blind and step.can_reject else []
            after_mistakes = [model, *retries] * further
            again = [*retries, *probes] * usual + after_mistakes
            self._following += len(after_mistakes)
            self._calls[1] += len(again)
            self._cost[1] += sum(_cost(other, given + longest, longest) for other in again)
            if not usual:
                continue
            self._stored += is_stored
            for bound, written in enumerate(() if is_stored else (min(shortest, longest), longest)):
                self._calls[bound] += 1
                self._cost[bound] += _cost(model, given, written)


def dry_run(
    work: Step | Pipeline,
    golden: Golden,
    *,
    model: Model | str | None = None,
    repeats: int = 1,
    end_to_end: bool | None = None,
    blind: bool = False,
    store: str | PathLike[str] | None = None,
) -> DryRun:
    """What `measure` would spend with the same arguments. No model is called, and no step's function is run.

    A token is taken as four characters. A reply is as long as the expected answer at the least, and
    at the most as long as `max_tokens`, or else 1,000 tokens more.
    """
    require_count("repeats", repeats, 1)
    pipeline, path = as_pipeline(work, may_be_observed=True), expanded(store or default_store())
    modes, cases = planned(pipeline, golden, end_to_end)
    return block_on(lambda: _Counting(model, modes, blind=blind).count(pipeline, cases, repeats, path))
