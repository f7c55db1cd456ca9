"""The journal as a command sees it, whether or not a daemon is running."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from twinless.daemon.journal.stored import FILE_NAME, connect, entries, explained, find, version_of
from twinless.daemon.report import Report


@contextmanager
def _visit(state: Path) -> Iterator[sqlite3.Connection | None]:
    """None if there is no journal yet."""
    with explained(state):
        if not (state / FILE_NAME).exists():
            yield None
            return
        with closing(connect(state)) as database, database:
            yield database if version_of(database) else None


def history(state: Path, limit: int | None = None) -> list[Report]:
    """Newest first."""
    with _visit(state) as database:
        clause = "ORDER BY rowid DESC LIMIT ?"
        found = entries(database, clause, -1 if limit is None else limit) if database else []
    return [entry.report for entry in found]


def look_up(state: Path, name: str) -> Report:
    """By a request's ID, or by the start of a run's."""
    with _visit(state) as database:
        return find(database, name).report


def note_undone(state: Path, run: str) -> None:
    with _visit(state) as database:
        assert database is not None
        (entry,) = entries(database, "WHERE run = ?", run)
        entry.report.undone = entry.report.undone or datetime.now(UTC)
        update = "UPDATE runs SET entry = ? WHERE run = ? AND over"
        database.execute(update, (entry.model_dump_json(), run))
