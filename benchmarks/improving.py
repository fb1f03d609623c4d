"""How often `improve` adopts a fix where none is truly better. The models are scripted, and err at random.

It exits 1 if that is more often than 5% of runs.
"""

import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import harnesslab as hl
from harnesslab.models.base import Call
from trials import Job, command_line, study

LABELS = ["billing", "shipping", "returns"]


@dataclass(frozen=True)
class World:
    """Any change to a request draws its mistake anew, and no check can tell a wrong label from a right one.

    With `cluster` above 1, that many related cases are right or wrong together.
    """

    error: float
    cases: int = 60
    cluster: int = 1
    is_priced: bool = False


def adoption(world: World, rng: np.random.Generator) -> dict[str, bool]:
    seed = int(rng.integers(2**31))

    def reply(call: Call) -> str:
        number, before = int(call.place.case), call.request["messages"][:-1]
        luck = random.Random(f"{seed} {number // world.cluster} {before}").random()
        return LABELS[(number + (luck < world.error)) % 3]

    cases = [
        hl.Case(str(n), {"text": f"ticket {n}"}, LABELS[n % 3], cluster=f"{seed} {n // world.cluster}")
        for n in range(world.cases)
    ]
    better = hl.improve(
        hl.Step("route", hl.Prompt("{text}")),
        cases,
        model=hl.testing.ScriptedModel(reply),
        silent_cost=10 if world.is_priced else None,
        escalation_cost=1 if world.is_priced else None,
        rewriter=False,
        progress=False,
    )
    return {"adopted a fix": bool(better.fixes)}


def families() -> dict[str, Iterator[Job]]:
    worlds = [World(0.3), World(0.5, cases=120, cluster=4), World(0.3, is_priced=True)]
    return {"no_gain": (Job(adoption, (world,), 0.05) for world in worlds)}


if __name__ == "__main__":
    sys.exit(not study(families(), command_line(__doc__, families())))
