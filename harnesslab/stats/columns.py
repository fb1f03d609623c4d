"""The numbers that a statistic averages, case by case."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from harnesslab.stats.arrays import Array, Mask
from harnesslab.stats.sample import Precision, Sample, Twin


class Columns:
    """Numbers about each case of a sample, of which a statistic takes weighted means.

    Parameters
    ----------
    values
        By column and case.
    pseudo
        By column, the extreme cases that could exist and may not have been seen. The first has no failure.
    needs_rejection
        For each of those, whether it can only be in a stratum that had a rejection.
    family
        Columns of one family describe the same pseudo-observations, in the same order.
    spending
        For calls or cost, each case's. It is skewed, so those with the most may have an unseen twin.
    """

    def __init__(
        self,
        sample: Sample,
        values: Array,
        pseudo: ArrayLike,
        needs_rejection: Sequence[bool] | Mask = (),
        family: Hashable = None,
        spending: Array | None = None,
    ) -> None:
        self.sample, self.pseudo = sample, np.asarray(pseudo, dtype=float)
        self.needs_rejection, self.family = needs_rejection, family or self
        self._totals = sample.unit_totals(values)
        self._means: dict[Precision | None, Array] = {}
        self.twins = [] if spending is None else sample.most_expensive(spending)

    def of_twin(self, twin: Twin) -> Array:
        """The columns of a pseudo-observation that is like that unit. Clean, if the sample lacks the unit."""
        weight = self.sample.unit_weights[0, twin.unit]
        return self._totals[:, [twin.unit]] / weight if weight else self.pseudo[:, :1]

    def stratum_means(self, precision: Precision | None) -> Array:
        """By stratum, column and draw."""
        if precision not in self._means:
            totals = self.sample.stratum_totals(self._totals, precision)
            self._means[precision] = totals / self.sample.weighing(precision).total[:, None]
        return self._means[precision]

    def combined(self, stratum_means: Array | list[Array], precision: Precision | None) -> Array:
        """The means over all strata."""
        if len(stratum_means) == 1:
            return stratum_means[0]
        return np.asarray(np.sum(self.sample.weighing(precision).share[:, None] * stratum_means, axis=0))

    def observed_mean(self) -> Array:
        return self.combined(self.stratum_means(None), None)
