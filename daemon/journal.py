"""A party's record of its runs, and its outbox of removal commands: one SQLite file.

Whatever is written here is on the disk before the call returns. Deleted rows are overwritten, so
row IDs leave the file once a run is over and its commands are out.
"""

import asyncio
import fcntl
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel

from twinless.daemon.report import Report, StageCost
from twinless.protocol.effects import Checkpoint
from twinless.protocol.errors import InputError, TwinlessError

T = TypeVar("T")

#: Covers the layout of the work folders too.
JOURNAL_VERSION = 1

_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE runs (
    run TEXT PRIMARY KEY,
    request_id TEXT UNIQUE,
    over INTEGER NOT NULL,
    entry TEXT NOT NULL
);
CREATE INDEX unfinished ON runs (over) WHERE NOT over;
CREATE TABLE named_ids (run TEXT PRIMARY KEY, ids BLOB NOT NULL);
CREATE TABLE outbox (run TEXT NOT NULL, part INTEGER NOT NULL, command BLOB NOT NULL,
                     UNIQUE (run, part));
PRAGMA user_version = {JOURNAL_VERSION};
COMMIT;
"""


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
def _explained(state: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise TwinlessError(
            f"the journal in {state} cannot be used: {error}. Check its space and permissions."
        ) from error


def _connect(state: Path) -> sqlite3.Connection:
    database = sqlite3.connect(state / "journal.db", timeout=30, check_same_thread=False)
    database.executescript("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON;")
    if _version(database) > JOURNAL_VERSION:
        database.close()
        raise TwinlessError(f"the journal in {state} is from a newer twinless. Upgrade this one.")
    return database


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _entries(database: sqlite3.Connection, clause: str, *values: Any) -> list[Entry]:
    rows = database.execute(f"SELECT entry FROM runs {clause}", values).fetchall()
    return [Entry.model_validate_json(entry) for (entry,) in rows]


class Journal:
    """The daemon's side. Calls run in order on one thread, and each is one transaction."""

    def __init__(self, state: Path) -> None:
        self._state = state

    async def __aenter__(self) -> Self:
        with ExitStack() as stack, _explained(self._state):
            self._state.mkdir(parents=True, exist_ok=True)
            self._state.chmod(0o700)
            stack.enter_context(_claim(self._state))
            self._database = stack.enter_context(closing(_connect(self._state)))
            if not _version(self._database):
                self._database.executescript(_SCHEMA)
            self._thread = stack.enter_context(ThreadPoolExecutor(1, "journal"))
            self._close = stack.pop_all().close
        return self

    async def __aexit__(self, *_: object) -> None:
        self._close()

    async def _do(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def transaction() -> T:
            with _explained(self._state), self._database as database:
                return work(database)

        return await asyncio.get_running_loop().run_in_executor(self._thread, transaction)

    async def save(self, entry: Entry, named_ids: bytes | None = None) -> None:
        report = entry.report
        run, over = report.run, report.over
        row = (run, report.request_id, over, entry.model_dump_json())

        def write(database: sqlite3.Connection) -> None:
            database.execute(
                "INSERT INTO runs VALUES (?, ?, ?, ?) "
                "ON CONFLICT (run) DO UPDATE SET over = excluded.over, entry = excluded.entry",
                row,
            )
            if named_ids is not None:
                database.execute("INSERT INTO named_ids VALUES (?, ?)", (run, named_ids))
            if over:
                database.execute("DELETE FROM named_ids WHERE run = ?", (run,))

        await self._do(write)

    async def update_report(self, report: Report) -> None:
        """For `status`. Unlike `save`, it cannot move the checkpoint."""
        update = (
            "UPDATE runs SET entry = json_set(entry, '$.report', json(?)) "
            "WHERE run = ? AND NOT over"
        )
        values = (report.model_dump_json(), report.run)
        await self._do(lambda db: db.execute(update, values))

    async def by_run(self, run: str) -> Entry | None:
        return next(iter(await self._do(lambda db: _entries(db, "WHERE run = ?", run))), None)

    async def by_request(self, request_id: str) -> Entry | None:
        found = await self._do(lambda db: _entries(db, "WHERE request_id = ?", request_id))
        return next(iter(found), None)

    async def by_prefix(self, prefix: str) -> Entry:
        return await self._do(lambda db: _by_prefix(db, prefix))

    async def unfinished(self) -> list[Entry]:
        return await self._do(lambda db: _entries(db, "WHERE NOT over ORDER BY rowid"))

    async def named_ids(self, run: str) -> bytes | None:
        query = "SELECT ids FROM named_ids WHERE run = ?"
        row = await self._do(lambda db: db.execute(query, (run,)).fetchone())
        return row[0] if row else None

    async def enqueue(self, run: str, commands: Path) -> None:
        """Put a committed run's commands, which are files named by their part, in the outbox."""

        def write(database: sqlite3.Connection) -> None:
            parts = sorted(int(path.name) for path in commands.glob("*"))
            rows = ((run, part, (commands / str(part)).read_bytes()) for part in parts)
            database.executemany("INSERT OR IGNORE INTO outbox VALUES (?, ?, ?)", rows)

        await self._do(write)

    async def outbox(self, limit: int) -> tuple[list[tuple[int, bytes]], int]:
        """The oldest commands with their numbers, and how many wait in all."""
        oldest = "SELECT rowid, command FROM outbox ORDER BY rowid LIMIT ?"
        return await self._do(
            lambda db: (
                db.execute(oldest, (limit,)).fetchall(),
                db.execute("SELECT count(*) FROM outbox").fetchone()[0],
            )
        )

    async def emitted(self, numbers: list[int]) -> None:
        rows = [(number,) for number in numbers]
        await self._do(lambda db: db.executemany("DELETE FROM outbox WHERE rowid = ?", rows))


@contextmanager
def _claim(state: Path) -> Iterator[None]:
    """One daemon for each state folder. The kernel lets go of the lock when the process ends."""
    with (state / "lock").open("a") as lock:
        for _ in range(10):  # `daemon_is_running` holds it for an instant
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.02)
            else:
                yield
                return
    raise TwinlessError(f"another daemon is using {state}. Stop it, or set another `state`.")


