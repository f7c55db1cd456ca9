"""Alignment works through the digest space a shard at a time, which bounds memory and messages.

Every party fills each shard with random digests up to a capacity that follows from the declared
row counts alone. So neither sizes nor work show how its IDs fall into shards.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isqrt

from twinless.protocol.digests import DIGEST_BYTES
from twinless.protocol.engine.script import Script, advance, receive, send
from twinless.protocol.errors import bad_message
from twinless.protocol.wire.codec import Message

#: The largest party has at most this many IDs in a shard, on average.
SHARD_IDS = 2**18


class NextIds(Message):
    """Asks for one list. Lists are quicker to send than to take in, and would pile up unasked."""


class IdList(Message):
    digests: bytes


@dataclass(frozen=True)
class Shard:
    #: Names the shard's messages. 0 is the comparison of whole sets, as one item each.
    number: int
    #: How many digests each party brings.
    sizes: Mapping[str, int]
    #: This party's, packed.
    digests: bytes
    #: For the progress report: the IDs that this shard stands for, and those of all shards.
    span: range
    total: int

    def report(self, done: int, steps: int) -> Script[None]:
        yield from advance(self.span.start + len(self.span) * done // steps, self.total)


def shard_count(counts: Mapping[str, int]) -> int:
    return -(-max(counts.values()) // SHARD_IDS)


def capacity(count: int, shards: int) -> int:
    """Room that no shard of any party exceeds, except with probability 2^-40 a run.

    By Bernstein's inequality, a shard exceeds its mean μ by √(2λμ) + λ with probability below
    e^-λ. All is in integers, so that every party gets the same number.
    """
    mean = -(-count // shards)
    bits = 40 + (8 * shards).bit_length()
    nats = 7 * bits // 10 + 1
    return min(count, mean + isqrt(2 * nats * mean) + nats)


def sized(peer: str, data: bytes, size: int, what: str) -> bytes:
    if len(data) != size:
        raise bad_message(peer, f"{what} of the wrong size")
    return data


def fetch_list(peer: str, count: int, index: int) -> Script[bytes]:
    yield from send(peer, NextIds(), index)
    message = yield from receive(peer, IdList, index)
    return sized(peer, message.digests, count * DIGEST_BYTES, "an ID list")


def offer_list(peer: str, digests: bytes, index: int) -> Script[None]:
    yield from receive(peer, NextIds, index)
    yield from send(peer, IdList(digests=digests), index)
