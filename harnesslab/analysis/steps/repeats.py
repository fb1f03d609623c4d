"""How the same case fares from one episode to the next."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd

from harnesslab.analysis.steps.rates import HIT_OR_MISS
from harnesslab.stats.display import Displayed
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate, Precision
from harnesslab.stats.flow import LEANS
from harnesslab.stats.interval import Array, Block, Side, method, share_limits
from harnesslab.stats.outcomes import CORRECT, positions

MOST_REPEATS = 100
KINDS = ("always wrong", "flaky", "always right", "too few repeats")


@dataclass(frozen=True, repr=False, eq=False)
class Repeats(Displayed):
    """A step's repeats. An episode counts as right if it ends correct, after any retries."""

    data: Episodes
    precision: Precision

    @cached_property
    def _tally(self) -> tuple[Array, Array, Array]:
        """For each case: its correct episodes, those with a known outcome, and its index in KINDS."""
        known = ~self.data.unresolved
        right, total = (
            np.bincount(self.data.case, one).astype(float)
            for one in (known & self.data.possible[:, CORRECT], known)
        )
        too_few = (total < 2) | (2 * total <= np.bincount(self.data.case))
        return right, total, np.select([(right > 0) & (right < total), too_few, right == 0], [1, 3, 0], 2)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """Each case, the worst first: its `kind`, and how many of its `episodes` ended `correct`."""
        right, total, kind = self._tally
        kinds = pd.Categorical(np.array(KINDS)[kind.astype(int)], KINDS, ordered=True)
        columns = {"kind": kinds, "correct": right.astype(int), "episodes": total.astype(int)}
        return pd.DataFrame(columns, self.data.cases.rename("case")).sort_values(["kind", "correct", "case"])

    def _cases(self, kind: str) -> list[str]:
        return list(self.data.cases[self._tally[2] == KINDS.index(kind)])

    @property
    def always_right(self) -> list[str]:
        return self._cases("always right")

    @property
    def flaky(self) -> list[str]:
        return self._cases("flaky")

    @property
    def always_wrong(self) -> list[str]:
        return self._cases("always wrong")

    @cached_property
    def pass_hat_k(self) -> dict[int, Estimate]:
        """The chance that all of k episodes are correct: C(x,k) / C(R,k), for x correct of R repeats."""
        return self._over_repeats(every=True)

    @cached_property
    def pass_at_k(self) -> dict[int, Estimate]:
        """The chance that at least one of k episodes is correct: 1 - C(R-x,k) / C(R,k)."""
        return self._over_repeats(every=False)

    def _over_repeats(self, *, every: bool) -> dict[int, Estimate]:
        data, precision = self.data, self.precision
        most = min(int(np.bincount(data.case).min()), MOST_REPEATS)

        # The value leaves out an episode of which nothing is known. Filled in, it would copy the others.
        is_blank = data.unresolved & np.isnan(data.first.right) & (data.first.passed != 0)
        usable = np.bincount(data.case, ~is_blank)

        @cache
        def table(side: Side | None) -> Array:
            """Column k: the mean, over all sets of k repeats, of the product of their chances."""
            kept = slice(None) if side else ~is_blank
            chance, cases = data.leaning(side and LEANS[CORRECT][side])[kept, CORRECT], data.case[kept]
            chance = chance if every else 1 - chance
            means, k = np.eye(1, most + 1).repeat(len(data.cases), axis=0), np.arange(1, most + 1)
            position = positions(cases)
            order = np.argsort(position, kind="stable")
            for n, chosen in enumerate(np.split(order, np.cumsum(np.bincount(position))[:-1]), start=1):
                case = cases[chosen]
                means[case, 1:] = (
                    (n - k) * means[case, 1:] + k * chance[chosen, None] * means[case, :-1]
                ) / n
            return np.round(means if every else 1 - means, 12)

        def estimate(k: int) -> Estimate:
            def block(side: Side) -> Block:
                rows = np.column_stack([table(side)[:, k], np.ones(len(data.cases))])
                return Block(rows, np.array(HIT_OR_MISS, dtype=float), data.weights, data.is_sequential)

            has = usable >= k
            value = float(np.average(table(None)[has, k], weights=data.weights[has])) if has.any() else np.nan
            return Estimate(
                None if np.isnan(value) else value,
                lambda: share_limits(block, precision),
                method(data.is_sequential),
                precision.level,
            )

        return {k: estimate(k) for k in range(1, most + 1)}

    def to_dict(self) -> dict[str, int]:
        """The number of cases of each kind."""
        return {kind.replace(" ", "_"): int((self._tally[2] == n).sum()) for n, kind in enumerate(KINDS)}
