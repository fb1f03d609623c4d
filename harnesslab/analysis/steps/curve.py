"""A step's success against the number of attempts that it is allowed."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from harnesslab.analysis.origins import source_of
from harnesslab.errors import require_count
from harnesslab.stats.arrays import CORRECT, ESCALATED, Array
from harnesslab.stats.columns import Columns
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate, Side, Weights, estimate
from harnesslab.stats.flow import step_flow
from harnesslab.stats.outcomes import adverse
from harnesslab.stats.sample import Precision
from harnesslab.views import charts


@dataclass(frozen=True, eq=False)
class Curve:
    """Success is an output that is right and accepted."""

    step: Episodes
    precision: Precision

    @cached_property
    def _cut(self) -> list[Episodes]:
        """The episodes as they would have ended after 1 attempt, after 2, and so on."""
        return [self.step.cut_to(attempts) for attempts in range(1, self.step.number.max() + 1)]

    @cached_property
    def observed(self) -> dict[int, Estimate]:
        return {k: step_flow(cut, self.precision).correct for k, cut in enumerate(self._cut, start=1)}

    def _state(self, attempts: int, side: Side | None) -> Array:
        """For each case after that many attempts: the share that is correct, and that awaits a retry."""
        if not attempts:
            return np.repeat([[0.0], [1]], len(self.step.sample), axis=1)
        cut = self._cut[attempts - 1]
        values, is_fatal = cut.outcomes.imputed(adverse(CORRECT, side)), cut.attempts.fatal[cut.is_last]
        return cut.outcomes.by_case(np.array([values[CORRECT], np.where(is_fatal, 0, values[ESCALATED])]))

    def independent(self, attempts: int) -> float | None:
        """The success that there would be if every retry fared like a first attempt."""
        require_count("attempts", attempts, 1)
        correct, waiting = self.step.sample.mean(self._state(1, None))
        success = float(correct * sum(waiting**n for n in range(attempts)))
        return None if np.isnan(success) else success

    def bracket(self, attempts: int) -> tuple[Estimate, Estimate]:
        """For more attempts than were run: with no further gain, and if the last recovery rate goes on."""
        made, sample = len(self._cut), self.step.sample
        require_count("attempts", attempts, made)
        pseudo = [[1, 0, 0, 1], [0, 0, 0, 1]]  # Right at the last attempt; wrong and accepted there.
        if self.step.has_check:
            pseudo.append([0, 1, 0, 1])  # Still rejected.
        if made > 1:
            pseudo.append([1, 0, 1, 0])  # Right before the last.

        @cache
        def columns(side: Side | None) -> Columns:
            states = np.vstack([self._state(made, side), self._state(made - 1, side)])
            return Columns(sample, states, np.transpose(pseudo))

        def continued(weights: Weights) -> Array:
            correct, waiting, earlier, tried = weights.mean(columns(weights.side))
            again = np.minimum(waiting / np.maximum(tried, 1e-12), 1)
            gain = (correct - earlier) * sum(again**n for n in range(1, attempts - made + 1))
            return np.asarray(np.clip(correct + gain, correct, correct + waiting))

        return self.observed[made], estimate(continued, [sample], self.precision)

    def plot(self, more: int) -> "charts.Chart":
        require_count("more", more, 0)
        made = len(self._cut)
        return charts.retry_curve(
            self.step.name,
            list(self.observed.values()),
            [self.independent(attempts) for attempts in range(1, made + more + 1)],
            [self.bracket(attempts) for attempts in range(made, made + more + 1)],
            source_of(self.step),
        )
