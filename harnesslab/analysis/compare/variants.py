"""Composing several tasks so that they can be compared."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from harnesslab.analysis.compose import Parts, as_parts, compose, variants_in
from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.analysis.task import Task
from harnesslab.data.attempts import Attempts
from harnesslab.errors import InputError

Variants = Parts | Task | Mapping[str, Parts | Task]


def composed_alike(*sides: Parts | Task) -> list[Task]:
    """Tasks that can be compared. Attempts get the mix and the precision of a task beside them."""
    given = [side for side in sides if isinstance(side, Task)]
    options: dict[str, Any] = asdict(given[0].chain.precision) if given else {}
    mix = given[0].mix if given else {}

    def composed(parts: Parts) -> Task:
        listed = as_parts(parts)
        is_measured = any(isinstance(part, Attempts) for part in listed)
        return compose(listed, mix=mix if mix and is_measured else None, **options)

    tasks = [side if isinstance(side, Task) else composed(side) for side in sides]
    mixes = [task.mix for task in tasks if task.cases]
    if any(one != mixes[0] for one in mixes):
        raise InputError("The tasks are weighted to different mixes. Compose them all with the same mix.")
    return tasks


def named_tasks(variants: Variants) -> dict[str, Task]:
    """A task for each name of a mapping, or for each variant in the attempts."""
    if isinstance(variants, Mapping):
        if not variants:
            raise InputError("There are no variants.")
        return dict(zip(map(str, variants), composed_alike(*variants.values()), strict=True))
    if isinstance(variants, Task):
        return {variants.variant or "": variants}
    listed = as_parts(variants)
    return {name: compose(listed, variant=name) for name in variants_in(listed)} or {"": compose(listed)}


def composed_on(task: Task, cases: Sequence[pd.Index] = (), *, step: str | None = None) -> Task:
    """The task again: on those cases of each of its golden sets; or only one step of it."""
    kept = {
        link.position: own
        for group, own in zip(task.chain.measured, cases, strict=False)
        for link in group.links
    }
    parts: list[pd.DataFrame | Assumed] = []
    for n, one in enumerate(task.steps):
        if step not in (None, one.name):
            continue
        if isinstance(one.data, Assumed):
            parts.append(replace(one.data, name=one.name))
        elif task.attempts:
            rows = task.attempts.frame[task.attempts.frame["step"] == one.name]
            parts.append(rows[rows["case"].isin(kept[n])] if n in kept else rows)
    tables = [part for part in parts if isinstance(part, pd.DataFrame)]
    if task.runs:
        parts = [pd.concat(tables).assign(mode="isolated" if step else "end_to_end")]
    return compose(
        [Attempts(part) if isinstance(part, pd.DataFrame) else part for part in parts],
        shared_cases=task.shared_cases,
        mix=task.mix if task.mix and tables and not (step and task.runs) else None,
        **asdict(task.chain.precision),
    )
