"""`checks.threshold` against MAPIE's Learn then Test, on real confidences, at the same guarantee.

The file has the columns correct and confidence, and is the population. Samples are drawn with replacement,
and each threshold is judged on the whole file. MAPIE is no dependency: install it in a folder of its own.
Usage: PYTHONPATH=FOLDER python benchmarks/thresholds_mapie.py FILE [SAMPLES]
"""

import math
import sys
import warnings

import numpy as np
import pandas as pd
from mapie.risk_control import BinaryClassificationController, BinaryRisk
from scipy.stats import binom

import harnesslab as hl
from simulation import Array

SILENT = BinaryRisk(
    risk_occurrence=lambda right, accepted: (right == 0) & (accepted == 1),
    risk_condition=lambda right, accepted: np.ones(len(right), bool),
    higher_is_better=False,
)
REJECTED = BinaryRisk(
    risk_occurrence=lambda right, accepted: accepted == 0,
    risk_condition=lambda right, accepted: np.ones(len(right), bool),
    higher_is_better=False,
)
# Most confidences are above the default grid's 0.99. This one is even in log(1 - t), from strict to lax.
TUNED = {"fwer_method": "fixed_sequence", "list_predict_params": 1 - np.logspace(-8, 0, 400)}


def by_mapie(sample: pd.DataFrame, cap: float, **options: object) -> float:
    controller = BinaryClassificationController(
        lambda scores: np.column_stack([1 - scores, scores]),
        SILENT,
        cap,
        confidence_level=0.95,
        best_predict_param_choice=REJECTED,
        **options,
    )
    with warnings.catch_warnings(action="ignore"):  # It warns where it finds no threshold.
        controller.calibrate(sample["check_score"].to_numpy(), sample["correct"].to_numpy())
    return float(min(controller.valid_predict_params, default=math.inf))


def exact_chance(wrong_scores: Array, population: int, cap: float, cases: int) -> float:
    """That of breaking the cap: the strictest cut that does so shows few enough silent errors."""
    risks = np.cumsum(np.unique(-wrong_scores, return_counts=True)[1]) / population
    allowed = np.sum(binom.cdf(np.arange(cases), cases, cap) <= 0.05) - 1
    return float(binom.cdf(allowed, cases, risks[risks > cap][0]))


def main(path: str, samples: int) -> None:
    population = pd.read_csv(path).rename(columns={"confidence": "check_score"})
    scores, is_wrong = population["check_score"].to_numpy(), population["correct"].to_numpy() == 0
    for cap, cases in ((0.05, 300), (0.05, 1000), (0.02, 1000)):
        rng, rows = np.random.default_rng(0), []
        for _ in range(samples):
            sample = population.sample(cases, replace=True, random_state=rng).assign(case=range(cases))
            ours = hl.checks.threshold(hl.Attempts.of(sample), max_silent=cap).threshold
            rows.append([ours, by_mapie(sample, cap), by_mapie(sample, cap, **TUNED)])
        accepted = scores >= np.array(rows)[..., None]
        shares = accepted.mean(axis=-1)
        results = {
            "breaks the cap, %": ((accepted & is_wrong).mean(axis=-1) > cap).mean(axis=0),
            "accepts, %": shares.mean(axis=0),
            "accepts more than harnesslab, % of samples": (shares > shares[:, :1]).mean(axis=0),
        }
        table = 100 * pd.DataFrame(results, ["harnesslab", "MAPIE, defaults", "MAPIE, tuned"])
        chance = exact_chance(scores[is_wrong], len(scores), cap, cases)
        print(f"A cap of {cap:.0%}, {cases:,} cases. The rule's exact chance of breaking it is {chance:.2%}.")
        print(table.round(2).to_string(), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 1000)
