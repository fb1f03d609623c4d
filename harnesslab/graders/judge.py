"""A model as a grader or as a check."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from harnesslab.data.keys import redacted
from harnesslab.data.values import spelling
from harnesslab.errors import InputError
from harnesslab.graders.combined import Combined
from harnesslab.graders.yes_or_no import verdict_in
from harnesslab.harness.inputs import Inputs
from harnesslab.harness.meter import CURRENT, Meter
from harnesslab.harness.prompt import Prompt, without_reasoning
from harnesslab.harness.verdict import AsyncCheck, Check, Verdict
from harnesslab.models.base import Model
from harnesslab.models.replay import ASK_FOR_VERDICT


class UnclearReply(Exception):
    """A judge said neither yes nor no, or both."""


@dataclass(frozen=True)
class Judge(AsyncCheck):
    """Asks a model a question about an output, to which yes means that it is right.

    Use it as a step's `grade` or `check`, or as a part of one. A grader's verdicts are not the truth:
    results call it uncalibrated until a sample of them is labelled, with `hl.labels`.

    Parameters
    ----------
    question
        A template with `{output}`, and any of the step's inputs. A grader may also use `{expected}`;
        if it does not, the step needs no expected answer. It is shown images and PDFs, and a
        conversation as JSON.
    model
        The default is the run's.
    """

    question: str
    _: KW_ONLY
    model: Model | None = None
    max_tokens: int | None = None

    def __post_init__(self) -> None:
        if not spelling("output", self.names):
            raise InputError("A judge's question must show it the output, as {output}.")

    @property
    def _prompt(self) -> Prompt:
        return Prompt(f"{self.question}\n\n{ASK_FOR_VERDICT}", max_tokens=self.max_tokens)

    @property
    def names(self) -> list[str]:
        return self._prompt.names

    @property
    def needs_expected(self) -> bool:
        return bool(spelling("expected", self.names))

    async def decide(self, output: Any, inputs: Mapping[str, Any]) -> Verdict:
        if not isinstance(meter := CURRENT.get(), Meter):
            raise InputError("A judge runs as a step's grade or check, or through hl.labels.judge.")
        given = Inputs({**inputs, "output": output})
        for name in (name for name in self.names if name not in given):
            raise InputError(f"The judge's question has {{{name}}}, and its step has no such input.")
        reply = await meter.call(self._prompt.request(given, as_turns=False), self.model)
        answer = without_reasoning(reply.text)
        if (verdict := verdict_in(answer)) is None:
            raise UnclearReply(f"the judge said neither yes nor no: {redacted(answer)[:80]!r}")
        return verdict


def judges_in(check: Check | None) -> Iterator[Judge]:
    """A check's or grader's judges, at any depth."""
    if isinstance(check, Judge):
        yield check
    elif isinstance(check, Combined):
        for part in check.parts.values():
            yield from judges_in(part)
