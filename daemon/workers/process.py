"""The daemon's side of the fork server: worker processes that it can start, watch and end."""

import os
import selectors
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

import psutil

from twinless.daemon.workers import fork_server
from twinless.daemon.workers.fork_server import PID, REQUEST_BYTES

_BOOT = "from twinless.daemon.workers.fork_server import main; main()"
#: A server answers at once, unless it is still importing or somebody has stopped it.
_PATIENCE_SECONDS = 30


class _Settings(NamedTuple):
    """What workers inherit from their server."""

    environment: dict[str, str]
    folder: str | None

    @classmethod
    def current(cls) -> Self:
        ours = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        try:
            return cls(os.environ | ours, str(Path.cwd()))
        except FileNotFoundError:
            return cls(os.environ | ours, None)


def _execute(requests: socket.socket) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _BOOT, str(requests.fileno())],
        pass_fds=[requests.fileno()],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=_Settings.current().environment,
        start_new_session=True,  # Ctrl-C is for the daemon
    )


class _Server:
    """Lives as long as it has a user."""

    def __init__(self, *, copy_of_this_process: bool = False) -> None:
        self.settings = _Settings.current()
        self.users = 0
        self.requests, theirs = socket.socketpair()
        self.process: subprocess.Popen[bytes] | psutil.Process
        with theirs:
            if not copy_of_this_process:
                self.process = _execute(theirs)
            elif pid := os.fork():
                self.process = psutil.Process(pid)
            else:
                os.setsid()
                self.requests.close()
                fork_server.run(theirs)
        self.requests.settimeout(_PATIENCE_SECONDS)

    def has_ended(self) -> bool:
        """It never writes, so its socket is readable only when closed."""
        with selectors.PollSelector() as selector:
            selector.register(self.requests, selectors.EVENT_READ)
            return bool(selector.select(0))


_lock = threading.Lock()
_servers: list[_Server] = []


@contextmanager
def forking_from_here() -> Iterator[None]:
    """Meanwhile the server is a copy of this process, which saves importing everything again.

    It is for a short command that holds no secret yet. A process with threads cannot be copied.
    """
    if _servers or psutil.Process().num_threads() > 1:
        yield
        return
    _servers.append(server := _Server(copy_of_this_process=True))
    server.users += 1
    try:
        yield
    finally:
        _release_server(server)


def _acquire_server() -> _Server:
    with _lock:
        server = _servers[-1] if _servers else None
        if not server or server.settings != _Settings.current() or server.has_ended():
            _servers.append(server := _Server())
        server.users += 1
        return server


def _release_server(server: _Server) -> None:
    with _lock:
        server.users -= 1
        if server.users:
            return
        _servers.remove(server)
    server.requests.close()
    server.process.kill()
    server.process.wait()


class WorkerProcess:
    def __init__(self, channels: Sequence[socket.socket], preload: Sequence[str]) -> None:
        """Ask for a worker that serves `channels`. If none can be made, they are closed."""
        self._pid: int | None = None
        self._waiting = threading.Lock()
        self._lifeline, theirs = socket.socketpair()
        self._lifeline.setblocking(False)
        with theirs:
            self._server = _acquire_server()
            request = " ".join(preload).encode().ljust(REQUEST_BYTES)
            descriptors = [it.fileno() for it in (theirs, *channels)]
            with suppress(OSError):  # the server has just died, and the next worker gets a new one
                socket.send_fds(self._server.requests, [request], descriptors)

    def pid(self) -> int:
        """The worker's process ID or, until it has been forked, the server's."""
        if self._pid is None:
            with suppress(OSError):
                if data := self._lifeline.recv(PID.size):
                    (self._pid,) = PID.unpack(data)
        return self._pid or self._server.process.pid

    def kill(self) -> None:
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def wait(self) -> None:
        """After `kill`: block until the worker is gone."""
        with self._waiting:
            if self._lifeline.fileno() < 0:
                return
            with self._lifeline, suppress(ConnectionError, ProcessLookupError):
                self._lifeline.settimeout(_PATIENCE_SECONDS)
                try:
                    while self._lifeline.recv(PID.size):
                        pass
                except TimeoutError:
                    os.killpg(self._server.process.pid, signal.SIGKILL)
            _release_server(self._server)
