"""How often a comparison with repeats finds a true gain, and whether its interval holds, by simulation.

It exits 1 if a target is missed.
"""

import sys

import numpy as np

import harnesslab as hl
from simulation import Array, as_attempts, case_ids
from trials import Job, command_line, misses, study

CASES, REPEATS, FAILURES_REMOVED = 50, 10, 0.2
MOST_MISSES, LEAST_FOUND = 0.07, 0.27
Beta = tuple[float, float]
"""The distribution of each case's chance to be right."""
NOISY, NEARLY_ALWAYS_RIGHT = (8, 2), (99, 1)


def _repeated(chances: Array, rng: np.random.Generator) -> hl.Task:
    case, repeat = np.divmod(np.arange(CASES * REPEATS), REPEATS)
    correct = rng.random(len(case)) < chances[case]
    columns = {"case": case_ids(0, CASES)[case], "repeat": repeat + 1, "correct": correct}
    return hl.compose(as_attempts(columns))


def _improved(rates: Beta, rng: np.random.Generator) -> tuple[hl.Task, hl.Task]:
    chances = rng.beta(*rates, CASES)
    return _repeated(chances, rng), _repeated(chances + FAILURES_REMOVED * (1 - chances), rng)


def power(rates: Beta, rng: np.random.Generator) -> dict[str, bool]:
    return {"the gain is not found": hl.compare(*_improved(rates, rng)).verdict != "better"}


def gain(rates: Beta, rng: np.random.Generator) -> dict[str, bool]:
    truth = FAILURES_REMOVED * rates[1] / sum(rates)
    return {"difference": misses(hl.compare(*_improved(rates, rng)).correct, truth)}


def flips(rates: Beta, share: float, rng: np.random.Generator) -> dict[str, bool]:
    """That share of the cases goes from always right to always wrong, and the others stay as they are."""
    chances, is_flipped = rng.beta(*rates, CASES), rng.random(CASES) < share
    before, after = (_repeated(np.where(is_flipped, chance, chances), rng) for chance in (1, 0))
    return {"difference": misses(hl.compare(before, after).correct, -share)}


def families() -> dict[str, list[Job]]:
    return {
        "power": [Job(power, (NOISY,), 1 - LEAST_FOUND)],
        "gain": [Job(gain, (NOISY,), MOST_MISSES)],
        "flips": [
            Job(flips, (rates, share), MOST_MISSES)
            for rates in (NOISY, NEARLY_ALWAYS_RIGHT)
            for share in (0.03, 0.05, 0.07)
        ],
    }


if __name__ == "__main__":
    sys.exit(not study(families(), command_line(__doc__, families())))
