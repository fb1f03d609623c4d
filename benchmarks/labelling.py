"""The coverage of intervals from a labelled sample, and the labels that a check or a judge saves.

Usage: python benchmarks/labelling.py. It exits 1 if a target is missed. Everything is simulated.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

import harnesslab as hl
from harnesslab.analysis.task import Task
from harnesslab.labels.weighting import strata_of
from trials import DRAWS, Job, misses, study

MOST_MISSES = 0.07
QUANTITIES = ("correct", "silent_wrong", "escalated", "accuracy", "recall", "false_alarm")


@dataclass(frozen=True)
class Log:
    """One step's outputs. `judge` is its share of wrong outputs passed, and of right ones failed."""

    accuracy: float
    labels: int
    rejected: float | None = None
    judge: tuple[float, float] | None = None
    cases: int = 2000
    recall: float = 0.7
    false_alarm: float = 0.02

    @property
    def truth(self) -> dict[str, float]:
        correct, silent = self.accuracy * (1 - self.false_alarm), (1 - self.accuracy) * (1 - self.recall)
        values = correct, silent, 1 - correct - silent, self.accuracy, self.recall, self.false_alarm
        return dict(zip(QUANTITIES, values, strict=True))

    def outputs(self, rng: np.random.Generator) -> pd.DataFrame:
        right = rng.random(self.cases) < self.accuracy
        passed = rng.random(self.cases) > np.where(right, self.false_alarm, self.recall)
        lax, strict = self.judge or (1, 0)
        judged = rng.random(self.cases) < np.where(right, 1 - strict, lax)
        return pd.DataFrame(
            {"case": range(self.cases), "correct": right, "check_passed": passed, "judged": judged}
        )

    def weighted(self, rows: pd.DataFrame, *, is_plain: bool = False) -> pd.DataFrame:
        """What `labels.apply` makes of a sample, without the workbook. A plain one uses only its labels."""
        pool = rows["check_passed"].map({True: "all", False: "rejected" if self.rejected else "all"})
        share = pool.map({"all": 1 - (self.rejected or 0), "rejected": self.rejected or 1})
        drawn = (pool.groupby(pool).cumcount() / share).sort_values(kind="stable").index[: self.labels]
        if is_plain:
            return rows.loc[drawn].drop(columns="judged")
        strata = strata_of(pool, [rows[name].astype(str) for name in ("judged", "check_passed")], drawn)
        weights = strata.map(strata.value_counts() / strata[drawn].value_counts()) * rows.index.isin(drawn)
        return rows.assign(stratum=strata, weight=weights)

    def task(self, rng: np.random.Generator, *, is_plain: bool = False) -> Task:
        rows = self.weighted(self.outputs(rng), is_plain=is_plain)
        return hl.compose(hl.Attempts.of(rows), draws=DRAWS, seed=int(rng.integers(2**31)))


def coverage(log: Log, rng: np.random.Generator) -> dict[str, bool]:
    step, kind = log.task(rng).steps[0], "corrected" if log.judge else "weighted"
    return {f"{kind}: {name}": misses(getattr(step, name), truth) for name, truth in log.truth.items()}


def jobs() -> Iterator[Job]:
    for accuracy, labels, rejected in product((0.7, 0.95), (30, 200), (None, 0.33)):
        yield Job(coverage, (Log(accuracy, labels, rejected),), MOST_MISSES)
    for accuracy, labels, judge in product((0.7, 0.95), (30, 200), ((0.05, 0.02), (0.3, 0.1), (0.6, 0.4))):
        yield Job(coverage, (Log(accuracy, labels, 0.33 if labels > 30 else None, judge),), MOST_MISSES)
    yield Job(coverage, (Log(0.8, 100, None, (0.1, 0.05), cases=150),), MOST_MISSES)


def widths(log: Log, *, is_plain: bool = False) -> "pd.Series[float]":
    rng = np.random.default_rng(0)
    steps = [log.task(rng, is_plain=is_plain).steps[0] for _ in range(60)]
    found = {
        name: [getattr(step, name) for step in steps]
        for name in ("accuracy", "correct", "silent_wrong", "recall")
    }
    return pd.Series(
        {name: np.mean([one.high - one.low if one else 1 for one in own]) for name, own in found.items()}
    )


def savings() -> pd.DataFrame:
    """The plain random labels that give the same mean width as 100 weighted or corrected ones."""
    sizes, found = np.array([25, 50, 100, 200, 400, 800, 1600]), {}
    designs = {
        "at random, weighted by the check": Log(0.9, 100),
        "a third from rejected tasks": Log(0.9, 100, 0.33),
        "a good judge": Log(0.9, 100, None, (0.1, 0.03)),
        "a poor judge": Log(0.9, 100, None, (0.5, 0.2)),
    }
    for accuracy in (0.7, 0.9):
        plain = pd.DataFrame(widths(Log(accuracy, int(size)), is_plain=True) for size in sizes)
        own = {label: widths(replace(log, accuracy=accuracy)) for label, log in designs.items()}
        for name in map(str, plain.columns):
            found[accuracy, name] = {
                label: round(np.exp(np.interp(-np.log(one[name]), -np.log(plain[name]), np.log(sizes))))
                for label, one in own.items()
            }
    return pd.DataFrame(found)


if __name__ == "__main__":
    print(f"{savings.__doc__}\n{savings().to_string()}", flush=True)
    sys.exit(study(list(jobs())))
