"""How the steps fail in each variant of a task."""

from collections.abc import Iterator, Mapping

import pandas as pd

from harnesslab.analysis.kinds.fault import GROUPS, NOT_RECORDED
from harnesslab.analysis.kinds.mistakes import Mistakes
from harnesslab.analysis.kinds.sheets import KINDS_SHOWN, fields_shown
from harnesslab.analysis.steps.step import StepResult
from harnesslab.analysis.task import Task
from harnesslab.views.formats import capitalised
from harnesslab.views.sheet import Cell, Sheet, clipped


def _shared(tasks: Mapping[str, Task]) -> Iterator[tuple[list[StepResult], list[Mistakes]]]:
    """Each step that all have graded. One that inherits mistakes is not set beside one measured alone."""
    for name in next(iter(tasks.values())).parts:
        steps = [task[name] for task in tasks.values() if name in task.parts]
        sides = [step.kinds for step in steps if step.kinds]
        alone = {step.diagnosis.is_alone for step in steps if step.diagnosis}
        if len(sides) == len(tasks) and len(alone) == 1:
            yield steps, sides


def counts(tasks: Mapping[str, Task]) -> pd.DataFrame:
    """A count is missing where that side has mistakes of unknown kind, and none known to be of this one."""
    rows = []
    for _, sides in _shared(tasks):
        frames = [side.frame for side in sides]
        known = [dict(zip(frame["kind"], frame["count"], strict=True)) for frame in frames]
        for kind, group in pd.concat(frames)[["kind", "group"]].drop_duplicates().to_numpy():
            each = (side.get(kind, None if NOT_RECORDED in side else 0) for side in known)
            rows.append([sides[0].step.name, kind, group, *each])
    return pd.DataFrame(rows, columns=["step", "kind", "group", *tasks]).astype(dict.fromkeys(tasks, "Int64"))


def _rows(steps: list[StepResult], sides: list[Mistakes], *, case_text: bool) -> dict[str, list[Cell]]:
    rows: dict[str, list[Cell]] = {}
    column = "kind" if case_text else "group"
    totals = pd.concat(side.frame for side in sides).groupby(column)["count"].sum()
    for name in map(str, totals.nlargest(KINDS_SHOWN).index):
        title = next((title for group, title in GROUPS.items() if group == name), name)
        rows[clipped(capitalised(title))] = [side.of_kind(column, name) for side in sides]
    fields = dict.fromkeys(name for side in sides for name in fields_shown(side, case_text=case_text))
    for name in fields if len(fields) > 1 else ():
        shares: list[Cell] = [side.of_field(name) if name in side.fields else None for side in sides]
        rows[f"Field “{clipped(name)}” is right"] = shares
    confusions = [step.confusion for step in steps if step.confusion]
    if case_text and len(confusions) == len(steps) and len(confusions[0].labels) <= KINDS_SHOWN:
        for label in confusions[0].labels:
            rows[f"Recall of “{label}”"] = [each.recall.get(label) for each in confusions]
            rows[f"Precision of “{label}”"] = [each.precision.get(label) for each in confusions]
    return rows


def sheets(tasks: Mapping[str, Task], *, case_text: bool) -> list[Sheet]:
    """One for each step whose mistakes differ."""
    source = "Shares of first attempts. Each side has its own range, and there is no verdict."
    return [
        Sheet(f"How “{steps[0].name}” fails", source, ["", *tasks], _rows(steps, sides, case_text=case_text))
        for steps, sides in _shared(tasks)
        if any(side.are_known for side in sides)
        and not all(side.frame[["kind", "count"]].equals(sides[0].frame[["kind", "count"]]) for side in sides)
    ]
