"""The method `oblivious` for three or more parties, or a shared bag. The algebra is in `shares`.

set-up       every party  → other followers   PublicKeys
each batch   every party  → other followers   Query       its y, encrypted
             follower     → other followers   Answer      α·y + β, encrypted
             follower     → leader            Reply       the same, with G^α and its shares
"""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from gmpy2 import mpz

from twinless.protocol.crypto.curve import ORDER
from twinless.protocol.crypto.hashing import derive
from twinless.protocol.engine.script import Script, compute, receive, send, together
from twinless.protocol.methods.base import MAX_TERMS, Method, Setting
from twinless.protocol.methods.multiset_hash import SumHash
from twinless.protocol.methods.oblivious.crt import SLOTS
from twinless.protocol.methods.oblivious.ole import (
    STATISTICAL_BITS,
    OleSender,
    PerPrime,
    Plan,
    new_receiver,
)
from twinless.protocol.methods.oblivious.shares import EpochKeys
from twinless.protocol.wire.codec import Message

M = TypeVar("M", bound=Message)


class PublicKeys(Message):
    per_prime: PerPrime


class Query(Message):
    per_prime: PerPrime


class Answer(Message):
    per_prime: PerPrime


class Reply(Message):
    per_prime: PerPrime
    points: bytes
    shares: bytes


def _exchange(
    outgoing: Mapping[str, Message], kind: type[M], senders: Sequence[str], index: int = 0
) -> Script[dict[str, M]]:
    """Send and receive side by side, so that two parties never wait for each other to read."""
    receiving: list[Script[M | None]] = [receive(peer, kind, index) for peer in senders]
    sending = [send(peer, message, index) for peer, message in outgoing.items()]
    results = yield from together([*receiving, *sending])
    return {peer: result for peer, result in zip(senders, results, strict=False) if result}


class Lattice(Method):
    batch_rows = SLOTS

    _keys: EpochKeys

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._parties = parties = setting.parties
        #: Those whom this party asks, and those whom it answers.
        self._asked = parties.other_followers
        self._answered = () if parties.leads else parties.peers

    def multiset_hash(self) -> SumHash:
        return self._hash_of(self._parties.me)

    def set_up(self) -> Script[None]:
        receiver, outgoing = None, {}
        if self._asked:
            receiver, public_keys = yield from compute(
                new_receiver, self._plan_of(self._parties.me)
            )
            outgoing = dict.fromkeys(self._asked, PublicKeys(per_prime=public_keys))
        theirs = yield from _exchange(outgoing, PublicKeys, self._answered)
        ole_senders = [
            OleSender(peer, self._plan_of(peer), keys.per_prime) for peer, keys in theirs.items()
        ]
        self._keys = EpochKeys(
            self.multiset_hash().width, self._key_share(), receiver, tuple(ole_senders)
        )

    def tag(self, batch: int, fingerprints: bytes) -> Script[bytes | None]:
        outgoing = {}
        if self._asked:
            query = yield from compute(self._keys.ask, fingerprints)
            outgoing = dict.fromkeys(self._asked, Query(per_prime=query))
        if self._parties.leads:
            return (yield from self._lead(batch, fingerprints, outgoing))
        yield from self._follow(batch, fingerprints, outgoing)
        return None

    def _lead(self, batch: int, fingerprints: bytes, ours: Mapping[str, Query]) -> Script[bytes]:
        replies = yield from _exchange(ours, Reply, self._asked, batch)
        return (
            yield from compute(
                self._keys.tags,
                len(fingerprints) // self._keys.fingerprint_bytes,
                {peer: reply.per_prime for peer, reply in replies.items()},
                {peer: reply.points for peer, reply in replies.items()},
                {peer: reply.shares for peer, reply in replies.items()},
            )
        )

    def _follow(self, batch: int, fingerprints: bytes, ours: Mapping[str, Query]) -> Script[None]:
        queries = yield from _exchange(ours, Query, self._answered, batch)
        answers, points, shares = yield from compute(
            self._keys.answer,
            fingerprints,
            {peer: query.per_prime for peer, query in queries.items()},
        )
        if self._asked:
            outgoing = {peer: Answer(per_prime=answers[peer]) for peer in self._asked}
            theirs = yield from _exchange(outgoing, Answer, self._asked, batch)
            shares = yield from compute(
                self._keys.complete, shares, {peer: it.per_prime for peer, it in theirs.items()}
            )
        leader = self._parties.leader
        yield from send(
            leader, Reply(per_prime=answers[leader], points=points, shares=shares), batch
        )

    def _hash_of(self, party: str) -> SumHash:
        # There are fewer than rows² pairs of rows, so a false match has a chance below 2^-40.
        bits = 2 * (self._setting.rows - 1).bit_length() + STATISTICAL_BITS
        single = party == self._parties.leader and not self._setting.leader_spans
        return SumHash(hash_bytes=(bits + 7) // 8, max_terms=1 if single else MAX_TERMS)

    def _plan_of(self, party: str) -> Plan:
        # Without a key share the leader's y is short, and needs fewer primes.
        bound = self._hash_of(party).bound if party == self._parties.leader else ORDER
        return Plan.sized(bound, self._setting.rows * len(self._parties.followers) ** 2)

    def _key_share(self) -> mpz:
        if self._parties.leads:
            return mpz(0)
        return mpz.from_bytes(derive("oblivious key share", self._setting.secret, size=64)) % ORDER
