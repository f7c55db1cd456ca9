"""Long unsigned integers as 32-bit limbs, which NumPy can add and multiply a column at a time."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

#: One row per limb, the least significant first, and one column per integer.
Limbs: TypeAlias = NDArray[np.uint64]

LIMB_BITS = 32


def to_limbs(data: bytes, width: int) -> Limbs:
    packed = np.frombuffer(data, np.uint8).reshape(-1, width)
    padded = np.zeros((len(packed), width + -width % 4), np.uint8)
    padded[:, :width] = packed
    return padded.view("<u4").T.astype(np.uint64, order="C")


def from_limbs(limbs: Limbs, width: int) -> bytes:
    """Pack integers that fit in `width` bytes. Limbs may hold carries, up to 63 bits in all."""
    words = np.zeros((-(-width // 4), limbs.shape[1]), np.uint64)
    words[: len(limbs)] = limbs
    for place in range(1, len(words)):
        words[place] += words[place - 1] >> LIMB_BITS
    return words.T.astype("<u4", order="C").view(np.uint8)[:, :width].tobytes()
