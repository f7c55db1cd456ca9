"""The record of removals, as it bears on the rows of one snapshot."""

from collections.abc import Sequence
from functools import cached_property
from hashlib import blake2b
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from twinless.daemon.journal import record
from twinless.daemon.outputs.scope import Scope
from twinless.protocol.crypto.hashing import hash_each
from twinless.protocol.rows.groups import Pairs
from twinless.protocol.rows.table import Mask, Positions

Hashes: TypeAlias = NDArray[np.int64]

#: A removal is known by these three.
_PAIR = ["id_hash", "kept_hash", "row_hash"]
_STANDING = pl.Schema(dict.fromkeys([*_PAIR, "approval", "repeats"], pl.Int64) | {"run": pl.String})
_STEP = 2**17


def as_hashes(packed: bytes) -> Hashes:
    return np.frombuffer(packed, "<i8")


def hash_ids(ids: pl.Series) -> Hashes:
    return as_hashes(record.hash_ids(ids.cast(pl.Binary).to_list()))


def among(values: Hashes, known: Hashes | pl.Series) -> Mask:
    """As `numpy.isin`, which sorts and is many times slower."""
    return pl.Series(values).is_in(pl.Series(known).implode()).to_numpy()


class Record:
    def __init__(self, scope: Scope) -> None:
        self._scope, self._source = scope, scope.source

    def refresh(self) -> None:
        """Forget what was read, after the lock was taken or the record or the snapshot changed."""
        for name in ("standing", "_id_hashes"):
            vars(self).pop(name, None)

    @cached_property
    def standing(self) -> pl.DataFrame:
        """The removals that were not undone, oldest first. A ledger's have only an ID hash."""
        frames = [_STANDING.to_frame()]
        with self._scope.journal() as database:
            rows = record.standing(database, self._scope.report.job)
            while some := rows.fetchmany(_STEP):
                frames.append(pl.DataFrame(some, _STANDING, orient="row"))
        return pl.concat(frames)

    def unfit_as_twin(self, rows: Positions) -> Mask:
        """Which of `rows` are on the record or in a ledger of version 1."""
        return self._listed(rows, self.standing)

    def has(self, rows: Positions) -> Mask:
        """Which of `rows` are on the record."""
        return self._listed(rows, self.standing.drop_nulls())

    def _listed(self, rows: Positions, removals: pl.DataFrame) -> Mask:
        if removals.is_empty():
            return np.zeros(len(rows), bool)
        return among(self.id_hashes(rows), removals["id_hash"])

    def newest(self, *, of_this_job: bool = False) -> pl.DataFrame:
        """The newest removal of each row, with its `age`: 0 for the oldest."""
        removals = self.standing.with_row_index("age").drop_nulls()
        if of_this_job:
            removals = removals.filter(pl.col("run").is_in(self._own_runs()))
        return removals.unique("id_hash", keep="last")

    def removed_by_this_job(self, rows: Positions) -> Mask:
        """Which of `rows` this job was the last to remove."""
        return self._listed(rows, self.newest().filter(pl.col("run").is_in(self._own_runs())))

    def _own_runs(self) -> list[str]:
        with self._scope.journal() as database:
            return record.runs_of(database, self._scope.report.job)

    def describe(self, pairs: Pairs) -> pl.DataFrame:
        """The hashes by which the record knows each pair, and its `approval` there, or null."""
        hashes = *map(self.id_hashes, pairs), self.row_hashes(pairs.rows)
        known = self.newest(of_this_job=True)[[*_PAIR, "approval"]]
        found = pl.DataFrame(dict(zip(_PAIR, hashes, strict=True)))
        return found.join(known, on=_PAIR, how="left", maintain_order="left")

    def still_removed(self, rows: Positions) -> Positions:
        """Those of `rows` that are as they were when removed, and whose twin is in the source."""
        rows = rows[self.has(rows)]
        if not len(rows):
            return rows
        present = self.id_hashes(np.arange(self._source.snapshot.rows))
        removals = self.newest().filter(pl.col("kept_hash").is_in(pl.Series(present).implode()))
        found = pl.DataFrame({"row": rows, "id_hash": present[rows]}).join(removals, on="id_hash")
        # A row that was a twin after its own removal stays, or two could stand for each other.
        as_twin = found.group_by(id_hash="kept_hash").agg(last_as_twin=pl.max("age"))
        found = found.join(as_twin, on="id_hash", how="left")
        found = found.filter(pl.col("last_as_twin").fill_null(0) <= pl.col("age"))
        with self._scope.journal() as database:
            columns = {run: record.compared_columns(database, run) for run in found["run"].unique()}
        unchanged = [rows[:0]]
        for names in set(map(tuple, columns.values())):
            if set(names) <= set(self._source.snapshot.names):
                runs = [run for run, compared in columns.items() if tuple(compared) == names]
                some = found.filter(pl.col("run").is_in(runs))
                rows = some["row"].to_numpy()
                unchanged.append(rows[self.row_hashes(rows, names) == some["row_hash"].to_numpy()])
        return np.sort(np.concatenate(unchanged))

    @cached_property
    def _id_hashes(self) -> Hashes:
        """By row, filled in as they are asked for; 0 until then."""
        return np.zeros(self._source.snapshot.rows, np.int64)

    def id_hashes(self, rows: Positions) -> Hashes:
        wanted = np.zeros(len(self._id_hashes), bool)
        wanted[rows[self._id_hashes[rows] == 0]] = True
        missing = np.flatnonzero(wanted)
        for start in range(0, len(missing), _STEP):
            some = missing[start : start + _STEP]
            self._id_hashes[some] = hash_ids(self._source.ids_of(some))
        return self._id_hashes[rows]

    def row_hashes(self, rows: Positions, columns: Sequence[str] | None = None) -> Hashes:
        """Keyed, of each row's ID and its cells in `columns`, by default the compared ones."""
        with self._scope.journal() as database:
            keyed = blake2b(record.row_key(database), digest_size=8, person=b"twinless row")
        ascending, places = np.unique(rows, return_inverse=True)
        ids, packed = self.id_hashes(ascending), bytearray()
        cell = pl.all().fill_null("")
        for cells in self._source.texts(ascending, columns or self._source.snapshot.columns):
            first = pl.Series(ids[len(packed) // 8 :][: len(cells)])
            parts = first, cell.str.len_bytes(), cell
            texts = cells.select(pl.concat_str(parts, separator=":").cast(pl.Binary)).to_series()
            packed += hash_each(keyed, texts.to_list())
        return as_hashes(bytes(packed))[places]
