"""Each run's output transaction: the lock that it holds, what it promised, and whether it is done.

All that a commit needs is here, in the same file as the vote.
"""

import json
import os
import sqlite3
from dataclasses import dataclass
from pathlib import Path

from twinless.daemon import clock
from twinless.daemon.journal import commands, record
from twinless.daemon.report import Summary

SCHEMA = (
    """CREATE TABLE transactions (
        run TEXT PRIMARY KEY,
        job TEXT NOT NULL,
        committed REAL,  -- when; until then, the run holds the lock on its job's record
        output BLOB,     -- the folder in which its files are staged
        summary TEXT,    -- set once it is prepared
        moves_latest INTEGER NOT NULL DEFAULT 0,
        promise BLOB,    -- what its source needs to commit
        back_in_kept BLOB  -- ID hashes of the rows on the record that are back in `kept`
    )""",
)


@dataclass(frozen=True)
class Transaction:
    committed: bool
    output: Path | None
    #: None until it is prepared.
    summary: Summary | None
    moves_latest: bool
    promise: bytes


def begin(database: sqlite3.Connection, run: str, job: str, source: str) -> str | None:
    """Take the lock on the job's record, or else name the run that holds it."""
    database.execute("BEGIN IMMEDIATE")
    record.add_sources(database, {job: source})
    holder = database.execute(
        "SELECT run FROM transactions WHERE committed IS NULL AND run != ? "
        "AND job IN (SELECT value FROM json_each(?))",
        (run, json.dumps(record.sharing(database, job))),
    ).fetchone()
    if holder:
        return str(holder[0])
    database.execute("INSERT OR IGNORE INTO transactions (run, job) VALUES (?, ?)", (run, job))
    return None


def load(database: sqlite3.Connection, run: str) -> Transaction | None:
    row = database.execute(
        "SELECT committed, output, summary, moves_latest, promise FROM transactions WHERE run = ?",
        (run,),
    ).fetchone()
    if row is None:
        return None
    committed, output, summary, moves_latest, promise = row
    return Transaction(
        committed=committed is not None,
        output=Path(os.fsdecode(output)) if output else None,
        summary=Summary.model_validate_json(summary) if summary else None,
        moves_latest=bool(moves_latest),
        promise=promise or b"",
    )


def stage_in(database: sqlite3.Connection, run: str, output: Path) -> None:
    """Note the folder before anything is written there, so that a roll-back finds it."""
    database.execute("UPDATE transactions SET output = ? WHERE run = ?", (os.fsencode(output), run))


def prepare(
    database: sqlite3.Connection, summary: Summary, promise: bytes, *, moves_latest: bool
) -> None:
    database.execute(
        "UPDATE transactions SET summary = ?, promise = ?, moves_latest = ? WHERE run = ?",
        (summary.model_dump_json(), promise, moves_latest, summary.run),
    )


def note_back_in_kept(database: sqlite3.Connection, run: str, id_hashes: bytes) -> None:
    database.execute("UPDATE transactions SET back_in_kept = ? WHERE run = ?", (id_hashes, run))


def back_in_kept(database: sqlite3.Connection, job: str) -> bytes:
    """What the job's newest run gave `note_back_in_kept`."""
    row = database.execute(
        "SELECT back_in_kept FROM transactions WHERE job = ? AND committed "
        "AND back_in_kept IS NOT NULL",
        (job,),
    ).fetchone()
    return bytes(row[0]) if row else b""


def commit(database: sqlite3.Connection, summary: Summary) -> None:
    now = clock.now()
    database.execute(
        "UPDATE transactions SET committed = ?, summary = ?, promise = NULL WHERE run = ?",
        (now.timestamp(), summary.model_dump_json(), summary.run),
    )
    database.execute(  # only the newest is read
        "UPDATE transactions SET back_in_kept = NULL WHERE job = :job AND run != :run AND "
        "back_in_kept IS NOT NULL AND "
        "(SELECT back_in_kept IS NOT NULL FROM transactions WHERE run = :run)",
        {"job": summary.job, "run": summary.run},
    )
    commands.release(database, summary.run)
    commands.drop_old(database)
    if summary.restored:
        database.execute(
            "UPDATE runs SET entry = json_set(entry, '$.report.undone', ?, '$.report.undone_rows', "
            "ifnull(json_extract(entry, '$.report.undone_rows'), 0) + ?) WHERE run = ?",
            (now.isoformat(), summary.restored, summary.undoes),
        )


def discard(database: sqlite3.Connection, run: str) -> None:
    """Forget all that a run has prepared, and so free its lock."""
    if database.execute(
        "DELETE FROM transactions WHERE run = ? AND committed IS NULL", (run,)
    ).rowcount:
        database.execute("DELETE FROM removals WHERE run = ?", (run,))
        database.execute("UPDATE removals SET undone_by = NULL WHERE undone_by = ?", (run,))
        database.execute("DELETE FROM plans WHERE run = ?", (run,))
        commands.discard(database, run)
