"""Running the candidates of one search, all under the same caps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

from harnesslab.data.attempts import Attempts
from harnesslab.data.cases import ESCALATE, Case
from harnesslab.data.values import digest
from harnesslab.errors import RunStopped
from harnesslab.harness.episode import Episode
from harnesslab.harness.pipeline import Pipeline
from harnesslab.harness.step import Step
from harnesslab.models.base import Model
from harnesslab.running.calls.gateway import Gateway
from harnesslab.running.calls.spending import Allowance, CapReached
from harnesslab.running.calls.store import default_store
from harnesslab.running.measure import attempts_from, prepared
from harnesslab.running.measurement import Measurement
from harnesslab.running.modes import planned
from harnesslab.stats.arrays import CORRECT, ESCALATED, SILENT


@dataclass(frozen=True)
class Seen:
    """A step's episode on one case, with its last grade and its expected answer."""

    episode: Episode
    is_right: bool | None
    answer: Any
    should_escalate: bool

    @property
    def ending(self) -> int | None:
        if self.episode.last.error:
            return None
        if self.should_escalate:
            return SILENT if self.episode.passes_on else CORRECT
        if not self.episode.passes_on:
            return ESCALATED
        return None if self.is_right is None else CORRECT if self.is_right else SILENT

    @property
    def cost(self) -> float:
        return sum(reply.cost or 0 for attempt in self.episode.attempts for reply in attempt.replies)


ByCase = dict[str, Seen]


@dataclass
class Bench:
    """`asked` has each different request, stored or not, so that a resumed search goes the same way."""

    model: Model | str | None
    store: str | PathLike[str] | None
    concurrency: int
    allowance: Allowance
    max_calls: int | None
    seed: int
    calls: int = 0
    """Those that were newly made."""
    cost: float | None = 0.0
    asked: set[str] = field(default_factory=set)

    def run(
        self, work: Step | Pipeline, cases: Sequence[Case], end_to_end: bool | None = None
    ) -> tuple[Attempts, dict[str, ByCase]]:
        """The attempts; and by step, its first episode on each case. Raises `CapReached`."""
        pipeline, seen = prepared(work, allow_side_effects=False), dict[str, ByCase]()
        modes, usable = planned(pipeline, cases, end_to_end)
        for_a_person = {case.id for case in usable if case.should_escalate}

        async def note(episode: Episode, is_right: bool | None, answer: Any) -> None:
            job = episode.job
            of_step = seen.setdefault(job.step.name, {})
            is_its_to_stop = (
                answer is None and job.case in for_a_person and pipeline.may_be_result(job.step.name)
            )
            of_step.setdefault(
                job.case, Seen(episode, is_right, answer, answer is ESCALATE or is_its_to_stop)
            )
            for attempt in episode.attempts:
                self.asked |= {digest([repr(attempt.place), reply.request]) for reply in attempt.replies}

        gateway = Gateway(
            self.model,
            self.store or default_store(),
            concurrency=self.concurrency,
            measuring=True,
            max_cost=self.allowance,
            max_calls=None if self.max_calls is None else self.max_calls - self.calls,
        )
        gateway.most_made_up = gateway.spending.max_calls
        run = Measurement(pipeline, usable, gateway, repeats=1, modes=modes, on_episode=note)
        try:
            attempts = attempts_from(run, cases, usable, self.concurrency, seed=self.seed, progress=False)
        except RunStopped:
            if not run.capped:
                raise
        finally:
            self.calls += gateway.spending.calls + gateway.made_up
            is_known = not (gateway.spending.unpriced or gateway.made_up)
            self.cost = self.cost + gateway.spending.cost if self.cost is not None and is_known else None
        if run.capped:
            is_cost = "max_cost" in str(run.capped)
            raise run.capped if is_cost else CapReached(f"max_calls of {self.max_calls or 0:,} is reached")
        return attempts, seen

    def has_room(self, calls: float) -> bool:
        """Whether the caps leave about that many calls."""
        if self.max_calls is not None and self.calls + calls > self.max_calls:
            return False
        dollars, used = self.allowance.dollars, self.allowance.used
        return dollars is None or used * (1 + calls / max(self.calls, 1)) <= dollars
