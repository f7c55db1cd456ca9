"""The journal's stored format, and the queries that the daemon and the commands share.

Whatever is written is on the disk before the call returns, and deleted rows are overwritten.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from twinless.daemon.report import Report, StageCost
from twinless.protocol.errors import InputError, TwinlessError
from twinless.protocol.run.checkpoint import Checkpoint

FILE_NAME = "journal.db"
JOURNAL_VERSION = 2


class Entry(BaseModel):
    """One run, as the journal holds it."""

    report: Report
    parties: tuple[str, ...]
    checkpoint: Checkpoint = Checkpoint()
    costs: dict[str, StageCost] = {}
    #: The database table that the commit changes, if any.
    deletes_from: str | None = None


@contextmanager
def journal_errors(state: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.ProgrammingError:  # not the disk
        raise
    except (sqlite3.Error, OSError) as error:
        raise TwinlessError(
            f"the journal in {state} cannot be used: {error}. Check its space and permissions."
        ) from error


def connect(state: Path, *, create: bool = True) -> sqlite3.Connection:
    address = f"{(state / FILE_NAME).absolute().as_uri()}?mode={'rwc' if create else 'rw'}"
    # A table process may hold the file for a while, to write millions of removals.
    database = sqlite3.connect(address, timeout=120, check_same_thread=False, uri=True)
    database.executescript("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON;")
    if version_of(database) > JOURNAL_VERSION:
        database.close()
        raise TwinlessError(f"the journal in {state} is from a newer twinless. Upgrade this one.")
    return database


def version_of(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def entries(database: sqlite3.Connection, clause: str, *values: Any) -> list[Entry]:
    rows = database.execute(f"SELECT entry FROM runs {clause}", values).fetchall()
    return [Entry.model_validate_json(entry) for (entry,) in rows]


def save(database: sqlite3.Connection, entry: Entry) -> None:
    save_row(database, row_of(entry))


def row_of(entry: Entry) -> tuple[object, ...]:
    report = entry.report
    return report.run, report.request_id, report.over, entry.model_dump_json()


def save_row(database: sqlite3.Connection, row: tuple[object, ...]) -> None:
    database.execute(
        "INSERT INTO runs VALUES (?, ?, ?, ?) "
        "ON CONFLICT (run) DO UPDATE SET over = excluded.over, entry = excluded.entry",
        row,
    )


def count_joined(database: sqlite3.Connection, like: Report, since: datetime) -> int:
    """The runs of that job and leader that this party has joined; undos are counted apart."""
    rows = database.execute(
        "SELECT json_extract(entry, '$.report') FROM runs WHERE request_id IS NULL "
        "AND json_array_length(entry, '$.parties') > 1 "  # a refused run lists only its leader
        "AND json_extract(entry, '$.report.job') = ? "
        "AND julianday(json_extract(entry, '$.report.created')) > julianday(?)",
        (like.job, since.isoformat()),
    )
    reports = (Report.model_validate_json(report) for (report,) in rows)
    return sum(it.leader == like.leader and bool(it.undoes) == bool(like.undoes) for it in reports)


def find(database: sqlite3.Connection | None, name: str) -> Entry:
    """The run that a request of this ID began, or else the one whose ID starts with `name`."""
    found = []
    if database and name:
        found = entries(database, "WHERE request_id = ?", name) or entries(
            database, "WHERE run >= ? AND run < ? LIMIT 2", name, name + "~"
        )
    if len(found) != 1:
        which = "more than one run" if found else "no run"
        raise InputError(f"{which} here starts with {name!r}. `twinless status` lists them.")
    return found[0]
