"""Accounts payable, complete: the five model steps, and a last one that posts to a SQLite ledger."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd

import harnesslab as hl
import invoices

_TABLE = """CREATE TABLE IF NOT EXISTS entries (
    key TEXT PRIMARY KEY, vendor TEXT, cents INTEGER, account INTEGER, orders TEXT, flag TEXT, note TEXT)"""


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path
        with closing(sqlite3.connect(path)) as db:
            db.execute(_TABLE)

    def post(self, inputs: invoices.Inputs, context: hl.Context) -> str:
        """Book an invoice once. If a timeout hides a success, the second try has the same key."""
        entry = (
            context.key,
            inputs["vendor"],
            sum(round(100 * line.amount) for line in inputs["extract"].lines),
            inputs["accounts"][inputs["code"]],
            json.dumps(inputs["match"]),
            inputs["flag"],
            inputs["note"],
        )
        with closing(sqlite3.connect(self.path, timeout=60)) as db, db:
            db.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (key) DO NOTHING", entry)
        return context.key

    def entries(self) -> pd.DataFrame:
        with closing(sqlite3.connect(self.path)) as db:
            return pd.read_sql("SELECT * FROM entries ORDER BY key", db)


def harness(ledger: Ledger) -> hl.Pipeline:
    post = hl.Step("post", ledger.post, side_effects=True)
    return hl.Pipeline([*invoices.steps, post], results=invoices.pipeline.results)
