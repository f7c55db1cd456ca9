"""Byte strings and long unsigned integers of one width, packed end to end and little-endian."""

import os

import gmpy2
import numpy as np
from gmpy2 import mpz

_SPARE_BYTES = 16  # of randomness, which leave a bias below 2^-128 after reduction


def unpack_bytes(data: bytes, width: int) -> list[bytes]:
    items: list[bytes] = np.frombuffer(data, f"V{width}").tolist()
    return items


def byte_length(value: mpz) -> int:
    return int(value.bit_length() + 7) // 8


def pack_integers(values: list[mpz], width: int) -> bytes:
    packed: bytes = gmpy2.pack(values, 8 * width).to_bytes(len(values) * width, "little")
    return packed


def unpack_integers(data: bytes, width: int) -> list[mpz]:
    # The extra 1 at the end keeps gmpy2 from dropping the zeros before it.
    values: list[mpz] = gmpy2.unpack(mpz.from_bytes(data + b"\x01", "little"), 8 * width)
    values.pop()
    return values


def random_integers(bound: mpz, count: int) -> list[mpz]:
    """`count` integers below `bound`, uniform and from the operating system."""
    width = byte_length(bound) + _SPARE_BYTES
    return [value % bound for value in unpack_integers(os.urandom(count * width), width)]
