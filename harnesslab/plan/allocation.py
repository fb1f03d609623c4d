"""Where more calls narrow the task's interval most: on new cases or on repeats, and of which step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Literal

import numpy as np
import pandas as pd

from harnesslab.analysis.task import Task
from harnesslab.errors import InputError, require_amount, require_count
from harnesslab.stats.display import Displayed
from harnesslab.stats.flow import Group, in_a_row
from harnesslab.stats.interval import SIDES, Array
from harnesslab.stats.outcomes import CALLS, CORRECT, Index

_FEWEST_REPEATED = 10


@dataclass(frozen=True)
class Option:
    """`count` new cases or more episodes of `steps`, and the `width` that the interval should then have.

    "Missing cases" are those that only some of the steps have run. Until ten cases have been repeated,
    the width after repeats `is_best_case`: it takes every failure to be chance, and none a hard input.
    """

    kind: Literal["new cases", "missing cases", "repeats"]
    steps: tuple[str, ...]
    count: int
    width: float
    is_best_case: bool = False


@dataclass(frozen=True, repr=False, eq=False)
class NextCalls(Displayed):
    """What `next_calls` returns: the `options`, narrowest first."""

    task: Task
    calls: int
    options: Sequence[Option]

    @property
    def width(self) -> float:
        """Of the interval for correct tasks, as it is now."""
        return self.task.correct.high - self.task.correct.low

    @property
    def floor(self) -> float:
        """The part of the width that comes from errors and missing grades. More of the same leaves it."""
        return _floor(self.task)

    @property
    def best(self) -> Option:
        """The narrowest option that rests on measurements, if there is one."""
        return min(self.options, key=lambda option: option.is_best_case)


def _floor(task: Task) -> float:
    target, blocks = task.chain.model(CORRECT)
    low, high = (float(target([block.mean for block in blocks(side)])) for side in SIDES)
    return high - low


@dataclass(frozen=True)
class _Noise:
    """A group's share correct, that share's variance, and a phantom's part of the weight."""

    mean: float
    variance: float
    phantom: float

    @classmethod
    def of(cls, group: Group, rows: Array) -> "_Noise":
        shares = group.weights / group.weights.sum()
        mean = float(shares @ rows)
        phantom = float(shares.max() / (1 + shares.max())) * group.is_measured
        return cls(mean, float(shares**2 @ (rows - mean) ** 2), phantom)


def _width(groups: Sequence[_Noise], level: float) -> float:
    """A normal approximation of the phantom interval. Unlike draws, it shows small changes without noise."""
    means, variances, phantoms = np.array([(one.mean, one.variance, one.phantom) for one in groups]).T
    others = np.array([np.delete(means, n).prod() for n in range(len(means))])
    variance, z = others**2 @ variances, NormalDist().inv_cdf((1 + level) / 2)
    pulls = [np.max(others * means * phantoms, keepdims=True), others * (1 - means) * phantoms]
    return float(sum(pull.sum() + z * np.sqrt(variance + pull @ pull) for pull in pulls))


@dataclass(frozen=True)
class _Part:
    """What can be repeated by itself: a step that was measured alone, or a whole run. Arrays are by case."""

    steps: tuple[str, ...]
    calls: float
    repeats: Array
    correct: Array
    spread: Array
    """The variance between a case's episodes; NaN with only one."""

    @classmethod
    def of(
        cls, steps: tuple[str, ...], vectors: Array, case: Index, cases: pd.Index, group: Group
    ) -> "_Part":
        chosen = cases.get_indexer(group.cases)
        repeats = np.bincount(case).astype(float)
        correct = np.bincount(case, vectors[:, CORRECT]) / repeats
        squares = np.bincount(case, (vectors[:, CORRECT] - correct[case]) ** 2)
        spread = squares / np.where(repeats > 1, repeats - 1, np.nan)
        return cls(steps, float(vectors[:, CALLS].mean()), repeats[chosen], correct[chosen], spread[chosen])


