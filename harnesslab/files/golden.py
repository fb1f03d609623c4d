"""Golden sets: cases with known answers."""

import re
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from harnesslab.data.cases import Case, escalating, id_from, is_blank, split_tags
from harnesslab.data.cells import as_truth
from harnesslab.data.values import fold, spelling
from harnesslab.errors import InputError, choices
from harnesslab.files.file_cells import FileColumns
from harnesslab.files.label_sheet import cases_in, is_sheet
from harnesslab.files.nested import holder_of, with_fields
from harnesslab.files.rows import ABSENT
from harnesslab.files.table import TableSource, read_table


def _blank(cell: Any) -> bool:
    return not cell.strip() if type(cell) is str else cell is ABSENT or is_blank(cell)


def _tags(cell: Any) -> tuple[str, ...]:
    parts = cell if isinstance(cell, list | tuple) else [cell]
    return tuple(tag for part in parts if not _blank(part) for tag in split_tags(str(part)))


def _should_escalate(cell: Any, where: str) -> bool:
    try:
        return not _blank(cell) and bool(as_truth(cell))
    except ValueError:
        raise InputError(
            f"{where}: should_escalate {str(cell)[:60]!r} is not yes or no. That column says whether the "
            "right ending is a person. If it is an input, rename it."
        ) from None


def _twice(first: Case, second: Case) -> str:
    if first.cluster and second.cluster and first.unit != second.unit:
        return f"duplicate id {first.id!r}, in two clusters, {first.cluster!r} and {second.cluster!r}"
    return f"duplicate id {first.id!r}"


def read_golden(
    source: TableSource,
    *,
    id: str | None = None,
    expected: str | None = "expected",
    cluster: str | Literal[False] | None = None,
    encoding: str | None = None,
) -> list[Case]:
    """Read a golden set from a table, a DataFrame, or a workbook that was labelled after `labels.sample`.

    The answer is in the column `expected`, or for a pipeline in `expected.<step>`. `id`, `tags`
    and `should_escalate` are optional, and every other column is an input. Cells of delimited files
    stay text. A column that names images or PDFs in the file's folder stands for those files.

    Parameters
    ----------
    id
        The column of ids, if it is not `id`. Without one, an id is derived from the inputs.
    expected
        The column of answers, if it is not `expected`. None if there are none, since a judge grades.
        This and `id` may name a nested field, such as "outputs.answer".
    cluster
        The column that related cases share, such as their document, if it is not `cluster`. It also
        stays an input. False takes every case as independent.
    encoding
        That of a text file, such as "cp1251". By default it is detected, and a result names a guess.

    Examples
    --------
    >>> read_golden(pd.DataFrame({"id": ["t1"], "text": ["Refund?"], "expected": ["billing"]}))
    [Case(id='t1', inputs={'text': 'Refund?'}, expected='billing', tags=())]
    """
    needs_answers = expected is not None
    return read_cases(source, id, expected or "expected", cluster, encoding, needs_answers=needs_answers)


