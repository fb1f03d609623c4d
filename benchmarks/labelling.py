"""The coverage of intervals from a labelled sample, and the labels that a check or a judge saves.

It exits 1 if a target is missed. Everything is simulated.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

import harnesslab as hl
from simulation import Columns, as_attempts, case_ids
from trials import Job, command_line, misses, precision, study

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

    def outputs(self, rng: np.random.Generator) -> Columns:
        right = rng.random(self.cases) < self.accuracy
        passed = rng.random(self.cases) > np.where(right, self.false_alarm, self.recall)
        lax, strict = self.judge or (1, 0)
        judged = rng.random(self.cases) < np.where(right, 1 - strict, lax)
        return {"case": case_ids(0, self.cases), "correct": right, "check_passed": passed, "judged": judged}

    def weighted(self, log: Columns, *, is_plain: bool = False) -> Columns:
        """What `labels.apply` makes of a sample, without the workbook. A plain one uses only its labels."""
        is_oversampled = ~log["check_passed"] & bool(self.rejected)
        rank = np.where(is_oversampled, is_oversampled.cumsum(), (~is_oversampled).cumsum()) - 1
        share = np.where(is_oversampled, self.rejected or 1, 1 - (self.rejected or 0))
        labelled = np.argsort(rank / share, kind="stable")[: self.labels]
        if is_plain:
            return {name: log[name][labelled] for name in ("case", "correct", "check_passed")}
        # Each verdict splits a stratum, unless that leaves a part with no label. Bits number the strata.
        stratum = is_oversampled.astype(int)
        for bit, verdict in ((2, log["judged"]), (4, log["check_passed"])):
            finer = stratum + bit * verdict
            has_bare_part = np.isin(stratum, stratum[~np.isin(finer, finer[labelled])])
            stratum = np.where(has_bare_part, stratum, finer)
        weight = np.zeros(self.cases)
        weight[labelled] = (
            np.bincount(stratum)[stratum[labelled]] / np.bincount(stratum[labelled])[stratum[labelled]]
        )
        return log | {"stratum": np.array(list("01234567"), dtype=object)[stratum], "weight": weight}

    def task(self, rng: np.random.Generator, *, is_plain: bool = False) -> hl.Task:
        return hl.compose(as_attempts(self.weighted(self.outputs(rng), is_plain=is_plain)), **precision(rng))


def coverage(log: Log, rng: np.random.Generator) -> dict[str, bool]:
    step = log.task(rng)["task"]
    return {name: misses(getattr(step, name), truth) for name, truth in log.truth.items()}


def families() -> dict[str, list[Job]]:
    sizes = list(product((0.7, 0.95), (30, 200)))
    judges = ((0.05, 0.02), (0.3, 0.1), (0.6, 0.4))
    weighted = [Log(accuracy, labels, rejected) for accuracy, labels in sizes for rejected in (None, 0.33)]
    judged = [
        Log(accuracy, labels, 0.33 if labels > 30 else None, judge)
        for accuracy, labels in sizes
        for judge in judges
    ]
    judged.append(Log(0.8, 100, None, (0.1, 0.05), cases=150))
    return {
        family: [Job(coverage, (log,), MOST_MISSES) for log in logs]
        for family, logs in (("weighted", weighted), ("judged", judged))
    }


def widths(log: Log, *, is_plain: bool = False) -> pd.Series[float]:
    rng = np.random.default_rng(0)
    steps = [log.task(rng, is_plain=is_plain)["task"] for _ in range(60)]

    def mean_width(name: str) -> float:
        estimates = [getattr(step, name) for step in steps]
        return float(np.mean([estimate.high - estimate.low if estimate else 1 for estimate in estimates]))

    return pd.Series({name: mean_width(name) for name in ("accuracy", "correct", "silent_wrong", "recall")})


def savings() -> pd.DataFrame:
    """The plain random labels that give the same mean width as 100 weighted or corrected ones."""
    sizes, worth = np.array([25, 50, 100, 200, 400, 800, 1600]), {}
    designs = {
        "at random, weighted by the check": Log(0.9, 100),
        "a third from rejected tasks": Log(0.9, 100, 0.33),
        "a good judge": Log(0.9, 100, None, (0.1, 0.03)),
        "a poor judge": Log(0.9, 100, None, (0.5, 0.2)),
    }
    for accuracy in (0.7, 0.9):
        plain = pd.DataFrame(widths(Log(accuracy, int(size)), is_plain=True) for size in sizes)
        by_design = {label: widths(replace(log, accuracy=accuracy)) for label, log in designs.items()}
        for name in map(str, plain.columns):
            worth[accuracy, name] = {
                label: round(np.exp(np.interp(-np.log(width[name]), -np.log(plain[name]), np.log(sizes))))
                for label, width in by_design.items()
            }
    return pd.DataFrame(worth)


if __name__ == "__main__":
    options = command_line(__doc__, [*families(), "savings"])
    if "savings" in options.families:
        print(f"{savings.__doc__}\n{savings().to_string()}", flush=True)
    sys.exit(not study(families(), options))
