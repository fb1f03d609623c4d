"""Steps that were each measured alone, on right inputs, or assumed. Their product predicts the task."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd

from harnesslab.analysis.designs.design import Design, Group
from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.stats.change import Change
from harnesslab.stats.cohort import Cohort, Node
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.estimate import Estimate
from harnesslab.stats.flow import Flow
from harnesslab.stats.paths import Paths
from harnesslab.stats.sample import Precision, Sample

FEWEST_COMMON = 10
"""Golden sets with fewer cases in common, or with under a quarter of the smallest, count as separate."""


def shared_sample(steps: Sequence[Episodes]) -> Sample:
    """That of steps with the same cases, or of which one is a labelled sample of the others' cases."""
    sample = min(
        (step.sample for step in steps), key=lambda each: (len(each), not each.strata, not each.is_weighted)
    )
    sample = sample.with_facts_of([step.sample for step in steps])
    if strata := sample.strata:
        rejecting = (
            strata.names if step.rejecting_strata is None else step.rejecting_strata for step in steps
        )
        sample = replace(sample, strata=strata._replace(with_rejections=frozenset[str]().union(*rejecting)))
    if any(step.sample.is_sequential for step in steps) and not sample.is_sequential:
        sample = replace(sample, is_sequential=True, strata=None)
    return sample


def _are_unrelated(first: Episodes, second: Episodes) -> bool:
    """Row 7 of one golden set is not row 7 of another."""
    return bool(first.numbered_in and second.numbered_in and first.numbered_in != second.numbered_in)


def _stands_for(smaller: Episodes, step: Episodes) -> bool:
    if _are_unrelated(smaller, step):
        return False
    cases, others = smaller.sample.cases, step.sample.cases
    return cases.equals(others) or (smaller.is_labelled_sample and bool(cases.isin(others).all()))


def _grouped(steps: Group, shared_cases: bool) -> list[Group]:
    """The steps that have the same cases. No case is left out to make two steps line up."""
    groups: dict[int, dict[int, Episodes]] = {}
    for position, step in sorted(steps.items(), key=lambda item: len(item[1].sample)):
        matches = (first for first in groups if shared_cases and _stands_for(steps[first], step))
        groups.setdefault(next(matches, position), {})[position] = step
    return sorted((dict(sorted(group.items())) for group in groups.values()), key=min)


def _flow(
    groups: Sequence[Group], assumed: Sequence[Cohort], precision: Precision, unions: Mapping[int, Sample]
) -> Flow:
    cohorts, lengths = list(assumed), list[int]()
    for group in groups:
        sample = shared_sample(list(group.values()))
        if (copy := lengths.count(len(sample))) or min(group) in unions:
            sample = replace(sample, copy=copy, union=unions.get(min(group)))
        lengths.append(len(sample))
        cohorts.append(
            Cohort(sample, {n: Node.measured(Paths(step.as_it_bears, sample)) for n, step in group.items()})
        )
    return Flow(sorted(cohorts, key=lambda cohort: min(cohort.nodes)), precision)


def _overlaps(groups: Sequence[Group]) -> Iterator[tuple[Group, pd.Index, pd.Index]]:
    """Steps whose golden sets overlap enough to show whether they fail together; all and the common cases."""
    families: list[tuple[list[Group], pd.Index]] = []
    for group in groups:
        sample = shared_sample(list(group.values()))
        if sample.is_sequential or any(step.is_labelled_sample for step in group.values()):
            continue
        members, cases, unrelated = [group], sample.cases, []
        for family in families:
            is_apart = _are_unrelated(*(steps[min(steps)] for steps in (group, family[0][0])))
            if not is_apart and len(family[1].intersection(sample.cases)):
                members, cases = [*family[0], *members], cases.union(family[1])
            else:
                unrelated.append(family)
        families = [*unrelated, (members, cases)]
    for members, cases in (family for family in families if len(family[0]) > 1):
        steps = dict(sorted(item for group in members for item in group.items()))
        common = reduce(pd.Index.intersection, (step.sample.cases for step in steps.values()))
        if len(common) >= max(FEWEST_COMMON, min(len(step.sample) for step in steps.values()) / 4):
            yield steps, cases, common


def _assumed_cohorts(steps: Mapping[int, Assumed]) -> list[Cohort]:
    nodes = {n: Node.constant(step.quantities) for n, step in steps.items()}
    reached = {n: step.reached for n, step in steps.items() if step.reached < 1}
    cohorts = [Cohort(None, {n: node}) for n, node in nodes.items() if n not in reached]
    if reached:
        cohorts.append(Cohort.of_branches({n: nodes[n] for n in reached}, reached))
    return cohorts


