"""The cheapest policy that meets a target, among those that were measured or follow from them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist
from typing import Literal

import numpy as np
import pandas as pd

from harnesslab.analysis import wording
from harnesslab.analysis.compare.variants import Variants, named_tasks
from harnesslab.analysis.designs.steps_alone import shared_sample
from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.analysis.task import Task
from harnesslab.errors import InputError, require_share
from harnesslab.plan.options import Candidate, Setting, assumed_candidates, measured_candidates
from harnesslab.plan.search import Search, undominated
from harnesslab.stats.arrays import CALLS, CORRECT, COST
from harnesslab.stats.cohort import Cohort, times
from harnesslab.stats.difference import Difference
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.flow import Flow
from harnesslab.stats.paths import Imputation, Paths
from harnesslab.stats.quantities import OUTCOMES
from harnesslab.stats.sample import Sample
from harnesslab.views import charts, fix_charts
from harnesslab.views.formats import OUTCOME_NAMES, full
from harnesslab.views.sheet import Cell, Displayed, Sheet

POLICIES_SHOWN = 10


@dataclass(frozen=True, repr=False, eq=False)
class Policy(Flow):
    """A setting for each step, and the task's `.correct`, `.cost` and the rest under them."""

    settings: Mapping[str, Setting] = field(kw_only=True)

    @property
    def label(self) -> str:
        """Steps with the same setting are named together."""
        steps: dict[str, list[str]] = {}
        for name, setting in self.settings.items():
            steps.setdefault(setting.label, []).append(name)
        if len(steps) > 1:
            return "; ".join(f"{', '.join(names)}: {setting}" for setting, names in steps.items())
        [setting_label] = steps
        return f"{setting_label} in every step" if len(self.settings) > 1 else setting_label

    def __repr__(self) -> str:
        return f"Policy({dict(self.settings)})"


