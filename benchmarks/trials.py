"""Repeating a simulated trial until its rate of mistakes is known well enough."""

from __future__ import annotations

import argparse
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import beta

import harnesslab as hl

DRAWS = 399
STAGES = (200, 800, 3200, 12800)


class Job(NamedTuple):
    """`experiment(*arguments, rng)` says which mistakes one run made. Each must be rarer than `ceiling`."""

    experiment: Callable[..., Mapping[str, bool]]
    arguments: tuple[Any, ...]
    ceiling: float


def precision(rng: np.random.Generator) -> dict[str, Any]:
    """The options of `compose` for one run."""
    return {"draws": DRAWS, "seed": int(rng.integers(2**31))}


def misses(estimate: hl.Estimate | None, truth: float) -> bool:
    return estimate is not None and not estimate.low - 1e-9 <= truth <= estimate.high + 1e-9


def lower_limit(hits: float, total: float, tail: float) -> float:
    """Clopper and Pearson's one-sided limit for a share, which is too high with a chance of `tail`."""
    return float(beta.ppf(tail, hits, total - hits + 1)) if hits > 0 else 0.0


def upper_limit(hits: float, total: float, tail: float) -> float:
    return 1 - lower_limit(total - hits, total, tail)


def mistake_rates(family: str, job: Job, seed: int, *, most_runs: int) -> list[dict[str, Any]]:
    """Each mistake's rate, and a one-sided 95% limit for the highest of them.

    Runs are added in stages until that limit is under the ceiling, or the rate is clearly over it.
    The limit allows for looking at every stage.
    """
    rng, counts, runs, at_most = np.random.default_rng(seed), Counter[str](), 0, 1.0
    started = time.process_time()
    for stage in STAGES:
        while runs < min(stage, most_runs):
            mistakes = job.experiment(*job.arguments, rng)
            counts.update({name: int(happened) for name, happened in mistakes.items()})
            runs += 1
        highest = max(counts.values())
        at_most = upper_limit(highest, runs, 0.05 / len(STAGES))
        if at_most <= job.ceiling or lower_limit(highest, runs, 0.001) > job.ceiling:
            break
    rates = ", ".join(f"{name} {count / runs:.1%}" for name, count in counts.items())
    seconds = time.process_time() - started
    print(f"{family}, {job.arguments}\n    {runs} runs in {seconds:.0f} s: {rates}", flush=True)
    common = {"family": family, "setting": job.arguments, "ceiling": job.ceiling, "at_most": at_most}
    return [common | {"mistake": name, "rate": count / runs, "runs": runs} for name, count in counts.items()]


def command_line(description: str | None, families: Iterable[str]) -> argparse.Namespace:
    known = list(families)
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("families", nargs="*", default=known, help=f"any of {', '.join(known)}; default all")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--most-runs", type=int, default=STAGES[-1], help="of one setting")
    parser.add_argument("--table", help="a CSV file for the rates of every setting")
    options = parser.parse_args()
    if unknown := [name for name in options.families if name not in known]:
        parser.error(f"there is no family {unknown[0]!r}; choose from {', '.join(known)}")
    return options


def study(families: Mapping[str, Iterable[Job]], options: argparse.Namespace) -> bool:
    """Print each mistake's rates in the chosen families. Returns whether all are under their ceilings.

    A setting keeps its seed whichever families are chosen.
    """
    started = time.perf_counter()
    jobs = [(family, job) for family, members in families.items() for job in members]
    chosen = [(family, job, seed) for seed, (family, job) in enumerate(jobs) if family in options.families]
    if not chosen:
        return True
    with ProcessPoolExecutor(options.processes) as pool:
        results = pool.map(partial(mistake_rates, most_runs=options.most_runs), *zip(*chosen, strict=True))
        table = pd.DataFrame([row for rows in results for row in rows])
    if options.table:
        table.to_csv(options.table, index=False)
    rates = table.groupby(["family", "ceiling", "mistake"], sort=False)["rate"]
    percents = 100 * pd.DataFrame({"mean": rates.mean(), "highest": rates.max(), "coverage": 1 - rates.max()})
    print("\nFalse alarms of tests and misses of intervals, in %. The coverage is the lowest of any setting.")
    print(percents.round(1).assign(settings=rates.size()).to_string())
    print(f"Mean coverage: {1 - table['rate'].mean():.1%}.")
    print(f"{len(chosen)} settings in {(time.perf_counter() - started) / 60:.1f} minutes.", flush=True)
    doubtful = table[table["at_most"] > table["ceiling"]]
    for row in doubtful.itertuples():
        print(f"May exceed {row.ceiling}: {row.mistake}, {row.rate} in {row.runs} runs of {row.setting}")
    return doubtful.empty
