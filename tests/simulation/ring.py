"""A method that costs next to nothing, in place of the lattice method."""

import secrets

from twinless.protocol.crypto.hashing import derive, split
from twinless.protocol.engine.script import compute, receive, send
from twinless.protocol.errors import bad_message
from twinless.protocol.methods.base import TAG_BYTES, Method
from twinless.protocol.methods.multiset_hash import SumHash
from twinless.protocol.wire.codec import Message

BATCH_ROWS = 3
_HASH = SumHash(hash_bytes=8, max_terms=8)
_WIDTH = 16


class RingKey(Message):
    """Stands for the public keys that a real method exchanges between all parties."""


class RingSums(Message):
    sums: bytes


def _add(sender, sums, fingerprints, key):
    own = split(fingerprints, _HASH.width)
    if len(sums) != len(own) * _WIDTH:
        raise bad_message(sender, "the wrong number of sums")
    return b"".join(
        ((_number(total) + _number(value) + key) % 256**_WIDTH).to_bytes(_WIDTH, "little")
        for total, value in zip(split(sums, _WIDTH), own, strict=True)
    )


def _number(data):
    return int.from_bytes(data, "little")


class Ring(Method):
    """The leader's fresh masks go round, each party adds its fingerprints and its key, and the
    leader takes the masks off. As with the real method, an answer to another epoch's masks, or
    under another key, silently gives tags that match nothing."""

    batch_rows = BATCH_ROWS

    def __init__(self, setting):
        self._parties, self._key = setting.parties, _number(setting.secret)
        ring = [self._parties.leader, *self._parties.followers]
        place = ring.index(self._parties.me)
        self._before, self._after = ring[place - 1], ring[(place + 1) % len(ring)]

    def multiset_hash(self):
        return _HASH

    def set_up(self):
        for peer in self._parties.peers:
            yield from send(peer, RingKey())
        for peer in self._parties.peers:
            yield from receive(peer, RingKey)

    def tag(self, batch, fingerprints):
        masks = secrets.token_bytes(len(fingerprints) // _HASH.width * _WIDTH)
        if self._parties.leads:
            yield from send(self._after, RingSums(sums=masks), batch)
        message = yield from receive(self._before, RingSums, batch)
        sums = yield from compute(_add, self._before, message.sums, fingerprints, self._key)
        if not self._parties.leads:
            return (yield from send(self._after, RingSums(sums=sums), batch))
        return b"".join(
            derive("tag", str((_number(total) - _number(mask)) % 256**_WIDTH), size=TAG_BYTES)
            for total, mask in zip(split(sums, _WIDTH), split(masks, _WIDTH), strict=True)
        )
