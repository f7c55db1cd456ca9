"""The blinded Diffie-Hellman function on X25519, a batch at a time. This runs on workers.

A digest d maps to a point P(d). Whoever asks sends P(d)^r, the key holder raises that to its key
k, and the asker takes r off again. The output is a hash of d and P(d)^k.
"""

from collections.abc import Iterable, Sequence
from hashlib import blake2b

from gmpy2 import mpz
from nacl.bindings import crypto_scalarmult
from nacl.exceptions import CryptoError

from twinless.protocol.crypto.curve import (
    FIELD,
    MONTGOMERY_A,
    POINT_BYTES,
    invert_all,
    on_curve,
    x25519_scalar,
)
from twinless.protocol.crypto.hashing import hash_each, split
from twinless.protocol.digests import DIGEST_BYTES

_ELEMENT_BYTES = 48  # 128 bits more than the field, so that the residue is uniform


def elligator(elements: Sequence[mpz]) -> list[mpz]:
    """The u-coordinates that Elligator 2 (RFC 9380, section 6.7.1) gives for field elements."""
    # 1 + 2r² is never 0, because -1/2 is not a square.
    inverses = invert_all([(2 * r * r + 1) % FIELD for r in elements], FIELD)
    minus_a = -MONTGOMERY_A
    candidates = [minus_a * inverse % FIELD for inverse in inverses]
    return [u if on_curve(u) else (minus_a - u) % FIELD for u in candidates]


def hash_to_curve(domain: bytes, digests: bytes) -> list[bytes]:
    hashes = _hashes(domain + b" point", split(digests, DIGEST_BYTES), _ELEMENT_BYTES)
    points = elligator([mpz.from_bytes(value) for value in split(hashes, _ELEMENT_BYTES)])
    return [u.to_bytes(POINT_BYTES, "little") for u in points]


def blind(domain: bytes, digests: bytes, scalar: mpz) -> bytes:
    return b"".join(_multiply(hash_to_curve(domain, digests), scalar))


def evaluate(points: bytes, key: mpz) -> bytes | None:
    """Raise a peer's points to `key`. None if one of them is not valid."""
    results = _multiply_received(points, key)
    return None if results is None else b"".join(results)


def unblind(domain: bytes, digests: bytes, points: bytes, scalar: mpz, size: int) -> bytes | None:
    """Outputs of `size` bytes from a peer's answers. None if one of them is not valid."""
    results = _multiply_received(points, scalar)
    return None if results is None else _outputs(domain, digests, results, size)


def outputs(domain: bytes, digests: bytes, key: mpz, size: int) -> bytes:
    """The key holder's outputs for its own digests."""
    return _outputs(domain, digests, _multiply(hash_to_curve(domain, digests), key), size)


def _multiply(points: list[bytes], scalar: mpz) -> list[bytes]:
    clamped = x25519_scalar(scalar)
    return [crypto_scalarmult(clamped, point) for point in points]


def _multiply_received(packed: bytes, scalar: mpz) -> list[bytes] | None:
    points = split(packed, POINT_BYTES)
    coordinates = (mpz.from_bytes(point, "little") for point in points)
    if not all(u < FIELD and on_curve(u) for u in coordinates):
        return None
    try:
        return _multiply(points, scalar)
    except CryptoError:  # libsodium refuses points of small order
        return None


def _outputs(domain: bytes, digests: bytes, points: list[bytes], size: int) -> bytes:
    pairs = map(bytes.__add__, split(digests, DIGEST_BYTES), points)
    return _hashes(domain + b" output", pairs, size)


def _hashes(person: bytes, items: Iterable[bytes], size: int) -> bytes:
    return hash_each(blake2b(digest_size=size, person=person), items)