def _parts(task: Task, group: Group) -> list[_Part]:
    if group.unit_case is not None:
        whole = in_a_row([link.vectors(None) for link in group.links])
        names = tuple(step.name for step in task.steps)
        return [_Part.of(names, whole, group.unit_case, group.cases, group)]
    steps = [task.measured[link.position] for link in group.links]
    return [_Part.of((one.name,), one.vectors, one.case, one.cases, group) for one in steps]


def _options(
    group: Group, parts: list[_Part], noise: _Noise, calls: int, case_cost: float, missing: int
) -> Iterator[tuple[Option, _Noise]]:
    """Each way to spend the calls on a group that lacks `missing` cases, with its noise afterwards."""
    cases, shares = len(group.cases), group.weights / group.weights.sum()

    def with_more(count: int) -> _Noise:
        left = cases / (cases + count)
        return _Noise(noise.mean, noise.variance * left, noise.phantom * left)

    # A case counts only once it has run through every step of the group, as often as the others.
    prices = np.array([part.calls * part.repeats.mean() for part in parts])
    if (price := case_cost + prices.sum()) and (count := int(calls / price)):
        yield (
            Option("new cases", tuple(name for part in parts for name in part.steps), count, 0),
            with_more(count),
        )
    if prices.sum() and (count := min(missing, int(calls / prices.sum()))):
        yield Option("missing cases", tuple(part.steps[0] for part in parts), count, 0), with_more(count)
    for part in parts:
        if part.calls and (count := int(calls / part.calls)):
            rounds, more = divmod(count / cases, 1)
            gain = (
                1 / part.repeats - (1 - more) / (part.repeats + rounds) - more / (part.repeats + rounds + 1)
            )
            is_unknown = bool((part.repeats > 1).sum() < _FEWEST_REPEATED)
            most = float(part.correct.mean() * (1 - part.correct.mean()))
            spread = (
                most
                if is_unknown
                else np.nan_to_num(part.spread, nan=min(most, float(np.nanmean(part.spread))))
            )
            others = np.prod([one.correct for one in parts if one is not part], axis=0)
            own = shares**2 * others**2 * spread
            # By chance the variance between repeats can come out above the whole, of which it is a part.
            saved = own @ gain * min(1, noise.variance / max(own @ (1 / part.repeats), 1e-300))
            after = replace(noise, variance=noise.variance - float(saved))
            yield Option("repeats", part.steps, count, 0, is_unknown), after


def _missing(task: Task, group: Group) -> int:
    """The most cases that the group lacks of a golden set that it overlaps."""
    others = (other.cases for other in task.chain.measured if task.shared_cases)
    return max(
        (len(cases.difference(group.cases)) for cases in others if cases.isin(group.cases).any()), default=0
    )


def next_calls(task: Task, calls: int = 100, *, case_cost: float = 0.0) -> NextCalls:
    """Whether `calls` more narrow the interval for correct tasks most as new cases or as repeats, and where.

    It expects the rates to stay as they are. `case_cost` is the trouble of finding and labelling one
    new case, counted in calls.
    """
    if not isinstance(task, Task) or not task.measured or task.correct.value is None:
        raise InputError(
            "next_calls takes a task from hl.compose, with measured steps and a known share correct."
        )
    require_count("calls", calls, 1)
    require_amount("case_cost", case_cost)
    groups, level = task.chain.groups, task.correct.level
    parts = {n: _parts(task, group) for n, group in enumerate(groups) if group.is_measured}
    noises = [
        _Noise.of(group, np.prod([part.correct for part in parts[n]], axis=0))
        if group.is_measured
        else _Noise(float(group.links[0].vectors(None)[0, CORRECT]), 0, 0)
        for n, group in enumerate(groups)
    ]
    now, floor = _width(noises, level), _floor(task)
    scale = (task.correct.high - task.correct.low - floor) / now if now else 0.0
    options = [
        replace(option, width=floor + scale * _width([*noises[:n], after, *noises[n + 1 :]], level))
        for n in parts
        for option, after in _options(
            groups[n], parts[n], noises[n], calls, case_cost, _missing(task, groups[n])
        )
    ]
    if not options:
        raise InputError(f"{calls:,} calls buy no case and no repeat here, or no model calls were metered.")
    return NextCalls(task, calls, sorted(options, key=lambda option: (option.width, option.kind)))
