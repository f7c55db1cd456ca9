"""Private intersection of one shard: the leader learns which of its digests all parties hold.

1. The leader learns each follower's keyed function at its own digests, unseen.
2. Each pair of followers learns a joint function, each at its own digests. A follower's outputs
   with all the others are its share of zero: over all followers, each output appears twice.
3. Each follower sends a store that maps one part of its function to the rest XOR its share.
4. At the leader's digests the stores cancel exactly where every follower holds the digest.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gmpy2 import invert, mpz

from twinless.protocol.crypto.curve import ORDER, POINT_BYTES, random_scalar
from twinless.protocol.crypto.hashing import split
from twinless.protocol.digests import DIGEST_BYTES, as_digests
from twinless.protocol.engine.script import Script, compute, receive, send, together
from twinless.protocol.parties import Parties
from twinless.protocol.psi import okvs, oprf
from twinless.protocol.psi.shards import Shard, sized
from twinless.protocol.wire.codec import Message

PIECE_IDS = 8192


class BlindedIds(Message):
    points: bytes


class EvaluatedIds(Message):
    points: bytes


class IdStore(Message):
    cells: bytes


def intersect(parties: Parties, shard: Shard, window: int) -> Script[bytes]:
    """The common digests at the leader, and nothing at a follower."""
    side = _Side(parties, shard, window)
    return side.lead() if parties.leads else side.follow()


class _Side:
    """One party's part in one shard. No key or blind outlives it."""

    def __init__(self, parties: Parties, shard: Shard, window: int) -> None:
        self._parties = parties
        self._shard = shard
        self._window = window
        self._domain = b"ids" if shard.number else b"id sets"
        self._pieces = split(shard.digests, PIECE_IDS * DIGEST_BYTES)
        self._done = 0
        handled = (parties.me,) if parties.leads else parties.names
        self._steps = sum(self._piece_count(party) for party in handled)

    def lead(self) -> Script[bytes]:
        followers = self._parties.followers
        keys = dict.fromkeys(followers, mpz(1))
        asking = (self._ask(piece, keys, okvs.ENTRY_BYTES) for piece in range(len(self._pieces)))
        entries, stores = yield from _both(
            together(asking, self._window), together(map(self._receive_store, followers))
        )
        residues = yield from together(
            compute(okvs.residues, cells, pieces)
            for cells, pieces in zip(stores, zip(*entries, strict=True), strict=True)
        )
        return (yield from compute(_cancelling, self._shard.digests, residues))

    def follow(self) -> Script[bytes]:
        keys = {peer: random_scalar() for peer in self._parties.peers}
        serving = together(self._serve(peer, key) for peer, key in keys.items())
        yield from _both(serving, self._send_store(keys))
        return b""

    def _send_store(self, keys: Mapping[str, mpz]) -> Script[None]:
        pieces = yield from together(
            (self._entries(piece, keys) for piece in range(len(self._pieces))), self._window
        )
        entries, *shares = zip(*pieces, strict=True)
        cells = yield from compute(okvs.encode, entries, shares)
        yield from send(self._parties.leader, IdStore(cells=cells), self._shard.number)

    def _entries(self, piece: int, keys: Mapping[str, mpz]) -> Script[list[bytes]]:
        """A piece of the store's entries, and then of the outputs with each other follower."""
        digests, key = self._pieces[piece], keys[self._parties.leader]
        entries = yield from compute(oprf.outputs, self._domain, digests, key, okvs.ENTRY_BYTES)
        pair_keys = {peer: keys[peer] for peer in self._parties.other_followers}
        return [entries, *(yield from self._ask(piece, pair_keys, okvs.VALUE_BYTES))]

    def _receive_store(self, peer: str) -> Script[bytes]:
        message = yield from receive(peer, IdStore, self._shard.number)
        return sized(peer, message.cells, okvs.store_bytes(self._shard.sizes[peer]), "an ID store")

    def _ask(self, piece: int, keys: Mapping[str, mpz], size: int) -> Script[list[bytes]]:
        """For each peer in `keys`, the outputs under the product of its key and the one given."""
        digests, index = self._pieces[piece], self._index(self._parties.me, piece)
        blind = random_scalar()

        def ask_one(peer: str, points: bytes) -> Script[bytes]:
            yield from send(peer, BlindedIds(points=points), index)
            answer = yield from receive(peer, EvaluatedIds, index)
            answers = sized(peer, answer.points, len(points), "evaluated IDs")
            scalar = keys[peer] * invert(blind, ORDER) % ORDER
            return (
                yield from compute(oprf.unblind, peer, self._domain, digests, answers, scalar, size)
            )

        results = []
        if keys:
            points = yield from compute(oprf.blind, self._domain, digests, blind)
            results = yield from together(ask_one(peer, points) for peer in keys)
        yield from self._step()
        return results

    def _serve(self, peer: str, key: mpz) -> Script[list[None]]:
        def serve_one(piece: int) -> Script[None]:
            index = self._index(peer, piece)
            count = min(PIECE_IDS, self._shard.sizes[peer] - piece * PIECE_IDS)
            query = yield from receive(peer, BlindedIds, index)
            points = sized(peer, query.points, count * POINT_BYTES, "blinded IDs")
            answers = yield from compute(oprf.evaluate, peer, points, key)
            yield from send(peer, EvaluatedIds(points=answers), index)
            yield from self._step()

        return together(map(serve_one, range(self._piece_count(peer))), self._window)

    def _piece_count(self, party: str) -> int:
        return -(-self._shard.sizes[party] // PIECE_IDS)

    def _index(self, receiver: str, piece: int) -> int:
        return self._shard.number * self._piece_count(receiver) + piece

    def _step(self) -> Script[None]:
        self._done += 1
        return self._shard.report(self._done, self._steps)


def _both(first: Script[Any], second: Script[Any]) -> Script[list[Any]]:
    return together((first, second))


def _cancelling(digests: bytes, residues: Sequence[bytes]) -> bytes:
    total = np.bitwise_xor.reduce([np.frombuffer(part, np.uint64) for part in residues])
    return as_digests(digests).compress((total[::2] | total[1::2]) == 0).tobytes()
