"""The journal's stored format, and the queries that the daemon and the commands share.

Whatever is written is on the disk before the call returns. Deleted rows are overwritten, so row IDs
leave the file once a run is over and its commands are out.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from twinless.daemon.report import Report, StageCost
from twinless.protocol.engine.effects import Checkpoint
from twinless.protocol.errors import InputError, TwinlessError

FILE_NAME = "journal.db"
#: Covers the layout of the work folders too.
JOURNAL_VERSION = 2


class Entry(BaseModel):
    """One run, as the journal holds it."""

    report: Report
    parties: tuple[str, ...]
    checkpoint: Checkpoint = Checkpoint()
    costs: dict[str, StageCost] = {}
    #: Tells a repeat of the request from a different one with the same ID.
    ids_digest: str | None = None
    wants_samples: bool = False
    #: The database table that the commit changes, if any.
    deletes_from: str | None = None


@contextmanager
def explained(state: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise TwinlessError(
            f"the journal in {state} cannot be used: {error}. Check its space and permissions."
        ) from error


def connect(state: Path) -> sqlite3.Connection:
    database = sqlite3.connect(state / FILE_NAME, timeout=30, check_same_thread=False)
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
