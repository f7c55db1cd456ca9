"""The Chinese remainder theorem: long integers as residues small enough for BFV's slots."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from math import prod
from typing import Any, Self, TypeAlias

import numpy as np
from gmpy2 import invert, is_prime, mpz
from numpy.typing import NDArray

from twinless.protocol.crypto.packed import byte_length, pack_integers, unpack_integers
from twinless.protocol.methods.limbs import LIMB_BITS, from_limbs, to_limbs

#: BFV's degree, and so the number of values in one ciphertext.
SLOTS = 8192
PRIME_BITS = 50

#: One row per prime and one column per integer.
Residues: TypeAlias = NDArray[np.uint64]

_HALF_BITS = PRIME_BITS // 2


def _batching_primes() -> Iterator[int]:
    """The primes that are 1 mod 2·SLOTS, downwards from 2^PRIME_BITS."""
    return filter(is_prime, count(2**PRIME_BITS - 2 * SLOTS + 1, -2 * SLOTS))


def _product(left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
    # Not `@`: that is slower on integers, and on floats it wakes a pool of spinning threads.
    result: NDArray[Any] = np.einsum("ij,jk->ik", left, right)
    return result


@dataclass(frozen=True)
class CrtBasis:
    primes: tuple[int, ...]

    @classmethod
    def reaching(cls, bound: mpz) -> Self:
        """The fewest primes whose product is at least `bound`."""
        supply = _batching_primes()
        primes = [next(supply)]
        while prod(primes) < bound:
            primes.append(next(supply))
        return cls(tuple(primes))

    @property
    def modulus(self) -> mpz:
        return mpz(prod(self.primes))

    def split(self, values: list[mpz], bound: mpz) -> Residues:
        """The residues of `values`, which are at most `bound`."""
        # value ≡ Σ limb·weight, which overflows 64 bits. Floats give its quotient by the prime to
        # within one, and what that leaves is small, so it comes out right mod 2^64.
        width = byte_length(bound)
        limbs = to_limbs(pack_integers(values, width), width)
        primes = np.array(self.primes, np.uint64)[:, None]
        weights = np.array(
            [
                [pow(2, LIMB_BITS * place, prime) for place in range(len(limbs))]
                for prime in self.primes
            ],
            np.uint64,
        )
        quotients = _product(weights / primes, limbs.astype(np.float64)).astype(np.uint64)
        residues: Residues = (_product(weights, limbs) - quotients * primes + primes) % primes
        return residues

    def join(self, residues: Residues) -> list[mpz]:
        """The integers below the modulus that have these residues."""
        # value ≡ Σ residue·unit, where a prime's unit is 1 modulo it and 0 modulo the others.
        # Residues go in halves, so that the sums of their products with limbs fit in 63 bits.
        modulus = self.modulus
        units = [modulus // prime * invert(modulus // prime, prime) for prime in self.primes]
        units += [(unit << _HALF_BITS) % modulus for unit in units]
        halves = np.concatenate([residues & (2**_HALF_BITS - 1), residues >> _HALF_BITS])
        width = byte_length(modulus * len(units) << _HALF_BITS)
        sums = _product(to_limbs(pack_integers(units, width), width), halves)
        return [value % modulus for value in unpack_integers(from_limbs(sums, width), width)]
