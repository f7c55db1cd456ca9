"""Table processes. Each run has one to itself, and one waits with its libraries loaded."""

from contextlib import suppress
from typing import Self

from twinless.daemon.workers.worker import Worker

_PRELOAD = ("twinless.daemon.outputs.transaction", "twinless.protocol.rows.fingerprints")


class TableProcesses:
    def __init__(self, *, restock: bool = True) -> None:
        """Without `restock`, no process is started for a next run."""
        self._restock = restock
        self._spare: Worker | None = None

    async def __aenter__(self) -> Self:
        self._spare = Worker(*_PRELOAD)
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._spare:
            await self._spare.close()

    async def take(self) -> Worker:
        spare, self._spare = self._spare, None
        if spare and spare.alive:
            return spare
        if spare:
            await spare.close()
        return Worker(*_PRELOAD)

    async def give_back(self, worker: Worker, run: str, *, reusable: bool) -> None:
        """A process that has held a large table is replaced, which returns its memory."""
        if reusable:
            await worker.forget(run)
        if reusable and worker.alive and self._spare is None:
            self._spare = worker
            return
        await worker.close()
        if self._restock and self._spare is None:
            with suppress(OSError):  # the next run will try again, and say why it cannot
                self._spare = Worker(*_PRELOAD)
