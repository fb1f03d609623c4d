"""A step's success against the number of attempts that it is allowed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harnesslab.errors import require_count
from harnesslab.stats.episodes import Episodes, episodes_of
from harnesslab.stats.estimate import Estimate, Precision
from harnesslab.stats.flow import LEANS, Chain, on_common_cases
from harnesslab.stats.interval import Array, Block, Side, limits, method
from harnesslab.stats.outcomes import CORRECT, ESCALATED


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

    def _state(self, attempts: int, side: Side | None) -> Array:
        """For each episode after that many attempts: whether it is correct, and whether it awaits a retry."""
        if not attempts:
            return np.tile([0.0, 1], (len(self.data.case), 1))
        cut = self._cut[attempts - 1]
        vectors = cut.leaning(side and LEANS[CORRECT][side])
        is_fatal = cut.attempts.groupby(["case_number", "repeat"])["fatal"].last().to_numpy(bool)
        return np.column_stack([vectors[:, CORRECT], np.where(is_fatal, 0, vectors[:, ESCALATED])])

    def independent(self, attempts: int) -> float | None:
        """The success that there would be if every retry fared like a first attempt."""
        require_count("attempts", attempts, 1)
        correct, waiting = self.data.block(self._state(1, None), []).mean
        found = float(correct * sum(waiting**n for n in range(attempts)))
        return None if np.isnan(found) else found

    def bracket(self, attempts: int) -> tuple[Estimate, Estimate]:
        """For more attempts than were run: with no further gain, and if the last recovery rate goes on."""
        made, last = len(self._cut), self._cut[-1]
        require_count("attempts", attempts, made)

        def blocks(side: Side | None) -> list[Block]:
            """The shares correct and still rejected after the last attempt, and before it."""
            now, before = self._state(made, side), self._state(made - 1, side)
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
