"""A party's IDs as sorted digests, and which of them all parties hold."""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from hashlib import blake2b
from typing import TYPE_CHECKING

import numpy as np

from twinless.protocol.crypto.hashing import derive, hash_each
from twinless.protocol.digests import DIGEST_BYTES, as_digests, sort_order
from twinless.protocol.errors import TwinlessError
from twinless.protocol.positions import Positions

if TYPE_CHECKING:
    import polars as pl

_RECORD_VERSION = b"\x01"
_PROOF_STEP = 2**18


class IdSet:
    """An attempt at alignment is `begin`, `mark` and `finish`. One cut short changes nothing."""

    #: The source positions of the common rows, in the agreed order. Set by `finish` or `restore`.
    common: Positions

    def __init__(self, salt: bytes, ids: Iterable[pl.Series], only: pl.Series | None) -> None:
        """`ids` are unique and in source order; `only` narrows them to those a request named."""
        salted = blake2b(salt, digest_size=DIGEST_BYTES, person=b"twinless id")
        packed = bytearray()
        named = [np.zeros(0, bool)]
        for chunk in ids:
            if only is not None:
                wanted = chunk.is_in(only.implode())
                named.append(wanted.to_numpy())
                chunk = chunk.filter(wanted)
            packed += hash_each(salted, map(str.encode, chunk.to_list()))
        self._digests = as_digests(packed)
        order = sort_order(self._digests)
        # In place, a word at a time: a sorted copy would double the largest array.
        for word in self._digests.view(np.uint64).reshape(-1, 2).T:
            word[:] = word[order]
        self._positions = _narrow(
            order if only is None else np.flatnonzero(np.concatenate(named))[order]
        )
        self._marks = np.zeros(len(order), bool)

    def __len__(self) -> int:
        return len(self._digests)

    def common_count(self) -> int:
        return len(self.common)

    def common_digests(self, start: int, count: int) -> bytes:
        return bytes(self._digests[self._common_ranks[start : start + count]])

    def proof(self) -> bytes:
        """A digest of the common IDs, which takes all of them to compute."""
        state = blake2b(digest_size=DIGEST_BYTES, person=b"twinless common")
        for start in range(0, self.common_count(), _PROOF_STEP):
            state.update(self.common_digests(start, _PROOF_STEP))
        return state.digest()

    def summary(self) -> bytes:
        """One digest of the whole set."""
        return blake2b(
            self._digests.data, digest_size=DIGEST_BYTES, person=b"twinless set"
        ).digest()

    def shard(self, index: int, shards: int, capacity: int) -> bytes:
        """The digests in one of `shards` equal ranges, filled to `capacity` with random ones."""
        start, stop = (self._shard_start(edge, shards) for edge in (index, index + 1))
        spare = capacity - (stop - start)
        if spare < 0:
            raise TwinlessError("the IDs hashed too unevenly, by a remote chance. Run again.")
        return self._digests[start:stop].tobytes() + secrets.token_bytes(spare * DIGEST_BYTES)

    def _shard_start(self, index: int, shards: int) -> int:
        if index == shards:
            return len(self)
        edge = (index * 256**DIGEST_BYTES // shards).to_bytes(DIGEST_BYTES, "big")
        return int(self._digests.searchsorted(as_digests(edge))[0])

    def begin(self, everything: bool) -> None:
        """Start with all IDs marked as common, or with none."""
        self._marks[:] = everything

    def mark(self, packed: bytes) -> None:
        """Mark these digests as common, passing over any that are not this party's."""
        digests = as_digests(packed)
        ranks = self._digests.searchsorted(digests).clip(max=len(self) - 1)
        self._marks[ranks[self._digests[ranks] == digests]] = True

    def marked(self) -> int:
        return int(np.count_nonzero(self._marks))

    def finish(self) -> None:
        self._common_ranks = _narrow(np.flatnonzero(self._marks))
        self.common = self._positions[self._marks]

    def save(self) -> bytes:
        """The finished alignment, in one bit a row."""
        marks = np.zeros(len(self), bool)
        marks[self._common_ranks] = True
        return self._record(np.packbits(marks).tobytes())

    def restore(self, saved: bytes) -> None:
        """Take up what a set of the same IDs and salt has saved."""
        bits = saved[len(_RECORD_VERSION) + DIGEST_BYTES :]
        if saved != self._record(bits):
            raise TwinlessError("the saved alignment does not fit this table. Run again.")
        self._marks[:] = np.unpackbits(np.frombuffer(bits, np.uint8), count=len(self))
        self.finish()

    def _record(self, bits: bytes) -> bytes:
        check = derive("saved alignment", self.summary(), bits, size=DIGEST_BYTES)
        return _RECORD_VERSION + check + bits


def _narrow(indices: Positions) -> Positions:
    """Half the memory, for any table of under 2^31 rows."""
    return indices.astype(np.int32) if indices.max(initial=0) < 2**31 else indices
