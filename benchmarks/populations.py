"""The coverage of calls and cost, of outcomes under errors, and of what-ifs on uneven cases, by simulation.

It exits 1 if a target is missed.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

import harnesslab as hl
from fixes import CHANGES, Change
from simulation import OUTCOMES, POLICIES, Array, Columns, Policy, Sample, as_attempts, case_ids
from trials import Job, command_line, misses, precision, study

MOST_MISSES = 0.07
PRICE, EASY, HARD = 0.01, 0.92, 0.4
"""The mean cost of a call; and the accuracy of every attempt of every step, on the two kinds of case."""


def _mean_calls(policy: Policy, accuracy: float, first: float) -> float:
    """An attempt is made where a policy that ends just before it would escalate."""
    shorter = (replace(policy, retries=retries) for retries in range(policy.retries))
    return 1 + sum(1 - float(each.outcomes(accuracy, first)[1]) for each in shorter)


@dataclass(frozen=True)
class Population:
    """Steps on shared cases. A hard case is hard for all of them, so they fail together.

    Attributes
    ----------
    hard, hard_in_sample
        The share of hard cases; and another one for the golden set, which weights then make up for.
    cluster
        How many cases in a row are of one kind, and marked as a cluster.
    sigma
        Of the lognormal cost of a case's calls.
    """

    steps: int
    cases: int
    policy: str = "retry"
    hard: float = 0
    hard_in_sample: float | None = None
    cluster: int = 1
    sigma: float = 0

    def truth(self, change: Change) -> dict[str, float]:
        """With the first step changed. A prompt fix mends first attempts, and leaves retries as they are."""
        old, total = POLICIES[self.policy], np.zeros(3)
        recall = old.recall + change.get("misses_caught", 0) * (1 - old.recall)
        new = replace(old, recall=recall, retries=change.get("retries", old.retries))
        for share, accuracy in ((1 - self.hard, EASY), (self.hard, HARD)):
            mended = accuracy + change.get("errors_removed", 0) * (1 - accuracy)
            chances, calls = np.ones(2), 0.0
            for policy, first in [(new, mended), *[(old, accuracy)] * (self.steps - 1)]:
                calls += chances[1] * _mean_calls(policy, accuracy, first)
                chances *= policy.outcomes(accuracy, first)
            total += share * np.array([*chances, calls])
        correct, kept, calls = total
        outcomes = dict(zip(OUTCOMES, (correct, kept - correct, 1 - kept), strict=True))
        return outcomes | {"calls": calls, "cost": PRICE * calls}

    def prices(self, rng: np.random.Generator) -> Array:
        return PRICE * rng.lognormal(-(self.sigma**2) / 2, self.sigma, self.cases)

    def sample(self, prices: Array, rng: np.random.Generator) -> list[Columns]:
        policy, drawn = POLICIES[self.policy], self.hard_in_sample or self.hard
        cluster = np.arange(self.cases) // self.cluster
        is_hard = (rng.random(self.cases) < drawn)[cluster]
        by_case: Columns = {"cost": prices}
        if self.hard_in_sample:
            by_case["weight"] = np.where(is_hard, self.hard / drawn, (1 - self.hard) / (1 - drawn))
        if self.cluster > 1:
            by_case["cluster"] = case_ids(0, self.cases)[cluster]
        steps = []
        for j in range(self.steps):
            right = rng.random((self.cases, policy.attempts)) < np.where(is_hard, HARD, EASY)[:, None]
            passed = rng.random(right.shape) >= np.where(right, policy.false_alarm, policy.recall)
            columns = Sample(f"s{j}", policy, 0, 1, right, passed).columns()
            case = columns["case"].astype(int)
            steps.append(columns | {name: values[case] for name, values in by_case.items()})
        return steps

    def task(self, rng: np.random.Generator) -> hl.Task:
        return hl.compose(as_attempts(*self.sample(self.prices(rng), rng)), **precision(rng))


def spending(population: Population, rng: np.random.Generator) -> dict[str, bool]:
    task, truth = population.task(rng), population.truth({})
    return {name: misses(getattr(task, name), truth[name]) for name in ("calls", "cost")}


def spending_difference(population: Population, price: float, rng: np.random.Generator) -> dict[str, bool]:
    """The second variant has no check, and pays `price` times as much for a call on the same case."""
    prices, options, other = population.prices(rng), precision(rng), replace(population, policy="no check")
    before = hl.compose(as_attempts(*population.sample(prices, rng)), **options)
    after = hl.compose(as_attempts(*other.sample(price * prices, rng)), **options)
    change, old, new = hl.compare(before, after), population.truth({}), other.truth({})
    return {
        "difference in calls": misses(change.calls, new["calls"] - old["calls"]),
        "difference in cost": misses(change.cost, price * new["cost"] - old["cost"]),
    }


def _with_timeouts(columns: Columns, if_right: float, if_wrong: float, rng: np.random.Generator) -> Columns:
    """An attempt that times out has no grade and no verdict, and ends its episode."""
    is_lost = rng.random(len(columns["case"])) < np.where(columns["correct"], if_right, if_wrong)
    follows_loss = np.zeros(len(is_lost), bool)
    for attempt in range(2, columns["attempt"].max() + 1):
        follows_loss |= (columns["attempt"] == attempt) & np.roll(is_lost | follows_loss, 1)
    blank = np.array(None)
    hidden = {name: np.where(is_lost, blank, columns[name]) for name in ("correct", "check_passed")}
    hidden["error"] = np.where(is_lost, "timeout", blank)
    return {name: values[~follows_loss] for name, values in (columns | hidden).items()}


def errors(
    population: Population, if_right: float, if_wrong: float, rng: np.random.Generator
) -> dict[str, bool]:
    """The truth is how tasks end when nothing times out."""
    steps = population.sample(population.prices(rng), rng)
    attempts = as_attempts(*(_with_timeouts(step, if_right, if_wrong, rng) for step in steps))
    task, truth = hl.compose(attempts, **precision(rng)), population.truth({})
    return {name: misses(getattr(task, name), truth[name]) for name in OUTCOMES}


def what_if(
    population: Population, change: str, quantities: Sequence[str], rng: np.random.Generator
) -> dict[str, bool]:
    before = population.task(rng)
    after = before.what_if("s0", **CHANGES[change])
    gain, old, new = hl.compare(before, after), population.truth({}), population.truth(CHANGES[change])
    missed = {name: misses(getattr(after, name), new[name]) for name in quantities}
    return missed | {
        f"gain in {name}": misses(getattr(gain, name), new[name] - old[name]) for name in quantities
    }


def families() -> dict[str, list[Job]]:
    skewed, retried = Population(1, 100, "no check", sigma=1.5), Population(2, 100, hard=0.2, sigma=1)
    several = Population(3, 50, "false alarms", hard=0.2, sigma=1)
    correlated = Population(2, 200, hard=0.2)
    uneven = {
        "weights": replace(correlated, hard=0.1, hard_in_sample=0.5),
        "clusters": replace(correlated, cluster=10),
        "correlated": correlated,
    }
    return {
        "spending": [Job(spending, (each,), MOST_MISSES) for each in (skewed, retried, several)],
        "spending_difference": [
            Job(spending_difference, arguments, MOST_MISSES)
            for arguments in ((retried, 1.0), (replace(skewed, policy="retry"), 0.5))
        ],
        "what_if_spending": [
            Job(what_if, (retried, change, ("calls", "cost")), MOST_MISSES)
            for change in ("prompt fix", "check fix", "no retry")
        ],
        "errors": [
            Job(errors, (correlated, *chances), MOST_MISSES) for chances in ((0.02, 0.02), (0.002, 0.3))
        ],
        **{
            f"what_if_{name}": [
                Job(what_if, (population, change, OUTCOMES[:2]), MOST_MISSES)
                for change in ("prompt fix", "check fix")
            ]
            for name, population in uneven.items()
        },
    }


if __name__ == "__main__":
    sys.exit(not study(families(), command_line(__doc__, families())))
