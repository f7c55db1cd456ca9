"""A process that has imported the protocol once, and forks workers from itself.

Starting Python and importing takes a third of a second, and a fork almost nothing. The server holds
no key, table or thread, so each worker begins clean. It must not import polars, which starts
threads.

The daemon asks for a worker by sending the worker's sockets, and a *lifeline* on which it is told
the process ID. When the daemon shuts its end of the lifeline, or dies, the server kills the worker,
reaps it and closes the other end. Only a parent can kill with no risk that the ID was reused.
"""

import os
import selectors
import signal
import socket
import struct
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from twinless.daemon.workers import child

_PRELOAD = (
    "twinless.protocol.run.stages",
    "twinless.daemon.runs.table",
    "twinless.daemon.outputs.html",
    "numpy.ma",
)
#: A request is the modules for the worker to import, padded to this size.
REQUEST_BYTES = 256
PID = struct.Struct("I")
_MAX_SOCKETS = 3


def main() -> None:
    run(socket.socket(fileno=int(sys.argv[1])))


def run(requests: socket.socket) -> NoReturn:
    try:
        os.nice(5)  # the daemon's event loop goes first
        # What a library prints may quote a cell, and must not reach the daemon's log.
        nowhere = os.open(os.devnull, os.O_RDWR)
        for standard_stream in range(3):
            os.dup2(nowhere, standard_stream)
        child.import_for_good(_PRELOAD)
        _serve(requests)
    finally:
        os._exit(0)


def _serve(requests: socket.socket) -> None:
    """Returns when the daemon has hung up and every worker is gone."""
    selector = selectors.PollSelector()
    selector.register(requests, selectors.EVENT_READ)
    while selector.get_map():
        for key, _ in selector.select():
            if key.fileobj is not requests:
                os.kill(key.data, signal.SIGKILL)
                os.waitpid(key.data, 0)
                os.close(selector.unregister(key.fd).fd)
                continue
            modules, descriptors, _, _ = socket.recv_fds(requests, REQUEST_BYTES, _MAX_SOCKETS)
            if modules:
                _fork(selector, descriptors, modules.decode().split())
            else:
                selector.unregister(requests)


def _fork(selector: selectors.BaseSelector, descriptors: list[int], modules: list[str]) -> None:
    lifeline, *channels = descriptors
    try:
        pid = os.fork()
    except OSError:  # the daemon sees a worker that died at once
        os.close(lifeline)
    else:
        if not pid:
            _work([key.fd for key in selector.get_map().values()], lifeline, channels, modules)
        selector.register(lifeline, selectors.EVENT_READ, pid)
        with suppress(OSError):
            os.write(lifeline, PID.pack(pid))
    for channel in channels:
        os.close(channel)


def _work(others: list[int], lifeline: int, channels: list[int], modules: list[str]) -> NoReturn:
    try:
        for descriptor in others:
            os.close(descriptor)
        threading.Thread(target=_end_with, args=[lifeline], daemon=True).start()
        calls, monitor = (socket.socket(fileno=channel) for channel in channels)
        child.serve(calls, monitor, preload=modules)
    finally:
        os._exit(0)


def _end_with(lifeline: int) -> None:
    """In case the server is no longer there to do it."""
    with suppress(OSError):
        os.read(lifeline, 1)  # the daemon writes nothing; this returns when its end is shut
    os._exit(0)
