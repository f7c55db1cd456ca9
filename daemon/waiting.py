"""The servers that this process is waiting for, so that a slow query can count as progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_servers: list[Callable[[], bool]] = []


@contextmanager
def waiting_on(is_working: Callable[[], bool]) -> Iterator[None]:
    """Meanwhile, `is_working` may be called from another thread."""
    _servers.append(is_working)
    try:
        yield
    finally:
        _servers.remove(is_working)


def a_server_is_working() -> bool:
    for is_working in _servers.copy():
        with suppress(Exception):  # a server that cannot be asked has not said yes
            if is_working():
                return True
    return False
