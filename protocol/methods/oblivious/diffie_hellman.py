"""The method `oblivious` for two parties with no shared bag: a blinded Diffie-Hellman function.

    leader               P = hash_to_curve(x)     x: a hash of its own bags, under its own key
    leader → follower    P^r                      r: fresh for every row
    follower → leader    (P^r)^k                  k: a hash of its own bags, under its own key
    leader               tag = H(P^k)

The follower sees uniform points. The leader sees pseudorandom tags, which are equal only where
both x and k are. It must not know the logarithm of P, or it could compute G^k and compare that.
"""

import os

from twinless.protocol.crypto import x25519
from twinless.protocol.crypto.curve import (
    SCALAR_BYTES,
    clamp,
    hash_to_curve,
    x25519_inverses,
)
from twinless.protocol.crypto.packed import unpack_bytes, unpack_integers
from twinless.protocol.engine.script import Script, compute, receive, send
from twinless.protocol.errors import bad_message
from twinless.protocol.methods.base import Method, Setting, tags_of
from twinless.protocol.methods.multiset_hash import SumHash
from twinless.protocol.wire.codec import Message

#: The bytes of the leader's x. The follower's k is a whole scalar.
_INPUT_BYTES = 16


class BlindedRows(Message):
    points: bytes


class EvaluatedRows(Message):
    points: bytes


class DiffieHellman(Method):
    batch_rows = 16384

    def __init__(self, setting: Setting) -> None:
        self._leads = setting.parties.leads
        (self._peer,) = setting.parties.peers

    def multiset_hash(self) -> SumHash:
        return SumHash(hash_bytes=_INPUT_BYTES if self._leads else SCALAR_BYTES, max_terms=1)

    def set_up(self) -> Script[None]:
        yield from ()

    def tag(self, batch: int, fingerprints: bytes) -> Script[bytes | None]:
        peer = self._peer
        if self._leads:
            points, blinds = yield from compute(blind, fingerprints)
            yield from send(peer, BlindedRows(points=points), batch)
            answer = yield from receive(peer, EvaluatedRows, batch)
            return (yield from compute(unblind, peer, blinds, answer.points))
        query = yield from receive(peer, BlindedRows, batch)
        points = yield from compute(evaluate, peer, fingerprints, query.points)
        yield from send(peer, EvaluatedRows(points=points), batch)
        return None


def blind(inputs: bytes) -> tuple[bytes, bytes]:
    """P^r and r for each x."""
    points = hash_to_curve(b"twinless row", unpack_bytes(inputs, _INPUT_BYTES))
    # With their negatives, which give the same u-coordinate, clamped scalars fill the group.
    blinds = clamp(os.urandom(len(points)))
    return x25519.multiply(blinds, points), blinds


def evaluate(leader: str, keys: bytes, points: bytes) -> bytes:
    # Each k only stands for its row's value. A leader that learnt k from crafted points would see
    # which of the follower's rows are equal, and a constant column shows it that anyway.
    return _multiply(leader, keys, points)


def unblind(follower: str, blinds: bytes, points: bytes) -> bytes:
    inverses = x25519_inverses(unpack_integers(blinds, SCALAR_BYTES))
    return tags_of(_multiply(follower, inverses, points))


def _multiply(peer: str, scalars: bytes, points: bytes) -> bytes:
    if len(points) != len(scalars):
        raise bad_message(peer, "the wrong number of points")
    with x25519.points_from(peer):
        return x25519.multiply(scalars, points)