@dataclass(frozen=True, repr=False, eq=False)
class Frontier(Displayed):
    """What `plan.cheapest` returns.

    Attributes
    ----------
    policies
        Those that no other beats in both price and correct tasks, the cheapest first.
    by
        The price: "cost" where every call's cost is known, and otherwise "calls".
    searched
        How many policies there were to choose from.
    ceiling, ceiling_correct
        The step that does worst under its best setting, and the share of tasks that it then does not lose.
    is_complete
        Whether the search was sure to find the best policy.
    counted
        The variants' whole tasks, where those were run. A verdict that they cast doubt on is left open.
    """

    tasks: Mapping[str, Task]
    target: float
    policies: Sequence[Policy]
    by: Literal["cost", "calls"]
    searched: int
    ceiling: str
    ceiling_correct: Estimate
    is_complete: bool
    counted: Mapping[str, Task]

    @cached_property
    def _gaps(self) -> list[Estimate]:
        """Whole tasks minus the product, for each variant in which they clearly differ."""
        gaps = (
            Difference(self.tasks[name].flow, task.flow, False).correct for name, task in self.counted.items()
        )
        return [gap for gap in gaps if gap.excludes(0)]

    def _meets(self, policy: Policy) -> bool:
        """Its lower limit is moved down by Bonferroni's factor, since the luckiest of many looks too good."""
        correct, normal = policy.correct, NormalDist()
        if correct.value is None or correct.value < self.target:
            return False
        outside = 1 - correct.level
        factor = max(1, normal.inv_cdf(outside / self.searched) / normal.inv_cdf(outside / 2))
        return correct.value - factor * (correct.value - correct.low) >= self.target

    @cached_property
    def cheapest(self) -> Policy | None:
        """The cheapest policy that meets the target beyond chance."""
        if any(gap.high < 0 for gap in self._gaps):
            return None
        return next(filter(self._meets, self.policies), None)

    @property
    def likely(self) -> Policy | None:
        """The cheapest policy whose value meets the target, sure or not."""
        return next((policy for policy in self.policies if (policy.correct.value or 0) >= self.target), None)

    @property
    def verdict(self) -> Literal["met", "undecided", "out_of_reach"]:
        if self.cheapest:
            return "met"
        best = self.policies[-1].correct if self.is_complete else self.ceiling_correct
        is_too_low = any(gap.low > 0 for gap in self._gaps)
        return "out_of_reach" if best.high < self.target and not is_too_low else "undecided"

    @property
    def frame(self) -> pd.DataFrame:
        """A row for each of the policies, with its values and each step's setting."""
        return pd.DataFrame(
            {name: getattr(policy, name).value for name in (self.by, *OUTCOMES)}
            | {"settings": policy.settings}
            for policy in self.policies
        )

    def plot(self) -> "charts.Chart":
        """A chart of correct tasks against their price."""
        prices, correct = (
            [getattr(policy, name) for policy in self.policies] for name in (self.by, "correct")
        )
        cheapest = self.policies.index(self.cheapest) if self.cheapest else None
        return fix_charts.frontier(
            prices, correct, self.target, cheapest, wording.source(*self.tasks.values())
        )

    def _lead(self) -> str:
        target = f"{100 * self.target:g}% correct"
        if self.cheapest:
            return f"The cheapest policy that clearly reaches {target} is this: {self.cheapest.label}."
        if self._gaps:
            counts = ", ".join(full(task.correct) for task in self.counted.values())
            guess = (self.likely or self.policies[-1]).label
            return (
                f"Cannot tell which policy reaches {target}: these figures multiply the steps, and whole "
                f"tasks clearly differ from that, at {counts}. The best guess is this: {guess}. Measure it."
            )
        if self.likely:
            return (
                f"No policy clearly reaches {target}. The cheapest that seems to is this: "
                f"{self.likely.label}. More cases would show whether it does."
            )
        none = (
            "No policy reaches"
            if self.verdict == "out_of_reach"
            else "On these cases, no policy was found to reach"
        )
        return (
            f"{none} {target}: the best gives {full(self.policies[-1].correct)}. The ceiling is "
            f"“{self.ceiling}”, which at best ends correct {full(self.ceiling_correct)}."
        )

    def describe(self) -> Sheet:
        is_product = any(task.is_product for task in self.tasks.values())
        every, marked = (
            math.ceil(len(self.policies) / POLICIES_SHOWN),
            (self.cheapest, self.likely, self.policies[-1]),
        )
        shown = [policy for n, policy in enumerate(self.policies) if n % every == 0 or policy in marked]
        rows: dict[str, list[Cell]] = {
            f"✓ {policy.label}" if policy is self.cheapest else policy.label: [
                getattr(policy, name) for name in (self.by, *OUTCOMES)
            ]
            for policy in shown
        }
        notes = [
            *(
                ["The steps are multiplied, so every mistake is taken to spoil the task."]
                if is_product
                else []
            ),
            "Only retries that were run or assumed count, and only votes that a case's repeats can show.",
        ]
        if self.by == "calls":
            notes.append(
                "Some costs are not known, so policies are priced by their calls, whatever the model."
            )
        if self.searched > 1 and any(task.cases for task in self.tasks.values()):
            notes.append(
                "These values are optimistic, because the same cases chose the policies. "
                f"“Clearly” allows for choosing among {self.searched:,}."
            )
        if len(shown) < len(self.policies):
            notes.append(f"These are {len(shown)} of the {len(self.policies)} policies on the frontier.")
        columns = [
            "Policy",
            "Cost a task" if self.by == "cost" else "Model calls",
            *map(str.capitalize, OUTCOME_NAMES.values()),
        ]
        gaps = wording.named_gaps({name or "Task": task for name, task in self.tasks.items()})
        return Sheet(self._lead(), wording.source(*self.tasks.values()), columns, rows, notes, gaps)


def _candidates(tasks: Mapping[str, Task], name: str, sample: Sample | None) -> list[Candidate]:
    parts = {variant: task.parts[name] for variant, task in tasks.items() if name in task.parts}
    measured = {variant: step for variant, step in parts.items() if isinstance(step, Episodes)}
    if len(measured) != (len(parts) if sample else 0):
        raise InputError(f"{name} must be measured in every variant, or assumed in all.")
    if sample is None:
        return list(
            assumed_candidates(
                {variant: step for variant, step in parts.items() if isinstance(step, Assumed)}
            )
        )
    (first, step), *others = measured.items()
    for other, theirs in others:
        if not step.sample.cases.equals(theirs.sample.cases):
            apart = step.sample.cases.symmetric_difference(theirs.sample.cases)
            raise InputError(
                f"Measure each variant of {name} on the same cases: {len(apart):,}, such as "
                f"{apart[0]!r}, are in only one of {first!r} and {other!r}."
            )
    return list(measured_candidates({variant: Paths(step, sample) for variant, step in measured.items()}))


def _sample(tasks: Mapping[str, Task], names: Sequence[str], cohort: Cohort) -> Sample | None:
    """The cohort's, but stopped early if any variant of its steps was."""
    if cohort.sample is None:
        return None
    parts = (task.parts.get(names[position]) for task in tasks.values() for position in cohort.nodes)
    shared = shared_sample([step for step in parts if isinstance(step, Episodes)])
    return replace(cohort.sample, is_sequential=shared.is_sequential, strata=None)


