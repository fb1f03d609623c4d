"""The calls and the cost of a measurement, before any is made."""

from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from harnesslab.cases import Case
from harnesslab.errors import require_count
from harnesslab.files.golden import Golden
from harnesslab.harness.attempt import Job, decide
from harnesslab.harness.judge import Judge
from harnesslab.harness.pipeline import Pipeline, as_pipeline
from harnesslab.harness.prompt import Prompt
from harnesslab.harness.step import Step
from harnesslab.models.base import Call, Model, Place, Reply
from harnesslab.models.transport import NoAnswer
from harnesslab.running.answers import cases_for, golden_output, labels_of
from harnesslab.running.blocking import block_on
from harnesslab.running.gateway import Gateway, no_model
from harnesslab.running.store import Store, default_store, key_of
from harnesslab.values import CHARACTERS_A_TOKEN, as_text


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
    """

    calls: tuple[int, int]
    cost: tuple[float, float] | None
    stored: int
    unknown: list[str]

    def __repr__(self) -> str:
        calls = " to ".join(dict.fromkeys(f"{count:,}" for count in self.calls))
        cost = "of unknown cost" if self.cost is None else "roughly ${:,.4f} to ${:,.4f}".format(*self.cost)
        stored = f" {self.stored:,} replies are stored already." * bool(self.stored)
        left = f" Not counted, since only running them would tell: {', '.join(self.unknown)}." * bool(
            self.unknown
        )
        return f"Dry run: {calls} new calls, {cost}.{stored}{left}"


@dataclass
class _Tally:
    calls: Counter[str] = field(default_factory=Counter)
    cost: list[float] = field(default_factory=lambda: [0.0, 0.0])


class _Counting(Gateway):
    """Notes each call, and answers none."""

    def __init__(self, model: Model | None) -> None:
        super().__init__(model, None, concurrency=8, measuring=True)
        self.asked: list[tuple[Model, Call]] = []

    async def reply(self, model: Model | None, call: Call) -> Reply:
        if not (model := model or self.model):
            raise no_model(call.place.step)
        self.asked.append((model, call))
        raise NoAnswer("this is a dry run")

    async def first_attempt(
        self, step: Step, inputs: Mapping[str, Any], case: Case, repeat: int, answer: Any
    ) -> bool:
        """Whether its calls could be worked out."""
        is_known = isinstance(step.run, Prompt)
        if is_known:
            is_known = not (
                await Job(self, replace(step, check=None), inputs, case.id, repeat).attempt(1)
            ).exception
        for role, judge in (("check", step.check), ("grader", step.grade)):
            if isinstance(judge, Judge):
                place = Place(f"{step.name}: {role}", case.id, repeat)
                await decide(self, place, judge, answer, {**inputs, "expected": answer})
        return is_known


def _cost(model: Model, request: Mapping[str, Any], output: int, resent: int = 0) -> float:
    given = sum(4 + len(as_text(turn["content"])) // CHARACTERS_A_TOKEN for turn in request["messages"])
    cost = model.priced(Reply("", model.name, input_tokens=given + resent, output_tokens=output)).cost
    return float("nan") if cost is None else cost


def dry_run(
    work: Step | Pipeline,
    golden: Golden,
    *,
    model: Model | None = None,
    repeats: int = 1,
    end_to_end: bool = False,
    blind: bool = False,
    store: str | PathLike[str] | None = None,
) -> DryRun:
    """What `measure` would spend with the same arguments. No model is called, and no step's function is run.

    A token is taken as four characters. A reply is as long as the expected answer at the least, and
    at the most as long as `max_tokens`, or else 1,000 tokens more.
    """
    require_count("repeats", repeats, 1)
    pipeline, gateway = as_pipeline(work), _Counting(model)
    cases, tally, unknown = cases_for(pipeline, golden, end_to_end=end_to_end), _Tally(), dict[str, None]()

    def add(step: Step, answer: Any, kept: Store | None) -> None:
        asked = [(one, call) for one, call in gateway.asked if one.endpoint]
        found = kept.get([key_of(*one) for one in asked]) if kept and asked else [None] * len(asked)
        shares = max(1, sum(call.place.step == step.name for _, call in asked) // step.votes)
        for (one, call), record in zip(asked, found, strict=True):
            least = len(as_text(answer)) // CHARACTERS_A_TOKEN // shares + 1
            limits = (
                {**one.settings, **call.request}.get(f"max_{n}tokens") for n in ("", "completion_", "output_")
            )
            most = next(filter(None, limits), least + 1000)
            again = [one] * (step.retries + (blind and step.can_reject))
            again += [step.fallback if isinstance(step.fallback, Model) else one] * (
                step.fallback is not None
            )
            tally.calls.update(
                stored=record is not None, least=record is None, most=(record is None) + len(again)
            )
            if record is None:
                tally.cost[0] += _cost(one, call.request, min(least, most))
                tally.cost[1] += _cost(one, call.request, most)
            tally.cost[1] += sum(_cost(other, call.request, most, most) for other in again)
        gateway.asked.clear()

    async def count() -> None:
        with ExitStack() as stack:
            path = Path(store or default_store()).expanduser()
            kept = stack.enter_context(closing(Store(path))) if path.exists() else None
            for case in cases:
                labels = labels_of(case, pipeline)
                given = {
                    name: golden_output(pipeline[name], one, case, pipeline) for name, one in labels.items()
                }
                for step in pipeline.steps:
                    inputs = pipeline.inputs_of(
                        step, case.inputs, dict.fromkeys(pipeline.upstream, "") | given
                    )
                    for repeat in range(1, repeats + 1):
                        if not await gateway.first_attempt(
                            step, inputs, case, repeat, labels.get(step.name, "")
                        ):
                            unknown[step.name] = None
                        add(step, labels.get(step.name, ""), kept)

    block_on(count)
    least, most = tally.cost
    calls = tally.calls["least"], tally.calls["most"]
    return DryRun(calls, (least, most) if most == most else None, tally.calls["stored"], list(unknown))
