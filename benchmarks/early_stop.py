"""The calls that `stop_at` saves against a fixed sample of the same power, on a simulated step.

Both designs are sized for the same chance to show that a step of 95% is above a target of 90%.
Usage: python benchmarks/early_stop.py
"""

import numpy as np
import pandas as pd
from scipy.stats import binom

import harnesslab as hl
from simulation import Array, is_above

TARGET, PLANNED, POWER = 0.9, 0.95, 0.8


def stops(truth: float, most: int) -> tuple[Array, Array]:
    """The exact chances of stopping above and below the target after each case."""
    going, above, below = np.ones(1), [], []
    for cases in range(1, most + 1):
        going, hits = np.convolve(going, [1 - truth, truth]), np.arange(cases + 1)
        up, down = is_above(TARGET, hits, cases - hits), is_above(1 - TARGET, cases - hits, hits)
        above.append(going[up].sum())
        below.append(going[down].sum())
        going[up | down] = 0
    return np.array(above), np.array(below)


def main() -> None:
    fixed = hl.plan.cases_for_target(TARGET, PLANNED, power=POWER)
    hits = np.arange(fixed + 1)
    is_clear = np.minimum(binom.sf(hits - 1, fixed, TARGET), binom.cdf(hits, fixed, TARGET)) < 0.025
    power = binom.pmf(hits, fixed, PLANNED) @ is_clear
    most = int(np.searchsorted(stops(PLANNED, 5 * fixed)[0].cumsum(), power)) + 1
    rows = {}
    for truth in (0.5, 0.7, 0.8, 0.85, TARGET, 0.93, PLANNED, 0.97, 0.99, 1):
        stopped = np.add(*stops(truth, most))
        calls = stopped @ np.arange(1, most + 1) + (1 - stopped.sum()) * most
        rows[truth] = {
            "mean calls": round(calls),
            "saved, %": round(100 * (1 - calls / fixed)),
            "verdicts, %": round(100 * stopped.sum(), 1),
            "fixed sample's verdicts, %": round(100 * float(binom.pmf(hits, fixed, truth) @ is_clear), 1),
        }
    print(f"For a power of {power:.1%}: a fixed sample of {fixed}, or stop_at with up to {most} cases.")
    print(pd.DataFrame.from_dict(rows, orient="index").rename_axis("true rate").to_string())


if __name__ == "__main__":
    main()
