"""How often the threshold for a cap on silent errors breaks it, in simulation with a known truth.

An answer is wrong with chance (1 - u)^2 at a uniform score u, so a cut t lets (1 - t)^3 / 3 through.
Usage: python benchmarks/thresholds.py [RUNS]
"""

import sys
from collections.abc import Callable

import numpy as np
import pandas as pd

import harnesslab as hl
from simulation import Array

CAP = 0.05
Rng = np.random.Generator
Truth = Callable[[float], float]


def risk(threshold: float) -> float:
    return float(1 - np.clip(threshold, 0, 1)) ** 3 / 3


def _table(score: Array, luck: Array, **columns: object) -> pd.DataFrame:
    graded = {"case": np.arange(len(score)), "correct": luck >= (1 - score) ** 2, "check_score": score}
    return pd.DataFrame(graded | columns)


def independent(rng: Rng, cases: int = 300) -> pd.DataFrame:
    return _table(rng.random(cases), rng.random(cases))


def tied(rng: Rng) -> pd.DataFrame:
    table = independent(rng)
    return table.assign(check_score=np.floor(10 * table["check_score"]))


def _alike(rng: Rng, groups: int, size: int) -> pd.DataFrame:
    """Each member copies its group's score and grade with a chance of 70%."""
    shared, own = rng.random((2, groups)).repeat(size, axis=1), rng.random((2, groups * size))
    score, luck = np.where(rng.random(groups * size) < 0.7, shared, own)
    return _table(score, luck)


def repeated(rng: Rng) -> pd.DataFrame:
    return _alike(rng, 150, 5).assign(case=np.arange(750) // 5, repeat=np.arange(750) % 5)


def clustered(rng: Rng) -> pd.DataFrame:
    return _alike(rng, 100, 8).assign(cluster=np.arange(800) // 8)


def weighted(rng: Rng) -> pd.DataFrame:
    """Scores in the lower half are drawn a third as often."""
    is_low = rng.random(600) < 0.25
    return _table((rng.random(600) + ~is_low) / 2, rng.random(600), weight=np.where(is_low, 3, 1))


def with_gaps(rng: Rng) -> pd.DataFrame:
    """Of the wrong answers, a fifth lose their grade and one in twenty its score."""
    table, lost = independent(rng), rng.random(300)
    is_wrong = ~table["correct"]
    return table.assign(
        correct=table["correct"].astype("boolean").mask(is_wrong & (lost < 0.2)),
        check_score=table["check_score"].mask(is_wrong & (lost > 0.95)),
    )


def stopped(rng: Rng) -> pd.DataFrame:
    """Of up to 1,000 cases, it stops where a cut that just breaks the cap looks best."""
    table, seen = independent(rng, 1000), np.arange(1, 1001)
    silent = np.cumsum(~table["correct"] & (table["check_score"] >= 1 - (3 * CAP) ** (1 / 3)))
    surplus = (np.asarray(silent) - CAP * seen) / np.sqrt(seen)
    return table[: 100 + int(surplus[99:].argmin())].assign(sequential=True)


def _with_retry(threshold: float) -> float:
    return risk(threshold) * (1 + float(np.clip(threshold, 0, 1)))


SETTINGS: dict[str, tuple[Callable[[Rng], pd.DataFrame], Truth]] = {
    "300 independent cases": (independent, risk),
    "ten distinct scores": (tied, lambda threshold: risk(np.ceil(threshold) / 10)),
    "150 cases of 5 repeats": (repeated, risk),
    "100 clusters of 8": (clustered, risk),
    "600 weighted cases": (weighted, risk),
    "missing grades and scores": (with_gaps, risk),
    "stopped at the best moment": (stopped, risk),
    "clusters, not declared": (lambda rng: clustered(rng).drop(columns="cluster"), risk),
    "early stop, not declared": (lambda rng: stopped(rng).drop(columns="sequential"), risk),
    "a retry is added": (independent, _with_retry),
    "half as many mistakes again in production": (independent, lambda threshold: 1.5 * risk(threshold)),
}


def true_risks(setting: str, runs: int) -> Array:
    (draw, truth), rng = SETTINGS[setting], np.random.default_rng(0)
    choices = (hl.checks.threshold(hl.Attempts.of(draw(rng)), max_silent=CAP) for _ in range(runs))
    return np.array([truth(choice.threshold) for choice in choices])


def priced(runs: int) -> str:
    """At $10 a silent error and $1 an escalation."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(runs):
        choice = hl.checks.threshold(hl.Attempts.of(independent(rng)), silent_cost=10, escalation_cost=1)
        truth = 10 * risk(choice.threshold) + float(np.clip(choice.threshold, 0, 1))
        assert choice.cost
        rows.append([choice.cost.value, truth, not choice.cost.excludes(truth)])
    shown, true, covered = np.array(rows, dtype=float).mean(axis=0)
    best = 1 - 0.1**0.5
    return f"shown ${shown:.3f}, true ${true:.3f}, least ${10 * risk(best) + best:.3f}, covered {covered:.1%}"


def main(runs: int) -> None:
    for setting in SETTINGS:
        risks = true_risks(setting, runs)
        print(f"{setting}: breaks the cap {np.mean(risks > CAP):.1%}, silent {risks.mean():.1%}", flush=True)
    print(f"The cheapest threshold: {priced(runs)}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400)
