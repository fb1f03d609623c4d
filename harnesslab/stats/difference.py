"""One task's outcomes minus another's, with intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from harnesslab.stats.estimate import Estimate, as_dict
from harnesslab.stats.fixes.joint import Joint
from harnesslab.stats.fixes.scenario import Scenario
from harnesslab.stats.flow import NAMES, OUTCOMES, UNITS, Chain
from harnesslab.stats.interval import (
    OTHER,
    SIDES,
    Array,
    Block,
    Side,
    leaning_draws,
    method,
    paired_limits,
    tail,
)
from harnesslab.stats.outcomes import CALLS, CORRECT, COST, ESCALATED, SILENT
from harnesslab.stats.power import cases_by_scaling, cases_for_differences
from harnesslab.stats.significance import sign_flip

Verdict = Literal["better", "worse", "cannot_tell"]


def _beside(one: Block, other: Block) -> Block:
    """The same cases with both sides' columns. A phantom is clean on one side, or on both."""
    phantoms = [np.hstack([bad, other.phantoms[0]]) for bad in one.phantoms]
    phantoms += [np.hstack([one.phantoms[0], bad]) for bad in other.phantoms[1:]]
    return Block(np.hstack([one.rows, other.rows]), np.array(phantoms), one.weights)


@dataclass(frozen=True, eq=False)
class Difference:
    """`second` minus `first`, for each of a task's quantities. It is None where one is unknown."""

    first: Chain
    second: Chain

    @cached_property
    def is_paired(self) -> bool:
        """Whether both rest on the same cases, with the same weights, and their number was fixed."""
        ones, others = self.first.measured, self.second.measured
        if isinstance(self.first, Scenario) or isinstance(self.second, Scenario) or len(ones) != len(others):
            return False
        return bool(ones) and all(
            one.cases.equals(other.cases)
            and np.allclose(one.weights, other.weights)
            and not (one.is_sequential or other.is_sequential)
            for one, other in zip(ones, others, strict=True)
        )

    @cached_property
    def joint(self) -> Joint | None:
        """If they are what-ifs on the same attempts, the two together."""
        if not (isinstance(self.first, Scenario) and isinstance(self.second, Scenario)):
            return None
        ones, others = ([step.paths for step in side.steps.values()] for side in (self.first, self.second))
        is_alike = ones == others and len(self.first.groups) == len(self.second.groups)
        return Joint([self.first, self.second]) if is_alike else None

    @property
    def _has_one_set(self) -> bool:
        return self.is_paired and len(self.first.groups) == len(self.second.groups) == 1

    def _by_case(self, quantity: int, side: Side | None) -> Array:
        (first, ones), (second, others) = self.first.model(quantity), self.second.model(quantity)
        return second([others(side)[0].rows]) - first([ones(side and OTHER[side])[0].rows])

    def _paired_draws(self, quantity: int, side: Side) -> Array:
        (first, ones), (second, others) = self.first.model(quantity), self.second.model(quantity)
        sides = [(self.first, ones(OTHER[side])), (self.second, others(side))]
        measured = [
            [b for b, g in zip(own, chain.groups, strict=True) if g.is_measured] for chain, own in sides
        ]

        def target(means: Sequence[Array]) -> Array:
            halves = [
                np.split(mean, [one.rows.shape[1]], -1) for mean, one in zip(means, measured[0], strict=True)
            ]
            found = []
            for (chain, blocks), drawn in zip(sides, map(iter, zip(*halves, strict=True)), strict=True):
                found.append(
                    [
                        next(drawn) if group.is_measured else block.rows.repeat(len(means[0]), axis=0)
                        for group, block in zip(chain.groups, blocks, strict=True)
                    ]
                )
            return second(found[1]) - first(found[0])

        return leaning_draws(target, list(map(_beside, *measured)), side, self.second.precision)

    def _limit(self, quantity: int, side: Side) -> float:
        one, other = (getattr(chain, NAMES[quantity]) for chain in (self.first, self.second))
        precision = self.second.precision
        if "exact" in (one.method, other.method):  # A side on paper only shifts the other's interval.
            return float(getattr(other, side) - getattr(one, OTHER[side]))
        if self._has_one_set and quantity < CALLS:
            weights = self.first.groups[0].weights
            return float(
                paired_limits(self._by_case(quantity, side), 1, precision.level, weights)[SIDES.index(side)]
            )
        if self.is_paired:
            return round(tail(self._paired_draws(quantity, side), side, precision), 14)
        apart = replace(precision, seed=precision.seed + 1)  # Independent draws, each with its own phantom.
        draws = self.second.draws(quantity, side, precision) - self.first.draws(quantity, OTHER[side], apart)
        return tail(draws, side, precision)

    def _estimate(self, quantity: int) -> Estimate:
        unit = UNITS.get(quantity, "difference")
        if self.joint:
            return self.joint.gain({quantity: 1}).estimate(unit)
        first, second = (getattr(chain, NAMES[quantity]).value for chain in (self.first, self.second))
        return Estimate(
            None if first is None or second is None else second - first,
            lambda: (self._limit(quantity, "low"), self._limit(quantity, "high")),
            "paired" if self.is_paired else method(self.first.is_sequential or self.second.is_sequential),
            self.second.precision.level,
            unit,
        )

    @cached_property
    def correct(self) -> Estimate:
        return self._estimate(CORRECT)

    @cached_property
    def silent_wrong(self) -> Estimate:
        return self._estimate(SILENT)

    @cached_property
    def escalated(self) -> Estimate:
        return self._estimate(ESCALATED)

    @cached_property
    def calls(self) -> Estimate:
        return self._estimate(CALLS)

    @cached_property
    def cost(self) -> Estimate | None:
        return self._estimate(COST) if self.first.cost and self.second.cost else None

    @cached_property
    def differing(self) -> list[str]:
        """The outcomes that differ beyond chance, corrected for looking at all three (Bonferroni)."""
        found = [name for name in OUTCOMES if getattr(self, name).excludes(0)]
        if not found or not (self.first.escalated.high or self.second.escalated.high):
            return found  # With no escalations, the other two outcomes are one test.
        strict = self.stricter(len(OUTCOMES))
        return [name for name in found if getattr(strict, name).excludes(0)]

    def stricter(self, looks: int) -> "Difference":
        return self if looks == 1 else Difference(self.first.stricter(looks), self.second.stricter(looks))

    @cached_property
    def is_clear(self) -> bool:
        """Whether correct tasks differ beyond chance, by the interval and by any exact test."""
        return self.correct.excludes(0) and (self.p_value or 0) < 1 - self.correct.level

    @property
    def verdict(self) -> Verdict:
        """By the share of correct tasks, unless silent errors clearly move along with them."""
        if self.is_clear and self.correct.low > 0 and not self.silent_wrong.low > 0:
            return "better"
        if self.is_clear and self.correct.high < 0 and not self.silent_wrong.high < 0:
            return "worse"
        return "cannot_tell"

    @property
    def is_identical(self) -> bool:
        """Whether each case has the same outcomes and calls on both sides."""
        if not self._has_one_set:
            return not self.first.measured and not self.second.measured and not self.differing
        return not any(np.nan_to_num(self._by_case(one, None)).round(12).any() for one in range(COST))

    @cached_property
    def p_value(self) -> float | None:
        """The sign-flip test of correct tasks, on one shared golden set. Errors count against a change."""
        if not self._has_one_set:
            return None
        weights = self.first.groups[0].weights
        low, high = (np.round(120 * self._by_case(CORRECT, side) * weights / weights.max()) for side in SIDES)
        return sign_flip(low) if low.sum() > 0 else sign_flip(high) if high.sum() < 0 else 1.0

    @cached_property
    def cases_needed(self) -> int | None:
        """The cases in all that have an 80% chance to show the change in correct tasks, if it is real.

        None if it is shown, or if more cases would not show it: there is none, or errors hide it.
        """
        correct = self.correct
        if not correct.value or self.is_clear:
            return None
        sign, side = (1, SIDES[0]) if correct.value > 0 else (-1, SIDES[1])
        cases = min(len(group.cases) for group in (*self.first.measured, *self.second.measured))
        if self._has_one_set and not np.ptp(self.first.groups[0].weights):
            needed = cases_for_differences(sign * self._by_case(CORRECT, side), correct.level)
            return needed and max(needed, cases + 1)
        return cases_by_scaling(cases, sign * correct.value, sign * getattr(correct, side), correct.level)

    def to_dict(self) -> dict[str, Any]:
        return {name: as_dict(getattr(self, name)) for name in NAMES.values()}


def holm_verdicts(differences: Mapping[str, Difference]) -> dict[str, Verdict]:
    """Verdicts by Holm's method: those that hold for so many looks leave, and the rest get fewer looks."""
    found: dict[str, Verdict] = dict.fromkeys(differences, "cannot_tell")
    while undecided := [name for name, verdict in found.items() if verdict == "cannot_tell"]:
        candidates = (name for name in undecided if differences[name].verdict != "cannot_tell")
        strict = {name: differences[name].stricter(len(undecided)).verdict for name in candidates}
        if set(strict.values()) <= {"cannot_tell"}:
            break
        found |= strict
    return found
