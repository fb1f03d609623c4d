"""Searching the combinations of the steps' settings, where there are too many to try."""

from collections.abc import Callable, Sequence

import numpy as np

from harnesslab.stats.interval import Array
from harnesslab.stats.outcomes import CORRECT, ESCALATED

MOST_POLICIES = 200


def undominated(prices: Array, correct: Array) -> list[int]:
    """Of equals, the first is kept: it has the simpler settings."""
    order = np.lexsort([-correct.round(10), prices.round(12)])
    best = np.maximum.accumulate(correct[order].round(10))
    kept = order[np.append(True, np.diff(best) > 0)]
    return [int(n) for n in kept[np.unique(np.linspace(0, len(kept) - 1, MOST_POLICIES).round().astype(int))]]


def searched(means: Sequence[Array], price: int) -> list[list[int]]:
    """From the last step back, keep the endings that are worth extending, as if steps were independent."""
    prices, correct, chosen = np.zeros(1), np.ones(1), [list[int]()]
    for step in reversed(means):
        prices = (step[:, price, None] + np.outer(1 - step[:, ESCALATED], prices)).ravel()
        correct = np.outer(step[:, CORRECT], correct).ravel()
        kept = undominated(prices, correct)
        chosen = [[n // len(chosen), *chosen[n % len(chosen)]] for n in kept]
        prices, correct = prices[kept], correct[kept]
    return chosen


def climbed(start: Sequence[int], sizes: Sequence[int], merit: Callable[[Sequence[int]], float]) -> list[int]:
    """Change one step at a time, while that does better."""
    best = list(start)
    while True:
        moves = ([*best[:n], one, *best[n + 1 :]] for n, size in enumerate(sizes) for one in range(size))
        if merit(found := max(moves, key=merit)) <= merit(best) + 1e-10:
            return best
        best = found
