"""Composing several tasks so that they can be compared, and showing them in one table."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from harnesslab.analysis import wording
from harnesslab.analysis.cases.mix import with_mix
from harnesslab.analysis.compose import Parts, as_parts, compose, variants_in
from harnesslab.analysis.designs.design import Group
from harnesslab.analysis.designs.steps_alone import StepsAlone
from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.analysis.task import Task
from harnesslab.data.attempts import Attempts
from harnesslab.errors import InputError
from harnesslab.stats.episodes import Episodes
from harnesslab.stats.sample import Sample
from harnesslab.views.formats import QUANTITY_NAMES
from harnesslab.views.sheet import Displayed, Sheet

Variants = Parts | Task | Mapping[str, Parts | Task]


def composed_alike(*sides: Parts | Task) -> list[Task]:
    """Tasks that can be compared. Attempts get the mix and the precision of a task beside them."""
    given = [side for side in sides if isinstance(side, Task)]
    options: dict[str, Any] = asdict(given[0].precision) if given else {}
    mix = given[0].mix if given else {}

    def composed(parts: Parts) -> Task:
        listed = as_parts(parts)
        is_measured = any(isinstance(part, Attempts) for part in listed)
        return compose(
            parts if isinstance(parts, Attempts) else listed,
            mix=mix if mix and is_measured else None,
            **options,
        )

    tasks = [side if isinstance(side, Task) else composed(side) for side in sides]
    mixes = [task.mix for task in tasks if task.cases]
    if any(other != mixes[0] for other in mixes):
        raise InputError("The tasks are weighted to different mixes. Compose them all with the same mix.")
    samples = [sample for task in tasks for sample in task.flow.samples if sample.is_clustered]
    return [_with_clusters(task, samples) for task in tasks]


def _with_clusters(task: Task, samples: Sequence[Sample]) -> Task:
    """A baseline that was measured before its cases got their clusters has the same ones."""
    if not samples or task.clusters or not task.design.groups:
        return task

    def clustered(group: Group, sample: Sample) -> Group:
        return {n: replace(step, sample=step.sample.with_clusters_of(samples)) for n, step in group.items()}

    design = task.design.mapped(clustered)
    assert design is not None
    return replace(
        task, design=design, parts={**task.parts, **{step.name: step for step in design.steps.values()}}
    )


def named_tasks(variants: Variants) -> dict[str, Task]:
    """A task for each name of a mapping, or for each variant in the attempts."""
    if isinstance(variants, Mapping):
        if not variants:
            raise InputError("There are no variants.")
        return dict(zip(map(str, variants), composed_alike(*variants.values()), strict=True))
    if isinstance(variants, Task):
        return {variants.variant or "": variants}
    listed = as_parts(variants)
    parts = variants if isinstance(variants, Attempts) else listed
    return {name: compose(parts, variant=name) for name in variants_in(listed)} or {"": compose(parts)}


def like_for_like(tasks: Sequence[Task]) -> list[Task]:
    """If one is only a product of its steps, the others' products too, since a count differs from it."""
    if not any(task.is_product for task in tasks):
        return list(tasks)
    return [task.predicted or task for task in tasks]


def on_cases(task: Task, cases: Sequence[pd.Index]) -> Task:
    """The task on those cases of each of its golden sets."""
    wanted = dict(zip(map(min, task.design.groups), cases, strict=True))

    def only(group: Group, sample: Sample) -> Group:
        ids = wanted.get(min(group), cases[0])  # Beside whole tasks, the steps alone go by their cases.
        kept = {n: ids.get_indexer(step.sample.cases) >= 0 for n, step in group.items()}
        return {n: step.subset(kept[n]) for n, step in group.items() if kept[n].any()}

    design = task.design.mapped(only)
    assert design is not None and task.attempts is not None
    design = with_mix(design, task.mix) if task.mix else design
    steps = {step.name: step for step in design.steps.values()}
    parts = {
        name: steps.get(name, part)
        for name, part in task.parts.items()
        if name in steps or isinstance(part, Assumed)
    }
    frame, is_kept = task.attempts.frame, np.zeros(len(task.attempts), bool)
    for step in steps.values():
        is_kept |= ((frame["step"] == step.name) & frame["case"].isin(step.sample.cases)).to_numpy()
    return replace(task, parts=parts, design=design, attempts=Attempts(frame[is_kept]))


def only_step(task: Task, name: str) -> Task:
    """One of its steps as a task, on the cases that its rates cover."""
    part = task[name].data
    attempts = None
    if task.attempts and isinstance(part, Episodes):
        frame = task.attempts.of_steps().frame
        attempts = Attempts(frame[frame["step"] == name])
    part = replace(part, reached=1) if isinstance(part, Assumed) else part
    return Task({name: part}, StepsAlone.of({0: part}, True, task.precision), attempts, mix=task.mix)


@dataclass(frozen=True, repr=False, eq=False)
class TaskTable(Displayed):
    """The outcomes and calls of several tasks, by name."""

    tasks: Mapping[str, Task]

    def describe(self) -> Sheet:
        rows = {
            name: [getattr(task, quantity) for quantity in QUANTITY_NAMES]
            for name, task in self.tasks.items()
        }
        columns = ["", *map(str.capitalize, QUANTITY_NAMES.values())]
        return Sheet("", wording.source(*self.tasks.values()), columns, rows, wording.named_gaps(self.tasks))
