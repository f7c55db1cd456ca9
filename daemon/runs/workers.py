"""The processes that work for one run: its table process, and its share of the executor."""

import asyncio
from collections.abc import Callable
from typing import Any

from twinless.daemon.report import Report
from twinless.daemon.runs.services import Services
from twinless.daemon.runs.table import TableSetup
from twinless.daemon.safe_errors import explain
from twinless.daemon.workers.worker import Worker, WorkerDied, WorkerStuck
from twinless.protocol.engine.script import Compute, OnTable
from twinless.protocol.errors import Reason, TwinlessError

#: A table process is used for another run only after a table of at most this many rows.
_SMALL_TABLE = 100_000


class TableLost(TwinlessError):
    def __init__(self) -> None:
        super().__init__("the process that holds the table died. Check this machine's free memory.")


class RunWorkers:
    def __init__(self, services: Services, report: Callable[[], Report]) -> None:
        self._services, self._report, self._run = services, report, report().run
        self._table: Worker | None = None
        self._setup: TableSetup | None = None
        self._calls: set[asyncio.Task[None]] = set()
        self._spawning = asyncio.Lock()

    @property
    def table_is_dead(self) -> bool:
        return self._table is not None and not self._table.alive

    def start(self, work: Compute | OnTable, done: Callable[[Any], None]) -> None:
        """Do the work, and call `done` with its result or with a `TwinlessError`."""

        async def call() -> None:
            try:
                if isinstance(work, Compute):
                    result = await self._services.executor.compute(self._run, work)
                else:
                    result = await self.on_table(work)
            except Exception as error:
                result = explain(error)
            done(result)

        task = asyncio.create_task(call())
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)

    async def on_table(self, work: OnTable) -> Any:
        config = self._services.config
        async with self._spawning:
            if work.binding:  # any process can commit or roll back
                await self._reap()
            if self._setup is None:
                report, named = self._report(), await self._services.journal.named_ids(self._run)
                job = config.jobs[report.job]
                self._setup = TableSetup(config.name, config.state, job, report, named)
            self._table = table = self._table or await self._services.table_processes.take()
        try:
            call = self._setup.call, work.function, *work.args
            return await table.call(self._run, *call, patience=config.patience)
        except WorkerDied:
            raise TableLost from None
        except WorkerStuck:
            raise TwinlessError(
                f"work on the table made no progress for {config.patience:g} s, while "
                f"{self._report().stage}. Check the database server, or the disk.",
                Reason.STALLED,
            ) from None

    async def halt(self) -> None:
        """Stop all work. The table process lives on, with what it has read, unless it was busy."""
        for task in self._calls:
            task.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)
        await self._reap()

    async def stop(self, rows: int | None) -> None:
        """`rows` is the table's size if the run went well."""
        await self.halt()
        table, self._table = self._table, None
        if table:
            reusable = rows is not None and rows <= _SMALL_TABLE
            await self._services.table_processes.give_back(table, self._run, reusable=reusable)

    async def _reap(self) -> None:
        # Never in the middle of an epoch: a new process knows nothing of the scripts' work.
        if self._table and self.table_is_dead:
            table, self._table = self._table, None
            await table.close()
