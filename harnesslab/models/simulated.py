"""A model whose true accuracy is known, for testing methods and harnesses."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from harnesslab.data.values import as_text, digest
from harnesslab.errors import InputError, require_share
from harnesslab.models.base import Call, Model, Reply


class SimulatedModel(Model):
    """Replies with a case's expected answer at a set rate. Its results are labelled as simulated.

    End to end, it is also wrong whenever an earlier step passed on a wrong output. Asked for
    log-probabilities, it draws a reply's probability from Beta(8, 1) if it is right, and else Beta(2, 1).

    Parameters
    ----------
    accuracy
        The chance that a call is right, over all cases: one number, or one for each step's name.
    always_fail
        The share of cases that it never gets right. It is part of the errors, not added to them.
    same_hard_cases
        Whether those are the same cases in every step.
    wrong
        Makes the wrong reply from the expected answer.
    seed
        Replies depend on the seed and the call's place, never on the order of calls.
    """

    name = "simulation"

    def __init__(
        self,
        accuracy: float | Mapping[str, float],
        *,
        always_fail: float = 0.0,
        same_hard_cases: bool = False,
        wrong: Callable[[Any], Any] = lambda expected: f"not {as_text(expected)}",
        seed: int = 0,
    ) -> None:
        require_share("always_fail", always_fail)
        for rate in accuracy.values() if isinstance(accuracy, Mapping) else [accuracy]:
            require_share("accuracy", rate)
            if rate + always_fail > 1 + 1e-9:
                raise InputError(f"With always_fail={always_fail}, accuracy cannot reach {rate}.")
        self.accuracy, self.always_fail, self.same_hard_cases = accuracy, always_fail, same_hard_cases
        self.wrong, self.seed = wrong, seed

    def _uniform(self, *where: object) -> float:
        return int(digest([self.seed, *where])[:13], 16) / 16**13

    async def send(self, call: Call) -> Reply:
        place, truth = call.place, call.truth
        accuracy = self.accuracy.get(place.step) if isinstance(self.accuracy, Mapping) else self.accuracy
        if truth is None or accuracy is None:
            raise InputError(f"SimulatedModel needs an accuracy and an expected answer for {place.step!r}.")
        hard = self._uniform(place.case, self.same_hard_cases or place.step) < self.always_fail
        lucky = self._uniform(*vars(place).values()) * (1 - self.always_fail) < accuracy
        right = lucky and truth.upstream_right and not hard
        text, logprobs = as_text(truth.expected if right else self.wrong(truth.expected)), None
        if call.request.get("logprobs"):
            logprobs = [math.log1p(-self._uniform("confidence", *vars(place).values())) / (8 if right else 2)]
        return Reply(text, self.name, source="simulated", logprobs=logprobs)
