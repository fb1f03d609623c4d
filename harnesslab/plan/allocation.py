"""Where more calls narrow the task's interval most: on new cases or on repeats, and of which step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist
from typing import Literal

import numpy as np

from harnesslab.analysis import wording
from harnesslab.analysis.designs.design import Group
from harnesslab.analysis.task import Task
from harnesslab.errors import InputError, require_amount, require_count
from harnesslab.stats.arrays import CALLS, CORRECT, Array
from harnesslab.stats.estimate import bounds
from harnesslab.stats.outcomes import Outcomes
from harnesslab.stats.sample import Sample
from harnesslab.views.formats import plural
from harnesslab.views.sheet import Cell, Displayed, Sheet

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
    """What `next_calls` returns: the `options`, narrowest first.

    `floor` is the part of the width that comes from errors and missing grades. More of the same leaves it.
    """

    task: Task
    calls: int
    floor: float
    options: Sequence[Option]

    @property
    def width(self) -> float:
        """Of the interval for correct tasks, as it is now."""
        return self.task.correct.high - self.task.correct.low

    @property
    def best(self) -> Option:
        """The narrowest option that rests on measurements, if there is one."""
        return min(self.options, key=lambda option: option.is_best_case)

    def _name(self, option: Option) -> str:
        what = plural(option.count, option.kind.removesuffix("s"))
        where = "all the steps" if len(option.steps) == len(self.task.parts) > 1 else ", ".join(option.steps)
        return f"{what} {'of' if option.kind == 'repeats' else 'for'} {where}"

    def describe(self) -> Sheet:
        rows: dict[str, list[Cell]] = {
            self._name(option): [
                f"{'at best ' if option.is_best_case else ''}{100 * option.width:.1f} points"
            ]
            for option in self.options
        }
        best, notes = self.best, []
        if self.floor > 1e-9:
            notes.append(
                f"Errors and missing grades make up {100 * self.floor:.1f} points of the width. "
                "Only fixing those removes that part."
            )
        if self.task.clusters:
            notes.append("New cases must come from new clusters, about as large as the present ones.")
        if any(option.is_best_case for option in self.options):
            notes.append(
                "A step with few or no repeats may fail by chance, which repeats average out, or on hard "
                "inputs, which they do not. Its figure is the best case, and repeats would show the real one."
            )
        lead = (
            f"Spend the next {self.calls:,} calls on {self._name(best)}. The range of correct tasks should "
            f"go from {100 * self.width:.1f} points wide to {'at best' if best.is_best_case else 'about'} "
            f"{100 * best.width:.1f}."
        )
        return Sheet(lead, wording.source(self.task), ["Option", "Width afterwards"], rows, notes)


@dataclass(frozen=True)
class _Noise:
    """A golden set's share correct, that share's variance, and a pseudo-observation's part of the weight."""

    mean: float
    variance: float
    pseudo: float

    @classmethod
    def of(cls, sample: Sample, correct: Array) -> "_Noise":
        shares, correct = sample.cluster_weights / sample.weights.sum(), sample.by_cluster(correct)
        mean, unseen = float(shares @ correct), sample.unseen_weight / float(sample.weights.sum())
        return cls(mean, float(shares**2 @ (correct - mean) ** 2), unseen / (1 + unseen))

    def with_more(self, cases: int, more: int) -> "_Noise":
        left = cases / (cases + more)
        return _Noise(self.mean, self.variance * left, self.pseudo * left)


def _width(sets: Sequence[_Noise], level: float) -> float:
    """The interval by the delta method. Unlike draws, it shows small changes without noise."""
    means, variances, pseudo = np.array([(noise.mean, noise.variance, noise.pseudo) for noise in sets]).T
    others = np.array([np.delete(means, n).prod() for n in range(len(means))])
    variance, z = others**2 @ variances, NormalDist().inv_cdf((1 + level) / 2)
    pulls = [np.max(others * means * pseudo, keepdims=True), others * (1 - means) * pseudo]
    return float(sum(pull.sum() + z * np.sqrt(variance + pull @ pull) for pull in pulls))


