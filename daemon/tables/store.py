"""Chunks of rows on disk, so that a table never has to fit in memory."""

from __future__ import annotations

import itertools
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from twinless.daemon.disk import writing_to
from twinless.protocol.rows.table import Positions

#: A chunk of this many cells is big enough to hide the cost of a call, and takes some 20 MB.
CHUNK_CELLS = 2**20
#: So much of a table is sorted in memory at once.
SORT_BYTES = 2**25
_PIECE_BYTES = 2**21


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
        with writing_to(self._folder):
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
        if _ascending(rows):
            return pl.concat(self.take(rows, columns))
        ascending, back = np.unique(rows, return_inverse=True)
        return pl.concat(self.take(ascending, columns))[back]

    def stream(self, rows: Positions) -> Iterator[pl.DataFrame]:
        """The distinct `rows` in the order given, in at least one frame and in bounded memory.

        This is an external merge sort. The rows are copied to disk in sorted runs, in small
        pieces, so that each stretch of the result is in a few pieces of every run.
        """
        if _ascending(rows):
            yield from self.take(rows)
            return
        ranks = np.argsort(rows)  # where each row goes, in source order
        places, sizes = np.empty_like(rows), np.empty_like(rows)
        runs = Store(self._folder / "sorting")
        for run in _batches(self.take(rows[ranks])):
            own = ranks[runs.rows : runs.rows + run.height]
            order = np.argsort(own)
            run, own = run[order], own[order]
            places[own] = np.arange(runs.rows, runs.rows + run.height)
            sizes[own] = _row_bytes(run)
            if run.height == len(rows):
                yield from (run[part] for part in _cut(sizes, _PIECE_BYTES))
                break
            for part in _cut(sizes[own], _PIECE_BYTES):
                runs.append(run[part])
        else:
            yield from (runs.gather(places[part]) for part in _cut(sizes, SORT_BYTES))
        shutil.rmtree(runs._folder)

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


def _ascending(rows: Positions) -> bool:
    return bool(np.all(rows[1:] >= rows[:-1]))


def _batches(chunks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """`chunks`, joined into frames of about `SORT_BYTES`."""
    batch, size = [], 0
    for chunk in chunks:
        batch.append(chunk)
        size += int(_row_bytes(chunk).sum())
        if size >= SORT_BYTES:
            yield pl.concat(batch, rechunk=True)
            batch, size = [], 0
    if batch:
        yield pl.concat(batch, rechunk=True)


def _row_bytes(chunk: pl.DataFrame) -> Positions:
    """Roughly the memory that each row takes."""
    sizes = np.full(chunk.height, 16 * chunk.width, np.int64)
    for column in chunk:
        if column.dtype in (pl.String, pl.Binary):
            sizes += column.cast(pl.Binary).bin.size().fill_null(0).to_numpy()
    return sizes


def _cut(sizes: Positions, limit: int) -> Iterator[slice]:
    """Stretches of rows whose `sizes` add up to about `limit`."""
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // limit)) + 1
    return itertools.starmap(slice, itertools.pairwise([0, *cuts.tolist(), len(sizes)]))
