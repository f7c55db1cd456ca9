"""The executor on this machine's own cores."""

import asyncio
import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from twinless.daemon.workers.worker import Worker, WorkerDied
from twinless.protocol.engine.script import Compute
from twinless.protocol.errors import TwinlessError

_WARM = 2
_ATTEMPTS = 3
#: A call takes a few seconds at most, so a worker that needs this long is stuck.
_STUCK_SECONDS = 300


def usable_cpus() -> int:
    """The CPUs that this process may run on, within its container's quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    cpus = len(affinity(0)) if affinity else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no cgroup, or no quota
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cpus = min(cpus, math.ceil(quota / period))
    return cpus


class Pool:
    """Starts workers as they are needed, up to `size`, and replaces those that die."""

    def __init__(self, size: int | None = None) -> None:
        self.capacity = size or usable_cpus()
        self._slots = asyncio.Semaphore(self.capacity)
        self._workers: set[Worker] = set()
        self._idle: list[Worker] = []

    async def __aenter__(self) -> Self:
        self._idle = [self._spawn() for _ in range(min(self.capacity, _WARM))]
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*map(self._stop, list(self._workers)))

    async def compute(self, run: str, work: Compute) -> Any:
        # Trying again is safe: a call draws its own randomness, and a lost one sent nothing.
        async with self._slots:
            for _ in range(_ATTEMPTS):
                worker = await self._take()
                try:
                    async with asyncio.timeout(_STUCK_SECONDS):
                        return await worker.call(run, work.function, *work.args)
                except (WorkerDied, TimeoutError):
                    continue
                finally:
                    if worker.alive:
                        self._idle.append(worker)
                    else:
                        await self._stop(worker)
        raise TwinlessError(
            f"{_ATTEMPTS} workers in a row died on one batch. Check this machine's free memory."
        )

    async def forget(self, run: str) -> None:
        with suppress(TimeoutError):  # which kills a worker that does not answer
            async with asyncio.timeout(_STUCK_SECONDS):
                await asyncio.gather(*(worker.forget(run) for worker in self._workers))

    async def _take(self) -> Worker:
        while self._idle:
            worker = self._idle.pop()
            if worker.alive:
                return worker
            await self._stop(worker)
        return self._spawn()

    def _spawn(self) -> Worker:
        worker = Worker()
        self._workers.add(worker)
        return worker

    async def _stop(self, worker: Worker) -> None:
        self._workers.discard(worker)
        await asyncio.shield(worker.close())
