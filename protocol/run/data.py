"""A party's side of one run, next to its table: everything that grows with the rows.

Scripts reach it with `on_table`. What must outlive a restart is also put in the run's store, and is
valid only together with the snapshot that it was made from.
"""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np

from twinless.protocol.crypto.hashing import derive
from twinless.protocol.digests import Digests, as_digests
from twinless.protocol.errors import SourceChanged, TwinlessError, bad_message
from twinless.protocol.methods.base import MultisetHash
from twinless.protocol.psi.id_set import IdSet
from twinless.protocol.rows import groups
from twinless.protocol.rows.groups import Pairs
from twinless.protocol.rows.table import Mask, Positions, RowId, Snapshot, Table
from twinless.protocol.run.outputs import Consent, Holds, OutputTransaction, Removal, Restoration

if TYPE_CHECKING:
    import polars as pl

    from twinless.protocol.rows.fingerprints import Bags, Fingerprints


class RunStore(Protocol):
    """Named values that last until the run ends. Each is stored whole or not at all."""

    def __contains__(self, name: str, /) -> bool: ...
    def __getitem__(self, name: str, /) -> bytes: ...
    def __setitem__(self, name: str, value: bytes, /) -> None: ...


@dataclass(frozen=True)
class TableInfo:
    #: Rows in the table, and those of them that take part.
    rows: int
    declared: int
    #: Whether the common IDs are known from an earlier epoch.
    has_alignment: bool
    contribution: bytes = field(repr=False)
    method_secret: bytes = field(repr=False)


