"""How the same case fares from one episode to the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd

from harnesslab.analysis.origins import source_of
from harnesslab.analysis.steps.rates import HIT_OR_MISS
from harnesslab.stats.arrays import CORRECT, Array, Index, positions, ratio
from harnesslab.stats.columns import Columns
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate, Side, estimate, exact_share_limits
from harnesslab.stats.outcomes import Outcomes, adverse
from harnesslab.stats.sample import Precision
from harnesslab.views.formats import full, listed, percent, plural
from harnesslab.views.sheet import Cell, Displayed, Sheet

MOST_REPEATS = 100
KINDS = ("always wrong", "flaky", "always right", "too few repeats")


@dataclass(frozen=True, repr=False, eq=False)
class Repeats(Displayed):
    """The repeats of a step, or of whole tasks. One counts as right if it ends correct, after any retries."""

    name: str
    outcomes: Outcomes
    steps: Sequence[Episodes]
    precision: Precision

    @cached_property
    def _tally(self) -> tuple[Index, Index, Index]:
        """For each case: its correct episodes, those with a known outcome, and its index in KINDS."""
        case, is_known = self.outcomes.case, ~self.outcomes.is_unknown
        right = np.bincount(case, is_known & self.outcomes.possible[CORRECT]).astype(np.intp)
        known = np.bincount(case, is_known).astype(np.intp)
        too_few = (known < 2) | (2 * known <= np.bincount(case))
        return right, known, np.select([(right > 0) & (right < known), too_few, right == 0], [1, 3, 0], 2)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """Each case, the worst first: its `kind`, and how many of its `episodes` ended `correct`."""
        right, known, kind = self._tally
        columns = {
            "kind": pd.Categorical(np.array(KINDS)[kind], KINDS, ordered=True),
            "correct": right,
            "episodes": known,
        }
        return pd.DataFrame(columns, self.outcomes.sample.cases.rename("case")).sort_values(
            ["kind", "correct", "case"]
        )

    def _cases(self, kind: str) -> list[str]:
        return list(self.outcomes.sample.cases[self._tally[2] == KINDS.index(kind)].tolist())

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
        """The chance that all of k episodes are correct: C(x,k) / C(R,k) for x of R (Yao et al., 2024)."""
        return self._over_repeats(every=True)

    @cached_property
    def pass_at_k(self) -> dict[int, Estimate]:
        """The chance that at least one of k is correct: 1 - C(R-x,k) / C(R,k) (Chen et al., 2021)."""
        return self._over_repeats(every=False)

    def _over_repeats(self, *, every: bool) -> dict[int, Estimate]:
        outcomes, sample = self.outcomes, self.outcomes.sample
        most = min(int(np.bincount(outcomes.case).min()), MOST_REPEATS)
        # The value leaves out an episode of which nothing is known. Imputed, it would copy the others.
        usable = np.bincount(outcomes.case, ~outcomes.is_ungraded)

        @cache
        def table(side: Side | None) -> Array:
            """Row k: the mean, over all sets of k repeats, of the product of their chances."""
            kept = slice(None) if side else ~outcomes.is_ungraded
            chance, cases = outcomes.imputed(adverse(CORRECT, side))[CORRECT, kept], outcomes.case[kept]
            chance = chance if every else 1 - chance
            means, k = np.eye(most + 1, 1).repeat(len(sample), axis=1), np.arange(1, most + 1)[:, None]
            position = positions(cases)
            order = np.argsort(position, kind="stable")
            for n, nth in enumerate(np.split(order, np.cumsum(np.bincount(position))[:-1]), start=1):
                case = cases[nth]
                means[1:, case] = ((n - k) * means[1:, case] + k * chance[nth] * means[:-1, case]) / n
            return np.round(means if every else 1 - means, 12)

        def by_case(k: int, side: Side | None) -> Array:
            counts = np.ones(len(sample)) if side else 1.0 * (usable >= k)
            return np.array([table(side)[k] * counts, counts])

        def of_k(k: int) -> Estimate:
            columns = cache(lambda side: Columns(sample, by_case(k, side), HIT_OR_MISS))
            exact = partial(exact_share_limits, sample, partial(by_case, k), self.precision.level)
            return estimate(
                lambda weights: ratio(*weights.mean(columns(weights.side))),
                [sample],
                self.precision,
                "share",
                exact,
            )

        return {k: of_k(k) for k in range(1, most + 1)}

    def to_dict(self) -> dict[str, int]:
        """The number of cases of each kind."""
        return {kind.replace(" ", "_"): int((self._tally[2] == n).sum()) for n, kind in enumerate(KINDS)}

    def _kinds(self) -> str:
        *counts, too_few = self.to_dict().values()
        if not any(counts):
            return "No case has two graded repeats, so hard cases cannot be told from bad luck."
        kinds = ", ".join(
            f"{count:,} {kind}" for kind, count in reversed(list(zip(KINDS, counts, strict=False)))
        )
        rest = f"; {too_few:,} with too few repeats to say" if too_few else ""
        return f"Cases over their repeats: {kinds}{rest}."

    def sentences(self) -> list[str]:
        k, single = len(self.pass_hat_k), self.pass_hat_k[1].value
        if k == 1:
            return [self._kinds()]
        predicted = "" if single is None else f", where independence predicts {percent(single**k, 1)}"
        every, once = full(self.pass_hat_k[k]), full(self.pass_at_k[k])
        return [f"Correct in all of {k} repeats: {every}{predicted}; in at least one: {once}.", self._kinds()]

    def describe(self) -> Sheet:
        single, most = self.pass_hat_k[1].value, len(self.pass_hat_k)
        rows: dict[str, list[Cell]] = {
            plural(k, "episode"): [every, "" if single is None else percent(single**k, 1), self.pass_at_k[k]]
            for k, every in self.pass_hat_k.items()
            if k <= 5 or k == most or k % 10 == 0
        }
        named = {"Always wrong": self.always_wrong, "Flaky": self.flaky}
        return Sheet(
            f"{self.name}: {self._kinds()}",
            source_of(*self.steps),
            ["Of one case", "All correct", "If they were independent", "At least one correct"],
            rows,
            [f"{kind}: {listed(cases)}." for kind, cases in named.items() if cases],
        )
