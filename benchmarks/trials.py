"""Repeating a simulated trial until its rate of mistakes is known well enough."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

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


class Job(NamedTuple):
    """`experiment(*arguments, rng)` says which mistakes one run made. Each must be rarer than `ceiling`."""

    experiment: Callable[..., Mapping[str, bool]]
    arguments: tuple[Any, ...]
    ceiling: float


def _run(job: Job, seed: int) -> list[dict[str, Any]]:
    rates, runs, at_most = rates_of(partial(job.experiment, *job.arguments), job.ceiling, seed)
    print(f"Setting {seed + 1}, {runs} runs: {rates}", file=sys.stderr, flush=True)
    common = {
        "runs": runs,
        "ceiling": job.ceiling,
        "is_shown": at_most <= job.ceiling,
        "setting": job.arguments,
    }
    return [{"name": name, "rate": found} | common for name, found in rates.items()]


def study(jobs: Sequence[Job]) -> int:
    """Print each mistake's highest rate over the jobs. Returns 1 if one may be above its ceiling."""
    started = time.perf_counter()
    with ProcessPoolExecutor() as pool:
        table = pd.DataFrame([row for rows in pool.map(_run, jobs, range(len(jobs))) for row in rows])
    own = table.groupby(["ceiling", "name"], sort=False)["rate"]
    print(
        "False alarms of tests and misses of intervals at 5%, on simulated pipelines. The highest rate in %:"
    )
    print(pd.DataFrame({"settings": own.size(), "highest": (100 * own.max()).round(1)}).to_string())
    print(f"{len(jobs)} settings in {(time.perf_counter() - started) / 60:.1f} minutes.", flush=True)
    for row in table[~table["is_shown"]].itertuples():
        print(f"May exceed {row.ceiling}: {row.name}, {row.rate} in {row.runs} runs of {row.setting}")
    return int(not table["is_shown"].all())
