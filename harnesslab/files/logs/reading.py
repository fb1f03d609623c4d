"""Telling which tool wrote a file, and reading one log or a folder of them."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from harnesslab.data.cells import encodable
from harnesslab.data.disk import expanded
from harnesslab.data.values import fold, spelling
from harnesslab.errors import InputError
from harnesslab.files.json_text import json_records
from harnesslab.files.logs import inspect_ai, langfuse, otlp, promptfoo, pydantic_evals, traces
from harnesslab.files.logs.entries import Entry, JsonObject, listed, text_of
from harnesslab.files.logs.scores import ScoreRule, rows_of
from harnesslab.files.text import decode, kind_of

_SUFFIXES = (".eval", ".json", ".jsonl", ".ndjson")
_READERS: dict[str, Callable[[JsonObject], Iterable[Any]]] = {
    "Inspect": inspect_ai.entries,
    "promptfoo": promptfoo.entries,
    "pydantic-evals": pydantic_evals.entries,
    "Langfuse": langfuse.spans,
    "OpenTelemetry": otlp.spans,
}


def _tool(record: JsonObject) -> str | None:
    match record:
        case _ if {"case", "correct"} <= set(map(fold, record)):
            return None
        case {"eval": {"task": _}}:
            return "Inspect"
        case {"results": {"results": list()}} | {"results": list(), "stats": _}:
            return "promptfoo"
        case {"name": _, "cases": list()}:
            return "pydantic-evals"
        case {"resourceSpans": _} | {"batches": list()} | {"resourceLogs": _}:
            return "OpenTelemetry"
    return "Langfuse" if langfuse.is_record(record) else None


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        said = str(error)
        raise InputError(
            said if said.startswith(str(path)) else f"{path}: {said}{'.?'['Did you' in said]}"
        ) from None
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
        raise InputError(
            f"{path}: a part of the log is missing or has another form ({error!r:.100})."
        ) from None


def _read(file: Path, encoding: str | None, notes: list[str]) -> tuple[str, list[Any]] | None:
    """The tool, and its entries or spans. What a result should say is added to `notes`."""
    with _naming(file):
        if kind_of(file) == ".eval":
            return "Inspect", list(inspect_ai.entries(inspect_ai.read_archive(file)))
        text, note = decode(file, encoding)
        records = (record for _, record in json_records(str(file), text))
        if not (tool := _tool(first := next(records, {}))):
            return None
        notes += filter(None, [note])
        return tool, [part for record in chain([first], records) for part in _READERS[tool](record)]


def _files_in(folder: Path) -> list[Path]:
    """What a folder holds; or if none of that can be a log, as in a blob export, its folders' files."""
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"{folder}: cannot read the folder: {error.strerror}.") from None
    if any(kind_of(path) in _SUFFIXES for path in paths):
        return paths
    return [
        file
        for path in paths
        for file in (_files_in(path) if path.is_dir() and not path.is_symlink() else [path])
    ]


def read_log(
    path: Path,
    truth: ScoreRule | None,
    check: ScoreRule | None,
    steps: Collection[str] | None,
    encoding: str | None,
) -> tuple[pd.DataFrame, list[str]] | None:
    """The rows of a log, or of a folder's logs, and notes on them. None for a file that is no tool's log."""
    notes: list[str] = []
    is_folder = (folder := expanded(path)).is_dir()
    files = _files_in(folder) if is_folder else [path]
    logs = {
        file: log for file in files if kind_of(file) in _SUFFIXES and (log := _read(file, encoding, notes))
    }
    tools = sorted({tool for tool, _ in logs.values()})
    if not (tools or is_folder):
        return None
    if len(tools) != 1:
        raise InputError(f"{path} must hold the logs of one tool, and has {', '.join(tools) or 'none'}.")
    if is_folder and (unread := [str(file.relative_to(folder)) for file in files if file not in logs]):
        notes.append(f"Not read from the folder, since they are no logs of {tools[0]}: {listed(unread)}.")
    parts = [part for _, in_file in logs.values() for part in in_file]
    is_trace = tools[0] in ("Langfuse", "OpenTelemetry")
    with _naming(path):
        if is_trace:
            names = {name for span in parts for name in span.scores}
            used = {spelling(rule.name, names) or "" for rule in (truth, check) if rule}
            if lacking := sorted(
                {span.trace for span in parts} - {span.trace for span in parts if span.name} - {""}
            ):
                notes.append(
                    f"These traces have scores but are not in the log, and are left out: {listed(lacking)}."
                )
            entries: list[Entry] = list(traces.entries(parts, used, steps))
        elif steps:
            raise InputError("steps are the names of spans, and this log holds no traces")
        else:
            entries = parts
            # Two runs may differ in anything.
            for file, (_, in_file) in logs.items() if len(logs) > 1 else ():
                run = str(file.relative_to(folder).with_suffix(""))
                for entry in in_file:
                    entry.cells["variant"] = ", ".join(filter(None, (run, entry.cells.get("variant"))))
        if not entries:
            raise InputError("the log holds no task")
        frame = pd.DataFrame(
            rows_of(entries, truth, check, infers=not is_trace, named_steps=steps or ()), dtype=object
        )
    for name in frame.columns[frame.columns.str.startswith("score.")]:
        frame[name] = frame[name].map(text_of, na_action="ignore")
    return frame.assign(source=tools[0]).set_axis(
        pd.Index([encodable(str(case)) for case in frame["case"]])
    ), notes
