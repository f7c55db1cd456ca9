"""The removal and restore commands of recent runs, and which of them are due.

A command is staged while its run prepares, and nobody sees it. The commit releases it, which gives
it its place in the order of sending.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import compress

from twinless.daemon import clock
from twinless.daemon.control.messages import RemovalCommand, RowId
from twinless.daemon.journal.record import sharing

# Two tables, because SQLite writes a whole row again to change one column of it.
SCHEMA = (
    "CREATE TABLE commands (run TEXT NOT NULL, part INTEGER NOT NULL, job TEXT NOT NULL, "
    "restores INTEGER NOT NULL, command BLOB NOT NULL, PRIMARY KEY (run, part))",
    "CREATE INDEX restore_commands ON commands (job) WHERE restores",
    "CREATE TABLE deliveries (number INTEGER PRIMARY KEY, run TEXT NOT NULL, "
    "part INTEGER NOT NULL, due INTEGER NOT NULL DEFAULT 1, first_sent REAL, UNIQUE (run, part))",
    "CREATE INDEX due_deliveries ON deliveries (number) WHERE due",
    "CREATE TABLE broker_marker (name TEXT NOT NULL)",
)
_RELEASED = "deliveries JOIN commands USING (run, part)"


def stage(db: sqlite3.Connection, run: str, commands: Iterable[RemovalCommand]) -> None:
    """Replaces whatever an earlier attempt has staged for the run."""
    discard(db, run)
    for command in commands:
        add(db, command)


def add(db: sqlite3.Connection, command: RemovalCommand) -> None:
    json = command.model_dump_json().encode()
    values = command.run, command.part, command.job, bool(command.restore), json
    db.execute("INSERT OR IGNORE INTO commands VALUES (?, ?, ?, ?, ?)", values)


def release(db: sqlite3.Connection, run: str) -> None:
    """Make the run's staged commands due, after all earlier ones. Safe to repeat."""
    db.execute(
        "INSERT OR IGNORE INTO deliveries (run, part) "
        "SELECT run, part FROM commands WHERE run = ? ORDER BY part",
        (run,),
    )


def drop_old(db: sqlite3.Connection) -> None:
    """Forget the removal commands that will not be sent again; the record still has their rows.

    A file keeps its duplicates, so every night's run lists them all anew.
    """
    old = db.execute(
        f"SELECT run FROM {_RELEASED} GROUP BY run "
        f"HAVING NOT max(restores OR due) AND max(first_sent) < ?",
        (clock.month_ago(),),
    ).fetchall()
    for table in ("commands", "deliveries"):
        db.executemany(f"DELETE FROM {table} WHERE run = ?", old)


def discard(db: sqlite3.Connection, run: str) -> None:
    """Forget the run's commands, unless they are released."""
    db.execute(
        "DELETE FROM commands WHERE run = :run "
        "AND NOT EXISTS (SELECT 1 FROM deliveries WHERE run = :run)",
        {"run": run},
    )


def of_run(db: sqlite3.Connection, run: str) -> list[RemovalCommand]:
    """The run's released commands, without the IDs that have been restored since."""
    query = f"SELECT number, command, 1 FROM {_RELEASED} WHERE run = ? ORDER BY number"
    found = _read(db, db.execute(query, (run,)).fetchall())
    return [RemovalCommand.model_validate_json(json) for _, json in found]


def count_due(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT count(*) FROM deliveries WHERE due").fetchone()[0])


def next_due(db: sqlite3.Connection, limit: int) -> list[tuple[int, bytes]]:
    """The oldest due commands as JSON, with their numbers."""
    query = f"SELECT number, command, first_sent FROM {_RELEASED} WHERE due ORDER BY number LIMIT ?"
    return list(_read(db, db.execute(query, (limit,)).fetchall()))


def note_sent(db: sqlite3.Connection, number: int) -> None:
    db.execute(
        "UPDATE deliveries SET due = 0, first_sent = coalesce(first_sent, ?) WHERE number = ?",
        (clock.now().timestamp(), number),
    )


def marker(db: sqlite3.Connection) -> str | None:
    """The name of the marker that the broker had when it took the sent commands."""
    row = db.execute("SELECT name FROM broker_marker").fetchone()
    return row[0] if row else None


def replace_marker(db: sqlite3.Connection, name: str) -> int:
    """Make the commands of the last 30 days due again, and say how many they are."""
    db.execute("DELETE FROM broker_marker")
    db.execute("INSERT INTO broker_marker VALUES (?)", (name,))
    query = "UPDATE deliveries SET due = 1 WHERE first_sent >= ?"
    return db.execute(query, (clock.month_ago(),)).rowcount


def _read(
    db: sqlite3.Connection, rows: Iterable[tuple[int, bytes, object]]
) -> Iterator[tuple[int, bytes]]:
    """Each row has a number, a command, and whether this is a repeat of the command."""
    restored_in = cache(lambda job: _last_restores(db, job))
    for number, json, is_repeat in rows:
        if is_repeat:
            command = RemovalCommand.model_validate_json(json)
            restored = restored_in(command.job)
            stands = [restored.get(_key(row), 0) < number for row in command.ids]
            command.ids = list(compress(command.ids, stands))
            command.kept_ids = list(compress(command.kept_ids, stands))
            json = command.model_dump_json().encode()
        yield number, json


def _last_restores(db: sqlite3.Connection, job: str) -> dict[tuple[str, ...], int]:
    """For each restored ID, the number of the last command that restored it."""
    jobs = sharing(db, job)
    query = (
        f"SELECT number, command FROM {_RELEASED} "
        f"WHERE restores AND job IN ({', '.join('?' * len(jobs))}) ORDER BY number"
    )
    return {
        _key(row): number
        for number, json in db.execute(query, jobs)
        for row in RemovalCommand.model_validate_json(json).restore
    }


def _key(row: RowId) -> tuple[str, ...]:
    return (row,) if isinstance(row, str) else tuple(row)
