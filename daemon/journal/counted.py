"""The rows that a job's runs have counted against max_removed.

Lists of rows are packed 64-bit hashes, one value for each run, since they are only ever read whole.
"""

import sqlite3

from twinless.daemon import clock

SCHEMA = (
    """CREATE TABLE counted (
        run TEXT PRIMARY KEY,
        job TEXT NOT NULL,
        at REAL NOT NULL,
        table_rows INTEGER NOT NULL,
        new_rows INTEGER NOT NULL,  -- what the run counts for against max_removed
        removed BLOB NOT NULL,      -- ID hashes that no earlier run of the job has in these columns
        twins BLOB NOT NULL
    )""",
)


def usage(database: sqlite3.Connection, job: str, run: str) -> tuple[int, int]:
    """In the last 30 days, `run` apart: the new rows that were counted, and the most rows held."""
    new, rows = database.execute(
        "SELECT total(new_rows), ifnull(max(table_rows), 0) FROM counted "
        "WHERE job = ? AND run != ? AND at > ?",
        (job, run, clock.month_ago()),
    ).fetchone()
    return int(new), rows


def before(database: sqlite3.Connection, job: str, run: str) -> tuple[bytes, bytes]:
    """The rows that other runs of the job have listed for removal, and as twins."""
    query = "SELECT removed, twins FROM counted WHERE job = ? AND run != ?"
    found = database.execute(query, (job, run)).fetchall()
    return b"".join(removed for removed, _ in found), b"".join(twins for _, twins in found)


def add(
    database: sqlite3.Connection, job: str, run: str, rows: int, new: int, *hashes: bytes
) -> None:
    values = (run, job, clock.now().timestamp(), rows, new, *hashes)
    database.execute("INSERT OR REPLACE INTO counted VALUES (?, ?, ?, ?, ?, ?, ?)", values)
