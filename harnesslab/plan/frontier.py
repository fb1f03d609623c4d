"""The cheapest policy that meets a target, among those that were measured or follow from them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from statistics import NormalDist
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from harnesslab.analysis.compare.variants import Variants, named_tasks
from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.analysis.task import Task
from harnesslab.errors import InputError, require_share
from harnesslab.plan.options import Option, Setting, measured_options, paper_options
from harnesslab.plan.search import climbed, searched, undominated
from harnesslab.stats.display import Displayed, views
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.flow import OUTCOMES, Chain, Group, Link, on_common_cases
from harnesslab.stats.outcomes import CALLS, CORRECT, COST
from harnesslab.stats.paths import Paths

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TRIED_IN_FULL = 512


@dataclass(frozen=True, repr=False, eq=False)
class Policy(Chain):
    """A setting for each step, and the task's `.correct`, `.cost` and the rest under them."""

    settings: Mapping[str, Setting]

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
        The step that does worst under its best setting, and how often it then ends correct.
    is_complete
        Whether the search was sure to find the best policy.
    """

    tasks: Mapping[str, Task]
    target: float
    policies: Sequence[Policy]
    by: Literal["cost", "calls"]
    searched: int
    ceiling: str
    ceiling_correct: Estimate
    is_complete: bool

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
        return next(filter(self._meets, self.policies), None)

    @property
    def likely(self) -> Policy | None:
        """The cheapest policy whose value meets the target, sure or not."""
        return next((one for one in self.policies if (one.correct.value or 0) >= self.target), None)

    @property
    def verdict(self) -> Literal["met", "undecided", "out_of_reach"]:
        if self.cheapest:
            return "met"
        best = self.policies[-1].correct if self.is_complete else self.ceiling_correct
        return "out_of_reach" if best.high < self.target else "undecided"

    @property
    def frame(self) -> pd.DataFrame:
        """A row for each of the policies, with its values and each step's setting."""
        rows = [
            {name: getattr(one, name).value for name in (self.by, *OUTCOMES)} | {"settings": one.settings}
            for one in self.policies
        ]
        return pd.DataFrame(rows)

    def plot(self) -> "Figure":
        """A chart of correct tasks against their price."""
        figure: Figure = views().fix_chart(self)
        return figure


def _as_run(options: Sequence[Option], variant: str) -> int:
    """The variant's own policy for a step; or if it lacks the step, the first variant's."""
    own = [n for n, one in enumerate(options) if one.setting.variant == variant and one.is_as_run]
    return own[0] if own else _as_run(options, options[0].setting.variant)


def _options(tasks: Mapping[str, Task], group: Group) -> tuple[Group, dict[int, list[Option]]]:
    """The group, and each of its steps' options."""
    first = next(iter(tasks.values()))
    names = {link.position: first.steps[link.position].name for link in group.links}
    data = {
        n: {variant: step.data for variant, task in tasks.items() for step in task.steps if step.name == name}
        for n, name in names.items()
    }
    measured = {n: {k: v for k, v in one.items() if isinstance(v, Episodes)} for n, one in data.items()}
    if any(len(measured[n]) != len(data[n]) * group.is_measured for n in data):
        raise InputError(f"{', '.join(names.values())} must be measured in every variant, or assumed in all.")
    if not group.is_measured:
        [(n, paper)] = data.items()
        return group, {n: list(paper_options({k: v for k, v in paper.items() if isinstance(v, Assumed)}))}
    for n, own in measured.items():
        (one, ours), *others = own.items()
        for other, theirs in others:
            if len(apart := ours.cases.symmetric_difference(theirs.cases)):
                raise InputError(
                    f"Measure each variant of {names[n]} on the same cases: {len(apart):,}, such as "
                    f"{apart[0]!r}, are in only one of {one!r} and {other!r}."
                )
    steps = [step for one in measured.values() for step in one.values()]
    group = replace(on_common_cases(dict(enumerate(steps)), group.cases), weights=group.weights)
    return group, {
        n: list(measured_options({k: Paths.of(v).on(group.cases, group.weights) for k, v in one.items()}))
        for n, one in measured.items()
    }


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
    tasks = named_tasks(variants)
    first = next(iter(tasks.values()))
    names = [step.name for step in first.steps]
    for variant, task in tasks.items():
        if task.base:
            raise InputError("cheapest credits only what was measured, so it takes no what-if.")
        task.steps_alone()
        for step in task.steps:
            if step.name not in names:
                raise InputError(f"The variant {variant!r} has a step {step.name!r}, which the first lacks.")
    groups = [_options(tasks, group) for group in first.steps_alone().groups]
    options = dict(sorted(item for _, found in groups for item in found.items()))
    owner = {n: group for group, found in groups for n in found}
    means = [
        np.array([np.average(one.vectors(None), axis=0, weights=owner[n].weights) for one in found])
        for n, found in options.items()
    ]
    for name, mean in zip(names, means, strict=True):
        if np.isnan(mean[:, :CALLS]).any():
            raise InputError(f"Step {name!r} has too few grades to say how its policies would do.")
    by: Literal["cost", "calls"] = "calls" if any(np.isnan(mean[:, COST]).any() for mean in means) else "cost"

    def linked(group: Group, chosen: Mapping[int, Option]) -> Group:
        return replace(group, links=[Link(n, one.vectors, one.kinds) for n, one in chosen.items()])

    def policy(chosen: Sequence[int]) -> Policy:
        return Policy(
            [linked(group, {n: options[n][chosen[n]] for n in found}) for group, found in groups],
            first.chain.precision,
            {name: options[n][chosen[n]].setting for n, name in enumerate(names)},
        )

    def merit(chosen: Sequence[int]) -> float:
        shares = ([options[n][chosen[n]].vectors(None)[:, CORRECT] for n in found] for _, found in groups)
        by_case = zip(groups, map(math.prod, shares), strict=True)
        return math.prod(float(np.average(own, weights=group.weights)) for (group, _), own in by_case)

    sizes, tried = list(map(len, means)), searched(means, COST if by == "cost" else CALLS)
    is_independent = all(len(found) == 1 for _, found in groups)
    if not is_independent and math.prod(sizes) <= TRIED_IN_FULL:
        tried = list(map(list, product(*map(range, sizes))))
    elif not is_independent:
        as_run = [[_as_run(own, variant) for own in options.values()] for variant in tasks]
        tried += [*as_run, *(climbed(start, sizes, merit) for start in (max(tried, key=merit), *as_run))]
    policies = list(map(policy, tried))
    prices, correct = (np.array([getattr(one, name).value for one in policies]) for name in (by, "correct"))
    worst = int(np.argmin([mean[:, CORRECT].max() for mean in means]))
    best = options[worst][means[worst][:, CORRECT].argmax()]
    return Frontier(
        tasks,
        target,
        [policies[n] for n in undominated(prices, correct)],
        by,
        math.prod(len(np.unique(mean[:, :CALLS].round(12), axis=0)) for mean in means),
        names[worst],
        Chain([linked(owner[worst], {0: best})], first.chain.precision).correct,
        is_independent or math.prod(sizes) <= TRIED_IN_FULL,
    )
