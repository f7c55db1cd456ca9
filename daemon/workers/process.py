"""The daemon's side of the fork server: worker processes that it can start, watch and end."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

from twinless.daemon.workers.fork_server import PID, REQUEST_BYTES

_BOOT = "from twinless.daemon.workers.fork_server import main; main()"
#: A server answers at once, unless it is still importing or somebody has stopped it.
_PATIENCE_SECONDS = 30


class _Server:
    """Lives as long as it has a worker."""

    def __init__(self, environment: dict[str, str], folder: str | None) -> None:
        self.settings = environment, folder
        self.workers = 0
        self.requests, theirs = socket.socketpair()
        self.requests.settimeout(_PATIENCE_SECONDS)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOT, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                # What a library prints may quote a cell, and must not reach the daemon's log.
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
                start_new_session=True,  # Ctrl-C is for the daemon
            )

    def has_ended(self) -> bool:
        return self.process.poll() is not None


_lock = threading.Lock()
_servers: list[_Server] = []


def _acquire_server() -> _Server:
    """A server whose workers get the environment and the folder that this process has now."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "OPENBLAS_NUM_THREADS": "1",
    }
    folder = None
    with suppress(FileNotFoundError):
        folder = os.getcwd()  # noqa: PTH109
    with _lock:
        server = _servers[-1] if _servers else None
        if not server or server.settings != (environment, folder) or server.has_ended():
            _servers.append(server := _Server(environment, folder))
        server.workers += 1
        return server


def _release_server(server: _Server) -> None:
    with _lock:
        server.workers -= 1
        if server.workers:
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
