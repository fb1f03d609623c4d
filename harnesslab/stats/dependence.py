"""Steps that fail on the same cases."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from harnesslab.stats.episodes import Episodes
from harnesslab.stats.outcomes import CORRECT
from harnesslab.stats.task import Task


@dataclass(frozen=True)
class Pair:
    """Two steps that both failed on `both` of their `cases`, where chance would give `expected`.

    `p` is from Fisher's one-sided exact test, with Holm's correction over all the pairs.
    """

    first: str
    second: str
    cases: int
    both: int
    expected: float
    p: float


def holm(p_values: list[float]) -> list[float]:
    """P-values adjusted for their number, by Holm's method.

    Examples
    --------
    >>> holm([0.01, 0.04, 0.03])
    [0.03, 0.06, 0.06]
    """
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return [float(p) for p in np.minimum(adjusted, 1)]


def _failed(step: Episodes) -> "pd.Series[bool]":
    """Whether each case's first episode failed. One episode a case keeps the test exact."""
    first = np.append(True, np.diff(step.case) != 0) & ~step.unresolved
    return pd.Series(~step.possible[first, CORRECT], index=step.cases[step.case[first]])


def failing_together(task: Task) -> list[Pair]:
    """Every pair of steps that were measured alone on shared cases, the strongest evidence first."""
    from scipy.stats import hypergeom

    found = []
    for group in task.chain.groups:
        steps = [task.steps[link.position].data for link in group.links]
        failed = {step.name: _failed(step) for step in steps if isinstance(step, Episodes)}
        for first, second in combinations(failed, 2):
            one, other = failed[first].align(failed[second], join="inner")
            if cases := len(one):
                both, a, b = int((one & other).sum()), int(one.sum()), int(other.sum())
                found.append(
                    (first, second, cases, both, a * b / cases, float(hypergeom.sf(both - 1, cases, a, b)))
                )
    pairs = [Pair(*row[:5], p) for row, p in zip(found, holm([row[5] for row in found]), strict=True)]
    return sorted(pairs, key=lambda pair: pair.p)
