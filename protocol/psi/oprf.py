"""The blinded Diffie-Hellman function on X25519, a batch at a time. This runs on workers.

A digest d maps to a point P(d). The receiver sends P(d)^r, the key holder raises that to its key
k, and the receiver takes r off again. The output is a hash of d and P(d)^k.
"""

from hashlib import blake2b

import numpy as np
from gmpy2 import mpz

from twinless.protocol.crypto import x25519
from twinless.protocol.crypto.curve import POINT_BYTES, hash_to_curve, x25519_scalars
from twinless.protocol.crypto.hashing import hash_each
from twinless.protocol.crypto.packed import unpack_bytes
from twinless.protocol.digests import DIGEST_BYTES


def blind(domain: bytes, digests: bytes, scalar: mpz) -> bytes:
    points = hash_to_curve(domain + b" point", unpack_bytes(digests, DIGEST_BYTES))
    return x25519.multiply(x25519_scalars([scalar]), points)


def evaluate(peer: str, points: bytes, key: mpz) -> bytes:
    """Raise `peer`'s points to `key`."""
    with x25519.points_from(peer):
        return x25519.multiply_for_peer(key, points)


def unblind(
    peer: str, domain: bytes, digests: bytes, points: bytes, scalar: mpz, size: int
) -> bytes:
    """Outputs of `size` bytes from `peer`'s answers."""
    with x25519.points_from(peer):
        return _outputs(domain, digests, x25519.multiply(x25519_scalars([scalar]), points), size)


def outputs(domain: bytes, digests: bytes, key: mpz, size: int) -> bytes:
    """The key holder's outputs for its own digests."""
    return _outputs(domain, digests, blind(domain, digests, key), size)


def _outputs(domain: bytes, digests: bytes, points: bytes, size: int) -> bytes:
    columns = [
        np.frombuffer(data, np.uint8).reshape(-1, width)
        for data, width in ((digests, DIGEST_BYTES), (points, POINT_BYTES))
    ]
    pairs = unpack_bytes(np.hstack(columns).tobytes(), DIGEST_BYTES + POINT_BYTES)
    return hash_each(blake2b(digest_size=size, person=domain + b" output"), pairs)