@dataclass
class RunData:
    run: str
    table: Table
    store: RunStore
    consent: Consent
    output: OutputTransaction
    #: The IDs that the request names, if any.
    named: Sequence[RowId] | None = None
    #: Whether all columns form one bag.
    unordered: bool = False
    #: Held only while batches are tagged, since they are the largest thing here.
    _fingerprints: Fingerprints | None = None

    # The table and its IDs

    @cached_property
    def _snapshot(self) -> Snapshot:
        snapshot = self.table.read()
        if self._pin("snapshot", snapshot.digest) != snapshot.digest:
            raise SourceChanged("the source changed while the run was interrupted. Run again.")
        return snapshot

    @cached_property
    def id_set(self) -> IdSet:
        only = None if self.named is None else self.table.canonical_ids(self.named)
        return self._id_set_of(only)

    def _id_set_of(self, only: pl.Series | None) -> IdSet:
        return IdSet(derive("ID salt", self.run), self.table.ids(), only)

    @cached_property
    def _protected(self) -> Mask:
        protected, rows = np.zeros(self._snapshot.rows, bool), self.consent.protected()
        packed = rows.astype("<i8").tobytes()
        if self._pin("protected", packed) != packed:
            raise SourceChanged("`protect` changed while the run was interrupted. Run again.")
        protected[rows] = True
        return protected

    def open(self) -> TableInfo:
        """Begin an epoch: let go of an earlier one's preparation, and read the table if need be."""
        self.output.roll_back()
        rows = len(self._protected)
        if has_alignment := "alignment" in self.store:
            self.id_set.restore(self.store["alignment"])
        return self._info(rows, has_alignment)

    def _info(self, rows: int, has_alignment: bool) -> TableInfo:
        secret = self._secret("method secret", 64)
        return TableInfo(rows, len(self.id_set), has_alignment, self._secret("run key"), secret)

    def _pin(self, name: str, value: bytes) -> bytes:
        """Store `value`, unless an earlier epoch has stored one; return what is stored."""
        if name not in self.store:
            self.store[name] = value
        return self.store[name]

    def _secret(self, purpose: str, size: int = 32) -> bytes:
        return derive(purpose, self._pin("secret", secrets.token_bytes(64)), size=size)

    def bind(self, run_key: bytes) -> None:
        """Finished tags count only under the secrets and terms that every party had then."""
        if self._pin("run-key", run_key) != run_key:
            raise TwinlessError(
                "a party lost its work files or changed its terms during the run. Run again."
            )

    def keep_alignment(self) -> None:
        self.store["alignment"] = self.id_set.save()

    def _slots(self) -> Positions:
        """For each row of the table, its place among the common rows, or -1."""
        common = self.id_set.common
        slots = np.full(self._snapshot.rows, -1, common.dtype)
        slots[common] = np.arange(len(common), dtype=common.dtype)
        return slots

    # Fingerprints and tags

    @cached_property
    def _bags(self) -> Bags:
        # Imported here, so that the daemon can name these methods without loading polars.
        from twinless.protocol.rows.fingerprints import Bags

        return Bags.of(self._snapshot, self.unordered, self.consent.blank_rows_match)

    def fingerprint_chunk(self, multiset_hash: MultisetHash, done: int) -> tuple[int, int, int]:
        """As `Fingerprints.add_chunk`, after `done` source rows; 0 starts afresh."""
        from twinless.protocol.rows.fingerprints import Fingerprints, Keys

        if self._fingerprints is None or not done:
            keys = Keys(self._secret("own bags"), self._secret("unique"), self.store["run-key"])
            self._fingerprints = Fingerprints(
                self.table, self._bags, multiset_hash, keys, self._slots(), self._protected
            )
        return self._fingerprints.add_chunk()

    def fingerprints(self, start: int, stop: int) -> bytes:
        assert self._fingerprints is not None
        return self._fingerprints.values[start:stop].tobytes()

    def finished_batches(self, batches: int) -> bytes:
        return bytes(f"tags-{batch}" in self.store for batch in range(batches))

    def keep_tags(self, batch: int, tags: bytes) -> None:
        self.store[f"tags-{batch}"] = tags

    def _tags(self, batches: int) -> Digests:
        packed = bytearray()
        for batch in range(batches):
            packed += self.store[f"tags-{batch}"]
        return as_digests(packed)

    # Pairs, which scripts give and get as slots

    def propose(self, batches: int) -> Pairs:
        """At the leader: the rows to remove, each with its twin."""
        group_of = groups.find_groups(self._tags(batches))
        favoured = self._slots()[self.table.preference()]
        favoured = favoured[favoured >= 0]
        members = favoured[group_of[favoured] >= 0]
        ranks = self.consent.rank_twins(self.id_set.common[members], group_of[members])
        pairs = groups.pair_up(members, group_of[members], ranks)
        if not self.could_be_twins(pairs):
            raise bad_message(None, "values that make different rows look equal")
        return pairs

    def could_be_twins(self, pairs: Pairs) -> bool:
        """Whether each pair is equal in this party's own bags, and may match at all."""
        pairs = pairs.among(self.id_set.common)
        rows, places = np.unique(np.concatenate(pairs), return_inverse=True)
        if self._protected[rows].any():
            return False
        return self._bags.equal_pairs(self.table.cells(rows), *np.split(places, 2))

    def allowance(self) -> int:
        return self.consent.allowance()

    def count_new(self, pairs: Pairs) -> int:
        return self.consent.count_new(pairs.among(self.id_set.common))

    def use_allowance(self, pairs: Pairs) -> None:
        self.consent.use_allowance(pairs.among(self.id_set.common))

    def holds(self, pairs: Pairs) -> Holds:
        return self.consent.holds(pairs.among(self.id_set.common))

    # Undoing

    def wish_undo(self) -> bytes | None:
        self.output.roll_back()
        return self.consent.wish_undo(self.named)

    def answer_undo(self, wanted: bytes | None) -> tuple[bool, bool]:
        return self.consent.answer_undo(wanted)

    def restore(self, wanted: bytes | None) -> TableInfo:
        """Put the rows back, unseen for now. From here on, the run's IDs are the kept ones."""
        kept = self.output.restore(wanted)
        self.id_set = self._id_set_of(self.table.ids_of(np.flatnonzero(kept)))
        return self._info(len(kept), has_alignment=False)

    # The output transaction

    def begin(self) -> str | None:
        self._fingerprints = None
        return self.output.begin()

    def prepare_removal(self, removal: Removal) -> None:
        common = self.id_set.common
        self.output.prepare(replace(removal, pairs=removal.pairs.among(common)), common)

    def prepare_undo(self, restoration: Restoration) -> None:
        common = self.id_set.common if restoration.aligned else np.zeros(0, np.int64)
        self.output.prepare(restoration, common)

    def recover(self) -> None:
        self.output.recover()

    def commit(self) -> object:
        return self.output.commit()

    def roll_back(self) -> None:
        self.output.roll_back()
