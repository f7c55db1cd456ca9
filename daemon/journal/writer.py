"""The journal as its daemon keeps it."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

from twinless.daemon.journal.lock import claim
from twinless.daemon.journal.schema import upgrade
from twinless.daemon.journal.stored import (
    Entry,
    connect,
    entries,
    find,
    journal_errors,
    row_of,
    save_row,
)
from twinless.daemon.report import Report

T = TypeVar("T")
P = ParamSpec("P")


class Journal:
    """Calls run in order on one thread, and each is one transaction."""

    def __init__(self, state: Path) -> None:
        self._state = state

    async def __aenter__(self) -> Self:
        with ExitStack() as stack, journal_errors(self._state):
            self._state.mkdir(parents=True, exist_ok=True)
            self._state.chmod(0o700)
            stack.enter_context(claim(self._state))
            self._database = stack.enter_context(closing(connect(self._state)))
            upgrade(self._database, self._state)
            self._thread = stack.enter_context(ThreadPoolExecutor(1, "journal"))
            self._close = stack.pop_all().close
        return self

    async def __aexit__(self, *_: object) -> None:
        self._close()

    async def _do(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def transaction() -> T:
            with journal_errors(self._state), self._database as database:
                return work(database)

        return await asyncio.get_running_loop().run_in_executor(self._thread, transaction)

    async def transaction(
        self,
        function: Callable[Concatenate[sqlite3.Connection, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Call `function(database, *args)` as one transaction."""
        return await self._do(lambda database: function(database, *args, **kwargs))

    async def save(self, entry: Entry, named_ids: bytes | None = None) -> None:
        # Read here, since the entry may change before the thread comes to it.
        run, over, row = entry.report.run, entry.report.over, row_of(entry)

        def write(database: sqlite3.Connection) -> None:
            save_row(database, row)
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
        return next(iter(await self._do(lambda db: entries(db, "WHERE run = ?", run))), None)

    async def by_request(self, request_id: str) -> Entry | None:
        found = await self._do(lambda db: entries(db, "WHERE request_id = ?", request_id))
        return next(iter(found), None)

    async def by_name(self, name: str) -> Entry:
        return await self._do(lambda db: find(db, name))

    async def unfinished(self) -> list[Entry]:
        return await self._do(lambda db: entries(db, "WHERE NOT over ORDER BY rowid"))

    async def named_ids(self, run: str) -> bytes | None:
        query = "SELECT ids FROM named_ids WHERE run = ?"
        row = await self._do(lambda db: db.execute(query, (run,)).fetchone())
        return row[0] if row else None
