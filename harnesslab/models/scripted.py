"""A model that says what a test tells it to."""

from collections.abc import Callable, Mapping, Sequence

from harnesslab.errors import InputError
from harnesslab.models.base import Call, Model, Reply

Script = str | Sequence[str] | Callable[[Call], str]


class ScriptedModel(Model):
    """A stand-in for unit tests of a harness. Its results are labelled as scripted.

    Parameters
    ----------
    script
        One reply for every call; a list with the reply to each attempt, the last one repeating;
        a function of the `Call`; or a mapping from step names to any of these.

    Attributes
    ----------
    calls
        Every call so far, with its `place` and `request`.
    """

    name = "script"

    def __init__(self, script: Script | Mapping[str, Script]) -> None:
        self.script = script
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
        return Reply(text, self.name, flaw=None if text.strip() else "empty", source="scripted")
