"""The built-in scores, which read how an output came about."""

import math
from collections.abc import Mapping
from typing import Any

from harnesslab.errors import InputError
from harnesslab.harness.verdict import SCORING, Check, Origin


def _origins(name: str) -> list[Origin]:
    scoring = SCORING.get()
    if scoring is None or scoring.origins is None:
        raise InputError(
            f"hl.checks.{name} scores an attempt, so it works only in the check of a running step that has "
            "threshold=. It cannot judge an output alone."
        )
    return scoring.origins


def _probability(origin: Origin) -> float:
    if (reply := origin.reply) is None:
        raise InputError("hl.checks.confidence reads a model's reply, and this attempt called no model.")
    if reply.logprobs:
        return math.exp(min(0.0, math.fsum(reply.logprobs)))
    if reply.flaw:
        return 0.0
    if (reply.request or {}).get("logprobs"):
        raise InputError(
            f"hl.checks.confidence needs log-probabilities, and {reply.model} gave none when asked. "
            "Use a model and an API that give them, or votes= with hl.checks.vote_margin."
        )
    raise InputError(
        "hl.checks.confidence needs log-probabilities, and the reply has none. A step asks for them if "
        "confidence is its check or a part of all_of. Otherwise pass logprobs=True to the model or client."
    )


def confidence(output: Any, inputs: Any) -> float:
    """A score from 0 to 1: the model's probability of its whole reply, which suits short answers.

    The step asks for log-probabilities by itself. Of several calls the last counts, of votes the first
    for the winner, and with fan-out the least sure item.
    """
    return min(map(_probability, _origins("confidence")), default=1.0)


def vote_margin(output: Any, inputs: Any) -> float:
    """A score from 0 to 1: the winner's lead over the next answer, as a share of the step's `votes`.

    With fan-out, the closest vote counts.
    """
    margins = [origin.margin for origin in _origins("vote_margin")]
    if None in margins:
        raise InputError("hl.checks.vote_margin reads a vote, and this attempt had none. Set votes=.")
    return min((margin for margin in margins if margin is not None), default=1.0)


def uses(check: Check | None, score: Check) -> bool:
    """Whether a check is that score, or is combined from it."""
    parts = getattr(check, "parts", None)
    return check is score or (isinstance(parts, Mapping) and any(uses(p, score) for p in parts.values()))
