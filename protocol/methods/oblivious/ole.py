"""Oblivious linear evaluation over the integers: the asker has y and learns u = α·y + β.

The answerer has α < ℓ and draws β. Each lane evaluates one residue, and β stays far enough below
the lanes' modulus that nothing wraps.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np
from gmpy2 import mpz

from twinless.protocol.crypto.curve import ORDER
from twinless.protocol.errors import bad_message
from twinless.protocol.methods.limbs import random_integers
from twinless.protocol.methods.oblivious.crt import SLOTS, Lanes

# A process that only routes these objects never loads SEAL.
if TYPE_CHECKING:
    from twinless.protocol.methods.oblivious import bfv

#: A key or a ciphertext for each lane.
PerLane: TypeAlias = tuple[bytes, ...]

#: All the masks of a run together leak less than 2^-STATISTICAL_BITS.
STATISTICAL_BITS = 40


@dataclass(frozen=True)
class Plan:
    """The public sizes of one asker's evaluations. None is measured from data."""

    #: The greatest y.
    bound: mpz
    lanes: Lanes

    @classmethod
    def sized(cls, bound: mpz, evaluations: int) -> Self:
        """`evaluations` counts those of the whole run, at every party."""
        return cls(bound, Lanes.reaching(ORDER * bound * evaluations << STATISTICAL_BITS))

    @property
    def mask_bound(self) -> mpz:
        return self.lanes.modulus - ORDER * self.bound


@contextmanager
def _blaming(peer: str, what: str) -> Iterator[None]:
    try:
        yield
    except ValueError:
        raise bad_message(peer, what) from None


@dataclass(frozen=True, repr=False)
class OleReceiver:
    plan: Plan
    secret_keys: PerLane

    @cached_property
    def _lanes(self) -> list["bfv.BfvReceiver"]:
        from twinless.protocol.methods.oblivious import bfv

        return list(map(bfv.BfvReceiver, self.plan.lanes.primes, self.secret_keys))

    def ask(self, values: Sequence[mpz]) -> PerLane:
        residues = self.plan.lanes.split(values, self.plan.bound)
        return tuple(lane.ask(row) for lane, row in zip(self._lanes, residues, strict=True))

    def open(self, peer: str, answer: PerLane, rows: int) -> list[mpz]:
        """u for the first `rows` slots."""
        lanes = self._lanes
        with _blaming(peer, "an answer that does not decrypt"):
            residues = [lane.open(part)[:rows] for lane, part in zip(lanes, answer, strict=True)]
        return self.plan.lanes.join(np.array(residues))


def new_receiver(plan: Plan) -> tuple[OleReceiver, PerLane]:
    """An asker with fresh keys, and the public ones."""
    from twinless.protocol.methods.oblivious import bfv

    primes = plan.lanes.primes
    secret_keys = tuple(map(bfv.new_secret_key, primes))
    public_keys = tuple(lane.public_key() for lane in map(bfv.BfvReceiver, primes, secret_keys))
    return OleReceiver(plan, secret_keys), public_keys


@dataclass(frozen=True, repr=False)
class OleSender:
    """Answers one peer."""

    peer: str
    plan: Plan
    public_keys: PerLane

    @cached_property
    def _lanes(self) -> list["bfv.BfvSender"]:
        from twinless.protocol.methods.oblivious import bfv

        with _blaming(self.peer, "a malformed public key"):
            pairs = zip(self.plan.lanes.primes, self.public_keys, strict=True)
            return [bfv.BfvSender(prime, key) for prime, key in pairs]

    def answer(self, query: PerLane, factors: Sequence[mpz]) -> tuple[PerLane, list[mpz]]:
        """The answer for α = `factors`, one for every slot, and the fresh β in it."""
        lanes, split = self._lanes, self.plan.lanes.split
        masks = random_integers(self.plan.mask_bound, SLOTS)
        alphas, betas = split(factors, ORDER), split(masks, self.plan.mask_bound)
        with _blaming(self.peer, "a malformed query"):
            work = zip(lanes, query, alphas, betas, strict=True)
            return tuple(lane.answer(part, alpha, beta) for lane, part, alpha, beta in work), masks
