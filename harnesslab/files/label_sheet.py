"""The workbook in which sampled outputs are labelled: one row an output."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from harnesslab.data import cells
from harnesslab.data.cases import Case, escalating, inputs_from
from harnesslab.data.values import fold
from harnesslab.errors import InputError
from harnesslab.files.rows import ParsedTable
from harnesslab.files.sample_sheet import (
    CELL,
    SheetLayout,
    count_in,
    put,
    read_rows,
    require_no_deleted,
    require_version,
    save,
    write_rows,
)
from harnesslab.files.table import TableSource, read_table

VERSION_COLUMN, VERSION = "harnesslab_labels", "1"
UNSURE = "unsure"
_SHOWN = {"task": 6, "step": 14, "input": 60, "output": 60, "correct": 10, "expected": 40}
_HIDDEN = ["case", "repeat", "attempt", "pool", "pool_size", "fingerprint", VERSION_COLUMN]
_OPTIONAL = ["visit", "cluster", "should_escalate"]
"""Hidden too. Earlier workbooks lack them."""
_HELP = (
    "Under “correct”, say yes or no for each output. If it is wrong, put the right answer under “expected”. "
    "Work from the top, and delete no row. You may stop at any point."
)
_LAYOUT = SheetLayout(
    title="Labels",
    instructions=_HELP,
    widths=_SHOWN,
    hidden=[*_HIDDEN, *_OPTIONAL],
    long=["input", "output"],
    to_fill=["correct", "expected"],
    choices=["yes", "no", UNSURE],
)
_WITH_CASES = replace(
    _LAYOUT,
    instructions=f"{_HELP} If a task should go to a person, say yes under “should_escalate”.",
    widths=_SHOWN | {"should_escalate": 16},
    hidden=[*_HIDDEN, "visit", "cluster", "golden_case"],
    long=["input", "output", "golden_case"],
)


@dataclass(frozen=True)
class Label:
    """An output and its verdict. Its case is the sample's nth `task`, drawn from a `pool` of that size."""

    task: int
    case: str
    step: str
    repeat: int
    attempt: int
    input: str
    output: str
    pool: str
    pool_size: int
    fingerprint: str
    correct: bool | None = None
    expected: str = ""
    where: str = ""
    visit: int = 1
    cluster: str = ""
    should_escalate: bool = False
    is_unsure: bool = False
    golden_case: str = ""
    """For observed code, the case that was run, as JSON."""

    @property
    def key(self) -> tuple[str, str, int, int, int]:
        """Which attempt it is."""
        return self.case, self.step, self.repeat, self.visit, self.attempt

    @property
    def answer(self) -> str:
        """The right output, or nothing if that is not known."""
        return self.expected or (self.output if self.correct else "")


def write_sheet(path: Path, labels: Sequence[Label]) -> Path:
    rows = [vars(label) | {VERSION_COLUMN: VERSION} for label in labels]
    if not any(label.golden_case for label in labels):
        return write_rows(path, _LAYOUT, rows)
    rows = [row | {"should_escalate": "yes" if row["should_escalate"] else ""} for row in rows]
    return write_rows(path, _WITH_CASES, rows)


def save_label(path: Path, label: Label) -> None:
    """Change one row of the file as it is now, so that others' labels and notes stay."""
    from openpyxl import load_workbook

    if len(label.expected) > CELL:
        raise InputError(f"A correction may have up to {CELL:,} characters.")
    table = _table(path)
    rows = [line for line, other in _labels(table).items() if other.key == label.key]
    if path.suffix.lower() != ".xlsx" or not rows:
        raise InputError(f"{path} is no longer the workbook of this sample.")
    book = load_workbook(path)
    for sheet in book:
        for header in sheet.iter_rows(max_row=rows[0] - 1):
            if VERSION_COLUMN in (places := {fold(cell.value): cell.column or 0 for cell in header}):
                put(
                    sheet, rows[0], places["correct"], {True: "yes", False: "no", None: UNSURE}[label.correct]
                )
                put(sheet, rows[0], places["expected"], label.expected)
    save(book, path)


def is_sheet(columns: Sequence[str]) -> bool:
    return VERSION_COLUMN in map(fold, columns)


