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

from twinless.daemon.workers.child import LENGTH, Order
from twinless.protocol.engine.script import WorkerState

_BOOT = "from twinless.daemon.workers.child import main; main()"


class WorkerDied(Exception):
    """The process is gone, with everything that it held."""


class Worker:
    def __init__(self, *preload: str) -> None:
        """Start a process, which imports the modules `preload` while it waits for work."""
        self._line, theirs = socket.socketpair()
        self._line.setblocking(False)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOT, str(theirs.fileno()), *preload],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.PIPE,
                # What a library prints may quote a cell, and must not reach the daemon's log.
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ
                | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is for the daemon
            )
        self._one_at_a_time = asyncio.Lock()
        self._killed = False
        #: By token. The reference keeps the token, which is the object's id, from being reused.
        self._residents: dict[int, tuple[str, WorkerState]] = {}

    @property
    def alive(self) -> bool:
        return not self._killed and self._process.poll() is None

    async def call(self, run: str, function: Callable[..., Any], *args: Any) -> Any:
        """Calls run in order. Cancelling one that is under way kills the process."""
        async with self._one_at_a_time:
            owner = getattr(function, "__self__", None)
            if not isinstance(owner, WorkerState):
                return await self._exchange(Order(function, args))
            arriving = None if id(owner) in self._residents else owner
            self._residents[id(owner)] = run, owner
            return await self._exchange(Order(function.__name__, args, id(owner), arriving))

    async def forget(self, run: str) -> None:
        """Drop the run's residents. A dead process has none."""
        if any(owner == run for owner, _ in self._residents.values()):
            async with self._one_at_a_time:
                leaving = tuple(
                    token for token, (owner, _) in self._residents.items() if owner == run
                )
                for token in leaving:
                    del self._residents[token]
                try:
                    await self._exchange(Order(leaving=leaving))
                except WorkerDied:
                    return

    async def close(self) -> None:
        """Kill the process and wait until it is gone."""
        self._kill()
        async with self._one_at_a_time:
            self._line.close()
        assert self._process.stdin is not None
        self._process.stdin.close()
        await asyncio.to_thread(self._process.wait)

    def _kill(self) -> None:
        self._killed = True
        self._process.kill()

    async def _exchange(self, order: Order) -> Any:
        if self._killed:
            raise WorkerDied
        loop = asyncio.get_running_loop()
        request = pickle.dumps(order)
        try:
            await loop.sock_sendall(self._line, LENGTH.pack(len(request)))
            await loop.sock_sendall(self._line, request)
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
            got = await asyncio.get_running_loop().sock_recv_into(self._line, space)
            if not got:
                raise EOFError
            space = space[got:]
        return data
