"""A table, an outlet and a shelf in memory, and a method that costs next to nothing."""

import secrets

import numpy as np
import polars as pl

from twinless.protocol.crypto.hashing import derive, split
from twinless.protocol.engine.script import compute, receive, send
from twinless.protocol.errors import SourceChanged, bad_message
from twinless.protocol.methods.base import TAG_BYTES, Method
from twinless.protocol.methods.multiset_hash import SumHash
from twinless.protocol.rows.table import Snapshot
from twinless.protocol.wire.codec import Message

_FOLD = SumHash(hash_bytes=8, max_terms=8)
_WIDTH = 16
_CHUNK_ROWS = 6


class Source:
    """A party's rows, as {ID: {column: cell}}: both its table and its durable outputs."""

    def __init__(self, rows, step):
        self.rows, self._step = rows, step
        self.as_read = self.prepared = self.removed = None

    def read(self):
        self.as_read = self.rows
        return Snapshot(len(self.rows), derive("table", repr(self.rows)), ("x",), {})

    def _chunks(self, values):
        for start in range(0, len(values), _CHUNK_ROWS):
            yield pl.Series("x", values[start : start + _CHUNK_ROWS], pl.String)

    def ids(self):
        return self._chunks(list(self.as_read))

    def cells(self):
        return map(pl.Series.to_frame, self._chunks([row["x"] for row in self.as_read.values()]))

    def preference(self):
        return np.arange(len(self.as_read))

    def ledger_stamp(self):
        return b""

    def commanded(self):
        return np.zeros(0, np.int64)

    def prepare(self, removal):
        assert self.prepared is None, "prepared twice"
        self.prepared = "in part"
        self._step()
        self.recover()
        ids = list(self.as_read)
        self.prepared = {ids[position] for position in removal.removed}

    def recover(self):
        if self.rows != self.as_read:
            raise SourceChanged("the source changed.")

    def roll_back(self):
        assert self.removed is None, "rolled back after the commit"
        self.prepared = None

    def commit(self):
        if self.removed is None:
            assert isinstance(self.prepared, set), "committed unprepared"
            self.removed, self.prepared = self.prepared, None


class RunStore(dict):
    def __init__(self, step):
        self._step = step

    def __setitem__(self, name, value):
        self._step()
        super().__setitem__(name, value)


class RingKey(Message):
    """Stands for the public keys that a real method exchanges between all parties."""


class RingSums(Message):
    sums: bytes


def _add(sender, sums, fingerprints, key):
    own = split(fingerprints, _FOLD.width)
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

    batch_rows = 3

    def __init__(self, setting, on_batch):
        self._parties, self._key, self._on_batch = (
            setting.parties,
            _number(setting.secret),
            on_batch,
        )
        ring = [self._parties.leader, *self._parties.followers]
        place = ring.index(self._parties.me)
        self._before, self._after = ring[place - 1], ring[(place + 1) % len(ring)]

    def multiset_hash(self):
        return _FOLD

    def set_up(self):
        for peer in self._parties.peers:
            yield from send(peer, RingKey())
        for peer in self._parties.peers:
            yield from receive(peer, RingKey)

    def tag(self, batch, fingerprints):
        self._on_batch(batch)
        masks = secrets.token_bytes(len(fingerprints) // _FOLD.width * _WIDTH)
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
