"""The workbook in which sampled outputs are labelled: one row an output."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from harnesslab.data import cells
from harnesslab.data.cases import Case, escalating, inputs_from
from harnesslab.data.disk import replacing
from harnesslab.data.values import fold
from harnesslab.errors import InputError
from harnesslab.files.rows import ABSENT, ParsedTable
from harnesslab.files.table import TableSource, read_table

VERSION_COLUMN, VERSION = "harnesslab_labels", "1"
CELL = 4000
"""Longer texts go on in further columns. A cell holds 32,767 characters, and an escape takes 7."""
_SHOWN = {"task": 6, "step": 14, "input": 60, "output": 60, "correct": 10, "expected": 40}
_HIDDEN = ["case", "repeat", "attempt", "pool", "pool_size", "fingerprint", VERSION_COLUMN]
_OPTIONAL = ["visit", "cluster", "should_escalate"]
"""Hidden too. Earlier workbooks lack them."""
_HELP = (
    "Under “correct”, say yes or no for each output. If it is wrong, put the right answer under “expected”. "
    "Work from the top, and delete no row. You may stop at any point."
)
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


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

    @property
    def key(self) -> tuple[str, str, int, int, int]:
        """Which attempt it is."""
        return self.case, self.step, self.repeat, self.visit, self.attempt

    @property
    def answer(self) -> str:
        """The right output, or nothing if that is not known."""
        return self.expected or (self.output if self.correct else "")


def _put(sheet: Any, row: int, column: int, value: str | int) -> Any:
    cell = sheet.cell(row, column)
    if isinstance(value, str):
        cell.value = _UNSAFE.sub(lambda unsafe: f"_x{ord(unsafe[0]):04X}_", value) or None
        cell.data_type, cell.number_format = "s" if value else "n", "@"  # Never a formula, also when typed.
    else:
        cell.value = int(value)
    return cell


def _save(book: Any, path: Path) -> Path:
    with replacing(path) as draft:
        book.save(draft)
    return path


def write_sheet(path: Path, labels: Sequence[Label]) -> Path:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font, PatternFill
    from openpyxl.worksheet.datavalidation import DataValidation

    if path.suffix.lower() != ".xlsx":
        raise InputError(f"{path}: a sample is a workbook, whose name ends in .xlsx.")
    if path.exists():
        raise InputError(f"{path} exists already, and may hold labels. Choose another name.")
    longest = {name: max(len(getattr(label, name)) for label in labels) for name in ("input", "output")}
    columns = [(name, 0) for name in (*_SHOWN, *_HIDDEN, *_OPTIONAL)]
    columns += [(name, start) for name, size in longest.items() for start in range(CELL, size, CELL)]
    book = Workbook()
    sheet: Any = book.active
    sheet.title, sheet.freeze_panes = "Labels", "A3"
    _put(sheet, 1, 1, _HELP).font = Font(italic=True)
    for column, (name, start) in enumerate(columns, start=1):
        head = _put(sheet, 2, column, f"{name} {start // CELL + 1}" if start else name)
        head.font, size = Font(bold=True), sheet.column_dimensions[head.column_letter]
        size.width, size.hidden = _SHOWN.get(name, 10), name not in _SHOWN
        for row, label in enumerate(labels, start=3):
            value = (vars(label) | {VERSION_COLUMN: VERSION, "correct": ""})[name]
            cell = _put(sheet, row, column, value[start : start + CELL] if name in longest else value)
            cell.alignment = Alignment(wrap_text=name in _SHOWN, vertical="top")
            if name in ("correct", "expected"):
                cell.fill = PatternFill("solid", fgColor="FFF8E1")
    for row, label in enumerate(labels, start=3):
        lines = max(
            sum(len(line) // _SHOWN[name] + 1 for line in getattr(label, name).split("\n"))
            for name in longest
        )
        sheet.row_dimensions[row].height = min(15 * lines + 20, 409)  # Excel's limit.
    sheet.add_data_validation(DataValidation("list", '"yes,no"', sqref=f"E3:E{len(labels) + 2}"))
    return _save(book, path)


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
                _put(sheet, rows[0], places["correct"], {True: "yes", False: "no", None: ""}[label.correct])
                _put(sheet, rows[0], places["expected"], label.expected)
    _save(book, path)


def is_sheet(columns: Sequence[str]) -> bool:
    return VERSION_COLUMN in map(fold, columns)


def _table(source: TableSource) -> ParsedTable:
    return read_table(source, is_sheet)


def _label(row: dict[str, str], where: str) -> Label:
    if row[VERSION_COLUMN] != VERSION:
        raise ValueError("this row is not of the sample, or needs a newer harnesslab")
    texts = {name: row[name] for name in ("case", "step", "pool", "fingerprint")}
    for name in ("input", "output"):
        texts[name] = row[name] + "".join(row.get(f"{name} {n}", "") for n in range(2, len(row)))
    counts = {name: int(row[name]) for name in ("task", "repeat", "attempt", "pool_size")}
    optional = {
        "visit": int(row.get("visit") or 1),
        "cluster": row.get("cluster", ""),
        "should_escalate": bool(cells.as_truth(row.get("should_escalate"))),
    }
    try:
        correct, expected = cells.as_truth(row["correct"]), row["expected"].strip()
    except ValueError as error:
        raise ValueError(f"correct {row['correct'][:60]!r} {error}") from None
    if correct is None and expected:
        correct = expected == texts["output"].strip()
    return Label(**texts, **counts, **optional, correct=correct, expected=expected, where=where)  # type: ignore[arg-type]


def _labels(table: ParsedTable) -> dict[int, Label]:
    """By their line."""
    keys, labels = list(map(fold, table.columns)), {}
    for name in (name for name in (*_SHOWN, *_HIDDEN) if name not in keys):
        raise InputError(f"{table.name} is not a sample from hl.labels, or has lost its column {name!r}.")
    for line, row in zip(table.lines, table.rows, strict=True):
        texts = ["" if cell is None or cell is ABSENT else str(cell) for cell in row]
        try:
            labels[line] = _label(dict(zip(keys, texts, strict=True)), table.where(line))
        except ValueError as error:
            raise InputError(f"{table.where(line)}: {error}.") from None
    return labels


def labels_in(table: ParsedTable) -> list[Label]:
    """In the sample's order, however the rows were sorted."""
    labels, seen = sorted(_labels(table).values(), key=lambda label: label.task), set()
    for label in labels:
        if label.key in seen:
            raise InputError(f"{label.where}: this output is there twice.")
        seen.add(label.key)
    if missing := set(range(1, labels[-1].task)) - {label.task for label in labels}:
        raise InputError(
            f"{table.name}: task {min(missing)} was deleted, so the rest are no random sample. "
            "Put it back; it may stay unlabelled."
        )
    return labels


def read_sheet(source: TableSource) -> list[Label]:
    return labels_in(_table(source))


def reached(labels: Sequence[Label]) -> list[Label]:
    """The tasks up to the last of their pool that is labelled in full."""
    open_tasks = {label.task for label in labels if label.correct is None}
    last = {label.pool: label.task for label in labels if label.task not in open_tasks}
    return [label for label in labels if label.task <= last.get(label.pool, 0)]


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
        if first.should_escalate:
            expected = escalating(None if is_one_step else answers)
        else:
            for label in (label for label in task_labels if label.step not in answers):
                raise InputError(f"{label.where}: a golden case needs the right answer under “expected”.")
            expected = answers[first.step] if is_one_step else answers
        cases.append(Case(first.case, inputs_from(first.input), expected, cluster=first.cluster))
    if not cases:
        raise InputError(f"{table.name}: no task is labelled yet.")
    return cases
