"""A worker process: answers its daemon's calls, one at a time, and dies with it.

Calls are pickled, over a socket pair that only the two processes hold.
"""

import importlib
import os
import pickle
import socket
import struct
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from twinless.daemon.safe_errors import explain

LENGTH = struct.Struct(">Q")


class Order(NamedTuple):
    """Keep `arriving` under `token`, drop `leaving`, call a function or a resident's method."""

    function: Callable[..., Any] | str | None = None
    args: tuple[Any, ...] = ()
    token: int = 0
    arriving: object = None
    leaving: tuple[int, ...] = ()


def _obey(order: Order, residents: dict[int, object]) -> Any:
    if order.arriving is not None:
        residents[order.token] = order.arriving
    for token in order.leaving:
        residents.pop(token, None)
    if isinstance(order.function, str):
        return getattr(residents[order.token], order.function)(*order.args)
    return order.function(*order.args) if order.function else None


def _answer(request: bytes, residents: dict[int, object]) -> bytes:
    try:
        return pickle.dumps((_obey(pickle.loads(request), residents), None))
    except BaseException as error:  # a panic in a Rust library is no Exception
        return pickle.dumps((None, explain(error)))


def _die_with_daemon() -> None:
    os.read(0, 1)  # nothing is ever written; it returns when the daemon's end closes
    os._exit(0)


def main() -> None:
    descriptor, *preload = sys.argv[1:]
    threading.Thread(target=_die_with_daemon, daemon=True).start()
    os.nice(5)  # the event loop goes first
    for module in preload:
        importlib.import_module(module)
    residents: dict[int, object] = {}
    with socket.socket(fileno=int(descriptor)) as line, line.makefile("rb") as incoming:
        while header := incoming.read(LENGTH.size):
            reply = _answer(incoming.read(*LENGTH.unpack(header)), residents)
            line.sendall(LENGTH.pack(len(reply)))
            line.sendall(reply)
            del reply  # it may hold keys, and the next call may be long in coming
