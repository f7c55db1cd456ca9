"""The record of removals: every row that a run has removed at this party.

A run writes its rows when it prepares, under the record's lock. They count once it has committed.
"""

import json
import secrets
import sqlite3
from collections.abc import Iterable, Mapping
from hashlib import blake2b

from twinless.protocol.crypto.hashing import hash_each

SCHEMA = (
    """CREATE TABLE removals (
        run TEXT NOT NULL,
        id_hash INTEGER NOT NULL,
        -- A row from a ledger of version 1 has none of the next four.
        kept_hash INTEGER,
        row_hash INTEGER,  -- keyed, of the ID and the cells that the run compared
        id TEXT,           -- as the source spells them
        kept_id TEXT,
        approval INTEGER,  -- its number, or 0
        -- 1 if the row was on the record already, and only its twin or its cells are new.
        repeats INTEGER NOT NULL DEFAULT 0,
        undone_by TEXT
    )""",
    "CREATE TABLE sources (job TEXT NOT NULL, source TEXT NOT NULL, PRIMARY KEY (job, source))",
    "CREATE TABLE secrets (name TEXT PRIMARY KEY, value BLOB NOT NULL)",
)

FIELDS = ["id_hash", "kept_hash", "row_hash", "id", "kept_id", "approval", "repeats"]
_OF_JOBS = "run IN (SELECT run FROM transactions WHERE job IN (SELECT value FROM json_each(:jobs)))"


def hash_ids(ids: Iterable[bytes]) -> bytes:
    """Eight bytes for each canonical ID, read as a signed little-endian integer."""
    return hash_each(blake2b(digest_size=8, person=b"twinless ledger"), ids)


def create_key(database: sqlite3.Connection) -> None:
    database.execute("INSERT INTO secrets VALUES ('rows', ?)", (secrets.token_bytes(32),))


def row_key(database: sqlite3.Connection) -> bytes:
    """Not derived from the party's key, so that the record outlasts a rotation."""
    return bytes(database.execute("SELECT value FROM secrets WHERE name = 'rows'").fetchone()[0])


def add_sources(database: sqlite3.Connection, by_job: Mapping[str, str]) -> None:
    database.executemany("INSERT OR IGNORE INTO sources VALUES (?, ?)", by_job.items())


def sharing(database: sqlite3.Connection, job: str) -> list[str]:
    """The jobs with the same record as `job`: those linked to it by any source, past or present."""
    query = """
        WITH RECURSIVE linked (job) AS (
            SELECT ? UNION
            SELECT b.job FROM linked JOIN sources a USING (job) JOIN sources b USING (source)
        ) SELECT job FROM linked"""
    return [name for (name,) in database.execute(query, (job,))]


def add(database: sqlite3.Connection, run: str, removals: Iterable[tuple[object, ...]]) -> None:
    """Each of `removals` has the `FIELDS`."""
    rows = ((run, *removal) for removal in removals)
    database.executemany("INSERT INTO removals VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)", rows)


def standing(database: sqlite3.Connection, job: str) -> sqlite3.Cursor:
    """The removals that were not undone, oldest first."""
    return database.execute(
        f"SELECT id_hash, kept_hash, row_hash, approval, repeats, run FROM removals "
        f"WHERE undone_by IS NULL AND {_OF_JOBS} ORDER BY rowid",
        {"jobs": json.dumps(sharing(database, job))},
    )


def runs_of(database: sqlite3.Connection, job: str) -> list[str]:
    return [
        run for (run,) in database.execute("SELECT run FROM transactions WHERE job = ?", (job,))
    ]


def compared_columns(database: sqlite3.Connection, run: str) -> list[str]:
    """The columns of `run`'s row hashes."""
    query = "SELECT json_extract(summary, '$.settings.columns') FROM transactions WHERE run = ?"
    return list(json.loads(database.execute(query, (run,)).fetchone()[0]))


def ids_of_run(database: sqlite3.Connection, run: str) -> list[tuple[int, str | None]]:
    """The hash and the ID of each row that `run` was first to remove, and no undo has restored."""
    query = "SELECT id_hash, id FROM removals WHERE run = ? AND NOT repeats AND undone_by IS NULL"
    return database.execute(query, (run,)).fetchall()


def pairs_of_run(database: sqlite3.Connection, run: str) -> list[tuple[str, str]]:
    """The ID and the twin's of each row that `run` has put on the record, unless undone."""
    return database.execute(
        "SELECT id, kept_id FROM removals JOIN transactions USING (run) "
        "WHERE run = ? AND committed AND id IS NOT NULL AND undone_by IS NULL",
        (run,),
    ).fetchall()


def restored_later(database: sqlite3.Connection, job: str, run: str) -> list[int]:
    """The ID hashes of the rows that runs after `run` have removed, and undos have restored."""
    rows = database.execute(
        f"SELECT id_hash FROM removals WHERE undone_by IS NOT NULL AND NOT repeats AND {_OF_JOBS} "
        f"AND rowid > (SELECT max(rowid) FROM removals WHERE run = :run)",
        {"jobs": json.dumps(sharing(database, job)), "run": run},
    )
    return [id_hash for (id_hash,) in rows]


def mark_undone(
    database: sqlite3.Connection, job: str, run: str, undo: str, id_hashes: list[int]
) -> None:
    """Take these rows of `run` off the record, with their repeats and their ledger entries."""
    database.execute(
        f"UPDATE removals SET undone_by = :undo WHERE undone_by IS NULL "
        f"AND (run = :run OR (repeats OR id IS NULL) AND {_OF_JOBS}) "
        f"AND id_hash IN (SELECT value FROM json_each(:hashes))",
        {
            "undo": undo,
            "run": run,
            "jobs": json.dumps(sharing(database, job)),
            "hashes": json.dumps(id_hashes),
        },
    )


def undone_since(database: sqlite3.Connection, job: str, since: float) -> list[tuple[int, float]]:
    """The ID hash of each row that was restored after that time, and when."""
    return database.execute(
        f"SELECT id_hash, undo.committed FROM (SELECT * FROM removals WHERE {_OF_JOBS}) "
        f"JOIN transactions undo ON undo.run = undone_by WHERE undo.committed > :since",
        {"jobs": json.dumps(sharing(database, job)), "since": since},
    ).fetchall()
