"""How often the task's 95% intervals hold the truth, and how wide they are, on simulated pipelines.

It exits 1 if a target is missed.
"""

import random
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import Any

import numpy as np

from simulation import OUTCOMES, POLICIES, Array, Setting
from trials import Job, command_line, lower_limit, misses, study, upper_limit

MOST_MISSES, MOST_WIDTH = 0.07, 0.8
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
            Setting(**dict(zip(grid, values, strict=True)))
            for values in rng.sample(list(product(*grid.values())), count)
        ]

    shared = {"sets": ["shared"], "correlation": (0, 0.5, 0.9)}
    return {
        "reference": rng.sample(reference_grid(), 100),
        "separate": sampled(60, steps=(1, 2, 5, 10)),
        "shared": sampled(40, sets=["shared"]),
        "correlated": sampled(60, sets=["shared"], correlation=(0.5, 0.9), hard=(0.5, 1)),
        "overlapping": sampled(30, **shared | {"sets": ["overlapping"]}),
        "mix": sampled(20, **shared, steps=(1, 2, 5), design=["mix"]),
        "stopped": sampled(
            20,
            steps=(1, 2, 5),
            cases=(200, 500),
            repeats=[1],
            sets=("shared", "separate"),
            design=["stopped"],
        ),
    }


def task_misses(setting: Setting, rng: np.random.Generator) -> dict[str, bool]:
    task = setting.task(rng)
    return {
        name: misses(getattr(task, name), truth) for name, truth in zip(OUTCOMES, setting.truth, strict=True)
    }


def widths(setting: Setting, seed: int) -> Array:
    """The mean width for correct tasks, and that of Lindstrom and Madden's interval on the same data."""
    rng, total = np.random.default_rng([seed, 1]), np.zeros(2)
    for _ in range(WIDTH_RUNS):
        correct = setting.task(rng).correct
        assert correct.value is not None
        hits = setting.cases * correct.value
        reference = upper_limit(hits, setting.cases, 0.025) - lower_limit(hits, setting.cases, 0.025)
        total += [correct.high - correct.low, reference]
    return total / WIDTH_RUNS


def is_narrow(processes: int) -> bool:
    grid = reference_grid()
    with ProcessPoolExecutor(processes) as pool:
        ours, theirs = np.mean(list(pool.map(widths, grid, range(len(grid)), chunksize=10)), axis=0)
    print(f"Width on {len(grid):,} settings: {ours:.1%}, which is {ours / theirs:.3f} of {theirs:.1%}.")
    return bool(ours / theirs <= MOST_WIDTH)


def main() -> int:
    jobs = {
        family: [Job(task_misses, (setting,), MOST_MISSES) for setting in settings]
        for family, settings in families().items()
    }
    options = command_line(__doc__, [*jobs, "widths"])
    targets_met = [study(jobs, options)]
    if "widths" in options.families:
        targets_met.append(is_narrow(options.processes))
    return int(not all(targets_met))


if __name__ == "__main__":
    sys.exit(main())
