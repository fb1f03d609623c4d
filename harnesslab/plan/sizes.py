"""How many cases a question needs, at one episode a case and with the intervals that results will get.

Where cases come in clusters of similar size, that many clusters are enough, however alike their cases are.
"""

import numpy as np

from harnesslab.errors import InputError, require_share
from harnesslab.stats.arrays import Array
from harnesslab.stats.exact import clopper_pearson
from harnesslab.stats.power import SIMULATIONS, fewest, paired_cases
from harnesslab.stats.sample import MOST_DRAWS, Precision


def _require(power: float, level: float, **shares: float) -> None:
    Precision(level, draws=MOST_DRAWS)
    for name, share in (shares | {"power": power}).items():
        require_share(name, share)
    if not 0 < power < 1:
        raise InputError(f"power must be above 0 and below 1, such as 0.8, not {power!r}.")


def cases_for_target(target: float, expected: float, *, power: float = 0.8, level: float = 0.95) -> int:
    """The cases that show, with chance `power`, on which side of `target` a true rate of `expected` lies.

    The chance is exact. It zigzags as cases are added, and from this number on it stays above `power`.

    Examples
    --------
    >>> cases_for_target(0.99, 1.0), cases_for_target(0.95, 0.98)
    (368, 338)
    """
    from scipy.stats import binom

    _require(power, level, target=target, expected=expected)
    if target in (0, 1, expected):
        raise InputError(f"No number of cases can show that a rate of {expected} differs from {target}.")
    # The shares of the outcome that has to be rarer than the target allows.
    allowed, rate = (1 - target, 1 - expected) if expected > target else (target, expected)

    def chance(cases: Array) -> Array:
        return np.asarray(binom.cdf(binom.ppf((1 - level) / 2, cases, allowed) - 1, cases, rate))

    first = fewest(lambda cases: bool(chance(np.array(cases)) >= power))
    later = np.arange(first, 3 * first, 1 + first // 20_000, dtype=float)
    short = np.flatnonzero(chance(later) < power)
    return int(later[short[-1] + 1]) if len(short) else first


def cases_for_recall(
    width: float, accuracy: float, *, recall: float = 0.5, power: float = 0.8, level: float = 0.95
) -> int:
    """The cases that give recall an interval no wider than `width`, from limit to limit, with chance `power`.

    Only wrong attempts say anything about recall, so an accurate step needs many cases. The default
    `recall` needs the most. The chance is simulated with a fixed seed.
    """
    _require(power, level, width=width, accuracy=accuracy, recall=recall)
    if accuracy == 1:
        raise InputError("A step with an accuracy of 1 makes no mistake to measure recall on.")

    def is_enough(cases: int) -> bool:
        rng = np.random.default_rng(0)
        wrong = rng.binomial(cases, 1 - accuracy, SIMULATIONS)
        caught = rng.binomial(wrong, recall)
        low, gap_above = (clopper_pearson(count, wrong - count, level) for count in (caught, wrong - caught))
        return bool(np.mean(1 - gap_above - low <= width) >= power)

    return fewest(is_enough)


def cases_for_gain(
    before: float, after: float, *, broken: float | None = None, power: float = 0.8, level: float = 0.95
) -> int:
    """The cases on which `compare` finds a change from `before` to `after`, with chance `power`.

    Both variants run on the same cases. `broken` is the share of all cases that only the worse one
    gets right. The default takes their failures to be unrelated; if they tend to fail on the same
    cases, fewer are needed. The chance is simulated with a fixed seed.
    """
    _require(power, level, before=before, after=after, broken=broken or 0)
    worse, better = sorted([before, after])
    if worse == better:
        raise InputError("before and after are the same, so there is no change to find.")
    lost = worse * (1 - better) if broken is None else broken
    if lost > (most := min(worse, 1 - better)) + 1e-12:
        raise InputError(f"With these rates, broken can be at most {most:g}.")
    gained = lost + better - worse
    return paired_cases(
        np.array([1.0, -1, 0]), np.array([gained, lost, max(0.0, 1 - gained - lost)]), power, level
    )
