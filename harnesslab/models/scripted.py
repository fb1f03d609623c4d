"""A model that says what a test tells it to."""

import math
from collections.abc import Callable, Mapping, Sequence

from harnesslab.errors import InputError, require_share
from harnesslab.models.base import Call, Model, Reply

Script = str | Sequence[str] | Callable[[Call], str]


class ScriptedModel(Model):
    """A stand-in for unit tests of a harness. Its results are labelled as scripted.

    Parameters
    ----------
    script
        One reply for every call; a list with the reply to each attempt, the last one repeating;
        a function of the `Call`; or a mapping from step names to any of these.
    confidence
        A reply's probability, or a function of the `Call` that gives it, for `hl.checks.confidence`.

    Attributes
    ----------
    calls
        Every call so far, with its `place` and `request`.
    """

    name = "script"

    def __init__(
        self,
        script: Script | Mapping[str, Script],
        *,
        confidence: float | Callable[[Call], float] | None = None,
    ) -> None:
        self.script, self.confidence = script, confidence
        self.calls: list[Call] = []

    async def send(self, call: Call) -> Reply:
        self.calls.append(call)
        script = self.script.get(call.place.step) if isinstance(self.script, Mapping) else self.script
        if script is None:
            raise InputError(f"The script has no reply for step {call.place.step!r}.")
        if callable(script):
            text = script(call)
        else:
            text = script if isinstance(script, str) else script[min(call.place.attempt, len(script)) - 1]
        flaw = None if text.strip() else "empty"
        return Reply(text, self.name, flaw=flaw, source="scripted", logprobs=self._logprobs(call))

    def _logprobs(self, call: Call) -> list[float] | None:
        if self.confidence is None or not call.request.get("logprobs"):
            return None
        chance = self.confidence(call) if callable(self.confidence) else self.confidence
        require_share("confidence", chance)
        return [math.log(chance) if chance else -math.inf]
