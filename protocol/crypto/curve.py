"""Curve25519: libsodium multiplies points, gmpy2 does the arithmetic around it."""

import secrets
from collections.abc import Sequence

from gmpy2 import invert, jacobi, mpz

#: The field's prime, the order ℓ of the prime subgroup, and A in v² = u³ + A·u² + u.
FIELD = mpz(2**255 - 19)
ORDER = mpz(2**252 + 27742317777372353535851937790883648493)
MONTGOMERY_A = mpz(486662)
POINT_BYTES = 32
SCALAR_BYTES = 32

_ORDER_EIGHT_Y = mpz(0x05FC536D880238B13933C6D305ACDFD5F098EFF289F4C345B027B2C28F95E826)
#: The y-coordinates of the eight Edwards points whose order divides 8.
SMALL_ORDER_Y = frozenset({mpz(0), mpz(1), FIELD - 1, _ORDER_EIGHT_Y, FIELD - _ORDER_EIGHT_Y})

_EIGHTH = invert(8, ORDER)
_CLAMP_FLOOR = mpz(2**251)


def random_scalar() -> mpz:
    return mpz(1 + secrets.randbelow(int(ORDER) - 1))


def x25519_scalar(scalar: mpz) -> bytes:
    """The bytes under which X25519 multiplies by exactly ±`scalar`.

    X25519 clamps its scalar to 8c with c in [2^251, 2^252), but a u-coordinate does not tell P
    from -P. Of c = ±scalar/8 mod ℓ one lies in that range, except with probability 2^-126.
    """
    eighth = scalar * _EIGHTH % ORDER
    if eighth < _CLAMP_FLOOR:
        eighth = ORDER - eighth
    clamped: bytes = (eighth << 3).to_bytes(SCALAR_BYTES, "little")
    return clamped


def on_curve(u: mpz) -> bool:
    """Whether `u` belongs to a point of the curve other than (0, 0), and not of its twist."""
    return bool(jacobi(((u + MONTGOMERY_A) * u + 1) * u % FIELD, FIELD) == 1)


def invert_all(values: Sequence[mpz], modulus: mpz) -> list[mpz]:
    """Every inverse for one inversion (Montgomery's trick). A zero raises ZeroDivisionError."""
    prefixes = []
    product = mpz(1)
    for value in values:
        prefixes.append(product)
        product = product * value % modulus
    inverse = invert(product, modulus)
    for index in range(len(values) - 1, -1, -1):
        prefixes[index] = prefixes[index] * inverse % modulus
        inverse = inverse * values[index] % modulus
    return prefixes


def edwards_y(point: bytes) -> mpz:
    """The y-coordinate of an encoded Edwards point, whose top bit is the sign of x."""
    return mpz.from_bytes(point, "little").bit_clear(255)


def montgomery_u(coordinates: Sequence[mpz]) -> list[mpz]:
    """u = (1 + y)/(1 − y) for each Edwards y. The identity, y = 1, raises ZeroDivisionError."""
    inverses = invert_all([1 - y for y in coordinates], FIELD)
    return [(1 + y) * inverse % FIELD for y, inverse in zip(coordinates, inverses, strict=True)]
