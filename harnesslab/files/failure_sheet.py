"""The workbook in which the first wrong step of failed tasks is marked: one row a task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harnesslab.data.values import fold
from harnesslab.errors import InputError, choices
from harnesslab.files.sample_sheet import (
    SheetLayout,
    count_in,
    read_rows,
    require_no_deleted,
    require_version,
    write_rows,
)
from harnesslab.files.table import TableSource, read_table

VERSION_COLUMN, VERSION = "harnesslab_failures", "1"
MARK, CANNOT_TELL = "first wrong step", "cannot tell"
_EXPECTED = "final answer expected"
_HIDDEN = ["repeat", "sampled", "failed", "fingerprint", VERSION_COLUMN]
_HELP = (
    f"Each of these tasks failed. Under “{MARK}”, choose the first step that gave a wrong output, or that "
    f"sent the task to a person without need; or else “{CANNOT_TELL}”. Work from the top, and delete no row. "
    "You may stop at any point."
)


@dataclass(frozen=True)
class FailedTask:
    """A task as a person is shown it. `outputs` has a text for each step that had its turn."""

    case: str
    repeat: int
    fingerprint: str
    input: str
    outputs: Mapping[str, str]
    expected: str
    ending: str


@dataclass(frozen=True)
class Mark:
    """The row of the nth `task`, of those `sampled` from all that `failed`. Its `text` is as typed."""

    task: int
    sampled: int
    failed: int
    case: str
    repeat: int
    fingerprint: str
    text: str
    where: str

    def step_among(self, steps: Sequence[str]) -> str | None:
        """The step that it names, as the list or the header does. None if it is blank or “cannot tell”."""
        names = {fold(header): step for step, header in _headers(steps).items()}
        names |= {fold(step): step for step in steps}
        if fold(self.text) not in (*names, "", CANNOT_TELL):
            hint = choices(fold(self.text), [*steps, CANNOT_TELL])
            raise InputError(f"{self.where}: {self.text[:60]!r} under “{MARK}” is no step. {hint}")
        return names.get(fold(self.text))


def _headers(steps: Sequence[str]) -> dict[str, str]:
    """Numbered, which also tells a step named "input" from the task's input."""
    return {step: f"{n}. {step}" for n, step in enumerate(steps, start=1)}


def write_failures(path: Path, steps: Sequence[str], tasks: Sequence[FailedTask], failed: int) -> Path:
    if CANNOT_TELL in map(fold, steps):
        raise InputError(f"A step is named {CANNOT_TELL!r}, like the choice for no step. Rename it.")
    headers = _headers(steps)
    texts = {"input": 50, **dict.fromkeys(headers.values(), 40), _EXPECTED: 30}
    layout = SheetLayout(
        title="Failed tasks",
        instructions=_HELP,
        widths={"task": 6, MARK: 18, **texts, "ending": 16, "case": 14},
        hidden=_HIDDEN,
        long=list(texts),
        to_fill=[MARK],
        choices=[*steps, CANNOT_TELL],
        frozen=2,
    )
    rows = [
        vars(task)
        | {header: task.outputs.get(step, "[not run]") for step, header in headers.items()}
        | {"task": n, _EXPECTED: task.expected}
        | {"sampled": len(tasks), "failed": failed, VERSION_COLUMN: VERSION}
        for n, task in enumerate(tasks, start=1)
    ]
    return write_rows(path, layout, rows)


def _mark(row: dict[str, str], where: str) -> Mark:
    require_version(row[VERSION_COLUMN], VERSION)
    task, sampled, failed, repeat = (count_in(row, name) for name in ("task", "sampled", "failed", "repeat"))
    case, fingerprint, text = (row[name].strip() for name in ("case", "fingerprint", MARK))
    return Mark(task, sampled, failed, case, repeat, fingerprint, text, where)


def read_marks(source: TableSource) -> list[Mark]:
    """In the sample's order, however the rows were sorted."""
    table = read_table(source, lambda columns: VERSION_COLUMN in map(fold, columns))
    rows = read_rows(table, "hl.labels.sample_failures", [*_HIDDEN, "task", "case", MARK], _mark)
    marks, numbers, tasks = sorted(rows.values(), key=lambda mark: mark.task), set(), set()
    for mark in marks:
        if mark.task in numbers or (mark.case, mark.repeat) in tasks:
            raise InputError(f"{mark.where}: this task is there twice.")
        numbers.add(mark.task)
        tasks.add((mark.case, mark.repeat))
    require_no_deleted(table, numbers, max(mark.sampled for mark in marks))
    return marks