@dataclass(frozen=True, eq=False)
class StepsAlone(Design):
    """A what-if has a changed flow, and no groups of its own."""

    _flow: Flow
    _groups: Sequence[Group] = ()
    shared_cases: bool = True
    _on_common_cases: "StepsAlone | None" = None

    @classmethod
    def of(
        cls, steps: Mapping[int, Episodes | Assumed], shared_cases: bool, precision: Precision
    ) -> "StepsAlone":
        groups = _grouped({n: step for n, step in steps.items() if isinstance(step, Episodes)}, shared_cases)
        assumed = _assumed_cohorts({n: step for n, step in steps.items() if isinstance(step, Assumed)})
        return cls._from_groups(groups, assumed, shared_cases, precision)

    @classmethod
    def _from_groups(
        cls, groups: Sequence[Group], assumed: Sequence[Cohort], shared_cases: bool, precision: Precision
    ) -> "StepsAlone":
        unions: dict[int, Sample] = {}
        together: list[Group] = []
        for steps, cases, common in _overlaps(groups) if shared_cases and len(groups) > 1 else ():
            union = Sample(cases, np.ones(len(cases))).with_clusters_of(
                step.sample for step in steps.values()
            )
            unions |= dict.fromkeys(steps, union)
            together.append({n: step.subset(step.sample.cases.isin(common)) for n, step in steps.items()})
        flow = _flow(groups, assumed, precision, unions)
        if not together:
            return cls(flow, groups, shared_cases)
        on_common = {n: step for group in together for n, step in group.items()}
        apart = [{n: on_common.get(n, step) for n, step in group.items()} for group in groups]
        together = sorted([*together, *(group for group in groups if min(group) not in unions)], key=min)
        overlap = tuple(_flow(each, assumed, precision, unions) for each in (together, apart))
        return cls(replace(flow, overlap=overlap), groups, shared_cases, cls(overlap[0], together))

    @property
    def on_common_cases(self) -> "StepsAlone":
        return self._on_common_cases or self

    @property
    def alone(self) -> "StepsAlone":
        return self

    @property
    def flow(self) -> Flow:
        return self._flow

    @property
    def groups(self) -> Sequence[Group]:
        return self._groups

    @property
    def notes(self) -> list[str]:
        notes = []
        if len(self.flow.nodes) > 1:
            notes.append(
                "This is a prediction from single steps, which judges a task by every step that it runs. It "
                "assumes that a wrong step spoils the task and that no later check catches it. Only whole "
                "tasks can test that, and `measure` runs them by default."
            )
        if self.flow.overlap:
            notes.append(
                "The steps' cases overlap in part. Each step counts with all its cases, and the common ones "
                "show how far the steps fail together."
            )
        if len(self.on_common_cases.flow.cohorts) > 1:
            notes.append("Steps that do not have the same cases are assumed to fail independently.")
        if self.shared_cases and len({step.numbered_in for step in self.steps.values()} - {None}) > 1:
            notes.append(
                "The case ids are only the row numbers of different golden sets, so they are taken as "
                "unrelated. If equal ids are the same task, pass shared_cases=True."
            )
        if self.flow.mixes_branches:
            notes.append(
                "It is not known which measured cases take an assumed branch. The values spread it over all "
                "of them, which is optimistic if the branches exclude each other. The ranges allow for that."
            )
        if any(len(cohort.routes) > 1 for cohort in self.flow.cohorts):
            notes.append(
                "Assumed steps that only some tasks reach are taken as branches, with the least overlap."
            )
        return notes

    def mapped(self, change: Callable[[Group, Sample], Group | None]) -> "StepsAlone | None":
        changed = list(map(change, self.groups, self.flow.samples))
        groups = [group for group in changed if group and len(group)]
        if list(map(len, groups)) != list(map(len, self.groups)):
            return None
        assumed = [cohort for cohort in self.flow.cohorts if cohort.sample is None]
        return self._from_groups(groups, assumed, self.shared_cases, self.flow.precision)

    def reached(self, position: int) -> Estimate:
        return self.flow.reached(position)

    def is_conditional(self, position: int) -> bool:
        paths = self.flow.nodes[position].paths
        is_routed = any(position in cohort.routes for cohort in self.flow.cohorts)
        return is_routed or bool(paths and (paths.episodes.skipped & ~paths.episodes.should_escalate).any())

    def needs_truth(self, position: int) -> bool:
        return position not in self.steps or not self.steps[position].is_watched

    def can_change(self, position: int) -> bool:
        return self.needs_truth(position)

    def changeable(self) -> "StepsAlone":
        return self

    def changed(self, position: int, change: Change) -> "StepsAlone":
        return StepsAlone(self.flow.changed(position, change))

    def after(self, steps: int) -> Flow:
        return self.flow if steps == len(self.flow.nodes) else self.flow.before(steps)