@dataclass(frozen=True)
class _Repeatable:
    """A step that was measured alone, or a whole task. Arrays are by case."""

    steps: tuple[str, ...]
    calls: float
    repeats: Array
    correct: Array
    spread: Array
    """The variance between a case's episodes; NaN with only one."""

    @classmethod
    def of(cls, steps: tuple[str, ...], outcomes: Outcomes, sample: Sample) -> "_Repeatable":
        chosen, case, values = outcomes.sample.cases.get_indexer(sample.cases), outcomes.case, outcomes.values
        repeats = np.bincount(case).astype(float)
        correct = np.bincount(case, values[CORRECT]) / repeats
        squares = np.bincount(case, (values[CORRECT] - correct[case]) ** 2)
        spread = squares / np.where(repeats > 1, repeats - 1, np.nan)
        return cls(steps, float(values[CALLS].mean()), repeats[chosen], correct[chosen], spread[chosen])


def _repeatables(task: Task, group: Group, sample: Sample) -> list[_Repeatable]:
    if task.design.tasks:
        return [_Repeatable.of(tuple(task.parts), task.design.tasks, sample)]
    return [_Repeatable.of((step.name,), step.outcomes, sample) for step in group.values()]


def _missing(task: Task, sample: Sample) -> int:
    """The most cases that a golden set lacks of another that it overlaps."""
    others = (other.cases for other in task.flow.samples if task.shared_cases)
    return max(
        (len(cases.difference(sample.cases)) for cases in others if cases.isin(sample.cases).any()), default=0
    )


def _options(
    sample: Sample, parts: list[_Repeatable], noise: _Noise, calls: int, case_cost: float, missing: int
) -> Iterator[tuple[Option, _Noise]]:
    """Each way to spend the calls on a golden set that lacks `missing` cases, with its noise afterwards."""
    cases, shares = len(sample), sample.weights / sample.weights.sum()
    # A case counts only once it has run through every step on the set, as often as the others.
    steps = tuple(name for part in parts for name in part.steps)
    price = sum(part.calls * part.repeats.mean() for part in parts)
    if price and (count := min(missing, int(calls / price))):
        yield Option("missing cases", steps, count, 0), noise.with_more(cases, count)
    if price + case_cost and (count := int(calls / (price + case_cost))):
        yield Option("new cases", steps, count, 0), noise.with_more(cases, count)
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
            others = np.prod([other.correct for other in parts if other is not part], axis=0)
            within = shares**2 * others**2 * spread
            # By chance the variance between repeats can come out above the whole, of which it is a part.
            saved = within @ gain * min(1, noise.variance / max(within @ (1 / part.repeats), 1e-300))
            yield (
                Option("repeats", part.steps, count, 0, is_unknown),
                replace(noise, variance=noise.variance - float(saved)),
            )


def next_calls(task: Task, calls: int = 100, *, case_cost: float = 0.0) -> NextCalls:
    """Whether `calls` more narrow the interval for correct tasks most as new cases or as repeats, and where.

    It expects the rates to stay as they are, and splits the variance as in two-stage sampling (Cochran,
    1977). `case_cost` is the trouble of finding and labelling one new case, counted in calls.
    """
    if not isinstance(task, Task) or not task.design.groups or task.correct.value is None:
        raise InputError(
            "next_calls takes a task from hl.compose, with measured steps and a known share correct."
        )
    require_count("calls", calls, 1)
    require_amount("case_cost", case_cost)
    samples, level = task.flow.samples, task.precision.level
    parts = list(map(partial(_repeatables, task), task.design.groups, samples))
    noises = [
        _Noise.of(sample, task.flow.by_case(CORRECT, None, cohort))
        for sample, cohort in zip(samples, task.flow.measured, strict=True)
    ]
    noises += [
        _Noise(cohort.assumed_means(CORRECT)[0, 0], 0, 0) for cohort in task.flow.cohorts if not cohort.sample
    ]
    least, most = bounds(partial(task.flow.solve, worth={CORRECT: 1}), "low")
    now, floor = _width(noises, level), most - least
    scale = (task.correct.high - task.correct.low - floor) / now if now else 0.0
    options = [
        replace(option, width=floor + scale * _width([*noises[:n], after, *noises[n + 1 :]], level))
        for n, sample in enumerate(samples)
        for option, after in _options(sample, parts[n], noises[n], calls, case_cost, _missing(task, sample))
    ]
    if not options:
        raise InputError(
            f"{calls:,} calls pay for no case and no repeat here, or no model calls were metered."
        )
    return NextCalls(task, calls, floor, sorted(options, key=lambda option: option.width))
