"""The method `classic`: the patent's steps, with one secret exponent for all of a party's rows.

Party q holds the product h_q of its row's hashed terms, and an exponent e_q. With f = Π e_p over
the followers:

    each h_q is raised by q, then by every other follower in turn, and goes to the leader
    the leader holds          h_p^f of each follower, and its own h^(e·f)
    and computes              tag = (Π h_p^f)^e · h^(e·f) = (Π h_q)^(e·f)

Equal rows of one party stay equal on the way, which whoever receives them can see.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

from gmpy2 import jacobi, mpz, powmod_sec

from twinless.protocol.crypto.hashing import derive, split
from twinless.protocol.crypto.packed import pack_integers, unpack_integers
from twinless.protocol.engine.script import Script, WorkerState, compute, receive, send, together
from twinless.protocol.errors import bad_message
from twinless.protocol.methods.base import TAG_BYTES, Method, Setting
from twinless.protocol.methods.classic.ffdhe import GROUPS
from twinless.protocol.methods.multiset_hash import ProductHash
from twinless.protocol.wire.codec import Message


class Powers(Message):
    """One party's batch on its way. The index is batch × parties + that party's place."""

    elements: bytes


@dataclass(frozen=True, repr=False)
class Exponent(WorkerState):
    group: ProductHash
    value: mpz

    def raise_own(self, fingerprints: bytes) -> bytes:
        width = self.group.width
        return pack_integers(self._raise(unpack_integers(fingerprints, width)), width)

    def raise_received(self, peer: str, elements: bytes, size: int) -> bytes:
        return pack_integers(self._raise(self._checked(peer, elements, size)), self.group.width)

    def tags(self, own: tuple[str, bytes], others: list[tuple[str, bytes]], size: int) -> bytes:
        """The leader's tags, from every batch at the end of its way, each with its last sender."""
        multiply, width = self.group.multiply, self.group.width
        ours, *theirs = (self._checked(peer, elements, size) for peer, elements in (own, *others))
        joint = pack_integers(multiply(self._raise(reduce(multiply, theirs)), ours), width)
        return b"".join([derive("classic tag", row, size=TAG_BYTES) for row in split(joint, width)])

    def _raise(self, elements: list[mpz]) -> list[mpz]:
        # In constant time, since peers choose the bases and see how long the answer takes.
        return [powmod_sec(element, self.value, self.group.prime) for element in elements]

    def _checked(self, peer: str, packed: bytes, size: int) -> list[mpz]:
        if len(packed) != size:
            raise bad_message(peer, "the wrong number of powers")
        prime = self.group.prime
        elements = unpack_integers(packed, self.group.width)
        if not all(1 < element < prime and jacobi(element, prime) == 1 for element in elements):
            raise bad_message(peer, "a power outside the group")
        return elements


class Classic(Method):
    batch_rows = 1024

    def __init__(self, setting: Setting, group: str) -> None:
        self._parties = setting.parties
        bits = GROUPS[group].exponent_bits
        drawn = mpz.from_bytes(derive("classic exponent", setting.secret, size=64))
        self._exponent = Exponent(ProductHash(GROUPS[group].prime), 2**bits + drawn % 2**bits)

    def multiset_hash(self) -> ProductHash:
        return self._exponent.group

    def set_up(self) -> Script[None]:
        yield from ()

    def tag(self, batch: int, fingerprints: bytes) -> Script[bytes | None]:
        parties = self._parties
        indices = {
            owner: batch * len(parties.names) + place for place, owner in enumerate(parties.names)
        }
        if parties.leads:
            return (yield from self._lead(indices, fingerprints))
        yield from together(self._pass_on(*item, fingerprints) for item in indices.items())
        return None

    def _way(self, owner: str) -> list[str]:
        """Who holds `owner`'s batch, in turn."""
        others = [party for party in self._parties.followers if party != owner]
        return [owner, *others, self._parties.leader]

    def _pass_on(self, owner: str, index: int, fingerprints: bytes) -> Script[None]:
        way = self._way(owner)
        place = way.index(self._parties.me)
        if place == 0:
            raised = yield from compute(self._exponent.raise_own, fingerprints)
        else:
            sender = way[place - 1]
            powers = yield from receive(sender, Powers, index)
            raised = yield from compute(
                self._exponent.raise_received, sender, powers.elements, len(fingerprints)
            )
        yield from send(way[place + 1], Powers(elements=raised), index)

    def _lead(self, indices: Mapping[str, int], fingerprints: bytes) -> Script[bytes]:
        owners = (self._parties.me, *self._parties.followers)
        own, *others = yield from together(
            self._collect(owner, indices[owner], fingerprints) for owner in owners
        )
        return (yield from compute(self._exponent.tags, own, others, len(fingerprints)))

    def _collect(self, owner: str, index: int, fingerprints: bytes) -> Script[tuple[str, bytes]]:
        if owner == self._parties.me:
            yield from self._pass_on(owner, index, fingerprints)
        sender = self._way(owner)[-2]
        powers = yield from receive(sender, Powers, index)
        return sender, powers.elements
