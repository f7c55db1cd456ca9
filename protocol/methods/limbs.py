"""Long unsigned integers, a column of them at a time: packed little-endian, or as 32-bit limbs."""

import os
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from gmpy2 import mpz
from numpy.typing import NDArray

#: One row per limb, the least significant first, and one column per integer.
Limbs: TypeAlias = NDArray[np.uint64]

LIMB_BITS = 32
_SPARE_BYTES = 16  # of randomness, which leave a bias below 2^-128 after reduction


def byte_length(value: mpz) -> int:
    return int(value.bit_length() + 7) // 8


def pack_integers(values: Iterable[mpz], width: int) -> bytes:
    return b"".join([value.to_bytes(width, "little") for value in values])


def unpack_integers(data: bytes, width: int) -> list[mpz]:
    read = mpz.from_bytes
    return [read(item, "little") for item in np.frombuffer(data, f"V{width}").tolist()]


def random_integers(bound: mpz, count: int) -> list[mpz]:
    """`count` integers below `bound`, uniform and from the operating system."""
    width = byte_length(bound) + _SPARE_BYTES
    return [value % bound for value in unpack_integers(os.urandom(count * width), width)]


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
