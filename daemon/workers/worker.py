"""The daemon's handle on one worker process.

`ProcessPoolExecutor` will not do: keys must reach each worker once and leave it again, a cancel
must stop one call and no other, and one dead worker must not break the rest.
"""

import asyncio
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from twinless.daemon.workers.child import LENGTH, Request
from twinless.daemon.workers.progress import Monitor
from twinless.protocol.engine.script import WorkerState

_BOOT = "from twinless.daemon.workers.child import main; main()"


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
            descriptors = [theirs.fileno(), answers.fileno()]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOT, *map(str, descriptors), *preload],
                pass_fds=descriptors,
                stdin=subprocess.PIPE,
                # What a library prints may quote a cell, and must not reach the daemon's log.
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ
                | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is for the daemon
            )
        self._monitor = Monitor(self._process.pid, questions)
        self._one_at_a_time = asyncio.Lock()
        self._killed = False
        #: By token. The reference keeps the token, which is the object's id, from being reused.
        self._states: dict[int, tuple[str, WorkerState]] = {}

    @property
    def alive(self) -> bool:
        return not self._killed and self._process.poll() is None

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
        assert self._process.stdin is not None
        self._process.stdin.close()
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