def daemon_is_running(state: Path) -> bool:
    try:
        with (state / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def _by_prefix(database: sqlite3.Connection | None, prefix: str) -> Entry:
    clause = "WHERE run >= ? AND run < ? LIMIT 2"
    found = _entries(database, clause, prefix, prefix + "~") if database and prefix else []
    if len(found) != 1:
        which = "more than one run" if found else "no run"
        raise InputError(f"{which} here starts with {prefix!r}. `twinless status` lists them.")
    return found[0]


@contextmanager
def _visit(state: Path) -> Iterator[sqlite3.Connection | None]:
    """The journal as a command sees it, beside a daemon or not; None if there is none yet."""
    with _explained(state):
        if not (state / "journal.db").exists():
            yield None
            return
        with closing(_connect(state)) as database, database:
            yield database if _version(database) else None


def history(state: Path, limit: int | None = None) -> list[Report]:
    """Newest first."""
    with _visit(state) as database:
        clause = "ORDER BY rowid DESC LIMIT ?"
        entries = _entries(database, clause, -1 if limit is None else limit) if database else []
    return [entry.report for entry in entries]


def look_up(state: Path, run: str) -> Report:
    """The one run whose ID starts with `run`."""
    with _visit(state) as database:
        return _by_prefix(database, run).report


def note_undone(state: Path, run: str) -> None:
    with _visit(state) as database:
        entry = _by_prefix(database, run)
        entry.report.undone = entry.report.undone or datetime.now(UTC)
        assert database is not None
        update = "UPDATE runs SET entry = ? WHERE run = ? AND over"
        database.execute(update, (entry.model_dump_json(), entry.report.run))
