"""The oblivious method's two exponentiations: G^α at each follower, then (Π G^α)^(1/z)."""

from collections.abc import Mapping, Sequence
from functools import reduce
from hashlib import blake2b

from gmpy2 import mpz
from nacl.bindings import (
    crypto_core_ed25519_add,
    crypto_scalarmult,
    crypto_scalarmult_ed25519_base_noclamp,
)
from nacl.exceptions import CryptoError

from twinless.protocol.crypto.curve import (
    FIELD,
    ORDER,
    POINT_BYTES,
    SMALL_ORDER_Y,
    edwards_y,
    invert_all,
    montgomery_u,
    on_curve,
    x25519_scalar,
)
from twinless.protocol.crypto.hashing import hash_each, split
from twinless.protocol.errors import bad_message
from twinless.protocol.methods.base import TAG_BYTES

_BAD_POINT = "a point that is off the curve or of small order"


def first_powers(exponents: Sequence[mpz]) -> bytes:
    """G^α for each α, as packed Edwards points."""
    power = crypto_scalarmult_ed25519_base_noclamp
    return b"".join([power(exponent.to_bytes(POINT_BYTES, "little")) for exponent in exponents])


def second_powers(points: Mapping[str, bytes], divisors: Sequence[mpz]) -> bytes:
    """Packed tags, from every follower's first powers and each row's z."""
    # A fault in the sum of several followers' parts cannot be pinned on one of them.
    culprit = next(iter(points)) if len(points) == 1 else None
    if not all(divisors):
        raise bad_message(culprit, "a share that cancels the others")
    bases = _aggregate(points, culprit)
    # X25519 clears the cofactor, so a component of small order in a base has no effect.
    powers = (
        crypto_scalarmult(x25519_scalar(inverse), base.to_bytes(POINT_BYTES, "little"))
        for base, inverse in zip(bases, invert_all(divisors, ORDER), strict=True)
    )
    return hash_each(blake2b(digest_size=TAG_BYTES, person=b"twinless tag"), powers)


def _aggregate(points: Mapping[str, bytes], culprit: str | None) -> list[mpz]:
    """The u-coordinate of each row's sum of points."""
    if len(points) == 1:
        return _checked_u(culprit, *points.values())
    for peer, packed in points.items():
        _checked_y(peer, packed)
    rows = zip(*(split(packed, POINT_BYTES) for packed in points.values()), strict=True)
    try:
        sums = b"".join([reduce(crypto_core_ed25519_add, row) for row in rows])
    except CryptoError:
        # Adding has tried every point against the curve, but does not say whose failed.
        for peer, packed in points.items():
            _checked_u(peer, packed)
        raise bad_message(None, _BAD_POINT) from None
    return montgomery_u(_checked_y(None, sums))


def _checked_y(peer: str | None, points: bytes) -> list[mpz]:
    coordinates = list(map(edwards_y, split(points, POINT_BYTES)))
    if max(coordinates) >= FIELD or not SMALL_ORDER_Y.isdisjoint(coordinates):
        raise bad_message(peer, _BAD_POINT)
    return coordinates


def _checked_u(peer: str | None, points: bytes) -> list[mpz]:
    coordinates = montgomery_u(_checked_y(peer, points))
    if not all(map(on_curve, coordinates)):
        raise bad_message(peer, _BAD_POINT)
    return coordinates
