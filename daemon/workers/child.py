"""A worker process: answers its daemon's calls, one at a time, and dies with it.

Calls are pickled, over a socket pair that only the two processes hold.
"""

import gc
import importlib
import pickle
import socket
import struct
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from twinless.daemon.safe_errors import explain
from twinless.daemon.workers.progress import answer_monitor

LENGTH = struct.Struct(">Q")


class Request(NamedTuple):
    """Keep `arriving` under `token`, drop `leaving`, call a function or a state's method."""

    function: Callable[..., Any] | str | None = None
    args: tuple[Any, ...] = ()
    token: int = 0
    arriving: object = None
    leaving: tuple[int, ...] = ()


def _perform(request: Request, states: dict[int, object]) -> Any:
    if request.arriving is not None:
        states[request.token] = request.arriving
    for token in request.leaving:
        states.pop(token, None)
    if isinstance(request.function, str):
        return getattr(states[request.token], request.function)(*request.args)
    return request.function(*request.args) if request.function else None


def _answer(data: bytes, states: dict[int, object]) -> bytes:
    try:
        return pickle.dumps((_perform(pickle.loads(data), states), None))
    except BaseException as error:  # a panic in a Rust library is no Exception
        return pickle.dumps((None, explain(error)))


def import_for_good(modules: Iterable[str]) -> None:
    """Import, and keep the garbage collector from ever going through what that made."""
    gc.disable()
    for module in modules:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()


def serve(calls: socket.socket, monitor: socket.socket, *, preload: list[str]) -> None:
    threading.Thread(target=answer_monitor, args=[monitor], daemon=True).start()
    import_for_good(preload)
    states: dict[int, object] = {}
    with calls as channel, channel.makefile("rb") as incoming:
        while header := incoming.read(LENGTH.size):
            reply = _answer(incoming.read(*LENGTH.unpack(header)), states)
            channel.sendall(LENGTH.pack(len(reply)))
            channel.sendall(reply)
            del reply  # it may hold keys, and the next call may be long in coming
