"""Searching the combinations of the steps' settings. A policy is the index of each step's candidate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from harnesslab.stats.arrays import CORRECT, ESCALATED, Array

MOST_POLICIES = 200
TRIED_IN_FULL = 512


def undominated(prices: Array, correct: Array) -> list[int]:
    """The Pareto front. Of equals, the first is kept: it has the simpler settings."""
    order = np.lexsort([-correct.round(10), prices.round(12)])
    best = np.maximum.accumulate(correct[order].round(10))
    kept = order[np.append(True, np.diff(best) > 0)]
    return [int(n) for n in kept[np.unique(np.linspace(0, len(kept) - 1, MOST_POLICIES).round().astype(int))]]


@dataclass(frozen=True)
class Search:
    """Each list has an entry for each step.

    Attributes
    ----------
    means
        By candidate, the five quantities.
    correct
        By candidate and case, the chance to end correct.
    golden_set, weights
        Steps with the same number share their cases, whose weights add up to 1.
    has_hand_offs
        Whether some cases should be escalated. A task's share correct is then no product of its steps'.
    """

    means: Sequence[Array]
    correct: Sequence[Array]
    golden_set: Sequence[int]
    weights: Sequence[Array]
    has_hand_offs: bool

    @property
    def _is_independent(self) -> bool:
        return len(set(self.golden_set)) == len(self.means) and not self.has_hand_offs

    @property
    def is_complete(self) -> bool:
        return self._is_independent or math.prod(map(len, self.means)) <= TRIED_IN_FULL

    def policies(self, price: int, as_run: Sequence[list[int]]) -> list[list[int]]:
        """Those that are worth working out. `price` is the quantity that counts as their price."""
        if self.is_complete and not self._is_independent:
            return list(map(list, product(*(range(len(step)) for step in self.means))))
        policies = self._backwards(price)
        if not self._is_independent:
            policies += [*as_run, *map(self._climbed, (max(policies, key=self._merit), *as_run))]
        return policies

    def _backwards(self, price: int) -> list[list[int]]:
        """Dynamic programming from the last step back, as if the steps were independent."""
        prices, correct, chosen = np.zeros(1), np.ones(1), [list[int]()]
        for step in reversed(self.means):
            front = _front(step, price)
            prices = (step[front, price, None] + np.outer(1 - step[front, ESCALATED], prices)).ravel()
            correct = np.outer(step[front, CORRECT], correct).ravel()
            kept = undominated(prices, correct)
            chosen = [[front[n // len(chosen)], *chosen[n % len(chosen)]] for n in kept]
            prices, correct = prices[kept], correct[kept]
        return chosen

    def _merits(self, policy: Sequence[int], step: int) -> Array:
        """The share of correct tasks with each of one step's candidates in its place."""
        others = {self.golden_set[n]: weights for n, weights in enumerate(self.weights)}
        for n, candidate in enumerate(policy):
            if n != step:
                others[self.golden_set[n]] = others[self.golden_set[n]] * self.correct[n][candidate]
        own_set = others.pop(self.golden_set[step])
        return np.asarray(
            self.correct[step] @ own_set * math.prod(by_case.sum() for by_case in others.values())
        )

    def _merit(self, policy: Sequence[int]) -> float:
        by_set = {self.golden_set[n]: weights for n, weights in enumerate(self.weights)}
        for n, candidate in enumerate(policy):
            by_set[self.golden_set[n]] = by_set[self.golden_set[n]] * self.correct[n][candidate]
        return float(math.prod(by_case.sum() for by_case in by_set.values()))

    def _climbed(self, start: Sequence[int]) -> list[int]:
        """Hill climbing: change one step at a time, while that does better."""
        policy = list(start)
        while True:
            merits = [self._merits(policy, step).round(13) for step in range(len(policy))]
            step = max(range(len(policy)), key=lambda step: merits[step].max())
            if merits[step].max() <= self._merit(policy) + 1e-10:
                return policy
            policy[step] = int(merits[step].argmax())


def _front(step: Array, price: int) -> list[int]:
    """The candidates that no earlier or better one matches in price, in correct and in calls saved later."""
    merits = np.array([-step[:, price], step[:, CORRECT], step[:, ESCALATED]]).round(13).T
    front: list[int] = []
    for candidate in np.lexsort(-merits.T):
        if not (merits[front] >= merits[candidate]).all(axis=1).any():
            front.append(int(candidate))
    return sorted(front)
