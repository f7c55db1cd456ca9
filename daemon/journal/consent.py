"""What a party has let runs name, what they planned, and what its people have said yes to.

Lists of rows are packed 64-bit hashes, one value for each run, since they are only ever read whole.
"""

import sqlite3
from typing import NamedTuple

from twinless.daemon import clock
from twinless.daemon.journal.stored import entries, save
from twinless.daemon.report import Approval
from twinless.protocol.errors import InputError

SCHEMA = (
    """CREATE TABLE named (
        run TEXT PRIMARY KEY,
        job TEXT NOT NULL,
        at REAL NOT NULL,
        table_rows INTEGER NOT NULL,
        new_rows INTEGER NOT NULL,  -- what the run counts for against max_removed
        removed BLOB NOT NULL,      -- ID hashes that no earlier run of the job has in these columns
        twins BLOB NOT NULL
    )""",
    """CREATE TABLE plans (
        run TEXT PRIMARY KEY,
        job TEXT NOT NULL,
        at REAL NOT NULL,
        keep TEXT NOT NULL,
        pairs BLOB NOT NULL  -- four hashes for each, as in PLAN_FIELDS
    )""",
    """CREATE TABLE approvals (
        number INTEGER PRIMARY KEY,
        run TEXT NOT NULL,
        at REAL NOT NULL,
        who TEXT,
        revokes INTEGER NOT NULL
    )""",
    """CREATE TABLE undo_wishes (
        undo TEXT PRIMARY KEY,
        run TEXT NOT NULL,
        at REAL NOT NULL,
        ids BLOB  -- ID hashes, or NULL for all of the run's rows
    )""",
)
PLAN_FIELDS = ("id_hash", "kept_hash", "row_hash", "kept_row_hash")


class Decision(NamedTuple):
    number: int
    at: float
    revokes: bool
    pairs: bytes


def usage(database: sqlite3.Connection, job: str, run: str) -> tuple[int, int]:
    """In the last 30 days, `run` apart: the new rows that were named, and the most rows held."""
    named, rows = database.execute(
        "SELECT total(new_rows), ifnull(max(table_rows), 0) FROM named "
        "WHERE job = ? AND run != ? AND at > ?",
        (job, run, clock.month_ago()),
    ).fetchone()
    return int(named), rows


def named_before(database: sqlite3.Connection, job: str, run: str) -> tuple[bytes, bytes]:
    """The rows that other runs of the job have named for removal, and as twins."""
    query = "SELECT removed, twins FROM named WHERE job = ? AND run != ?"
    found = database.execute(query, (job, run)).fetchall()
    return b"".join(removed for removed, _ in found), b"".join(twins for _, twins in found)


def add_named(
    database: sqlite3.Connection, job: str, run: str, rows: int, new: int, *hashes: bytes
) -> None:
    values = (run, job, clock.now().timestamp(), rows, new, *hashes)
    database.execute("INSERT OR REPLACE INTO named VALUES (?, ?, ?, ?, ?, ?, ?)", values)


def add_plan(database: sqlite3.Connection, job: str, run: str, keep: str, pairs: bytes) -> None:
    """Also drops the plans that can no longer matter."""
    database.execute(
        "DELETE FROM plans WHERE at < :old "
        "AND run NOT IN (SELECT run FROM approvals WHERE at > :old)",
        {"old": clock.month_ago()},
    )
    if pairs:
        values = (run, job, clock.now().timestamp(), keep, pairs)
        database.execute("INSERT INTO plans VALUES (?, ?, ?, ?, ?)", values)


def plans(database: sqlite3.Connection, job: str, keep: str) -> sqlite3.Cursor:
    """Oldest first: the pairs of each plan that the job made under this keep rule."""
    query = "SELECT pairs FROM plans WHERE job = ? AND keep = ? ORDER BY rowid"
    return database.execute(query, (job, keep))


def approve(database: sqlite3.Connection, run: str, who: str | None, revoke: bool) -> None:
    query = "SELECT at FROM plans JOIN runs USING (run) WHERE run = ? AND over"
    plan = database.execute(query, (run,)).fetchone()
    if plan is None or (plan[0] < clock.month_ago() and not revoke):
        raise InputError(
            f"run {run} has no plan from the last 30 days. `twinless status` shows which runs "
            "await approval; a new run makes a new plan."
        )
    number = database.execute(
        "INSERT INTO approvals (run, at, who, revokes) VALUES (?, ?, ?, ?)",
        (run, clock.now().timestamp(), who, revoke),
    ).lastrowid
    assert number is not None
    (entry,) = entries(database, "WHERE run = ?", run)
    entry.report.approvals.append(approval(database, number))
    save(database, entry)


def approval(database: sqlite3.Connection, number: int) -> Approval:
    query = "SELECT run, who, at, revokes FROM approvals WHERE number = ?"
    run, who, at, revokes = database.execute(query, (number,)).fetchone()
    return Approval(run=run, who=who, at=clock.from_timestamp(at), revoked=revokes)


def decisions(database: sqlite3.Connection, job: str) -> list[Decision]:
    """The approvals and revocations of the last 30 days, oldest first."""
    rows = database.execute(
        "SELECT number, approvals.at, revokes, pairs FROM approvals JOIN plans USING (run) "
        "WHERE job = ? AND approvals.at > ? ORDER BY number",
        (job, clock.month_ago()),
    )
    return [Decision(*row) for row in rows]


def add_wish(database: sqlite3.Connection, undo: str, run: str, ids: bytes | None) -> None:
    values = (undo, run, clock.now().timestamp(), ids)
    database.execute("INSERT OR IGNORE INTO undo_wishes VALUES (?, ?, ?, ?)", values)


def wishes(database: sqlite3.Connection, run: str) -> list[bytes | None]:
    """The rows of `run` that this party has asked to restore in the last 30 days.

    Cancelling an undo takes its wish back.
    """
    query = (
        "SELECT ids FROM undo_wishes wish JOIN runs ON runs.run = undo WHERE wish.run = ? "
        "AND at > ? AND json_extract(entry, '$.report.failure.reason') IS NOT 'cancelled'"
    )
    return [ids for (ids,) in database.execute(query, (run, clock.month_ago()))]
