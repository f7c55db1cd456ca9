"""The undos that this party has asked for, which other parties may yet have to ask for too."""

import sqlite3

from twinless.daemon import clock

SCHEMA = (
    """CREATE TABLE undo_wishes (
        undo TEXT PRIMARY KEY,
        run TEXT NOT NULL,
        at REAL NOT NULL,
        ids BLOB  -- ID hashes, or NULL for all of the run's rows
    )""",
)


def add(database: sqlite3.Connection, undo: str, run: str, ids: bytes | None) -> None:
    values = (undo, run, clock.now().timestamp(), ids)
    database.execute("INSERT OR IGNORE INTO undo_wishes VALUES (?, ?, ?, ?)", values)


def standing(database: sqlite3.Connection, run: str) -> list[bytes | None]:
    """The rows of `run` that this party has asked to restore in the last 30 days.

    An undo that was cancelled or withdrawn does not count.
    """
    query = (
        "SELECT ids FROM undo_wishes wish JOIN runs ON runs.run = undo WHERE wish.run = ? "
        "AND at > ? AND json_extract(entry, '$.report.failure.reason') IS NOT 'cancelled' "
        "AND json_extract(entry, '$.report.withdrawn') IS NULL"
    )
    return [ids for (ids,) in database.execute(query, (run, clock.month_ago()))]
