"""Golden sets: cases with known answers."""

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import Any

import pandas as pd

from harnesslab.data.cases import Case, id_from, is_blank, split_tags
from harnesslab.data.values import fold, spelling
from harnesslab.errors import InputError, choices
from harnesslab.files.label_sheet import cases_in, is_sheet
from harnesslab.files.nested import holder_of, with_fields
from harnesslab.files.rows import ABSENT
from harnesslab.files.table import TableSource, read_table


def _blank(cell: Any) -> bool:
    return not cell.strip() if type(cell) is str else cell is ABSENT or is_blank(cell)


def _tags(cell: Any) -> tuple[str, ...]:
    parts = cell if isinstance(cell, list | tuple) else [cell]
    return tuple(tag for part in parts if not _blank(part) for tag in split_tags(str(part)))


def read_golden(
    source: TableSource,
    *,
    id: str | None = None,
    expected: str | None = "expected",
    encoding: str | None = None,
) -> list[Case]:
    """Read a golden set from a table, a DataFrame, or a workbook that was labelled after `labels.sample`.

    The answer is in the column `expected`, or for a pipeline in `expected.<step>`. `id` and `tags`
    are optional, and every other column is an input. Cells of delimited files stay text.

    Parameters
    ----------
    id
        The column of ids, if it is not `id`. Without one, an id is derived from the inputs.
    expected
        The column of answers, if it is not `expected`. None if there are none, since a judge grades.
        This and `id` may name a nested field, such as "outputs.answer".
    encoding
        That of a text file, such as "cp1251". By default it is detected, and a result names a guess.

    Examples
    --------
    >>> read_golden(pd.DataFrame({"id": ["t1"], "text": ["Refund?"], "expected": ["billing"]}))
    [Case(id='t1', inputs={'text': 'Refund?'}, expected='billing', tags=())]
    """
    return read_cases(source, id, expected or "expected", encoding, needs_answers=expected is not None)


def read_cases(
    source: TableSource,
    id: str | None,
    expected: str,
    encoding: str | None,
    *,
    needs_answers: bool,
    is_strict: bool = True,
) -> list[Case]:
    """Unless it `is_strict`, duplicates are kept."""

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
    for name, present in ((needs_answers and expected, answer_columns), (id, id_column)):
        if name and not present:
            raise InputError(f"{table.name} has no column {name!r}. {choices(name, table.columns)}")
    if whole and len(answer_columns) > 1:
        raise InputError(f"{table.name} has both {whole!r} and '{whole}.<step>' columns. Keep one kind.")
    input_columns = [name for name in table.columns if name not in (*answer_columns, id_column, tags_column)]

    header = list(map(fold, table.columns))
    steps = [(name, name[len(expected) + 1 :].strip()) for name in answer_columns]
    cases: list[Case] = []
    first_line: dict[str, int] = {}
    for line, row in zip(table.lines, table.rows, strict=True):
        if all(map(_blank, row)):
            continue
        cells = dict(zip(table.columns, row, strict=True))
        if table.delimited and fold(row[-1]) == header[-1] and list(map(fold, row)) == header:
            raise InputError(f"{table.where(line)}: the header is there again.")
        labels = {step: cells[name] for name, step in steps if not _blank(cells[name])}
        if needs_answers and not labels:
            raise InputError(f"{table.where(line)}: the case is unlabelled: {answer_columns[0]!r} is blank.")
        if id_column and _blank(cells[id_column]):
            raise InputError(f"{table.where(line)}: the id is blank.")
        inputs = {name: cells[name] for name in input_columns if cells[name] is not ABSENT}
        case_id = cells[id_column] if id_column else id_from(inputs)
        case = Case(
            case_id,
            inputs,
            (cells[whole] if whole else labels) if labels else None,
            _tags(cells.get(tags_column or "")),
            note=table.note,
        )
        if first_line.setdefault(case.id, line) != line and is_strict:
            cause = (
                f"duplicate id {case.id!r}" if id_column else "duplicate inputs, and no id to tell them apart"
            )
            raise InputError(f"{table.where(line)}: {cause}; see {table.unit} {first_line[case.id]}.")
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
    seen: set[str] = set()
    for case in cases:
        if not isinstance(case, Case):
            raise InputError(
                f"A golden set is a path, a DataFrame or a list of hl.Case; it holds {case!r:.80}."
            )
        if case.id in seen:
            raise InputError(f"The golden set has the duplicate id {case.id!r}.")
        if needs_answers and is_blank(case.expected):
            raise InputError(f"Case {case.id!r} is unlabelled: its expected answer is {case.expected!r}.")
        seen.add(case.id)
    return cases
