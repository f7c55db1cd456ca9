"""The two exponentiations of the lattice path: G^α at each follower, then (Π G^α)^(1/z).

A sole follower sends u-coordinates. Several followers send Edwards points, which can be added.
"""

from collections.abc import Mapping, Sequence
from functools import reduce

from gmpy2 import mpz
from nacl.bindings import crypto_core_ed25519_add
from nacl.exceptions import CryptoError

from twinless.protocol.crypto import x25519
from twinless.protocol.crypto.curve import (
    FIELD,
    ORDER,
    POINT_BYTES,
    SMALL_ORDER_Y,
    edwards_y,
    montgomery_u,
    on_curve,
    x25519_inverses,
    x25519_scalars,
)
from twinless.protocol.crypto.packed import pack_integers, random_integers, unpack_bytes
from twinless.protocol.errors import bad_message
from twinless.protocol.methods.base import tags_of


def first_powers(rows: int, *, sole_follower: bool) -> tuple[list[mpz], bytes]:
    """A fresh α for each row, and each G^α. Unless α is uniform below ℓ, z shows the input."""
    if not sole_follower:
        return x25519.random_edwards_powers(rows)
    exponents = random_integers(ORDER, rows)
    return exponents, x25519.multiply_base(x25519_scalars(exponents))


def second_powers(points: Mapping[str, bytes], divisors: Sequence[mpz]) -> bytes:
    """Packed tags, from every follower's first powers and each row's z."""
    # A fault in the sum of several followers' parts cannot be blamed on one of them.
    culprit = next(iter(points)) if len(points) == 1 else None
    if not all(divisors):
        raise bad_message(culprit, "a share that cancels the others")
    with x25519.points_from(culprit):
        bases = points[culprit] if culprit else _add_up(points)
        # X25519 clears the cofactor, so a component of small order in a base has no effect.
        return tags_of(x25519.multiply(x25519_inverses(divisors), bases))


def _add_up(points: Mapping[str, bytes]) -> bytes:
    """The u-coordinate of each row's sum of Edwards points."""
    for peer, packed in points.items():
        with x25519.points_from(peer):
            _checked_y(packed)
    rows = zip(*(unpack_bytes(packed, POINT_BYTES) for packed in points.values()), strict=True)
    try:
        sums = b"".join([reduce(crypto_core_ed25519_add, row) for row in rows])
    except CryptoError:
        # Adding has tried every point against the curve, but does not say whose failed.
        for peer, packed in points.items():
            if not all(map(on_curve, montgomery_u(edwards_y(packed)))):
                raise bad_message(peer, "a point that is off the curve") from None
        raise x25519.BadPoint from None
    return pack_integers(montgomery_u(_checked_y(sums)), POINT_BYTES)


def _checked_y(points: bytes) -> list[mpz]:
    coordinates = edwards_y(points)
    if max(coordinates) >= FIELD or not SMALL_ORDER_Y.isdisjoint(coordinates):
        raise x25519.BadPoint
    return coordinates
