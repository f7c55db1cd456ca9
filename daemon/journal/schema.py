"""The journal's tables. A new journal is made as version 1, and upgraded like any other."""

import shutil
import sqlite3
from pathlib import Path

from twinless.daemon.journal import (
    commands,
    counted,
    plans,
    record,
    requests,
    transactions,
    version_1,
    wishes,
)
from twinless.daemon.journal.stored import JOURNAL_VERSION, version_of

_VERSION_1 = (
    "CREATE TABLE runs (run TEXT PRIMARY KEY, request_id TEXT UNIQUE, over INTEGER NOT NULL, "
    "entry TEXT NOT NULL)",
    "CREATE INDEX unfinished ON runs (over) WHERE NOT over",
    "CREATE TABLE named_ids (run TEXT PRIMARY KEY, ids BLOB NOT NULL)",
    "CREATE TABLE outbox (run TEXT NOT NULL, part INTEGER NOT NULL, command BLOB NOT NULL, "
    "UNIQUE (run, part))",
)


def upgrade(database: sqlite3.Connection, state: Path) -> None:
    """Bring the journal to this version, in one transaction."""
    if version_of(database) == JOURNAL_VERSION:
        return
    database.execute("PRAGMA auto_vacuum = FULL")
    with database:
        database.execute("BEGIN IMMEDIATE")
        if version_of(database) < 1:
            for statement in _VERSION_1:
                database.execute(statement)
        if version_of(database) < 2:
            _to_version_2(database, state)
        database.execute(f"PRAGMA user_version = {JOURNAL_VERSION}")
    for folder in ("ledgers", "samples"):  # of version 1
        shutil.rmtree(state / folder, ignore_errors=True)


def _to_version_2(database: sqlite3.Connection, state: Path) -> None:
    """Each module of the journal adds its own tables."""
    for module in (requests, commands, transactions, record, counted, plans, wishes):
        for statement in module.SCHEMA:
            database.execute(statement)
    record.create_key(database)
    version_1.migrate(database, state)
