"""The daemon's handle on one worker process.

`ProcessPoolExecutor` will not do: keys must reach each worker once and leave it again, a cancel
must stop one call and no other, and one dead worker must not break the rest.
"""

import asyncio
import pickle
import socket
from collections.abc import Callable
from typing import Any

from twinless.daemon.workers.child import LENGTH, Request
from twinless.daemon.workers.process import WorkerProcess
from twinless.daemon.workers.progress import Monitor
from twinless.protocol.engine.script import WorkerState


class WorkerDied(Exception):
    """The process is gone, with everything that it held."""


class WorkerStuck(Exception):
    """A call made no progress, so the process was killed, with everything that it held."""


class Worker:
    def __init__(self, *preload: str) -> None:
        """Start a process, which imports the modules `preload` while it waits for work."""
        self._channel, theirs = socket.socketpair()
        self._channel.setblocking(False)
        questions, answers = socket.socketpair()
        with theirs, answers:
            self._process = WorkerProcess([theirs, answers], preload)
        self._monitor = Monitor(self._process.pid, questions)
        self._one_at_a_time = asyncio.Lock()
        self._killed = False
        #: By token. The reference keeps the token, which is the object's id, from being reused.
        self._states: dict[int, tuple[str, WorkerState]] = {}

    @property
    def alive(self) -> bool:
        if self._killed:
            return False
        try:
            return self._channel.recv(1, socket.MSG_PEEK) != b""
        except OSError as error:
            return isinstance(error, BlockingIOError)

    async def call(
        self, run: str, function: Callable[..., Any], *args: Any, patience: float | None = None
    ) -> Any:
        """Calls run in order. Cancelling one that is under way kills the process.

        So does `patience` seconds without progress, which raises `WorkerStuck`.
        """
        async with self._one_at_a_time:
            owner = getattr(function, "__self__", None)
            if not isinstance(owner, WorkerState):
                return await self._monitored(Request(function, args), patience)
            arriving = None if id(owner) in self._states else owner
            self._states[id(owner)] = run, owner
            request = Request(function.__name__, args, id(owner), arriving)
            return await self._monitored(request, patience)

    async def forget(self, run: str, patience: float | None = None) -> None:
        """Drop the run's states. A dead process has none."""
        if any(owner == run for owner, _ in self._states.values()):
            async with self._one_at_a_time:
                leaving = tuple(token for token, (owner, _) in self._states.items() if owner == run)
                for token in leaving:
                    del self._states[token]
                try:
                    await self._monitored(Request(leaving=leaving), patience)
                except (WorkerDied, WorkerStuck):
                    return

    async def close(self) -> None:
        """Kill the process and wait until it is gone."""
        self._kill()
        async with self._one_at_a_time:
            self._channel.close()
            self._monitor.close()
        await asyncio.to_thread(self._process.wait)

    def _kill(self) -> None:
        self._killed = True
        self._process.kill()

    async def _monitored(self, request: Request, patience: float | None) -> Any:
        if patience is None:
            return await self._exchange(request)

        async def expire_if_stuck() -> None:
            await self._monitor.until_stuck(patience)
            deadline.reschedule(0)

        try:
            async with asyncio.timeout(None) as deadline:
                monitoring = asyncio.create_task(expire_if_stuck())
                try:
                    return await self._exchange(request)
                finally:
                    monitoring.cancel()
        except TimeoutError:
            raise WorkerStuck from None

    async def _exchange(self, request: Request) -> Any:
        if self._killed:
            raise WorkerDied
        loop = asyncio.get_running_loop()
        data = pickle.dumps(request)
        try:
            await loop.sock_sendall(self._channel, LENGTH.pack(len(data)))
            await loop.sock_sendall(self._channel, data)
            reply = await self._read(*LENGTH.unpack(await self._read(LENGTH.size)))
        except (OSError, EOFError) as error:
            self._kill()
            raise WorkerDied from error
        except asyncio.CancelledError:
            self._kill()
            raise
        result, failure = pickle.loads(reply)
        if failure is not None:
            raise failure
        return result

    async def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        space = memoryview(data)
        while space:
            got = await asyncio.get_running_loop().sock_recv_into(self._channel, space)
            if not got:
                raise EOFError
            space = space[got:]
        return data
