"""Steps that fail on the same cases, and what that does to the task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from harnesslab.stats.display import Displayed
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate, Precision, as_dict
from harnesslab.stats.flow import LEANS, Chain, in_a_row
from harnesslab.stats.interval import OTHER, Array, Block, Side, limits, method, p_beyond_zero
from harnesslab.stats.outcomes import CORRECT
from harnesslab.stats.sequence import after_stop
from harnesslab.stats.significance import fisher_above, holm


@dataclass(frozen=True)
class Pair:
    """Two steps that both failed on `both` of their `cases`, where chance would give `expected`.

    `correlation` is that of their failures (phi), or None if one of them always ended the same way.
    `p` is from Fisher's one-sided exact test, with Holm's correction over all the pairs.
    """

    first: str
    second: str
    cases: int
    both: int
    expected: float
    correlation: Estimate | None
    p: float

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"correlation": as_dict(self.correlation)}


def _phi(means: Sequence[Array]) -> Array:
    both, one, other = np.moveaxis(means[0], -1, 0)
    return np.asarray(
        (both - one * other) / np.sqrt(np.maximum(one * (1 - one) * other * (1 - other), 1e-30))
    )


def _failed(step: Episodes, cases: pd.Index) -> Array:
    """Whether each case's first episode failed, or NaN. One episode a case keeps the test exact."""
    failed = np.where(step.unresolved, np.nan, ~step.possible[:, CORRECT])
    return np.asarray(failed[step.position == 0][step.cases.get_indexer(cases)])


def _pair(names: tuple[str, str], block: Block, precision: Precision) -> Pair:
    cases, (both, one, other) = len(block.rows), block.rows.sum(axis=0).astype(int).tolist()
    is_defined = 0 < one < cases and 0 < other < cases
    if is_defined and np.ptp(block.weights):
        p = p_beyond_zero(_phi, [block], "low", precision)
    else:
        p = fisher_above(both, one, other - both, cases - one)
        p = after_stop(p, cases, precision.level) if block.is_sequential else p
    correlation = Estimate(
        float(_phi([block.mean])),
        lambda: limits(_phi, lambda side: [block], precision),
        method(block.is_sequential),
        precision.level,
        "correlation",
    )
    return Pair(
        *names,
        cases=cases,
        both=both,
        expected=one * other / cases,
        correlation=correlation if is_defined else None,
        p=p,
    )


def _together(vectors: Sequence[Array]) -> Array:
    return in_a_row(vectors)[:, [CORRECT]]


def _apart(vectors: Sequence[Array]) -> Array:
    return np.column_stack([step[:, CORRECT] for step in vectors])


@dataclass(frozen=True, repr=False, eq=False)
class Correlation(Displayed):
    """How the failures of steps that were measured alone, on shared cases, go together."""

    chain: Chain
    steps: Mapping[int, Episodes]
    """By their position in the task."""

    @cached_property
    def pairs(self) -> list[Pair]:
        """Every pair of steps on shared cases, the strongest evidence first."""
        found, cells = [], np.array([[0.0, 0, 0], [1, 1, 1], [0, 1, 0], [0, 0, 1]])
        for group in (group for group in self.chain.groups if len(group.links) > 1):
            steps = [self.steps[link.position] for link in group.links]
            failed = {step.name: _failed(step, group.cases) for step in steps}
            for first, second in combinations(failed, 2):
                rows = np.column_stack([failed[first] * failed[second], failed[first], failed[second]])
                if (known := ~np.isnan(rows[:, 0])).any():
                    block = Block(rows[known], cells, group.weights[known], group.is_sequential)
                    found.append(_pair((first, second), block, self.chain.precision))
        adjusted = holm([pair.p for pair in found])
        pairs = [replace(pair, p=p) for pair, p in zip(found, adjusted, strict=True)]
        return sorted(pairs, key=lambda pair: (pair.p, pair.expected - pair.both))

    @property
    def dependent(self) -> list[Pair]:
        """The pairs that fail together beyond chance."""
        return [pair for pair in self.pairs if pair.p < 1 - self.chain.precision.level]

    @cached_property
    def effect(self) -> Estimate:
        """The task's share correct, minus the product of its steps' shares on the same cases."""

        def blocks(side: Side | None) -> list[Block]:
            found = []
            for group in self.chain.groups:
                one = group.block(_together, side and LEANS[CORRECT][side])
                other = group.block(_apart, side and LEANS[CORRECT][OTHER[side]])
                rows, phantoms = np.hstack([one.rows, other.rows]), np.hstack([one.phantoms, other.phantoms])
                found.append(replace(one, rows=rows, phantoms=phantoms))
            return found

        def difference(means: Sequence[Array]) -> Array:
            together = np.prod([mean[..., 0] for mean in means], axis=0)
            return np.asarray(together - np.prod([mean[..., 1:].prod(axis=-1) for mean in means], axis=0))

        value, precision = float(difference([block.mean for block in blocks(None)])), self.chain.precision
        return Estimate(
            None if np.isnan(value) else value,
            lambda: limits(difference, blocks, precision),
            method(self.chain.is_sequential),
            precision.level,
            "difference",
        )

    def to_dict(self) -> dict[str, Any]:
        return {"effect": self.effect.to_dict(), "pairs": [pair.to_dict() for pair in self.pairs]}
