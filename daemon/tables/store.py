"""Chunks of rows on disk, so that a table never has to fit in memory."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from twinless.protocol.rows.table import Positions

#: A chunk of this many cells is big enough to hide the cost of a call, and takes some 20 MB.
CHUNK_CELLS = 2**20


def chunk_rows(columns: int) -> int:
    """A good number of rows for a chunk."""
    return min(CHUNK_CELLS // max(columns, 1), 2**17)


class Store:
    """Frames with the same columns, as one Arrow file each. Only their writer reads them."""

    def __init__(self, folder: Path) -> None:
        """Start empty, whatever an earlier process left in `folder`."""
        if folder.exists():
            shutil.rmtree(folder)
        folder.mkdir(mode=0o700, parents=True)
        self._folder = folder
        self._starts = [0]

    @property
    def rows(self) -> int:
        return self._starts[-1]

    def append(self, chunk: pl.DataFrame) -> None:
        self.save(len(self._starts) - 1, chunk)
        self._starts.append(self.rows + chunk.height)

    def chunks(self, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        for index in range(len(self._starts) - 1):
            yield self.load(index, columns)

    def take(self, rows: Positions, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """The ascending `rows`, in at least one frame."""
        cuts = np.searchsorted(rows, self._starts)
        for index in np.flatnonzero(np.diff(cuts)).tolist() or [0]:
            inside = rows[cuts[index] : cuts[index + 1]] - self._starts[index]
            yield self.load(index, columns)[inside]

    def gather(self, rows: Positions, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """`rows` in the order given, in one frame."""
        if np.all(rows[1:] >= rows[:-1]):
            return pl.concat(self.take(rows, columns))
        ascending, back = np.unique(rows, return_inverse=True)
        return pl.concat(self.take(ascending, columns))[back]

    def part(self, removed: Positions) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """Each chunk's kept rows and its removed rows."""
        gone = np.zeros(self.rows, dtype=np.bool_)
        gone[removed] = True
        for start, chunk in zip(self._starts, self.chunks(), strict=False):
            mask = pl.Series(gone[start : start + chunk.height])
            yield chunk.filter(~mask), chunk.filter(mask)

    def save(self, index: int, chunk: pl.DataFrame) -> None:
        # An open file, because Polars would take a path with [ or * in it for a pattern.
        with (self._folder / f"{index}.arrow").open("wb") as file:
            # The older layout of text is about half the size.
            chunk.write_ipc(file, compat_level=pl.CompatLevel.oldest())

    def load(self, index: int, columns: Sequence[str] | None) -> pl.DataFrame:
        with (self._folder / f"{index}.arrow").open("rb") as file:
            if columns is None:
                return pl.read_ipc(file)
            return pl.read_ipc(file, columns=list(columns))[list(columns)]
