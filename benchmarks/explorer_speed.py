"""Times the explorer from a slider's move to its new figures, on ten simulated steps of 500 cases.

Usage: python benchmarks/explorer_speed.py. It exits 1 if a move takes more than 200 ms.
"""

import sys
import time

import numpy as np

import harnesslab as hl
from analysis_speed import simulated

LIMIT, MOVES = 0.2, 200


def timed(name: str, parts: hl.Attempts | list[hl.Assumed]) -> float:
    """Random moves, which soon leave every step changed. Some come while ranges are being drawn."""
    explorer, rng, seconds = hl.compose(parts).explore(), np.random.default_rng(0), []
    sliders = [slider for step in explorer.sliders.values() for slider in step.values()]
    for move in range(MOVES):
        slider = sliders[rng.integers(len(sliders))]
        value = (slider.value + 1) % 4 if slider.max > 1 else rng.random()
        time.sleep(0.4 if move % 10 == 0 else 0)
        started = time.perf_counter()
        slider.value = value
        seconds.append(time.perf_counter() - started)
        assert "data-quantity" in explorer.view.value
    started = time.perf_counter()
    while "range follows" in explorer.view.value:
        time.sleep(0.01)
    median, slowest, ranges = 1000 * np.median(seconds), 1000 * max(seconds), time.perf_counter() - started
    print(
        f"{name}: median {median:.0f} ms, slowest {slowest:.0f} ms; ranges {ranges:.1f} s after the last move"
    )
    return max(seconds)


if __name__ == "__main__":
    paper = [hl.Assumed(0.95, recall=0.7, retries=1, cost=0.001)] * 10
    sys.exit(max(timed("assumed", paper), timed("measured", simulated(10, 500))) > LIMIT)
