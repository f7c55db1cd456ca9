"""Arrays of 16-byte digests: hashed IDs and tags."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from twinless.protocol.positions import Positions

DIGEST_BYTES = 16

#: Raw bytes rather than numpy's strings, which lose their trailing NULs when they are read.
#: `==`, `!=` and `searchsorted` work on them, and `tobytes` packs them again.
Digests: TypeAlias = NDArray[np.void]


def as_digests(data: bytes | bytearray) -> Digests:
    """A view of packed digests, without a copy."""
    return np.frombuffer(data, f"V{DIGEST_BYTES}")


def sort_order(digests: Digests) -> Positions:
    """The stable order of contiguous `digests` by their bytes.

    Sorting plain integers is many times faster than any argsort, so each position rides in the
    low bits of its digest's first word. Only rows that tie in the high bits need a second look.
    """
    count = len(digests)
    low = np.uint64((1 << count.bit_length()) - 1)
    keys = digests.view(">u8")[::2] & ~low
    keys |= np.arange(count, dtype=np.min_scalar_type(count))
    keys.sort()
    ties = (keys[1:] ^ keys[:-1]) <= low
    keys &= low
    order: Positions = keys.view(np.int64)

    tied = np.zeros(count, bool)
    tied[1:] = ties
    tied[:-1] |= ties
    rows = order[tied]
    # These are in order but for a few, and the stable sort takes linear time on such input.
    order[tied] = rows[digests[rows].view(f"S{DIGEST_BYTES}").argsort(kind="stable")]
    return order
