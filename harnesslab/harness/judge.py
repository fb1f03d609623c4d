"""A model as a grader or as a check."""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from harnesslab.errors import InputError
from harnesslab.harness.inputs import Inputs
from harnesslab.harness.meter import CURRENT
from harnesslab.harness.prompt import Prompt
from harnesslab.harness.verdict import Verdict
from harnesslab.models.base import Model

# This goes into requests, so changing it needs a new version of the recording format.
_FORMAT = 'Start your reply with "yes" or "no", and then give your reason in one sentence.'
# "No doubt it is right" and "Yes and no" are no verdicts.
_END = r"(?! *(?:/|or |and ) *(?:yes|no)\b|-\w)(?:(?! *\w)| +(?=(?:i|it|the|this|that|they|because|as)\b))"
_VERDICT = re.compile(rf"\W*(?:(?:answer|verdict)\W+)?(?:(yes)|no)\b{_END}\W*(.*)", re.IGNORECASE | re.DOTALL)


class NoVerdict(Exception):
    """A judge said neither yes nor no."""


@dataclass(frozen=True)
class Judge:
    """Asks a model a question about an output, to which yes means that it is right.

    Use it as a step's `grade` or `check`. A grader's verdicts are not the truth: results call it
    uncalibrated until a sample of them is labelled, with `hl.labels`.

    Parameters
    ----------
    question
        A template with `{output}`, and any of the step's inputs. A grader may also use `{expected}`;
        if it does not, the step needs no expected answer.
    model
        The default is the run's.
    """

    question: str
    _: KW_ONLY
    model: Model | None = None
    max_tokens: int | None = None

    def __post_init__(self) -> None:
        if "{output}" not in self.question:
            raise InputError("A judge's question must show it the output, as {output}.")

    @property
    def _prompt(self) -> Prompt:
        return Prompt(f"{self.question}\n\n{_FORMAT}", max_tokens=self.max_tokens)

    @property
    def needs_expected(self) -> bool:
        return "expected" in self._prompt.names

    async def __call__(self, output: Any, inputs: Mapping[str, Any]) -> Verdict:
        if (meter := CURRENT.get()) is None:
            raise InputError("A judge runs as a step's grade or check, or through hl.labels.judge.")
        given = Inputs({**inputs, "output": output})
        for name in (name for name in self._prompt.names if name not in given):
            raise InputError(f"The judge's question has {{{name}}}, and its step has no such input.")
        reply = await meter.call(self._prompt.request(given), self.model)
        if not (found := _VERDICT.match(reply.text)):
            raise NoVerdict(f"the judge said neither yes nor no: {reply.text[:80]!r}")
        return Verdict(bool(found[1]), found[2].strip())
