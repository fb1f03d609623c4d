"""How often the task's 95% intervals hold the truth, and how wide they are, on simulated pipelines.

Usage: python benchmarks/calibration.py [TABLE.csv]. It exits 1 if a target is missed.
"""

import random
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from harnesslab.stats.flow import OUTCOMES
from harnesslab.stats.interval import Array, clopper_pearson
from simulation import POLICIES, Setting
from trials import misses, precision, rates_of

FLOOR, MOST_WIDTH = 0.93, 0.8
WIDTH_RUNS = 10
STEPS, ACCURACIES = (1, 5, 10, 20), (0.7, 0.9, 0.95, 0.99, 0.999)
REPEATS = ((1, 0.0), (5, 0.0), (5, 0.5), (5, 1.0))


def reference_grid() -> list[Setting]:
    sizes = ("equal", "alternating", "one weak")
    return [
        Setting(steps, accuracy, cases, *repeats, policy, size)
        for steps, accuracy, cases, repeats, policy, size in product(
            STEPS, ACCURACIES, (20, 50, 200), REPEATS, ("no check", "retry"), sizes
        )
        if steps > 1 or size == "equal"
    ]


def families() -> dict[str, list[Setting]]:
    """A seeded sample from each of several grids."""
    rng = random.Random(0)

    def sampled(count: int, **axes: Any) -> list[Setting]:
        grid: dict[str, Any] = {"steps": (2, 5, 10, 20), "accuracy": ACCURACIES, "cases": (20, 50, 200, 500)}
        grid |= {"repeats": (1, 3), "hard": (0, 0.5, 1), "policy": POLICIES} | axes
        return [
            Setting(**dict(zip(grid, one, strict=True)))
            for one in rng.sample(list(product(*grid.values())), count)
        ]

    shared = {"sets": ["shared"], "correlation": (0, 0.5, 0.9)}
    return {
        "reference grid": rng.sample(reference_grid(), 100),
        "separate sets, all policies": sampled(60, steps=(1, 2, 5, 10)),
        "shared cases": sampled(40, sets=["shared"]),
        "correlated cases": sampled(60, sets=["shared"], correlation=(0.5, 0.9), hard=(0.5, 1)),
        "overlapping sets": sampled(30, **shared | {"sets": ["overlapping"]}),
        "weighted to a mix": sampled(20, **shared, steps=(1, 2, 5), design=["mix"]),
        "stopped early": sampled(
            20,
            steps=(1, 2, 5),
            cases=(200, 500),
            repeats=[1],
            sets=("shared", "separate"),
            design=["stopped"],
        ),
    }


def task_misses(setting: Setting, rng: np.random.Generator) -> dict[str, bool]:
    chain = setting.chain(setting.sample(rng), precision(rng))
    return {
        name: misses(getattr(chain, name), truth) for name, truth in zip(OUTCOMES, setting.truth, strict=True)
    }


def coverage(setting: Setting, seed: int) -> dict[str, Any]:
    rates, runs, at_most = rates_of(partial(task_misses, setting), 1 - FLOOR, seed)
    return (
        asdict(setting)
        | {name: 1 - rate for name, rate in rates.items()}
        | {"runs": runs, "at_least": 1 - at_most}
    )


def widths(setting: Setting, seed: int) -> Array:
    """The mean width for correct tasks, and that of Lindstrom and Madden's interval on the same data."""
    rng, total = np.random.default_rng([seed, 1]), np.zeros(2)
    for _ in range(WIDTH_RUNS):
        correct = setting.chain(setting.sample(rng), precision(rng)).correct
        assert correct.value is not None
        counts = setting.cases * np.array([correct.value, 1 - correct.value])
        ends = clopper_pearson(counts, counts[::-1], 0.95)
        total += [correct.high - correct.low, 1 - sum(ends)]
    return total / WIDTH_RUNS


def main() -> int:
    started, grid = time.perf_counter(), reference_grid()
    names, settings = zip(
        *((name, one) for name, family in families().items() for one in family), strict=True
    )
    with ProcessPoolExecutor() as pool:
        ours, theirs = np.mean(list(pool.map(widths, grid, range(len(grid)), chunksize=10)), axis=0)
        table = pd.DataFrame(pool.map(coverage, settings, range(len(settings)))).assign(family=names)
    if sys.argv[1:]:
        table.to_csv(sys.argv[1], index=False)
    by_family = table.groupby("family", sort=False)
    lowest = (100 * by_family[[*OUTCOMES, "at_least"]].min()).round(1)
    print("Simulated pipelines. Lowest coverage in %, and the least that simulation error allows:")
    print(lowest.assign(settings=by_family.size(), runs=by_family["runs"].sum()).to_string())
    print(f"Mean coverage: {table[list(OUTCOMES)].to_numpy().mean():.1%}.")
    print(f"Width on {len(grid):,} settings: {ours:.1%}, which is {ours / theirs:.3f} of {theirs:.1%}.")
    print(f"{len(table)} settings in {(time.perf_counter() - started) / 60:.1f} minutes.")
    if len(short := table[table["at_least"] < FLOOR]):
        print(f"Not shown to reach {FLOOR:.0%}:\n{short.to_string()}")
    return int(len(short) > 0 or ours / theirs > MOST_WIDTH)


if __name__ == "__main__":
    sys.exit(main())
