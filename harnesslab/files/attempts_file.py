"""Attempts files: reading anybody's, and writing ours."""

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from harnesslab.attempts import COLUMNS, Attempts
from harnesslab.errors import InputError, choices
from harnesslab.files.table import ABSENT, Source, read_table
from harnesslab.values import as_text, fold

VERSION_COLUMN, VERSION = "harnesslab_format", "1"
# A spreadsheet runs text that starts with = + - or @. Our files put a quote mark before it, and
# before a leading quote mark or white space, so that reading can undo it exactly.
_NEEDS_GUARD = r"^(?=[=+\-@'\s])"


def _key(name: str) -> str:
    return re.sub(r"[ -]+", "_", fold(name))


def _cell(value: Any) -> Any:
    return None if value is ABSENT else as_text(value) if isinstance(value, dict | list) else value


def read_attempts(source: Source, *, columns: Mapping[str, str] | None = None) -> Attempts:
    """Read attempts from a CSV, TSV, JSON or JSON Lines file, or a DataFrame.

    Only `case` and `correct` are needed. `columns` maps our names to the file's, as in
    `{"case": "task_id"}`.

    Examples
    --------
    >>> log = pd.DataFrame({"ticket": ["a", "b"], "correct": ["yes", "no"]})
    >>> read_attempts(log, columns={"case": "ticket"})
    Attempts(2 rows, 2 cases, steps: task; imported)
    """
    theirs = {_key(ours): name for ours, name in (columns or {}).items()}
    for ours in theirs.keys() - COLUMNS.keys():
        raise InputError(f"The attempts table has no column {ours!r}. {choices(ours, COLUMNS)}")
    needed = {"case": "case", "correct": "correct"} | theirs

    def is_header(row: Sequence[str]) -> bool:
        return {_key(needed["case"]), _key(needed["correct"])} <= set(map(_key, row))

    table = read_table(source, is_header)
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
    if not table.delimited:
        frame = frame.map(_cell).dropna(how="all") if len(frame) else frame
    if VERSION_COLUMN in frame:
        if versions := set(frame.pop(VERSION_COLUMN).astype(str)) - {VERSION}:
            raise InputError(f"{table.name} is in format {max(versions)!r}, which needs a newer harnesslab.")
        for name in frame.columns:
            if name not in COLUMNS or COLUMNS[name][1] == "str":
                frame[name] = frame[name].astype("str").str.removeprefix("'")
    renamed = {ours: frame[_key(name)] for ours, name in theirs.items()}
    frame = frame.drop(columns=[_key(name) for name in theirs.values()]).assign(**renamed)
    return Attempts.of(frame, table.where)


def write_attempts(attempts: Attempts, path: str | PathLike[str]) -> None:
    """Write a CSV file that a spreadsheet opens safely and `read_attempts` reads back unchanged."""
    frame = attempts.frame.copy()
    for name in frame.select_dtypes(["str", "object"]):
        frame[name] = frame[name].astype("str").str.replace(_NEEDS_GUARD, "'", regex=True)
    frame.columns = frame.columns.str.replace(_NEEDS_GUARD, "'", regex=True)
    frame[VERSION_COLUMN] = VERSION
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    frame.to_csv(path, index=False, encoding="utf-8-sig", errors="backslashreplace", lineterminator="\r\n")
