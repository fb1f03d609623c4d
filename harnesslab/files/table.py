"""The one reader of users' tables: CSV, TSV, Excel, Parquet, JSON, JSON Lines, YAML and DataFrames."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import pandas as pd

from harnesslab.data.values import widened
from harnesslab.errors import InputError
from harnesslab.files.delimited import read_delimited
from harnesslab.files.json_text import json_records
from harnesslab.files.nested import unwrapped
from harnesslab.files.parquet import read_parquet
from harnesslab.files.rows import IsHeader, ParsedTable, from_records, require_distinct
from harnesslab.files.text import decode, kind_of, read_bytes
from harnesslab.files.yaml_text import yaml_records

TableSource = str | PathLike[str] | pd.DataFrame

_WORKBOOKS, _DELIMITED = (".xlsx", ".xlsm"), (".csv", ".tsv", ".txt")
_RECORDS = dict.fromkeys([".json", ".jsonl", ".ndjson"], json_records)
_RECORDS |= dict.fromkeys([".yaml", ".yml"], yaml_records)
_PARQUET = (".parquet", ".pq")
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def read_table(source: TableSource, is_header: IsHeader, encoding: str | None = None) -> ParsedTable:
    """Read a table. `is_header` knows the header row, which settles the separator, sheet and titles."""
    if isinstance(source, pd.DataFrame):
        table = _from_frame(widened(source))
    else:
        table = _from_file(Path(source), is_header, encoding)
    if not table.rows:
        raise InputError(f"{table.name} has no rows.")
    return table


def _from_frame(frame: pd.DataFrame) -> ParsedTable:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    cells = frame.astype(object).where(frame.notna(), None)
    columns = [str(name).removeprefix("\ufeff").strip() for name in frame.columns]
    require_distinct("The DataFrame", columns)
    return ParsedTable("The DataFrame", columns, cells.to_numpy().tolist(), range(1, len(frame) + 1), "row")


def _require_kind(path: Path, suffix: str) -> None:
    """Refuse a file that is not what its name says, or that is of a kind we do not read."""
    start = read_bytes(path, 4)
    if start == _OLD_OFFICE:
        cause = "this is an old Excel file, or has a password. Save it as .xlsx, with no password"
    elif suffix not in (*_WORKBOOKS, *_DELIMITED, *_RECORDS, *_PARQUET):
        cause = (
            "cannot read this kind of file. Save it as .csv, .tsv, .xlsx, .parquet, .json, .jsonl or .yaml"
        )
    elif start == _ZIP and suffix not in _WORKBOOKS:
        cause = "this is a workbook or a zip file, not text. Name it .xlsx, or unzip it"
    elif start != _ZIP and suffix in _WORKBOOKS:
        cause = "this is not a workbook. If it is text, name it .csv" if start else "the file is empty"
    else:
        return
    raise InputError(f"{path}: {cause}.")


def _from_file(path: Path, is_header: IsHeader, encoding: str | None) -> ParsedTable:
    name, suffix = str(path), kind_of(path)
    _require_kind(path, suffix)
    if suffix in _WORKBOOKS:
        from harnesslab.files.workbook import read_workbook

        return read_workbook(name, read_bytes(path), is_header)
    if suffix in _PARQUET:
        return read_parquet(name, read_bytes(path))
    text, note = decode(path, encoding)
    if suffix in _DELIMITED:
        return replace(read_delimited(name, text, is_header), note=note)
    return replace(unwrapped(from_records(name, _RECORDS[suffix](name, text)), is_header), note=note)
