"""The SQLite file that keeps every paid reply."""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from harnesslab.data.disk import expanded, replacing
from harnesslab.data.encoded import may_hold_files, without_files
from harnesslab.data.keys import masked, unmasked
from harnesslab.data.values import digest
from harnesslab.errors import InputError, RunStopped
from harnesslab.files.text import require_replaceable
from harnesslab.models.base import Call, Model, Reply
from harnesslab.models.client_options import CLIENT_OPTIONS
from harnesslab.models.replay import HEADER, filled

APPLICATION_ID, VERSION = 0x484C4142, 1
ROWS_AT_ONCE = 300
RUN_FOLDER = "HARNESSLAB_RUN"
"""The environment variable in which `harnesslab run` tells a notebook its output folder."""
REPLAYING = "HARNESSLAB_REPLAYING"
"""Set by `harnesslab replay`, under which no model is called."""

_CREATE = (
    "CREATE TABLE replies (key TEXT NOT NULL, endpoint TEXT NOT NULL, record TEXT NOT NULL)",
    "CREATE INDEX replies_by_key ON replies (key)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)
_CREATE_GAPS = "CREATE TABLE IF NOT EXISTS gaps (key TEXT PRIMARY KEY, reason TEXT NOT NULL)"
_CREATE_FILES = "CREATE TABLE IF NOT EXISTS files (sha256 TEXT PRIMARY KEY, content BLOB NOT NULL)"


def default_store() -> Path:
    return Path(os.environ.get(RUN_FOLDER) or ".harnesslab") / "store.sqlite"


def key_of(model: Model, call: Call) -> str:
    return digest([model.endpoint, dict(model.settings), call.request, filled(call.place)])


def record_of(model: Model, call: Call, reply: Reply) -> str:
    asked = {"place": filled(call.place), "settings": dict(model.settings), "request": call.request}
    return json.dumps(asked | {"reply": filled(reply)})


def _split(record: str) -> tuple[str, dict[str, bytes]]:
    """The record with hashes in place of its request's files, and those files."""
    if not may_hold_files(record):
        return record, {}
    data = json.loads(record)
    data["request"], files = without_files(data["request"])
    return json.dumps(data) if files else record, files


class Store:
    """Replies by endpoint, request and place. Rows are only ever added, and the newest one counts.

    The files in requests are kept apart, each once, by their hash.
    It keeps SQLite's rollback journal, which is safe when several notebooks write at once.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = expanded(path)
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(self.path, timeout=60, isolation_level=None, check_same_thread=False)
            self._reader = sqlite3.connect(self.path, timeout=0, isolation_level=None)
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"{path}: cannot open the store: {error}.") from None
        try:
            self._set_up()
        except sqlite3.Error as error:
            self.close()
            raise InputError(f"{path}: cannot use this file as a store: {error}. It is unchanged.") from None

    def _set_up(self) -> None:
        db = self._db
        db.execute("PRAGMA synchronous = FULL")
        db.execute("BEGIN IMMEDIATE")
        if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            for statement in _CREATE:
                db.execute(statement)
        if db.execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,):
            raise sqlite3.DatabaseError("it is another program's database")
        if db.execute("PRAGMA user_version").fetchone() != (VERSION,):
            raise sqlite3.DatabaseError("a newer harnesslab wrote it")
        db.execute("COMMIT")

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, ValueError, LookupError, TypeError) as error:
            is_full = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR"))
            advice = (
                "The disk may be full: make room, and run again" if is_full else "It is damaged or in use"
            )
            raise RunStopped(
                f"{self.path}: the store failed: {error}. {advice}. Earlier replies are kept."
            ) from None

    def get(self, keys: Sequence[str]) -> dict[str, str]:
        """The newest record of each key that has one."""
        query = "SELECT key, record FROM replies WHERE key IN (SELECT value FROM json_each(?)) ORDER BY rowid"
        with self._guard():
            return dict(self._db.execute(query, [json.dumps(keys)]))

    def peek(self, key: str) -> str | None:
        """One key's record, without waiting. Raises `BlockingIOError` during anybody's commit."""
        query = "SELECT record FROM replies WHERE key = ? ORDER BY rowid DESC LIMIT 1"
        try:
            rows = self._reader.execute(query, [key]).fetchall()
        except sqlite3.Error:  # If the cause is another, `get` will name it.
            raise BlockingIOError from None
        return rows[0][0] if rows else None

    def put(self, rows: Sequence[tuple[str, str | None, str]]) -> None:
        """One statement for many rows, since after each one this thread has to wait for the interpreter."""
        for start in range(0, len(rows), ROWS_AT_ONCE):
            keys, endpoints, records = zip(*rows[start : start + ROWS_AT_ONCE], strict=True)
            with self._guard():
                texts, files = zip(*map(_split, masked(records)), strict=True)
                self.put_files({sha256: content for some in files for sha256, content in some.items()})
                part = list(zip(keys, endpoints, texts, strict=True))
                values = ", ".join(["(?, ?, ?)"] * len(part))
                self._db.execute(
                    f"INSERT INTO replies VALUES {values}", [cell for row in part for cell in row]
                )

    def put_files(self, files: Mapping[str, bytes]) -> None:
        if files:
            with self._guard(), self._db:
                self._db.execute("BEGIN IMMEDIATE")
                self._db.execute(_CREATE_FILES)
                self._db.executemany("INSERT OR IGNORE INTO files VALUES (?, ?)", files.items())

    def put_gaps(self, gaps: Mapping[str, str]) -> None:
        """Note why calls got no reply. Only a replay reads this: any other run calls again."""
        with self._guard():
            self._db.execute(_CREATE_GAPS)
            self._db.execute("REPLACE INTO gaps SELECT key, value FROM json_each(?)", [json.dumps(gaps)])

    def gap(self, key: str) -> str | None:
        """This call's reason; or "cap" if any call met the spending limit, since that left others unasked."""
        query = "SELECT reason FROM gaps WHERE key = ?1 OR reason = 'cap' ORDER BY key = ?1 DESC LIMIT 1"
        with self._guard():
            self._db.execute(_CREATE_GAPS)
            row = self._db.execute(query, [key]).fetchone()
        return row[0] if row else None

    def reply_in(self, record: str) -> Reply:
        with self._guard():
            return Reply(**json.loads(unmasked(record))["reply"], reused=True)

    def records(self) -> list[dict[str, Any]]:
        """The newest reply to each call, whatever its endpoint, oldest first."""
        with self._guard():
            stored = self._db.execute("SELECT record FROM replies ORDER BY rowid")
            rows = [json.loads(_split(text)[0]) for text in masked(record for (record,) in stored)]
            for row in rows:  # Version 0.2.0 kept a client's options among the settings.
                for name in row["settings"].keys() & CLIENT_OPTIONS - {"headers"}:
                    del row["settings"][name]
        return list({digest([row["place"], row["settings"], row["request"]]): row for row in rows}.values())

    def close(self) -> None:
        self._reader.close()
        self._db.close()


def export_recording(store: str | PathLike[str], path: str | PathLike[str]) -> None:
    """Write a store's replies as a recording that `Replay` serves. It names no endpoint and no key.

    Of an image or a PDF it holds only the hash.
    """
    if not expanded(store).is_file():
        raise InputError(f"{store}: there is no such store.")
    require_replaceable(path, "a recording", str(HEADER["format"]))
    with closing(Store(store)) as opened, replacing(path) as draft:
        lines = [json.dumps(record, separators=(",", ":")) + "\n" for record in (HEADER, *opened.records())]
        draft.write_text("".join(lines), encoding="utf-8")
