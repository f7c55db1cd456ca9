"""The groups of the classic method: the squares modulo a safe prime of RFC 7919."""

from dataclasses import dataclass
from math import factorial

from gmpy2 import mpz


@dataclass(frozen=True)
class Group:
    prime: mpz
    exponent_bits: int


def _prime(bits: int, offset: int) -> mpz:
    """The RFC's formula: 2^b − 2^(b−64) + (⌊2^(b−130)·e⌋ + offset)·2^64 − 1."""
    # e = Σ 1/n!, and 500! has more than 3,700 bits.
    numerator = 1
    for n in range(1, 501):
        numerator = numerator * n + 1
    digits = (numerator << bits - 130) // factorial(500)
    return mpz(2**bits - 2 ** (bits - 64) + (digits + offset) * 2**64 - 1)


GROUPS = {
    "ffdhe2048": Group(_prime(2048, 560316), exponent_bits=225),
    "ffdhe3072": Group(_prime(3072, 2625351), exponent_bits=275),
}
