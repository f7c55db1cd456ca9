"""Chunks of rows on disk, so that a table never has to fit in memory."""

from __future__ import annotations

import itertools
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from twinless.daemon.disk import writing_to
from twinless.protocol.rows.table import Positions

#: A chunk of this many cells is big enough to hide the cost of a call, and takes some 20 MB.
CHUNK_CELLS = 2**20
#: What a cell takes in memory besides its text.
CELL_BYTES = 16
#: So much of a table is sorted in memory at once.
SORT_BYTES = 2**25
_PIECE_BYTES = 2**21

Chunk = TypeVar("Chunk", bound=Sized)
Columns = Sequence[str] | None
Derive = Callable[[int, Columns, Positions | None], pl.DataFrame]


def chunk_rows(columns: int) -> int:
    """A good number of rows for a chunk."""
    return min(CHUNK_CELLS // max(columns, 1), 2**17)


class ChunkStore(ABC, Generic[Chunk]):
    """Chunks with the same columns, as one file each. Only their writer reads them."""

    def __init__(self, folder: Path) -> None:
        """Start empty, whatever an earlier process left in `folder`."""
        if folder.exists():
            shutil.rmtree(folder)
        folder.mkdir(mode=0o700, parents=True)
        self._folder = folder
        self._starts = [0]

    @abstractmethod
    def save(self, index: int, chunk: Chunk) -> None: ...

    @abstractmethod
    def load(self, index: int, columns: Columns) -> Chunk: ...

    @abstractmethod
    def pick(self, chunk: Chunk, rows: Positions) -> Chunk: ...

    @abstractmethod
    def join(self, chunks: Iterable[Chunk]) -> Chunk: ...

    @abstractmethod
    def row_bytes(self, chunk: Chunk) -> Positions:
        """Roughly the memory that each row takes."""

    @abstractmethod
    def like(self, folder: Path) -> ChunkStore[Chunk]:
        """An empty store for the same kind of chunk."""

    @property
    def rows(self) -> int:
        return self._starts[-1]

    def append(self, chunk: Chunk) -> None:
        with writing_to(self._folder):
            self.save(len(self._starts) - 1, chunk)
        self._starts.append(self.rows + len(chunk))

    def chunks(self, columns: Columns = None) -> Iterator[Chunk]:
        for index in range(len(self._starts) - 1):
            yield self.load(index, columns)

    def take(self, rows: Positions, columns: Columns = None) -> Iterator[Chunk]:
        """The ascending `rows`, in at least one chunk."""
        cuts = np.searchsorted(rows, self._starts)
        for index in np.flatnonzero(np.diff(cuts)).tolist() or [0]:
            inside = rows[cuts[index] : cuts[index + 1]] - self._starts[index]
            yield self.load_rows(index, columns, inside)

    def load_rows(self, index: int, columns: Columns, rows: Positions | None) -> Chunk:
        """`rows` of one chunk, or all of it."""
        chunk = self.load(index, columns)
        return chunk if rows is None else self.pick(chunk, rows)

    def gather(self, rows: Positions, columns: Columns = None) -> Chunk:
        """`rows` in the order given, in one chunk."""
        if _ascending(rows):
            return self.join(self.take(rows, columns))
        ascending, back = np.unique(rows, return_inverse=True)
        return self.pick(self.join(self.take(ascending, columns)), back)

    def stream(self, rows: Positions, columns: Columns = None) -> Iterator[Chunk]:
        """The distinct `rows` in the order given, in at least one chunk and in bounded memory.

        This is an external merge sort. The rows are copied to disk in sorted runs, in small
        pieces, so that each stretch of the result is in a few pieces of every run.
        """
        if _ascending(rows):
            yield from self.take(rows, columns)
            return
        ranks = np.argsort(rows)  # where each row goes, in source order
        places, sizes = np.empty_like(rows), np.empty_like(rows)
        runs = self.like(self._folder / "sorting")
        for run in self.regroup(self.take(rows[ranks], columns), SORT_BYTES):
            own = ranks[runs.rows : runs.rows + len(run)]
            sizes[own] = self.row_bytes(run)
            order = np.argsort(own)
            places[own[order]] = np.arange(runs.rows, runs.rows + len(run))
            for part in _cut(sizes[own[order]], _PIECE_BYTES):
                runs.append(self.pick(run, order[part]))
        yield from (runs.gather(places[part]) for part in _cut(sizes, SORT_BYTES))
        shutil.rmtree(runs._folder)

    def regroup(self, chunks: Iterable[Chunk], size: int) -> Iterator[Chunk]:
        """`chunks`, joined until they take `size` bytes."""
        group, taken = [], 0
        for chunk in chunks:
            group.append(chunk)
            taken += int(self.row_bytes(chunk).sum())
            if taken >= size:
                yield self.join(group)
                group, taken = [], 0
        if group:
            yield self.join(group)

    def _path(self, index: int) -> Path:
        return self._folder / f"{index}.arrow"


class Store(ChunkStore[pl.DataFrame]):
    """Polars frames."""

    def save(self, index: int, chunk: pl.DataFrame) -> None:
        # An open file, because Polars would take a path with [ or * in it for a pattern.
        with self._path(index).open("wb") as file:
            # The older layout of text is about half the size.
            chunk.write_ipc(file, compat_level=pl.CompatLevel.oldest())

    def load(self, index: int, columns: Columns) -> pl.DataFrame:
        with self._path(index).open("rb") as file:
            if columns is None:
                return pl.read_ipc(file)
            return pl.read_ipc(file, columns=list(columns))[list(columns)]

    def pick(self, chunk: pl.DataFrame, rows: Positions) -> pl.DataFrame:
        return chunk[rows]

    def join(self, chunks: Iterable[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat(chunks, rechunk=True)

    def row_bytes(self, chunk: pl.DataFrame) -> Positions:
        sizes = np.full(chunk.height, CELL_BYTES * chunk.width, np.int64)
        for column in chunk:
            if column.dtype in (pl.String, pl.Binary):
                sizes += column.cast(pl.Binary).bin.size().fill_null(0).to_numpy()
        return sizes

    def like(self, folder: Path) -> Store:
        return Store(folder)


class DerivedStore(Store):
    """Keeps no cells, for a format that keeps its own form of each chunk and can `derive` them."""

    def __init__(self, folder: Path, derive: Derive) -> None:
        """`derive` is as `load_rows`, so that it need not make the cells of other rows."""
        super().__init__(folder)
        self._derive = derive

    def save(self, index: int, chunk: pl.DataFrame) -> None:
        pass

    def load(self, index: int, columns: Columns) -> pl.DataFrame:
        return self._derive(index, columns, None)

    def load_rows(self, index: int, columns: Columns, rows: Positions | None) -> pl.DataFrame:
        return self._derive(index, columns, rows)


def _ascending(rows: Positions) -> bool:
    return bool(np.all(rows[1:] >= rows[:-1]))


def _cut(sizes: Positions, limit: int) -> Iterator[slice]:
    """Stretches of rows whose `sizes` add up to about `limit`."""
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // limit)) + 1
    return itertools.starmap(slice, itertools.pairwise([0, *cuts.tolist(), len(sizes)]))
