"""The rows that a job's removal commands have named and that its source still holds.

Each run keeps one row of every group, but two runs need not keep the same one: another party may
lead, or the keep rule may change. A system that obeyed both would lose the whole group. So the
leader looks here, and a run's commands spare a row wherever its keeper has been named before.

The file is a version byte and sorted 64-bit hashes of IDs. A chance collision spares one row more.
"""

from collections.abc import Iterator
from hashlib import blake2b
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from twinless.daemon.runs.disk import sync, write_whole
from twinless.protocol.digests import hash_each
from twinless.protocol.errors import TwinlessError
from twinless.protocol.table import Positions, Table

_VERSION = b"\x01"


def _hashes(ids: pl.Series) -> NDArray[np.uint64]:
    hashes = hash_each(blake2b(digest_size=8, person=b"twinless ledger"), ids.cast(pl.Binary))
    return np.frombuffer(b"".join(hashes), "<u8")


class Ledger:
    def __init__(self, path: Path, draft: Path, table: Table) -> None:
        """`draft` holds the next version from the preparation to the commit."""
        self._path, self._draft, self._table = path, draft, table

    def commanded(self) -> Positions:
        """The rows of the snapshot that earlier commands have named, ascending."""
        data = self._path.read_bytes() if self._path.exists() else _VERSION
        if data[:1] != _VERSION or len(data) % 8 != 1:
            raise TwinlessError(f"{self._path} is damaged or from a newer twinless.")
        known = np.frombuffer(data[1:], "<u8")
        found = [np.zeros(0, np.int64)]
        for start, ids in self._chunks() if len(known) else ():
            hashes = _hashes(ids)
            nearest = known.searchsorted(hashes).clip(max=len(known) - 1)
            found.append(start + np.flatnonzero(known[nearest] == hashes))
        return np.concatenate(found)

    def prepare(self, newly: Positions) -> None:
        """Add `newly`, and forget the rows that have left the source."""
        rows = np.union1d(self.commanded(), newly)
        hashes = [np.zeros(0, "<u8")]
        for start, ids in self._chunks():
            first, last = rows.searchsorted([start, start + len(ids)])
            hashes.append(_hashes(ids.gather(rows[first:last] - start)))
        self._path.parent.mkdir(exist_ok=True)
        write_whole(self._draft, _VERSION + np.sort(np.concatenate(hashes)).tobytes())

    def commit(self) -> None:
        """Safe to repeat."""
        if self._draft.exists():
            self._draft.replace(self._path)
            sync(self._path.parent)

    def _chunks(self) -> Iterator[tuple[int, pl.Series]]:
        start = 0
        for ids in self._table.ids():
            yield start, ids
            start += len(ids)
