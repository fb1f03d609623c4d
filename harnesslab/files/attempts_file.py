"""Attempts files: reading anybody's, and writing ours."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from harnesslab.data.attempts import ADDED_IN_FORMAT_2, COLUMNS, END_TO_END, EPISODE, ISOLATED, Attempts
from harnesslab.data.cells import FREE_TEXT, cleaned, encodable
from harnesslab.data.disk import replacing
from harnesslab.data.values import as_text, digest, fold
from harnesslab.errors import InputError, choices
from harnesslab.files.logs.reading import read_log
from harnesslab.files.logs.scores import ScoreRule
from harnesslab.files.nested import holder_of, with_fields
from harnesslab.files.rows import ABSENT, ParsedTable
from harnesslab.files.table import TableSource, read_table
from harnesslab.files.text import kind_of, require_replaceable

VERSION_COLUMN, VERSION = "harnesslab_format", "2"
# A spreadsheet runs text that starts with = + - or @. Our files put a quote mark before it, and
# before a leading quote mark or white space, so that reading can undo it exactly.
_NEEDS_GUARD = r"^(?=[=+\-@'\s])"
_GROUPING = re.compile(
    r"(^|[_.])(idx|index|key|case|task|question|query|inputs?|prompt|text|ticket|sample|example|item"
    r"|problem|doc|document|name|variant|model|step|repeat|attempt|epoch|trial|run|seed)$|(?<!val)(?<!pa)id$"
)


def _key(name: str) -> str:
    return re.sub(r"[ -]+", "_", fold(name))


def _cell(value: Any) -> Any:
    if isinstance(value, dict | list):
        value = as_text(value)
    return None if value is ABSENT else encodable(value) if isinstance(value, str) else value


def read_attempts(
    source: TableSource,
    *,
    columns: Mapping[str, str] | None = None,
    truth: str | None = None,
    check: str | None = None,
    threshold: float | None = None,
    steps: Sequence[str] | None = None,
    judged: bool = False,
    mode: str | None = None,
    encoding: str | None = None,
) -> Attempts:
    """Read attempts from a table, from another tool's log, or from a folder of logs.

    A table needs only the column `correct`; without `case`, each row is a case.
    The logs of Inspect, promptfoo,
    pydantic-evals, Langfuse and OpenTelemetry are known by their content.

    Parameters
    ----------
    columns
        Maps our names to a table's, as in `{"case": "task_id"}`.
    truth, check
        The score or column that says whether an output is right, and the one that production acts
        on. Either may be a rule, such as "toxicity<0.5" or "tone==polite". "none" is no truth.
    threshold
        The least value of the truth that counts as right.
    steps
        In traces, the names of the spans that are steps. The default is those with these scores.
    judged
        Says that the truth is a model's verdict, where the file does not.
    mode
        "end_to_end" if a case's rows are one whole task, or "isolated" if each step ran on right inputs.
    encoding
        That of a text file, such as "cp1251". By default it is detected, and the result names a guess.

    Examples
    --------
    >>> log = pd.DataFrame({"ticket": ["a", "b"], "correct": ["yes", "no"]})
    >>> read_attempts(log, columns={"case": "ticket"})
    Attempts(2 rows, 2 cases, steps: task; imported)
    """
    grade = None if truth and fold(truth) == "none" else ScoreRule.of(truth or "", threshold)
    verdict = ScoreRule.of(check) if check else None
    if grade and verdict and fold(grade.name) == fold(verdict.name):
        raise InputError("The check cannot be the truth too: that makes recall 100% by construction.")
    names = [steps] if isinstance(steps, str) else steps
    if mode is not None:
        mode = _known_mode(mode)
    is_table = isinstance(source, pd.DataFrame) or columns
    if not is_table and (log := read_log(Path(str(source)), grade, verdict, names, encoding)):
        frame, notes = log
        where: Callable[[Any], str] = f"{source}, case ".__add__
    elif names:
        raise InputError("steps names the spans of a trace. In a table, they are in the column `step`.")
    else:
        frame, where, notes = _read_table(source, columns, grade, verdict, encoding)
    if mode:
        frame = _with_mode(frame, mode, where)
    frame = cleaned(frame, [name for name in frame.columns if name in FREE_TEXT or name not in COLUMNS])
    attempts = Attempts.of(_with_notes(frame, notes), where)
    if judged:
        attempts.frame.loc[attempts.frame["correct"].notna(), "truth_from"] = "judge"
    return attempts


def _known_mode(mode: object) -> str:
    with suppress(ValueError):
        if (word := COLUMNS["mode"][0](mode)) in (ISOLATED, END_TO_END):
            return str(word)
    raise InputError(f"mode must be 'isolated' or 'end_to_end', not {mode!r}.")


def _with_mode(frame: pd.DataFrame, mode: str, where: Callable[[Any], str]) -> pd.DataFrame:
    for line, stated in frame["mode"].dropna().drop_duplicates().items() if "mode" in frame else ():
        with suppress(ValueError):
            if COLUMNS["mode"][0](stated) in (None, mode):
                continue
        raise InputError(
            f"{where(line)}: its mode is {stated!r}, and {mode!r} was asked for. Leave out mode= or --mode."
        )
    return frame.assign(mode=mode)


def _with_notes(frame: pd.DataFrame, notes: Sequence[str]) -> pd.DataFrame:
    """The notes go on the first row, after any that it has."""
    if not notes or frame.empty:
        return frame
    column = frame["note"].tolist() if "note" in frame else [None] * len(frame)
    column[0] = " ".join([str(column[0]), *notes] if pd.notna(column[0]) and column[0] else notes)
    return frame.assign(note=pd.array(column, dtype=object))


def _passed(values: "pd.Series[Any]", rule: ScoreRule, where: Callable[[Any], str]) -> "pd.Series[Any]":
    verdicts = {}
    for line, value in values.dropna().drop_duplicates().items():
        try:
            verdicts[value] = rule.passes(value)
        except ValueError as error:
            raise InputError(f"{where(line)}: {values.name} {str(value)[:60]!r} {error}.") from None
    rule.require_a_match(verdicts.values(), verdicts)
    return values.map(verdicts)


def _table_with(source: TableSource, needed: Mapping[str, str], encoding: str | None) -> ParsedTable:
    """The table whose header has the cases and the truth, or else the one that has the truth."""

    def has(names: Sequence[str], row: Sequence[str]) -> bool:
        return all(holder_of(_key(name), list(map(_key, row))) for name in names)

    truth = [needed["correct"]] if "correct" in needed else []
    both = [needed.get("case", "case"), *truth]
    if truth and "case" not in needed:
        with suppress(InputError):
            if has(both, (table := read_table(source, partial(has, both), encoding)).columns):
                return table
        both = truth
    return read_table(source, partial(has, both), encoding)


def _cases(frame: pd.DataFrame, name: str) -> "pd.Series[Any]":
    """Ids for a table with no `case`. Rows that belong together must not pass for independent cases."""
    ids = []
    for column in filter(_GROUPING.search, frame.columns):
        distinct = frame[column].astype("str").nunique(dropna=False)
        if 1 < distinct < len(frame) or (distinct > 1 and column in EPISODE):
            raise InputError(
                f"{name} has no column 'case', and its column {column!r} may tie rows together. "
                "Name the one to use with --column case=NAME, or columns={'case': NAME}; or add one."
            )
        if distinct == len(frame) and frame[column].astype("str").str.strip().str.len().gt(0).all():
            ids.append(column)
    if named := [column for column in ids if column.endswith("id")]:
        return frame.pop("id" if "id" in named else named[0])
    if ids:  # So that two tables are paired by their cases, in whatever order those are.
        return frame[ids[0]].map(lambda value: digest(str(value))[:16])
    return pd.Series([f"row {number + 1}" for number in range(len(frame))], index=frame.index)


def _read_table(
    source: TableSource,
    columns: Mapping[str, str] | None,
    truth: ScoreRule | None,
    check: ScoreRule | None,
    encoding: str | None,
) -> tuple[pd.DataFrame, Callable[[Any], str], list[str]]:
    rules = {ours: rule for ours, rule in (("correct", truth), ("check_passed", check)) if rule}
    theirs = {_key(ours): name for ours, name in (columns or {}).items()}
    theirs |= {ours: rule.name for ours, rule in rules.items() if rule.name}
    for ours in theirs.keys() - COLUMNS.keys():
        raise InputError(f"The attempts table has no column {ours!r}. {choices(ours, COLUMNS)}")
    needed = ({"correct": "correct"} if truth else {}) | theirs
    table = with_fields(_table_with(source, needed, encoding), theirs.values())
    notes = [table.note] if table.note else []
    keys = list(map(_key, table.columns))
    if len(set(keys)) < len(keys):
        raise InputError(f"{table.name}: the header has {max(keys, key=keys.count)!r} twice.")
    for ours, name in needed.items():
        if _key(name) not in keys:
            raise InputError(
                f"{table.name} has no column {name!r}. {choices(name, table.columns)} "
                f"Name the one to use with --column {ours}=NAME, or columns={{{ours!r}: NAME}}."
            )
    frame = pd.DataFrame(table.rows, columns=keys, index=list(table.lines), dtype=object)
    table.rows.clear()  # The frame has them now, and a large file should not be held twice.
    has_cases = "case" in keys or "case" in theirs
    if not table.delimited:
        frame = frame.map(_cell).dropna(how="all") if has_cases else frame.map(_cell)
    elif len(keys) == 1 and not has_cases:  # Among scores alone, a blank line is a case with no score.
        frame = frame.reindex(range(table.lines[0], table.lines[-1] + 1))
    namesakes: Sequence[str] = ()
    if VERSION_COLUMN in frame:
        versions = set(frame.pop(VERSION_COLUMN).astype(str))
        if newer := versions - {"1", VERSION}:
            raise InputError(f"{table.name} is in format {max(newer)!r}, which needs a newer harnesslab.")
        namesakes = () if VERSION in versions else ADDED_IN_FORMAT_2
        for name in frame.columns:
            if name not in COLUMNS or COLUMNS[name][1] == "str" or name in namesakes:
                frame[name] = frame[name].astype("str").str.removeprefix("'")
    renamed = {ours: frame[_key(name)] for ours, name in theirs.items()}
    frame = frame.drop(columns=[_key(name) for name in theirs.values()])
    for name in frame.columns.intersection(list(namesakes)):
        frame = frame.rename(columns={name: f"extra.{name}"})
        notes.append(f"The column `{name}` had no meaning in format 1, so it is kept as `extra.{name}`.")
    frame = frame.assign(**renamed)
    for ours, rule in rules.items():
        if rule.test:
            frame[ours] = _passed(frame[ours], rule, table.where)
    if not has_cases:
        frame["case"] = _cases(frame, table.name)
        notes.append(f"{Path(table.name).name} has no column `case`, so each row was taken as a case.")
    return (frame if truth else frame.assign(correct=None, truth_from=None)), table.where, notes


def write_attempts(attempts: Attempts, path: str | PathLike[str]) -> None:
    """Write a CSV file that a spreadsheet opens safely and `read_attempts` reads back unchanged."""
    if kind_of(Path(path)) in (".xlsx", ".xlsm", ".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".parquet"):
        raise InputError(f"{path}: attempts are written as CSV. Use a name that ends in .csv.")
    require_replaceable(path, "a file from write_attempts", VERSION_COLUMN)
    frame = attempts.frame.copy()
    for name in frame.select_dtypes(["str", "object"]):
        frame[name] = frame[name].astype("str").str.replace(_NEEDS_GUARD, "'", regex=True)
    frame.columns = frame.columns.str.replace(_NEEDS_GUARD, "'", regex=True)
    frame[VERSION_COLUMN] = VERSION
    with replacing(path) as draft:
        frame.to_csv(
            draft, index=False, encoding="utf-8-sig", errors="backslashreplace", lineterminator="\r\n"
        )
