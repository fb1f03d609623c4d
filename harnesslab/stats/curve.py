"""A step's success against the number of attempts that it is allowed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harnesslab.errors import require_count
from harnesslab.stats.assumed import Assumed
from harnesslab.stats.chain import LEANS, Chain, on_common_cases
from harnesslab.stats.episodes import Episodes, episodes_of
from harnesslab.stats.estimate import Estimate, Precision
from harnesslab.stats.interval import Array, Block, Side, limits, method
from harnesslab.stats.outcomes import CORRECT, ESCALATED
from harnesslab.stats.rates import Share, rate


@dataclass(frozen=True, eq=False)
class Curve:
    """Success is an output that is right and accepted."""

    data: Episodes
    precision: Precision

    @cached_property
    def _cut(self) -> list[Episodes]:
        """The episodes as they would have ended after 1 attempt, after 2, and so on."""
        rows = self.data.attempts
        rows = rows.assign(attempt=rows.groupby(["case_number", "repeat"]).cumcount() + 1, on_fail="escalate")
        rows["max_attempts"] -= self.data.attempts["attempt"] - rows["attempt"]
        return [
            episodes_of(
                self.data.name,
                rows[rows["attempt"] <= k].assign(max_attempts=rows["max_attempts"].clip(upper=k)),
            )
            for k in range(1, int(rows["attempt"].max()) + 1)
        ]

    @cached_property
    def observed(self) -> dict[int, Estimate]:
        chains = (Chain([on_common_cases({0: cut}, cut.cases)], self.precision) for cut in self._cut)
        return {k: chain.correct for k, chain in enumerate(chains, start=1)}

    def on_paper(self, attempts: int | None = None) -> Assumed | None:
        """The step with its measured rates, and with every retry as good as a first attempt.

        It has the attempts of the measured policy, unless given. None if a rate is not known.
        """
        data, first = self.data, self.data.first
        shares = [Share(first.right, np.ones(len(data.case)))]
        shares += [Share(1 - first.passed, given) for given in (1 - first.right, first.right)]
        # A rate of nothing, such as recall with no mistakes, has no effect.
        accuracy, recall, false_alarm = (
            found.value if (found := rate(data, share, self.precision)) else 0.0 for share in shares
        )
        if accuracy is None or recall is None or false_alarm is None or first.is_graded_by_verdict:
            return None
        retries = (attempts or data.max_attempts) - 1
        return Assumed(accuracy, recall=recall, false_alarm=false_alarm, retries=retries, name=data.name)

    def bracket(self, attempts: int) -> tuple[Estimate, Estimate]:
        """For more attempts than were run: with no further gain, and if the last recovery rate goes on."""
        made, last = len(self._cut), self._cut[-1]
        require_count("attempts", attempts, made)

        def blocks(side: Side | None) -> list[Block]:
            """The shares correct and still rejected after the last attempt, and before it."""
            lean = side and LEANS[CORRECT][side]
            now = last.leaning(lean)[:, [CORRECT, ESCALATED]]
            before = self._cut[-2].leaning(lean)[:, [CORRECT, ESCALATED]] if made > 1 else 0 * now + [0, 1]
            # Right at last; wrong and accepted at last; still rejected; and right before the last.
            phantoms = [
                [1, 0, 0, 1],
                [0, 0, 0, 1],
                *[[0, 1, 0, 1]] * last.has_check,
                *[[1, 0, 1, 0]] * (made > 1),
            ]
            return [last.block(np.hstack([now, before]), phantoms)]

        def continued(means: Sequence[Array]) -> Array:
            correct, waiting, earlier, tried = np.moveaxis(means[0], -1, 0)
            again = np.minimum(waiting / np.maximum(tried, 1e-12), 1)
            gain = (correct - earlier) * sum(again**n for n in range(1, attempts - made + 1))
            return np.asarray(np.clip(correct + gain, correct, correct + waiting))

        value = float(continued([blocks(None)[0].mean]))
        return self.observed[made], Estimate(
            None if np.isnan(value) else value,
            lambda: limits(continued, blocks, self.precision),
            method(last.is_sequential),
            self.precision.level,
        )
