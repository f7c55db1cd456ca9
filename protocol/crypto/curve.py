"""The arithmetic of Curve25519 around its scalar multiplications, which are in `x25519`."""

import secrets
from collections.abc import Iterable, Sequence
from hashlib import blake2b

import numpy as np
from gmpy2 import invert, jacobi, mpz

from twinless.protocol.crypto.hashing import hash_each
from twinless.protocol.crypto.packed import pack_integers, unpack_integers

#: The field's prime, the order ℓ of the prime subgroup, and A in v² = u³ + A·u² + u.
FIELD = mpz(2**255 - 19)
ORDER = mpz(2**252 + 27742317777372353535851937790883648493)
MONTGOMERY_A = mpz(486662)
POINT_BYTES = 32
SCALAR_BYTES = 32

_ORDER_EIGHT_Y = mpz(0x05FC536D880238B13933C6D305ACDFD5F098EFF289F4C345B027B2C28F95E826)
#: The y-coordinates of the eight Edwards points whose order divides 8.
SMALL_ORDER_Y = frozenset({mpz(0), mpz(1), FIELD - 1, _ORDER_EIGHT_Y, FIELD - _ORDER_EIGHT_Y})

_ONE = mpz(1)
_EIGHTH = invert(8, ORDER)
_CLAMP_FLOOR = mpz(2**251)


def divide_all(numerator: mpz, values: Sequence[mpz], modulus: mpz) -> list[mpz]:
    """`numerator` over each value, for one inversion (Montgomery's trick).

    A zero raises ZeroDivisionError.
    """
    product = _ONE
    prefixes = [product, *[product := product * value % modulus for value in values]]
    rest = numerator * invert(prefixes.pop(), modulus) % modulus
    quotients = []
    for prefix, value in zip(reversed(prefixes), reversed(values), strict=True):
        quotients.append(prefix * rest % modulus)
        rest = rest * value % modulus
    return quotients[::-1]


def random_scalar() -> mpz:
    return mpz(1 + secrets.randbelow(int(ORDER) - 1))


def clamp(scalars: bytes) -> bytes:
    """The scalars as X25519 reads them: 8c, with c in [2^251, 2^252)."""
    rows = np.frombuffer(scalars, np.uint8).reshape(-1, SCALAR_BYTES).copy()
    rows[:, 0] &= 0xF8
    rows[:, -1] = rows[:, -1] & 0x7F | 0x40
    return rows.tobytes()


def x25519_scalars(scalars: Iterable[mpz]) -> bytes:
    """The bytes under which X25519 multiplies by exactly ±each scalar."""
    return _from_eighths([scalar * _EIGHTH % ORDER for scalar in scalars])


def x25519_inverses(scalars: Sequence[mpz]) -> bytes:
    """The bytes under which X25519 divides by exactly ±each scalar."""
    return _from_eighths(divide_all(_EIGHTH, scalars, ORDER))


def _from_eighths(eighths: list[mpz]) -> bytes:
    # A u-coordinate does not tell P from −P, and one of ±c lies in the range of `clamp`, except
    # with probability 2^-126.
    clamped = [(c if c >= _CLAMP_FLOOR else ORDER - c) << 3 for c in eighths]
    return pack_integers(clamped, SCALAR_BYTES)


def on_curve(u: mpz) -> bool:
    """Whether `u` belongs to a point of the curve other than (0, 0), and not of its twist."""
    return bool(jacobi(((u + MONTGOMERY_A) * u + _ONE) * u, FIELD) == 1)


def elligator(elements: Sequence[mpz]) -> list[mpz]:
    """The u-coordinates that Elligator 2 (RFC 9380, section 6.7.1) gives for field elements."""
    minus_a = FIELD - MONTGOMERY_A
    # 1 + 2r² is never 0, because −1/2 is not a square.
    candidates = divide_all(minus_a, [(r * r * 2 + _ONE) % FIELD for r in elements], FIELD)
    return [u if on_curve(u) else (minus_a - u) % FIELD for u in candidates]


def hash_to_curve(domain: bytes, items: Iterable[bytes]) -> bytes:
    """A point for each item, whose logarithm nobody knows. `domain` has at most 16 bytes."""
    # 2^256 is within 38 of twice the prime, so the residue of such a hash is uniform.
    hashes = hash_each(blake2b(digest_size=POINT_BYTES, person=domain), items)
    return pack_integers(elligator(unpack_integers(hashes, POINT_BYTES)), POINT_BYTES)


def edwards_y(points: bytes) -> list[mpz]:
    """The y-coordinates of packed Edwards points, whose top bits are the signs of x."""
    return [point.bit_clear(255) for point in unpack_integers(points, POINT_BYTES)]


def montgomery_u(coordinates: Sequence[mpz]) -> list[mpz]:
    """u = (1 + y)/(1 − y) for each Edwards y. The identity, y = 1, raises ZeroDivisionError."""
    quotients = divide_all(mpz(2), [_ONE - y for y in coordinates], FIELD)
    return [(quotient - _ONE) % FIELD for quotient in quotients]


#: The u-coordinates of small order: the curve's, and −1, which has order 4 on the twist.
SMALL_ORDER_U = frozenset({*montgomery_u(list(SMALL_ORDER_Y - {_ONE})), FIELD - 1})
