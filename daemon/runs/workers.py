"""The processes that work for one run: its table process, and its share of the executor."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from twinless.daemon.report import Summary
from twinless.daemon.runs import samples
from twinless.daemon.runs.folder import WorkFolder
from twinless.daemon.runs.services import Services
from twinless.daemon.runs.workspace import Workspace
from twinless.daemon.safe_errors import explain
from twinless.daemon.workers.worker import Worker, WorkerDied
from twinless.protocol.engine.script import Compute, OnTable
from twinless.protocol.errors import TwinlessError

#: A table process is used for another run only after a table of at most this many rows.
_SMALL_TABLE = 100_000


class TableLost(TwinlessError):
    def __init__(self) -> None:
        super().__init__("the process that holds the table died. Check this machine's free memory.")


class RunWorkers:
    def __init__(self, services: Services, run: str, job: str) -> None:
        self._services, self._run, self._job = services, run, job
        self._folder = WorkFolder.of(services.config.state, run)
        self._table: Worker | None = None
        self._workspace: Workspace | None = None
        self._calls: set[asyncio.Task[None]] = set()
        self._spawning = asyncio.Lock()

    @property
    def table_is_dead(self) -> bool:
        return self._table is not None and not self._table.alive

    def start(
        self,
        work: Compute | OnTable,
        turn: Callable[[], Awaitable[None]],
        done: Callable[[Any], None],
    ) -> None:
        """Await `turn`, do the work, and call `done` with its result or with a `TwinlessError`."""

        async def call() -> None:
            try:
                await turn()
                if isinstance(work, Compute):
                    result = await self._services.executor.compute(self._run, work)
                else:
                    result = await self._ask("on_table", work.function, *work.args)
            except Exception as error:
                result = explain(error)
            done(result)

        task = asyncio.create_task(call())
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)

    async def halt(self) -> None:
        """Stop all work. The table process lives on, with what it has read, unless it was busy."""
        for task in self._calls:
            task.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)
        await self._reap()

    async def commit(self, summary: Summary) -> Summary:
        await self._reap()
        if not summary.dry_run:
            summary = await self._ask("commit", summary)
            await self._services.journal.enqueue(self._run, self._folder.commands)
            await self._services.outbox.flush()
        return summary

    async def leave_samples(self) -> None:
        with suppress(TwinlessError):  # a nicety must not hold up a commit
            await self._ask("leave_samples")
        asyncio.get_running_loop().call_later(
            samples.LIFE_SECONDS, samples.take, self._services.config.state, self._run
        )

    async def roll_back(self) -> None:
        await self._reap()
        if self._folder.output_marker.exists():
            await self._ask("roll_back")
        await self.wipe()

    async def wipe(self) -> None:
        await asyncio.to_thread(self._folder.wipe)

    async def stop(self, rows: int | None) -> None:
        """`rows` is the table's size if the run went well."""
        await self.halt()
        table, self._table = self._table, None
        if table:
            reusable = rows is not None and rows <= _SMALL_TABLE
            await self._services.table_processes.give_back(table, self._run, reusable=reusable)

    async def _reap(self) -> None:
        # Only between epochs and before settling: a new process knows nothing of the scripts' work.
        if self._table and self.table_is_dead:
            table, self._table = self._table, None
            await table.close()

    async def _ask(self, method: str, *args: Any) -> Any:
        async with self._spawning:
            if self._workspace is None:
                named = await self._services.journal.named_ids(self._run)
                job, state = self._services.config.jobs[self._job], self._services.config.state
                self._workspace = Workspace(self._run, self._job, job, state, named)
            self._table = table = self._table or await self._services.table_processes.take()
        try:
            return await table.call(self._run, getattr(self._workspace, method), *args)
        except WorkerDied:
            raise TableLost from None
