"""Coverage and false alarms where cases come in clusters, such as documents, by simulation.

It exits 1 if a target is missed.
"""

import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import harnesslab as hl
from simulation import Array, Columns, as_attempts, case_ids, is_above
from trials import Job, command_line, misses, precision, study

MOST_ALARMS, MOST_MISSES = 0.06, 0.07
UNEQUAL = (2, 2, 3, 5, 5, 10, 10, 20, 40, 150)
Sizes = NDArray[np.int64]


@dataclass(frozen=True)
class Clusters:
    """A step's golden set. Each cluster has an accuracy of its own, from a beta distribution.

    Attributes
    ----------
    sizes
        A cluster has any of these with the same chance.
    correlation
        Between the grades of two cases of one cluster.
    failing
        The share of clusters that always fail, on top of that.
    largest_errs
        How many times as often the clusters of the largest size err.
    """

    count: int
    sizes: tuple[int, ...] = (15,)
    accuracy: float = 0.9
    correlation: float = 0.2
    failing: float = 0
    largest_errs: float = 1

    def _mean_accuracy(self, sizes: Sizes) -> Array:
        return 1 - (1 - self.accuracy) * np.where(sizes == max(self.sizes), self.largest_errs, 1.0)

    @property
    def truth(self) -> float:
        """The share of all cases that are right."""
        by_size = self._mean_accuracy(np.array(self.sizes))
        return (1 - self.failing) * float(np.average(by_size, weights=self.sizes))

    def draw_sizes(self, rng: np.random.Generator) -> Sizes:
        return rng.choice(self.sizes, self.count)

    def grades(self, sizes: Sizes, rng: np.random.Generator) -> NDArray[np.bool_]:
        """Each call draws the clusters' accuracies anew."""
        mean, concentration = self._mean_accuracy(sizes), 1 / self.correlation - 1
        accuracy = rng.beta(mean * concentration, (1 - mean) * concentration)
        accuracy[rng.random(len(sizes)) < self.failing] = 0
        return np.asarray(rng.random(sizes.sum()) < accuracy.repeat(sizes))


def rows(sizes: Sizes, correct: NDArray[np.bool_], **constants: Any) -> Columns:
    cases = {"case": case_ids(0, len(correct)), "cluster": case_ids(0, len(sizes)).repeat(sizes)}
    filled = {name: np.full(len(correct), value, dtype=object) for name, value in constants.items()}
    return {**cases, "correct": correct, **filled}


def coverage(clusters: Clusters, rng: np.random.Generator) -> dict[str, bool]:
    sizes = clusters.draw_sizes(rng)
    task = hl.compose(as_attempts(rows(sizes, clusters.grades(sizes, rng))), **precision(rng))
    return {"correct": misses(task.correct, clusters.truth)}


def stopped(clusters: Clusters, margin: float, rng: np.random.Generator) -> dict[str, bool]:
    """The target is `margin` below the truth. A cluster adds its counts divided by the largest's size."""
    sizes, target = clusters.draw_sizes(rng), clusters.truth - margin
    correct, seen = clusters.grades(sizes, rng), sizes.cumsum()
    right, wrong = (grades.cumsum()[seen - 1] / sizes.max() for grades in (correct, ~correct))
    is_over, is_under = is_above(target, right, wrong), is_above(1 - target, wrong, right)
    last = min(np.flatnonzero(is_over | is_under), default=len(sizes) - 1)
    table = rows(sizes[: last + 1], correct[: seen[last]], sequential=True)
    task = hl.compose(as_attempts(table), **precision(rng))
    is_wrong = is_under[last] or (is_over[last] and margin == 0)
    return {"correct": misses(task.correct, clusters.truth), "the stop's verdict": bool(is_wrong)}


def _change_misses(
    sizes: Sizes, sides: list[NDArray[np.bool_]], truth: float, rng: np.random.Generator
) -> bool:
    options = precision(rng)
    before, after = (hl.compose(as_attempts(rows(sizes, correct)), **options) for correct in sides)
    return misses(hl.compare(before, after).correct, truth)


def paired(before: Clusters, after: Clusters, rng: np.random.Generator) -> dict[str, bool]:
    """The two variants have trouble with different clusters."""
    sizes = before.draw_sizes(rng)
    sides = [variant.grades(sizes, rng) for variant in (before, after)]
    return {"difference": _change_misses(sizes, sides, after.truth - before.truth, rng)}


