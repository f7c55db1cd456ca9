"""Intel's multi-buffer library, which multiplies eight points at once with AVX-512 IFMA.

It comes as a shared library with no Python module, so this module does what `import` would do:
it finds the library and loads it. That is the only reason why it may look at the environment.
Use it through `x25519`, which guards against its faults.
"""

import ctypes  # noqa: TID251
import os
from enum import StrEnum
from functools import cache
from importlib import metadata  # noqa: TID251
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

#: One row of 32 bytes for each scalar or point.
Rows: TypeAlias = NDArray[np.uint8]

#: Points in one call.
WIDTH = 8

#: Each needs those before it, and none is where the system looks for libraries.
_LIBRARIES = {
    "intel-cmplr-lib-rt": ("libintlc.so.5", "libimf.so", "libsvml.so", "libirng.so"),
    "ipp-crypto": ("libcrypto_mb.so",),
}
_ALGORITHM_X25519 = 4


class Unavailable(StrEnum):
    """Why the kernel is not in use."""

    TURNED_OFF = "turned off"
    NOT_INSTALLED = "not installed"
    NOT_LOADABLE = "not loadable"
    UNSUPPORTED = "unsupported"


class Kernel:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def call(self, name: str, *inputs: Rows) -> Rows:
        """Apply the library's function `name` to each row. The rows are a multiple of `WIDTH`.

        A row that fails stays all zero.
        """
        function = getattr(self._library, name)
        function.argtypes = [ctypes.c_void_p] * (1 + len(inputs))
        function.restype = ctypes.c_uint32
        results = np.zeros(inputs[0].shape, np.uint8)
        count = len(results)
        assert count % WIDTH == 0
        assert all(rows.shape == (count, 32) and rows.strides[1] == 1 for rows in inputs)
        # Each argument is the address of eight pointers, so make the pointers of all rows at once.
        tables = [
            rows.ctypes.data + rows.strides[0] * np.arange(count, dtype=np.uint64)
            for rows in (results, *inputs)
        ]
        addresses = (
            range(table.ctypes.data, table.ctypes.data + table.nbytes, WIDTH * table.itemsize)
            for table in tables
        )
        statuses = np.fromiter(map(function, *addresses), np.uint32)
        failed = statuses[:, None] >> 4 * np.arange(WIDTH) & 15
        results[failed.ravel() != 0] = 0
        return results


def find_kernel() -> Kernel | Unavailable:
    if os.environ.get("TWINLESS_KERNEL") == "off":  # noqa: TID251
        return Unavailable.TURNED_OFF
    return _load()


@cache
def _load() -> Kernel | Unavailable:
    try:
        for package, names in _LIBRARIES.items():
            files = {file.name: file for file in metadata.files(package) or ()}
            for name in names:
                library = ctypes.CDLL(str(files[name].locate()))
    except metadata.PackageNotFoundError:
        return Unavailable.NOT_INSTALLED
    except (KeyError, OSError):
        return Unavailable.NOT_LOADABLE
    # `mbx_is_crypto_mb_applicable` also says yes to processors that run only other algorithms.
    library.mbx_get_algo_info.restype = ctypes.c_uint64
    if not library.mbx_get_algo_info(_ALGORITHM_X25519):
        return Unavailable.UNSUPPORTED
    return Kernel(library)