def read_cases(
    source: TableSource,
    id: str | None,
    expected: str,
    cluster: str | Literal[False] | None,
    encoding: str | None,
    *,
    needs_answers: bool,
    is_strict: bool = True,
    final: str | None = None,
) -> list[Case]:
    """Unless it `is_strict`, duplicates are kept. Beside steps' columns, `expected` is the `final` step's."""

    def answers(columns: Sequence[str]) -> list[str]:
        return [name for name in columns if f"{fold(name)}.".startswith(f"{fold(expected)}.")]

    def is_header(row: Sequence[str]) -> bool:
        has_answers = answers(row) or holder_of(expected, row)
        return len(row) > 1 and bool(has_answers or (not needs_answers and holder_of(id or "id", row)))

    table = read_table(source, is_header, encoding)
    if is_sheet(table.columns):
        return cases_in(table)
    table = with_fields(table, filter(None, [id, expected]))
    answer_columns = answers(table.columns)
    id_column, tags_column = spelling(id or "id", table.columns), spelling("tags", table.columns)
    whole = spelling(expected, answer_columns)
    others = [name for name in table.columns if name not in answer_columns]
    escalate_column = next(
        (name for name in others if re.fullmatch("should[ _-]?escalate", fold(name))), None
    )
    cluster_column = spelling(cluster, table.columns) if cluster else None
    notes = [table.note]
    if cluster is None and (cluster_column := spelling("cluster", others)):
        notes.append(
            f"Cases that share the column `{cluster_column}` of {Path(table.name).name} are taken as "
            "related. If they are not, read it with cluster=False."
        )
    wanted = [(needs_answers and expected, answer_columns), (id, id_column), (cluster, cluster_column)]
    for name, present in wanted:
        if name and not present:
            raise InputError(f"{table.name} has no column {name!r}. {choices(name, table.columns)}")
    steps = [(name, name[len(expected) + 1 :].strip() or str(final)) for name in answer_columns]
    if final and len({fold(step) for _, step in steps}) == len(steps) > 1:
        whole = None
    if whole and len(answer_columns) > 1:
        raise InputError(f"{table.name} has both {whole!r} and '{whole}.<step>' columns. Keep one kind.")
    input_columns = [name for name in others if name not in (id_column, tags_column, escalate_column)]
    files = FileColumns(table, input_columns, source)
    note = " ".join(filter(None, [*notes, *files.notes])) or None

    header = list(map(fold, table.columns))
    cases: list[Case] = []
    first_seen: dict[str, tuple[int, Case]] = {}
    for line, row in zip(table.lines, table.rows, strict=True):
        if all(map(_blank, row)):
            continue
        cells = dict(zip(table.columns, row, strict=True))
        if table.delimited and fold(row[-1]) == header[-1] and list(map(fold, row)) == header:
            raise InputError(f"{table.where(line)}: the header is there again.")
        labels = {step: cells[name] for name, step in steps if not _blank(cells[name])}
        answer = (cells[whole] if whole else labels) if labels else None
        if escalate_column and _should_escalate(cells[escalate_column], table.where(line)):
            answer = escalating(answer)
        if needs_answers and answer is None:
            raise InputError(f"{table.where(line)}: the case is unlabelled: {answer_columns[0]!r} is blank.")
        if id_column and _blank(cells[id_column]):
            raise InputError(f"{table.where(line)}: the id is blank.")
        inputs = {name: cells[name] for name in input_columns if cells[name] is not ABSENT}
        inputs = files.resolved(inputs, line)
        case_id = cells[id_column] if id_column else id_from(inputs)
        case = Case(
            case_id,
            inputs,
            answer,
            _tags(cells.get(tags_column or "")),
            cluster=cells[cluster_column] if cluster_column and not _blank(cells[cluster_column]) else None,
            note=note,
        )
        first_line, first = first_seen.setdefault(case.id, (line, case))
        if first_line != line and is_strict:
            cause = _twice(first, case) if id_column else "duplicate inputs, and no id to tell them apart"
            raise InputError(f"{table.where(line)}: {cause}; see {table.unit} {first_line}.")
        cases.append(case)
    return cases


Golden = TableSource | Iterable[Case]


def as_cases(golden: Golden, *, needs_answers: bool = True) -> list[Case]:
    """The cases of a file, a DataFrame or a list."""
    if isinstance(golden, str | PathLike | pd.DataFrame):
        golden = read_golden(golden, expected="expected" if needs_answers else None)
    cases = list(golden)
    if not cases:
        raise InputError("The golden set has no cases.")
    seen: dict[str, Case] = {}
    for case in cases:
        if not isinstance(case, Case):
            raise InputError(
                f"A golden set is a path, a DataFrame or a list of hl.Case; it holds {case!r:.80}."
            )
        if case.id in seen:
            raise InputError(f"The golden set has the {_twice(seen[case.id], case)}.")
        if needs_answers and is_blank(case.expected):
            raise InputError(f"Case {case.id!r} is unlabelled: its expected answer is {case.expected!r}.")
        seen[case.id] = case
    return cases
