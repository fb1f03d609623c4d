"""What a step's function is given beside its inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from harnesslab.errors import require_amount, require_count
from harnesslab.harness.meter import Meter
from harnesslab.harness.prompt import Malformed, Prompt
from harnesslab.models.base import Reply
from harnesslab.models.prices import with_cost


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

    def spent(
        self,
        *,
        model: str = "",
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cost: float | None = None,
    ) -> None:
        """Report one model call that the run cannot see, such as a subprocess's.

        `cost` is in US dollars. Without it, the tokens are priced by the model's name, if that is known.
        """
        for name, count in {"input_tokens": input_tokens, "output_tokens": output_tokens}.items():
            if count is not None:
                require_count(name, count, 0)
        reply = Reply("", str(model), input_tokens=input_tokens, output_tokens=output_tokens)
        if cost is None:
            self.model.report(with_cost(reply, asked_for=reply.model, endpoint=None, price=None))
        else:
            require_amount("cost", cost)
            self.model.report(replace(reply, cost=float(cost)))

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
