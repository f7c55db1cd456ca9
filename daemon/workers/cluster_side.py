"""What runs on a Dask worker.

Dask may spill whatever it stores to disk. So keys are kept out of its store, in this module, and a
result enters the store encrypted under a key that only its task has.
"""

import pickle
import threading
from collections.abc import Callable
from typing import Any

from twinless.daemon.safe_errors import explain
from twinless.protocol.crypto.aead import seal

_STATES: dict[tuple[str, str], object] = {}
# The work holds the GIL anyway, and the SEAL objects that it caches are not to be shared.
_ONE_AT_A_TIME = threading.Lock()


def keep(run: str, token: str, state: bytes) -> None:
    _STATES[run, token] = pickle.loads(state)


def forget(runs: set[str]) -> None:
    for place in [place for place in list(_STATES) if place[0] in runs]:
        _STATES.pop(place, None)


def call(key: bytes, run: str, token: str, request: bytes) -> bytes | str:
    """The encrypted result and error; or this worker's address, if it lacks the state."""
    function: Callable[..., Any] | str
    function, args = pickle.loads(request)
    if isinstance(function, str):
        if (run, token) not in _STATES:
            from distributed import get_worker

            return str(get_worker().address)
        function = getattr(_STATES[run, token], function)
    assert callable(function)
    outcome: tuple[Any, Exception | None]
    try:
        with _ONE_AT_A_TIME:
            outcome = function(*args), None
    except Exception as error:
        outcome = None, explain(error)
    return seal(key, pickle.dumps(outcome), b"")
