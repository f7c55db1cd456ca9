"""What runs have planned, and which plans this party's people have approved."""

import sqlite3
from typing import NamedTuple

from twinless.daemon import clock
from twinless.daemon.journal.stored import entries, save
from twinless.daemon.report import Approval
from twinless.protocol.errors import InputError

SCHEMA = (
    """CREATE TABLE plans (
        run TEXT PRIMARY KEY,
        job TEXT NOT NULL,
        at REAL NOT NULL,
        keep TEXT NOT NULL,
        pairs BLOB NOT NULL  -- four hashes for each, as in FIELDS
    )""",
    """CREATE TABLE approvals (
        number INTEGER PRIMARY KEY,
        run TEXT NOT NULL,
        at REAL NOT NULL,
        who TEXT,
        revokes INTEGER NOT NULL
    )""",
)
FIELDS = ("id_hash", "kept_hash", "row_hash", "kept_row_hash")


class Decision(NamedTuple):
    number: int
    at: float
    revokes: bool
    pairs: bytes


def add(database: sqlite3.Connection, job: str, run: str, keep: str, pairs: bytes) -> None:
    """Also drops the plans that can no longer matter."""
    database.execute(
        "DELETE FROM plans WHERE at < :old "
        "AND run NOT IN (SELECT run FROM approvals WHERE at > :old)",
        {"old": clock.month_ago()},
    )
    if pairs:
        values = (run, job, clock.now().timestamp(), keep, pairs)
        database.execute("INSERT INTO plans VALUES (?, ?, ?, ?, ?)", values)


def of_job(database: sqlite3.Connection, job: str, keep: str) -> sqlite3.Cursor:
    """The pairs of each plan that the job made under this keep rule, oldest first.

    Plans on named IDs come before all others, since they saw only a part of each group.
    """
    query = (
        "SELECT pairs FROM plans JOIN runs USING (run) WHERE job = ? AND keep = ? "
        "ORDER BY json_extract(entry, '$.report.names_ids') DESC, plans.rowid"
    )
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