def _as_run(candidates: Sequence[Candidate], variant: str) -> int:
    """The variant's own policy for a step; or if it lacks the step, the first variant's."""
    as_run = {candidate.setting.variant: n for n, candidate in enumerate(candidates) if candidate.is_as_run}
    return as_run.get(variant, min(as_run.values()))


def cheapest(variants: Variants, target: float) -> Frontier:
    """The cheapest mix of retries, fallbacks, votes and measured variants that meets a target.

    Parameters
    ----------
    variants
        A task or what `compose` takes; attempts that hold several variants; or a mapping from
        names, such as those of models, to any of these. The first has all the steps.
    target
        The share of tasks that must end correct.

    Examples
    --------
    >>> cheapest([Assumed(0.9, recall=1, retries=3)], 0.995).cheapest
    Policy({'step 1': Setting(variant='', retries=2, votes=1, fallback=None)})
    """
    require_share("target", target)
    given = named_tasks(variants)
    tasks = {name: task.predicted or task for name, task in given.items()}
    first = next(iter(tasks.values()))
    names = list(first.parts)
    for variant, task in tasks.items():
        if task.base:
            raise InputError("cheapest credits only what was measured, so it takes no what-if.")
        task.design.changeable()
        for name in task.parts.keys() - names:
            raise InputError(f"The variant {variant!r} has a step {name!r}, which the first lacks.")
    cohorts = first.design.changeable().flow.cohorts
    samples = [_sample(tasks, names, cohort) for cohort in cohorts]
    golden_set = [
        next(n for n, cohort in enumerate(cohorts) if step in cohort.nodes) for step in range(len(names))
    ]
    shares_of_cases = [
        sample.weights / sample.weights.sum() if sample else cohort.shares
        for sample, cohort in zip(samples, cohorts, strict=True)
    ]
    weights = [shares_of_cases[n] for n in golden_set]
    candidates = [_candidates(tasks, name, samples[n]) for name, n in zip(names, golden_set, strict=True)]
    means, correct = [], []
    for position, (name, of_step, case_weights) in enumerate(zip(names, candidates, weights, strict=True)):
        means.append(np.empty((len(of_step), 5)))
        correct.append(np.empty((len(of_step), len(case_weights))))
        for n, candidate in enumerate(of_step):
            by_case = cohorts[golden_set[position]].routed(position, candidate.by_case(Imputation()))
            means[-1][n], correct[-1][n] = times(by_case, case_weights).sum(axis=1), by_case[CORRECT]
        if np.isnan(means[-1][:, :CALLS]).any():
            raise InputError(f"Step {name!r} has too few grades to say how its policies would do.")
    by: Literal["cost", "calls"] = "calls" if any(np.isnan(step[:, COST]).any() for step in means) else "cost"

    def policy(chosen: Sequence[int]) -> Policy:
        steps = [of_step[n] for of_step, n in zip(candidates, chosen, strict=True)]
        return Policy(
            [
                replace(cohort, sample=sample, nodes={n: steps[n].node for n in cohort.nodes})
                for cohort, sample in zip(cohorts, samples, strict=True)
            ],
            first.precision,
            settings={name: step.setting for name, step in zip(names, steps, strict=True)},
        )

    search = Search(means, correct, golden_set, weights, first.has_hand_offs)
    as_run = [[_as_run(of_step, variant) for of_step in candidates] for variant in tasks]
    policies = list(
        map(policy, dict.fromkeys(map(tuple, search.policies(COST if by == "cost" else CALLS, as_run))))
    )
    prices, shares = (
        np.array([getattr(policy, name).value for policy in policies]) for name in (by, "correct")
    )

    def alone(position: int) -> Estimate:
        """The share of tasks that the step does not lose, under its best setting."""
        cohort, node = (
            cohorts[golden_set[position]],
            candidates[position][means[position][:, CORRECT].argmax()].node,
        )
        only = replace(cohort, sample=samples[golden_set[position]], nodes={position: node})
        return Flow([only], first.precision, is_finished=False).correct

    ceilings = dict(zip(names, map(alone, range(len(names))), strict=True))
    worst = min(ceilings, key=lambda name: ceilings[name].value or 0)
    return Frontier(
        tasks,
        target,
        [policies[n] for n in undominated(prices, shares)],
        by,
        math.prod(len(np.unique(step[:, :CALLS].round(12), axis=0)) for step in means),
        worst,
        ceilings[worst],
        search.is_complete,
        {name: task for name, task in given.items() if task is not tasks[name]},
    )
