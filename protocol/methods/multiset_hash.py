"""How each method hashes a row's terms into its fingerprint."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from hashlib import blake2b, shake_256
from itertools import islice

import numpy as np
from gmpy2 import mpz

from twinless.protocol.crypto.hashing import hash_each
from twinless.protocol.crypto.packed import byte_length, pack_integers
from twinless.protocol.methods.base import Term
from twinless.protocol.methods.limbs import from_limbs, to_limbs


@dataclass(frozen=True)
class SumHash:
    """The sum, over the integers, of the terms' keyed hashes."""

    hash_bytes: int
    max_terms: int

    @property
    def bound(self) -> mpz:
        """The greatest fingerprint."""
        return mpz(self.max_terms * (256**self.hash_bytes - 1))

    @property
    def width(self) -> int:
        return byte_length(self.bound)

    def __call__(self, terms: Iterable[Term]) -> bytes:
        hashes = map(self._hash, terms)
        if self.max_terms == 1:
            total = next(hashes)
        else:
            limbs = (to_limbs(it, self.hash_bytes) for it in islice(hashes, self.max_terms))
            total = from_limbs(reduce(np.add, limbs), self.width)
        if next(hashes, None) is not None:
            # The masks that hide a fingerprint are sized by `bound`.
            raise ValueError(f"more than {self.max_terms} terms in a row")
        return total

    def _hash(self, term: Term) -> bytes:
        key, encodings = term
        keyed = blake2b(key, digest_size=self.hash_bytes, person=b"twinless term")
        return hash_each(keyed, encodings)


@dataclass(frozen=True)
class ProductHash:
    """The product of the terms, each hashed to a square modulo `prime`."""

    prime: mpz

    @property
    def width(self) -> int:
        return byte_length(self.prime)

    def __call__(self, terms: Iterable[Term]) -> bytes:
        # Squaring the product squares every factor.
        roots = reduce(self.multiply, map(self._hash, terms))
        return pack_integers(self.multiply(roots, roots), self.width)

    def multiply(self, left: list[mpz], right: list[mpz]) -> list[mpz]:
        return [a * b % self.prime for a, b in zip(left, right, strict=True)]

    def _hash(self, term: Term) -> list[mpz]:
        key, encodings = term
        size = self.width + 16  # 128 bits more than the prime, so that the residue is uniform
        return [mpz.from_bytes(shake_256(key + encoding).digest(size)) for encoding in encodings]
