"""One daemon for each state folder. The kernel lets go of the lock when the process ends."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from twinless.protocol.errors import TwinlessError


@contextmanager
def claim(state: Path, name: str = "lock", refusal: str | None = None) -> Iterator[None]:
    with (state / name).open("a") as lock:
        for _ in range(10):  # `daemon_is_running` holds it for an instant
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.02)
            else:
                yield
                return
    raise TwinlessError(
        refusal or f"another daemon is using {state}. Stop it, or set another `state`."
    )


def daemon_is_running(state: Path) -> bool:
    try:
        with (state / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