def _table(source: TableSource) -> ParsedTable:
    return read_table(source, is_sheet)


def _label(row: dict[str, str], where: str) -> Label:
    require_version(row[VERSION_COLUMN], VERSION)
    texts = {name: row[name] for name in ("case", "step", "pool", "fingerprint")}
    for name in _WITH_CASES.long:
        texts[name] = row.get(name, "") + "".join(row.get(f"{name} {n}", "") for n in range(2, len(row)))
    counts = {name: count_in(row, name) for name in ("task", "repeat", "attempt", "pool_size")}
    optional = {
        "visit": int(row.get("visit") or 1),
        "cluster": row.get("cluster", ""),
        "should_escalate": bool(cells.as_truth(row.get("should_escalate"))),
    }
    optional["is_unsure"] = fold(row["correct"]) == UNSURE and not row["expected"].strip()
    try:
        correct = None if fold(row["correct"]) == UNSURE else cells.as_truth(row["correct"])
        expected = row["expected"].strip()
    except ValueError as error:
        raise ValueError(f"correct {row['correct'][:60]!r} {error}") from None
    if correct is None and expected:
        correct = expected == texts["output"].strip()
    return Label(**texts, **counts, **optional, correct=correct, expected=expected, where=where)  # type: ignore[arg-type]


def _labels(table: ParsedTable) -> dict[int, Label]:
    """By their line."""
    return read_rows(table, "hl.labels.sample", [*_SHOWN, *_HIDDEN], _label)


def labels_in(table: ParsedTable) -> list[Label]:
    """In the sample's order, however the rows were sorted."""
    labels, seen = sorted(_labels(table).values(), key=lambda label: label.task), set()
    for label in labels:
        if label.key in seen:
            raise InputError(f"{label.where}: this output is there twice.")
        seen.add(label.key)
    require_no_deleted(table, {label.task for label in labels}, labels[-1].task)
    return labels


def read_sheet(source: TableSource) -> list[Label]:
    return labels_in(_table(source))


def reached(labels: Sequence[Label]) -> list[Label]:
    """The tasks up to the last of their pool that is labelled in full."""
    open_tasks = {label.task for label in labels if label.correct is None}
    last = {label.pool: label.task for label in labels if label.task not in open_tasks}
    return [label for label in labels if label.task <= last.get(label.pool, 0)]


def _case_behind(label: Label) -> tuple[dict[str, Any], dict[str, Any], tuple[str, ...]]:
    """Its inputs, the answers that it had before, and its tags."""
    if not label.golden_case:
        return inputs_from(label.input), {}, ()
    try:
        case = json.loads(label.golden_case)
        return dict(case["inputs"]), dict(case["expected"]), tuple(case["tags"])
    except (ValueError, LookupError, TypeError):
        raise InputError(
            f"{label.where}: the workbook does not hold the inputs of this case, which may be files. Copy "
            "the answers into your own golden set, as columns expected.<step>."
        ) from None


def cases_in(table: ParsedTable) -> list[Case]:
    """A labelled sample as a golden set. No task may be left out, since those would be the hard ones."""
    labels, cases = labels_in(table), []
    if labels[0].pool != "all":
        raise InputError(
            f"{table.name} has more than its share of rejected tasks, so it is no fair golden set. "
            "Use it with hl.labels.apply, or draw another with hl.labels.sample."
        )
    is_one_step = len({label.step for label in labels}) == 1
    for _, group in groupby(reached(labels), lambda label: label.task):
        task_labels = list(group)
        answers = {label.step: label.answer for label in task_labels if label.answer}
        first = task_labels[0]
        inputs, known, tags = _case_behind(first)
        is_single = is_one_step and not first.golden_case
        if any(label.should_escalate for label in task_labels):
            expected = escalating(None if is_single else known | answers)
        else:
            for label in (label for label in task_labels if label.step not in answers):
                raise InputError(f"{label.where}: a golden case needs the right answer under “expected”.")
            expected = answers[first.step] if is_single else known | answers
        cases.append(Case(first.case, inputs, expected, tags, cluster=first.cluster))
    if not cases:
        raise InputError(f"{table.name}: no task is labelled yet.")
    return cases
