"""Steps that fail on the same cases, and what that does to the task."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations
from typing import Any

import numpy as np

from harnesslab.analysis.designs.design import Design, Group
from harnesslab.analysis.origins import source_of
from harnesslab.stats.arrays import CORRECT, Array, positions
from harnesslab.stats.cohort import Cohort
from harnesslab.stats.columns import Columns
from harnesslab.stats.estimate import (
    OPPOSITE,
    Estimate,
    Side,
    Statistic,
    Weights,
    as_dict,
    estimate,
    p_beyond_zero,
)
from harnesslab.stats.exact import discounted, fisher_above, holm
from harnesslab.stats.outcomes import adverse
from harnesslab.stats.paths import Imputation
from harnesslab.stats.sample import Precision, Sample
from harnesslab.views.formats import full, p_value
from harnesslab.views.sheet import Cell, Displayed, Sheet

PAIRS_SHOWN = 10


def _phi(sample: Sample, first: Array, second: Array) -> Statistic:
    """Pearson's correlation of two yes-or-no variables."""
    pseudo = [[0, 1, 0, 0], [0, 1, 1, 0], [0, 1, 0, 1]]
    columns = Columns(sample, np.array([first * second, first, second]), pseudo)

    def phi(weights: Weights) -> Array:
        both, a, b = weights.mean(columns)
        return np.asarray((both - a * b) / np.sqrt(np.maximum(a * (1 - a) * b * (1 - b), 1e-30)))

    return phi


@dataclass(frozen=True, eq=False, repr=False)
class Pair:
    """Two steps that both failed on `both` of their `cases`, where chance would give `expected`.

    `p` is from Fisher's one-sided exact test, with Holm's correction over all the pairs.
    """

    first: str
    second: str
    cases: int
    both: int
    expected: float
    p: float
    _failures: tuple[Sample, Array, Array] | None
    _precision: Precision

    @classmethod
    def of(
        cls, names: tuple[str, str], sample: Sample, first: Array, second: Array, precision: Precision
    ) -> "Pair":
        cases, both, of_first, of_second = (
            len(sample),
            int(first @ second),
            int(first.sum()),
            int(second.sum()),
        )
        failures = (sample, first, second) if 0 < of_first < cases and 0 < of_second < cases else None
        if failures and not sample.is_simple:
            p = p_beyond_zero(_phi(*failures), "low", precision)
        else:
            p = fisher_above(both, of_first, of_second - both, cases - of_first)
            p = discounted(p, sample.case_worth(precision.level))
        return cls(*names, cases, both, of_first * of_second / cases, p, failures, precision)

    @cached_property
    def correlation(self) -> Estimate | None:
        """Of their failures (phi). None if one of them always ended the same way."""
        if self._failures is None:
            return None
        return estimate(_phi(*self._failures), self._failures[:1], self._precision, "correlation")

    def to_dict(self) -> dict[str, Any]:
        names = ("first", "second", "cases", "both", "expected", "p")
        return {name: getattr(self, name) for name in names} | {"correlation": as_dict(self.correlation)}

    def __repr__(self) -> str:
        return (
            f"“{self.first}” and “{self.second}” fail on the same cases: both on {self.both:,} of "
            f"{self.cases:,}, where chance gives {self.expected:.1f}."
        )


def without_hand_offs(group: Group, sample: Sample) -> Group:
    return {
        n: step.only(~step.should_escalate) for n, step in group.items() if not step.should_escalate.all()
    }


@dataclass(frozen=True, repr=False, eq=False)
class Correlation(Displayed):
    """How the failures of steps that were measured alone, on shared cases, go together."""

    design: Design

    @classmethod
    def of(cls, design: Design) -> "Correlation | None":
        """None unless the flow composes several measured steps on the same cases."""
        design = (design.alone or design).on_common_cases
        if (
            design.tasks is None and design.flow.has_hand_offs
        ):  # Those are judged by whether any step escalates.
            design = design.mapped(without_hand_offs) or design
        is_shared = design.groups and any(len(cohort.nodes) > 1 for cohort in design.flow.measured)
        return cls(design) if is_shared else None

    def _pairs(self) -> Iterator[Pair]:
        for group, sample in zip(self.design.groups, self.design.flow.samples, strict=True):
            failed = {}  # In each case's first episode, since one episode a case keeps the test exact.
            for step in group.values():
                failed[step.name] = step.failed[positions(step.case) == 0]
                if len(step.sample) > len(sample):
                    failed[step.name] = failed[step.name][step.sample.cases.get_indexer(sample.cases)]
            unstratified = replace(sample, strata=None)
            for names in combinations(failed, 2):
                first, second = (failed[name] for name in names)
                if (known := ~np.isnan(first + second)).any():
                    cases = unstratified if known.all() else sample.subset(known)
                    yield Pair.of(names, cases, first[known], second[known], self.design.flow.precision)

    @cached_property
    def pairs(self) -> list[Pair]:
        """Every pair of steps on shared cases, the strongest evidence first."""
        pairs = list(self._pairs())
        pairs = [replace(pair, p=p) for pair, p in zip(pairs, holm([pair.p for pair in pairs]), strict=True)]
        return sorted(pairs, key=lambda pair: (round(pair.p, 12), pair.expected - pair.both))

    @property
    def dependent(self) -> list[Pair]:
        """The pairs that fail together beyond chance."""
        return [pair for pair in self.pairs if pair.p < 1 - self.design.flow.precision.level]

    @cached_property
    def effect(self) -> Estimate:
        """The task's share correct, minus the product of its steps' shares on the same cases."""
        flow = self.design.flow

        @cache
        def by_step(cohort: Cohort, side: Side | None) -> Columns:
            cases = cohort.by_case(Imputation(adverse(CORRECT, side)))
            return cohort.columns_of(
                *(np.array([step[CORRECT] for step in steps]) for steps in (cases, cohort.pseudo))
            )

        assumed = math.prod(
            cohort.assumed_means(CORRECT)[0, 0] for cohort in flow.cohorts if not cohort.sample
        )

        def difference(weights: Weights) -> Array:
            means = [weights.mean(by_step(cohort, OPPOSITE[weights.side])) for cohort in flow.measured]
            return np.asarray(flow.solve(weights, {CORRECT: 1}) - assumed * np.vstack(means).prod(axis=0))

        return estimate(difference, flow.samples, flow.precision, "difference")

    def to_dict(self) -> dict[str, Any]:
        return {"effect": self.effect.to_dict(), "pairs": [pair.to_dict() for pair in self.pairs]}

    def describe(self) -> Sheet:
        rows: dict[str, list[Cell]] = {
            f"{pair.first} and {pair.second}": [
                f"{pair.both:,} of {pair.cases:,}",
                f"{pair.expected:.1f}",
                pair.correlation,
                p_value(pair.p),
            ]
            for pair in self.pairs[:PAIRS_SHOWN]
        }
        finding = " ".join(map(str, self.dependent)) or "No two steps clearly fail on the same cases."
        notes = [
            "The counts use each case's first episode. The p-values are corrected for the number of pairs."
        ]
        if len(self.pairs) > len(rows):
            notes.append(f"These are the {len(rows)} strongest of {len(self.pairs)} pairs.")
        return Sheet(
            f"{finding} Against independent steps, the share of correct tasks changes by "
            f"{full(self.effect)}. The task's figures include that.",
            source_of(*self.design.steps.values()),
            ["Steps", "Both failed", "By chance", "Correlation", "Evidence"],
            rows,
            notes,
        )