def broken(clusters: Clusters, share: float, rng: np.random.Generator) -> dict[str, bool]:
    """A variant fails on that share of the clusters altogether, and changes nothing else."""
    sizes = clusters.draw_sizes(rng)
    before = clusters.grades(sizes, rng)
    after = before & (rng.random(len(sizes)) >= share).repeat(sizes)
    return {"difference": _change_misses(sizes, [before, after], -share * clusters.truth, rng)}


def equal_variants(clusters: Clusters, rng: np.random.Generator) -> dict[str, bool]:
    return {"variants differ": paired(clusters, clusters, rng)["difference"]}


def dependence(clusters: Clusters, rng: np.random.Generator) -> dict[str, bool]:
    """Each of two steps has its own hard clusters."""
    sizes = clusters.draw_sizes(rng)
    steps = [rows(sizes, clusters.grades(sizes, rng), step=step) for step in ("s0", "s1")]
    result = hl.compose(as_attempts(*steps), **precision(rng)).correlation
    assert result
    return {"steps fail together": bool(result.dependent)}


def weak_tags(clusters: Clusters, rng: np.random.Generator) -> dict[str, bool]:
    """Each cluster has one of three tags that mean nothing."""
    sizes = clusters.draw_sizes(rng)
    tags = np.resize(["a", "b", "c"], len(sizes)).repeat(sizes)
    table = rows(sizes, clusters.grades(sizes, rng)) | {"tags": tags}
    return {"a tag is weak": bool(hl.compose(as_attempts(table), **precision(rng)).by_tag.weak)}


def diagnosis(clusters: Clusters, rng: np.random.Generator) -> dict[str, bool]:
    """First attempts and both kinds of retry are equally good, but each has its own hard clusters."""
    sizes, parts = clusters.draw_sizes(rng), list[Columns]()
    for attempt, arm in ((1, None), (2, "feedback"), (2, "blind")):
        correct = clusters.grades(sizes, rng)
        table = rows(sizes, correct, attempt=attempt, arm=arm, probe=arm == "blind", max_attempts=2)
        is_made = ~parts[0]["correct"] if parts else np.ones(len(correct), bool)
        parts.append({name: values[is_made] for name, values in (table | {"check_passed": correct}).items()})
    result = hl.compose(as_attempts(*parts), **precision(rng))["task"].diagnosis
    assert result
    return {
        "feedback helps or hurts": result.fork is not None and result.fork.p < 0.05,
        "retries differ from first attempts": result.retry_verdict in ("worse", "better"),
        "inputs are hard": result.hard_inputs_p is not None and result.hard_inputs_p < 0.05,
        "any advice on retries": bool(result.findings),
    }


def families() -> dict[str, list[Job]]:
    documents, unequal = Clusters(20), Clusters(30, UNEQUAL, 0.7)
    golden_sets = [
        documents,
        unequal,
        Clusters(20, UNEQUAL, largest_errs=3),
        Clusters(5, accuracy=0.7),
        Clusters(10, UNEQUAL, 0.7, 0.5),
        Clusters(20, accuracy=0.98, correlation=0.01, failing=0.1),
        Clusters(40, UNEQUAL, 0.98, 0.01, failing=0.15),
    ]
    varied = [
        (documents, replace(documents, accuracy=0.8)),
        (Clusters(6, accuracy=0.6), Clusters(6, accuracy=0.85)),
        (Clusters(20, UNEQUAL), Clusters(20, UNEQUAL, largest_errs=3)),
    ]
    stops = [(Clusters(60, (5,), 0.7, 0.5), 0.0), (Clusters(60, (4, 6, 10), 0.8, 0.5), 0.25)]
    tested = [replace(documents, accuracy=0.7), unequal]
    return {
        "coverage": [Job(coverage, (clusters,), MOST_MISSES) for clusters in golden_sets],
        "stopped": [Job(stopped, arguments, MOST_MISSES) for arguments in stops],
        "paired": [Job(paired, variants, MOST_MISSES) for variants in varied],
        "broken": [Job(broken, (clusters, 0.15), MOST_MISSES) for clusters in (documents, unequal)],
        **{
            test.__name__: [Job(test, (clusters,), MOST_ALARMS) for clusters in tested]
            for test in (equal_variants, dependence, weak_tags, diagnosis)
        },
    }


if __name__ == "__main__":
    sys.exit(not study(families(), command_line(__doc__, families())))
