"""Oblivious linear evaluation over the integers: the receiver has y and learns u = α·y + β.

The sender has α < ℓ and draws β. BFV evaluates one residue a prime, and β stays far enough below
the primes' product that nothing wraps.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np
from gmpy2 import mpz

from twinless.protocol.crypto.curve import ORDER
from twinless.protocol.crypto.packed import random_integers
from twinless.protocol.errors import bad_message
from twinless.protocol.methods.oblivious.crt import SLOTS, CrtBasis

# A process that only routes these objects never loads SEAL.
if TYPE_CHECKING:
    from twinless.protocol.methods.oblivious import bfv

#: A key or a ciphertext for each prime.
PerPrime: TypeAlias = tuple[bytes, ...]

#: All the masks of a run together leak less than 2^-STATISTICAL_BITS.
STATISTICAL_BITS = 40


@dataclass(frozen=True)
class Plan:
    """The public sizes of one receiver's evaluations. None is measured from data."""

    #: The greatest y.
    bound: mpz
    basis: CrtBasis

    @classmethod
    def sized(cls, bound: mpz, evaluations: int) -> Self:
        """`evaluations` counts those of the whole run, at every party."""
        return cls(bound, CrtBasis.reaching(ORDER * bound * evaluations << STATISTICAL_BITS))

    @property
    def mask_bound(self) -> mpz:
        return self.basis.modulus - ORDER * self.bound


@contextmanager
def _blaming(peer: str, what: str) -> Iterator[None]:
    try:
        yield
    except ValueError:
        raise bad_message(peer, what) from None


@dataclass(frozen=True, repr=False)
class OleReceiver:
    plan: Plan
    secret_keys: PerPrime

    @cached_property
    def _bfv(self) -> list["bfv.BfvReceiver"]:
        from twinless.protocol.methods.oblivious import bfv

        return list(map(bfv.BfvReceiver, self.plan.basis.primes, self.secret_keys))

    def ask(self, values: list[mpz]) -> PerPrime:
        residues = self.plan.basis.split(values, self.plan.bound)
        return tuple(receiver.ask(row) for receiver, row in zip(self._bfv, residues, strict=True))

    def open(self, peer: str, answer: PerPrime, rows: int) -> list[mpz]:
        """u for the first `rows` slots."""
        receivers = self._bfv
        with _blaming(peer, "an answer that does not decrypt"):
            residues = [
                receiver.open(part)[:rows] for receiver, part in zip(receivers, answer, strict=True)
            ]
        return self.plan.basis.join(np.array(residues))


def new_receiver(plan: Plan) -> tuple[OleReceiver, PerPrime]:
    """A receiver with fresh keys, and the public ones."""
    from twinless.protocol.methods.oblivious import bfv

    primes = plan.basis.primes
    secret_keys = tuple(map(bfv.new_secret_key, primes))
    public_keys = tuple(it.public_key() for it in map(bfv.BfvReceiver, primes, secret_keys))
    return OleReceiver(plan, secret_keys), public_keys


@dataclass(frozen=True, repr=False)
class OleSender:
    """Answers one peer."""

    peer: str
    plan: Plan
    public_keys: PerPrime

    @cached_property
    def _bfv(self) -> list["bfv.BfvSender"]:
        from twinless.protocol.methods.oblivious import bfv

        with _blaming(self.peer, "a malformed public key"):
            pairs = zip(self.plan.basis.primes, self.public_keys, strict=True)
            return [bfv.BfvSender(prime, key) for prime, key in pairs]

    def answer(self, query: PerPrime, factors: list[mpz]) -> tuple[PerPrime, list[mpz]]:
        """The answer for α = `factors`, one for every slot, and the fresh β in it."""
        senders, split = self._bfv, self.plan.basis.split
        masks = random_integers(self.plan.mask_bound, SLOTS)
        alphas, betas = split(factors, ORDER), split(masks, self.plan.mask_bound)
        with _blaming(self.peer, "a malformed query"):
            work = zip(senders, query, alphas, betas, strict=True)
            return tuple(
                sender.answer(part, alpha, beta) for sender, part, alpha, beta in work
            ), masks
