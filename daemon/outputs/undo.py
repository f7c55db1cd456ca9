"""Which rows an undo restores at this party, and their way back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from twinless.daemon.journal import record
from twinless.daemon.journal.stored import entries
from twinless.daemon.outputs.record import Hashes, Record, among, as_hashes, hash_ids
from twinless.daemon.outputs.scope import Scope
from twinless.daemon.tables.ids import joined
from twinless.protocol.errors import InputError, TwinlessError
from twinless.protocol.rows.table import Positions, RowId

_ROWS = pl.Schema({"id_hash": pl.Int64, "written": pl.String})


@dataclass(frozen=True)
class Restored:
    count: int
    #: How many of them a source that is only read no longer has.
    absent: int
    #: For the restore commands, as the source spells them.
    ids: pl.Series
    #: What the source needs to commit.
    promise: bytes


class Undo:
    def __init__(self, scope: Scope, record: Record) -> None:
        assert scope.report.undoes
        self._scope, self._record, self._source = scope, record, scope.source
        self.undoes = scope.report.undoes
        with scope.journal() as database:
            found = entries(database, "WHERE run = ?", self.undoes)
        # A peer may name any run, but it has a say only in the job that it shares.
        self._foreign = any(entry.report.job != scope.report.job for entry in found)
        self._deleted = any(it.report.summary and it.report.summary.deleted for it in found)

    @cached_property
    def _archived(self) -> pl.DataFrame:
        archived = self._source.archived(self.undoes)
        archived = archived.with_columns(id_hash=hash_ids(archived["id"]))
        # A deleted row may be entered and deleted again. If that newer row is back, it stays.
        with self._scope.journal() as database:
            back = record.restored_later(database, self._scope.report.job, self.undoes)
        return archived.filter(~among(archived["id_hash"].to_numpy(), np.array(back, np.int64)))

    def rows(self, wanted: bytes | None) -> pl.DataFrame:
        """The ID hash and the written ID of the run's rows, by the record or by the archive."""
        if self._foreign:
            return _ROWS.to_frame()
        with self._scope.journal() as database:
            recorded = pl.DataFrame(record.ids_of_run(database, self.undoes), _ROWS, orient="row")
        rows = pl.concat([self._archived[_ROWS.names()], recorded])
        rows = rows.unique("id_hash", keep="first", maintain_order=True)
        if wanted is None:
            return rows
        return rows.filter(among(rows["id_hash"].to_numpy(), as_hashes(wanted)))

    def select(self, ids: Sequence[RowId]) -> Hashes:
        """The hashes of `ids`, each of which must be a row to restore."""
        self._source.read()
        hashes = hash_ids(self._source.canonical_ids(ids))
        if len(unknown := np.flatnonzero(~among(hashes, self.rows(None)["id_hash"]))):
            raise InputError(
                f"the ID in place {unknown[0] + 1:,} of the list was not removed by run "
                f"{self.undoes}, or is restored already. "
                "`twinless explain ID` names a row's run."
            )
        return hashes

    def restore(self, wanted: bytes | None) -> Restored:
        """Put the rows back in the table and take them off the record; then read the table."""
        rows, report = self.rows(wanted), self._scope.report
        self._require_last_removal(rows)
        archived = self._archived.join(rows, on="id_hash", how="semi")
        promise = (
            self._source.prepare_restore(self.undoes, archived["id"]) if len(archived) else b""
        )
        with self._scope.journal() as database:
            hashes = rows["id_hash"].to_list()
            record.mark_undone(database, report.job, self.undoes, report.run, hashes)
        self._source.read()
        self._record.refresh()
        lost = len(rows) - len(self._in_source(rows["id_hash"]))
        if self._deleted and lost:
            raise TwinlessError(
                f"{lost:,} of the rows that run {self.undoes} deleted are in neither the table nor "
                "its archive, so nothing was restored. Check that the job still names the same "
                "table, or name the other rows with --ids."
            )
        # A row that an earlier run removed too stays removed for the readers of commands.
        freed = rows.join(self._record.standing, on="id_hash", how="anti")
        return Restored(len(rows), lost, self._written(freed), promise)

    def _require_last_removal(self, rows: pl.DataFrame) -> None:
        """A row may have been deleted after it had first been removed."""
        removals = self._record.standing.join(rows, on="id_hash", how="semi", maintain_order="left")
        last = removals.drop_nulls().filter(repeats=0)
        last = last.unique("id_hash", keep="last", maintain_order=True)
        for run in last["run"].unique(maintain_order=True):
            if run != self.undoes:
                raise TwinlessError(
                    f"run {run} has removed some of these rows again. Undo that run first."
                )

    def _written(self, rows: pl.DataFrame) -> pl.Series:
        """A ledger has only hashes, so its IDs are looked up in the source."""
        unnamed = rows.filter(pl.col("written").is_null())["id_hash"]
        if unnamed.is_empty():
            return rows["written"]
        found = joined(self._source.written_ids(self._in_source(unnamed)))
        return pl.concat([rows["written"].drop_nulls(), found])

    def _in_source(self, id_hashes: pl.Series) -> Positions:
        everything = np.arange(self._source.snapshot.rows)
        return everything[among(self._record.id_hashes(everything), id_hashes)]
