"""What a step's function is given beside its inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from harnesslab.harness.meter import Meter
from harnesslab.harness.prompt import Malformed, Prompt
from harnesslab.models.base import Reply


@dataclass(frozen=True)
class Context:
    """The second argument of a step's function.

    Attributes
    ----------
    model
        The step's model: `model.ask(text)`, or `await model.ask_async(text)`.
    attempt
        1 for the first attempt.
    feedback
        Why the last attempt was rejected. None on a first attempt and on a blind retry.
    key
        An idempotency key. It differs between tasks, repeats, steps and items, and stays the same
        over retries and resumes.
    """

    model: Meter
    attempt: int
    feedback: str | None
    key: str
    _rejected: Sequence[Reply] = field(default=(), repr=False)

    def ask(self, prompt: Prompt, inputs: Mapping[str, Any]) -> Any:
        """What a step with that prompt would give for these inputs. For sync functions.

        On a retry it passes on the feedback. A reply that is cut off, refused, empty or of the wrong
        shape rejects the attempt.
        """
        request = prompt.request(inputs)
        opening = request["messages"]
        for earlier in self._rejected:
            if (earlier.request or {}).get("messages", [])[: len(opening)] == opening:
                request = prompt.request(inputs, self.feedback, earlier.text)
        reply = self.model.call_from_thread(request)
        if reply.flaw:
            raise Malformed(f"the reply was {reply.flaw}")
        return prompt.read(reply.text)
