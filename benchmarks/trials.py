"""Repeating a simulated trial until its rate of mistakes is known well enough."""

from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np

from harnesslab.stats.estimate import Estimate, Precision
from harnesslab.stats.interval import clopper_pearson

DRAWS = 399
STAGES = (200, 800, 3200, 12800)
Trial = Callable[[np.random.Generator], Mapping[str, bool]]


def precision(rng: np.random.Generator) -> Precision:
    return Precision(draws=DRAWS, seed=int(rng.integers(2**31)))


def misses(estimate: Estimate | None, truth: float) -> bool:
    return estimate is not None and not estimate.low - 1e-9 <= truth <= estimate.high + 1e-9


def rates_of(trial: Trial, ceiling: float, seed: int) -> tuple[dict[str, float], int, float]:
    """Each mistake's rate, the runs made, and a one-sided 95% limit for the highest rate.

    Runs are added in stages until that limit is under `ceiling`, or the rate is clearly over it.
    The limit allows for looking at every stage.
    """
    rng, counts, runs, at_most = np.random.default_rng(seed), Counter[str](), 0, 1.0
    for stage in STAGES:
        for _ in range(stage - runs):
            counts.update({name: int(happened) for name, happened in trial(rng).items()})
        runs, most = stage, max(counts.values())
        at_most = 1 - float(clopper_pearson(runs - most, most, 1 - 2 * 0.05 / len(STAGES)))
        if at_most <= ceiling or clopper_pearson(most, runs - most, 1 - 2 * 0.001) > ceiling:
            break
    return {name: count / runs for name, count in counts.items()}, runs, at_most
