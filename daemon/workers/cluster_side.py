"""What runs on a Dask worker.

Dask may spill whatever it stores to disk. So keys are kept out of its store, in this module, and a
result enters the store sealed under a key that only its task has.
"""

import pickle
import threading
from collections.abc import Callable
from typing import Any

from twinless.daemon.safe_errors import explain
from twinless.protocol.crypto.aead import seal

_RESIDENTS: dict[tuple[str, str], object] = {}
# The work holds the GIL anyway, and the SEAL objects that it caches are not to be shared.
_ONE_AT_A_TIME = threading.Lock()


def admit(run: str, token: str, resident: bytes) -> None:
    _RESIDENTS[run, token] = pickle.loads(resident)


def forget(runs: set[str]) -> None:
    for place in [place for place in list(_RESIDENTS) if place[0] in runs]:
        _RESIDENTS.pop(place, None)


def call(key: bytes, run: str, token: str, order: bytes) -> bytes | str:
    """The sealed result and error; or this worker's address, if it lacks the resident."""
    function: Callable[..., Any] | str
    function, args = pickle.loads(order)
    if isinstance(function, str):
        if (run, token) not in _RESIDENTS:
            from distributed import get_worker

            return str(get_worker().address)
        function = getattr(_RESIDENTS[run, token], function)
    assert callable(function)
    outcome: tuple[Any, Exception | None]
    try:
        with _ONE_AT_A_TIME:
            outcome = function(*args), None
    except Exception as error:
        outcome = None, explain(error)
    return seal(key, pickle.dumps(outcome), b"")
