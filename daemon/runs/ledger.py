"""The rows that a job's removal commands have named.

Each run keeps one row of every group, but two runs need not keep the same one: another party may
lead, or the keep rule may change. A system that obeyed both would lose the whole group. So the
leader looks here, and a run's commands spare a row wherever its keeper has been named before.
A follower whose ledger is not the leader's makes sure of that for itself.

A ledger is a folder with a file for each run that named new rows: a version byte, then 64-bit
hashes of their IDs. A chance collision only spares one row more.
"""

import secrets
from collections.abc import Iterator
from hashlib import blake2b
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from twinless.daemon.disk import sync, write_whole
from twinless.protocol.crypto.hashing import derive, hash_each
from twinless.protocol.errors import TwinlessError
from twinless.protocol.rows.table import Positions, Table

_VERSION = b"\x01"

Hashes = NDArray[np.uint64]


def _hashes(ids: pl.Series) -> Hashes:
    state = blake2b(digest_size=8, person=b"twinless ledger")
    return np.frombuffer(hash_each(state, ids.cast(pl.Binary).to_list()), "<u8")


def _among(hashes: Hashes, known: Hashes) -> NDArray[np.bool_]:
    """`known` is sorted."""
    found: NDArray[np.bool_] = known.searchsorted(hashes) != known.searchsorted(hashes, "right")
    return found


class Ledger:
    def __init__(self, entry: Path, draft: Path, table: Table) -> None:
        """`entry` is this run's file in the ledger, and `draft` its place until the commit."""
        self._entry, self._draft, self._table = entry, draft, table

    def commanded(self) -> Positions:
        """The rows of the snapshot that earlier commands have named, ascending."""
        known, found = self._known(), [np.zeros(0, np.int64)]
        for start, ids in self._chunks() if len(known) else ():
            found.append(start + np.flatnonzero(_among(_hashes(ids), known)))
        return np.concatenate(found)

    def stamp(self) -> bytes:
        """Equal at parties with the same entries. Run IDs cannot be guessed, so a party that joins
        the job later learns nothing from it, not even whether there are entries."""
        names = sorted(path.name for path in self._entry.parent.glob("*"))
        return derive("ledger stamp", self._entry.name, *names or [secrets.token_hex(16)])

    def prepare(self, rows: Positions) -> None:
        """`rows` are ascending."""
        known, new = self._known(), []
        for start, ids in self._chunks():
            first, last = rows.searchsorted([start, start + len(ids)])
            hashes = _hashes(ids.gather(rows[first:last] - start))
            new.append(hashes[~_among(hashes, known)].tobytes())
        if any(new):
            write_whole(self._draft, _VERSION + b"".join(new))

    def commit(self) -> None:
        """Safe to repeat."""
        if self._draft.exists():
            self._entry.parent.mkdir(parents=True, exist_ok=True)
            self._draft.replace(self._entry)
            for folder in self._entry.parents[:3]:  # up to the state folder, as two may be new
                sync(folder)

    def roll_back(self) -> None:
        self._draft.unlink(missing_ok=True)

    def _known(self) -> Hashes:
        packed = bytearray()
        for path in self._entry.parent.glob("*"):
            data = path.read_bytes()
            if data[:1] != _VERSION or len(data) % 8 != 1:
                raise TwinlessError(f"{path} is damaged or from a newer twinless.")
            packed += data[1:]
        return np.sort(np.frombuffer(packed, "<u8"))

    def _chunks(self) -> Iterator[tuple[int, pl.Series]]:
        start = 0
        for ids in self._table.ids():
            yield start, ids
            start += len(ids)
