"""Times `compose` with every interval of the summary, on simulated attempts.

Usage: python benchmarks/compose_speed.py
"""

import resource
import tempfile
import time

import numpy as np
import pandas as pd

import harnesslab as hl


def simulated(steps: int, cases: int) -> hl.Attempts:
    """Steps that are right 90% of the time, with a check, one retry, and a distinct cost for each attempt."""
    rng, frames = np.random.default_rng(0), []
    for step in range(steps):
        case = np.arange(cases)
        for attempt in (1, 2):
            right = rng.random(len(case)) < 0.9
            passed = rng.random(len(case)) > np.where(right, 0.02, 0.8)
            rows = {
                "step": f"s{step}",
                "case": case,
                "attempt": attempt,
                "correct": right,
                "check_passed": passed,
            }
            frames.append(pd.DataFrame(rows | {"cost": rng.gamma(4, 0.001, len(case))}))
            case = case[~passed]
    return hl.read_attempts(pd.concat(frames))


def peak() -> str:
    return f"process peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB"


if __name__ == "__main__":
    for steps, cases in ((10, 500), (5, 18_250), (5, 182_500)):
        attempts = simulated(steps, cases)
        started = time.perf_counter()
        hl.compose(attempts).to_dict()
        seconds = time.perf_counter() - started
        print(f"{steps} steps, {len(attempts):,} attempts: {seconds:.2f} s; {peak()}")
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        size = hl.report(hl.compose(attempts), f"{folder}/report.html", target=0.9).stat().st_size
    print(f"The report of the last: {time.perf_counter() - started:.1f} s, {size / 1000:,.0f} kB; {peak()}")
