"""Many scalar multiplications on Curve25519: packed scalars and points in, packed points out.

They run on Intel's kernel where it can be used, and else on libsodium. The bytes are the same, so
parties need not agree on it.

The kernel gives wrong results for some special points, such as u just below the prime and some
u = 2^k − 1. A random point meets the fault with a chance of about 2^-65. So this module is only
for points that are hashed or blinded, under keys of one run; never for identity or session keys.
"""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha512
from itertools import repeat

import numpy as np
from gmpy2 import invert, mpz
from nacl.bindings import crypto_scalarmult, crypto_scalarmult_base, crypto_sign_seed_keypair

from twinless.protocol.crypto.curve import (
    ORDER,
    POINT_BYTES,
    SCALAR_BYTES,
    SMALL_ORDER_U,
    clamp,
    random_scalar,
    x25519_scalars,
)
from twinless.protocol.crypto.kernel import WIDTH, Kernel, find_kernel
from twinless.protocol.crypto.packed import unpack_bytes, unpack_integers
from twinless.protocol.errors import TwinlessError, bad_message, install_hint

_SMALL_ORDER = [np.frombuffer(u.to_bytes(POINT_BYTES, "little"), "<u8") for u in SMALL_ORDER_U]


class BadPoint(ValueError):
    """A point is out of range or of small order. No honest party sends one."""


@contextmanager
def points_from(peer: str | None) -> Iterator[None]:
    """Blame a `BadPoint` on `peer`."""
    try:
        yield
    except BadPoint:
        raise bad_message(peer, "a point that is out of range or of small order") from None


def multiply(scalars: bytes, points: bytes) -> bytes:
    """X25519 of each scalar and its point, or of one scalar and every point.

    A point of the twist is accepted: its subgroup is as hard as the curve's, and a clamped scalar
    clears the cofactor of both.
    """
    _check(points)
    if len(scalars) == SCALAR_BYTES:
        scalars *= len(points) // POINT_BYTES
    return _each("mbx_x25519_mb8", crypto_scalarmult, scalars, points)


def multiply_for_peer(key: mpz, points: bytes) -> bytes:
    """Multiply by a lasting `key` points that a peer chose, and whose results it will see.

    Whether the kernel fails on a crafted point depends on the scalar's bits. So it gets a fresh
    scalar s first, which leaves random points, and then key/s.
    """
    if isinstance(find_kernel(), Kernel):
        fresh = random_scalar()
        points = multiply(x25519_scalars([fresh]), points)
        key = key * invert(fresh, ORDER) % ORDER
    return multiply(x25519_scalars([key]), points)


def multiply_base(scalars: bytes) -> bytes:
    """X25519 of each scalar and the generator G."""
    return _each("mbx_x25519_public_key_mb8", crypto_scalarmult_base, scalars)


def random_edwards_powers(count: int) -> tuple[list[mpz], bytes]:
    """Uniform exponents α below ℓ, and each G^α as an Edwards point, which can be added.

    The kernel makes Edwards points only as Ed25519 public keys, whose exponent is the clamped hash
    of a seed. Clamped scalars are half of the group, and their negatives are the other half.
    """
    seeds = os.urandom(count * SCALAR_BYTES)
    keys = _each("mbx_ed25519_public_key_mb8", _ed25519_public_key, seeds)
    hashes = [sha512(seed).digest()[:SCALAR_BYTES] for seed in unpack_bytes(seeds, SCALAR_BYTES)]
    scalars = unpack_integers(clamp(b"".join(hashes)), SCALAR_BYTES)
    negated = np.frombuffer(os.urandom(count), np.uint8) & 0x80
    points = np.frombuffer(keys, np.uint8).reshape(-1, POINT_BYTES).copy()
    points[:, -1] ^= negated  # the top bit is the sign of x
    pairs = zip(scalars, negated.tolist(), strict=True)
    return [(-scalar if sign else scalar) % ORDER for scalar, sign in pairs], points.tobytes()


def _ed25519_public_key(seed: bytes) -> bytes:
    return crypto_sign_seed_keypair(seed)[0]


def _check(points: bytes) -> None:
    """Refuse the same points on both paths. The kernel alone would let u = −1 through."""
    words = np.frombuffer(points, "<u8").reshape(-1, 4)
    # From 2^255 − 2^128 up: all that is not below the prime, and all that is just below it.
    top = 2**63 - 1
    if ((words[:, 3] > top) | (words[:, 3] == top) & (words[:, 2] == 2**64 - 1)).any():
        raise BadPoint
    for small in _SMALL_ORDER:
        if (words[words[:, 0] == small[0]] == small).all(axis=1).any():
            raise BadPoint


def _each(name: str, reference: Callable[..., bytes], *inputs: bytes) -> bytes:
    """Apply the kernel's function `name`, or libsodium's `reference`, to items of 32 bytes."""
    kernel = find_kernel()
    if not isinstance(kernel, Kernel):
        items = zip(*map(unpack_bytes, inputs, repeat(POINT_BYTES)), strict=True)
        return b"".join([reference(*item) for item in items])

    # At least one random item of our own fills up the last call. Checking that one catches a
    # broken install, and gives a peer no way to cause the error.
    count = len(inputs[0]) // POINT_BYTES
    filler = [secrets.randbits(255).to_bytes(POINT_BYTES, "little") for _ in inputs]
    padded = (
        data + item * (WIDTH - count % WIDTH) for data, item in zip(inputs, filler, strict=True)
    )
    results = kernel.call(name, *(np.frombuffer(it, np.uint8).reshape(-1, 32) for it in padded))
    if results[count].tobytes() != reference(*filler):
        raise TwinlessError(
            "Intel's X25519 library gave a wrong result. Set TWINLESS_KERNEL=off, or uninstall "
            f"ipp-crypto and {install_hint('fast')}."
        )
    words = results.view(np.uint64)
    if not (words[:, 0] | words[:, 1] | words[:, 2] | words[:, 3]).all():
        raise BadPoint
    return results[:count].tobytes()
