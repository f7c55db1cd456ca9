"""A party's side of one run, next to its table: everything that grows with the rows.

Scripts reach it with `on_table`. What must outlive a restart is also put on the *shelf*, and is
valid only together with the snapshot that it was made from.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from twinless.protocol.crypto.hashing import derive
from twinless.protocol.digests import Digests, as_digests
from twinless.protocol.errors import SourceChanged, TwinlessError, bad_message
from twinless.protocol.methods.base import MultisetHash
from twinless.protocol.psi.id_set import IdSet
from twinless.protocol.rows import groups as removal
from twinless.protocol.rows.table import (
    OutputTransaction,
    Positions,
    Removal,
    RowId,
    Snapshot,
    Table,
)

if TYPE_CHECKING:
    import polars as pl

    from twinless.protocol.rows.fingerprints import Fingerprints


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
    aligned: bool
    contribution: bytes = field(repr=False)
    method_secret: bytes = field(repr=False)


class Proposal(NamedTuple):
    """As in `Removal`, with one bit for each common row."""

    removed: bytes
    spared: bytes
    ledger_stamp: bytes


class RunData:
    id_set: IdSet
    _chunks: Iterator[pl.DataFrame]

    def __init__(
        self,
        run: str,
        table: Table,
        transaction: OutputTransaction,
        store: RunStore,
        named: Sequence[RowId] | None,
    ) -> None:
        """`named` are the IDs to which the request narrows the run, if any."""
        self._run, self._table, self._transaction = run, table, transaction
        self._store, self._named = store, named
        self._read: Snapshot | None = None
        self._fingerprints: Fingerprints | None = None
        self._batches = 0
        self._local_hash: NDArray[np.uint64] = np.zeros(0, np.uint64)
        self.removal: Removal | None = None

    @property
    def _snapshot(self) -> Snapshot:
        assert self._read is not None, "every epoch begins with `open`"
        return self._read

    def _pin(self, name: str, value: bytes) -> bytes:
        """Shelve `value`, unless an earlier epoch has; return what is on the shelf."""
        if name not in self._store:
            self._store[name] = value
        return self._store[name]

    def _secret(self, purpose: str, size: int = 32) -> bytes:
        return derive(purpose, self._pin("secret", secrets.token_bytes(64)), size=size)

    def open(self) -> TableInfo:
        """Begin an epoch: let go of an earlier one's preparation, and read the table if need be."""
        self._transaction.roll_back()
        self.removal = None
        if self._read is None:
            snapshot = self._table.read()
            if self._pin("snapshot", snapshot.digest) != snapshot.digest:
                raise SourceChanged("the source changed while the run was interrupted. Run again.")
            only = None if self._named is None else self._table.canonical_ids(self._named)
            self.id_set = IdSet(derive("roster salt", self._run), self._table.ids(), only)
            self._read = snapshot
        aligned = "alignment" in self._store
        if aligned:
            self.id_set.restore(self._store["alignment"])
        return TableInfo(
            rows=self._read.rows,
            declared=len(self.id_set),
            aligned=aligned,
            contribution=self._secret("run key share"),
            method_secret=self._secret("method secret", 64),
        )

    def bind(self, run_key: bytes) -> None:
        """Finished tags count only under the secrets and terms that every party had then."""
        if self._pin("run-key", run_key) != run_key:
            raise TwinlessError(
                "a party lost its work files or changed its terms during the run. Run again."
            )

    def keep_alignment(self) -> None:
        self._store["alignment"] = self.id_set.save()

    def _slots(self) -> Positions:
        common = self.id_set.common
        slots = np.full(self._snapshot.rows, -1, common.dtype)
        slots[common] = np.arange(len(common), dtype=common.dtype)
        return slots

    def begin_fingerprints(self, fold: MultisetHash, spanning: frozenset[bytes]) -> None:
        # Here, so that the daemon can name these methods without loading polars.
        from twinless.protocol.rows.fingerprints import Bags, Fingerprints

        bags = Bags.of(self._snapshot, spanning)
        own_key, run_key = self._secret("own bags key"), self._store["run-key"]
        self._fingerprints = Fingerprints(bags, fold, own_key, run_key, self._slots())
        self._local_hash = self._fingerprints.local_hash
        self._chunks = self._table.cells()

    def fingerprint_more(self) -> int | None:
        """Do one chunk and say how many source rows are done; None at the end."""
        assert self._fingerprints is not None
        cells = next(self._chunks, None)
        if cells is None:
            assert self._fingerprints.rows_seen == self._snapshot.rows
            return None
        self._fingerprints.add(cells)
        return self._fingerprints.rows_seen

    def fingerprints(self, start: int, stop: int) -> bytes:
        assert self._fingerprints is not None
        return self._fingerprints.values[start:stop].tobytes()

    def finished_batches(self, batches: int) -> bytes:
        self._batches = batches
        return bytes(f"tags-{batch}" in self._store for batch in range(batches))

    def keep_tags(self, batch: int, tags: bytes) -> None:
        self._store[f"tags-{batch}"] = tags

    def _tags(self) -> Digests:
        packed = bytearray()
        for batch in range(self._batches):
            packed += self._store[f"tags-{batch}"]
        return as_digests(packed)

    def _commanded(self) -> removal.Mask:
        return np.isin(self.id_set.common, self._transaction.commanded(), kind="table")

    def propose(self, max_removed: float | None) -> tuple[Proposal, dict[int, int]]:
        """At the leader: the rows to remove, and the number of groups of each size."""
        self._fingerprints = None
        favoured = self._slots()[self._table.preference()]
        favoured = favoured[favoured >= 0]
        keepers = removal.find_keepers(self._tags(), favoured)
        del favoured
        common, removed = self.id_set.common, keepers != np.arange(len(keepers))
        spared = removal.find_spared(keepers, removed, self._commanded())
        keepers = keepers[removed]
        if (self._local_hash[removed] != self._local_hash[keepers]).any():
            raise bad_message(None, "values that make different rows look equal")
        removal.check_share(len(keepers), self._snapshot.rows, max_removed)
        rows, kept_for = common[removed], common[keepers]
        order = np.argsort(rows)
        twins = np.flatnonzero(np.bincount(kept_for))
        self.removal = Removal(rows[order], twins, kept_for[order], common[spared])
        proposal = Proposal(
            removal.encode_list(removed),
            removal.encode_list(spared),
            self._transaction.ledger_stamp(),
        )
        return proposal, removal.group_sizes(keepers)

    def accept(self, leader: str, proposal: Proposal, max_removed: float | None) -> None:
        """At a follower: check the leader's list."""
        self._fingerprints = None
        common = self.id_set.common
        removed = removal.decode_list(leader, proposal.removed, len(common))
        spared = removal.decode_list(leader, proposal.spared, len(common))
        twins = removal.find_twins(leader, self._local_hash, removed)
        if proposal.ledger_stamp != self._transaction.ledger_stamp():
            removal.check_survivors(leader, self._local_hash, removed & ~spared, self._commanded())
        removal.check_share(int(removed.sum()), self._snapshot.rows, max_removed)
        self.removal = Removal(
            np.sort(common[removed]), np.sort(common[twins]), spared=common[spared & removed]
        )

    def counts(self) -> tuple[int, int]:
        """How many rows go, and how many of them the commands spare."""
        assert self.removal is not None
        return len(self.removal.removed), len(self.removal.spared)

    def prepare(self) -> None:
        assert self.removal is not None
        self._transaction.prepare(self.removal)

    def recover(self) -> None:
        self._transaction.recover()
