"""Whether a worker process is getting anywhere with its call.

It is if it computes, or if a server that it waits for says that it is still at work. The daemon
reads the first from the operating system, since native code may keep the worker from answering.
For the second it asks a thread of the worker, which asks the server.
"""

import asyncio
import socket
from collections.abc import Callable

import psutil

from twinless.daemon.waiting import a_server_is_working

#: The longest time between two looks at a worker.
_INTERVAL_SECONDS = 5
#: The idle threads of libraries use less than this share of a core.
_BUSY_SHARE = 0.01
_YES, _NO = b"y", b"n"


def answer_monitor(channel: socket.socket) -> None:
    """The worker's side, for a thread of its own."""
    while channel.recv(1):
        channel.sendall(_YES if a_server_is_working() else _NO)


class Monitor:
    """The daemon's side."""

    def __init__(self, pid: Callable[[], int], channel: socket.socket) -> None:
        self._pid, self._channel = pid, channel
        self._asked = False
        channel.setblocking(False)

    def close(self) -> None:
        self._channel.close()

    async def until_stuck(self, patience: float) -> None:
        """Return once the worker has made no progress for `patience` seconds."""
        interval = min(patience / 4, _INTERVAL_SECONDS)
        # Summed rather than read from a clock: the worker is not to blame if the daemon stalls.
        idle = 0.0
        while idle < patience:
            if await self._computes(interval):
                idle = 0
                continue
            try:
                async with asyncio.timeout(interval):
                    idle = 0 if await self._server_works() else idle + interval
            except TimeoutError:
                idle += 2 * interval

    async def _computes(self, seconds: float) -> bool:
        before, _ = self._usage()
        await asyncio.sleep(seconds)
        after, runnable = self._usage()
        return runnable or after - before > _BUSY_SHARE * seconds

    def _usage(self) -> tuple[float, bool]:
        """Its CPU seconds, and whether it has a core or is waiting for one."""
        try:
            process = psutil.Process(self._pid())
            return sum(process.cpu_times()[:2]), process.status() == psutil.STATUS_RUNNING
        except psutil.NoSuchProcess:
            return 0, False

    async def _server_works(self) -> bool:
        try:
            if not self._asked:  # else the answer to the last question is still to come
                self._channel.send(b"?")
                self._asked = True
            answer = await asyncio.get_running_loop().sock_recv(self._channel, 1)
        except OSError:
            return False
        self._asked = False
        return answer == _YES
