"""Archive and delete rows in one transaction, which stays open until the parties have decided."""

from collections.abc import Collection
from typing import Any

import polars as pl
import sqlalchemy as sa

from twinless.daemon.tables.sql.database import Database, DatabaseError, Expression
from twinless.daemon.tables.sql.faults import BAD_ROWS
from twinless.daemon.tables.sql.promise import Promise
from twinless.daemon.tables.sql.restoration import copy_back
from twinless.daemon.tables.sql.target import ID_DIGEST, Target, require_undoable
from twinless.protocol.errors import InputError, SourceChanged, TwinlessError


def require_deletable(database: Database, triggers: Collection[str]) -> None:
    require_undoable(database, triggers, "DELETE", "INSERT")
    database.references()  # raises if the account could not see the rows that point here


def check_privileges(target: Target) -> None:
    """Take a deletion's steps on no rows. The caller rolls them back."""
    database, table = target.database, target.table
    database.gather([])
    database.run(database.begin_writing)
    database.connection.execute(sa.select(table).where(sa.false()).with_for_update()).close()
    target.archive.check_privileges(table)
    stored = [column for column in target.columns if not column.generated]
    nothing = sa.select(*(table.c[column.name] for column in stored)).where(sa.false())
    database.check_statement(database.insertion(stored, nothing))
    database.check_statement(database.spell(table.delete().where(sa.false())))


class Deletion:
    """One attempt, on one connection. It leaves its transaction open."""

    def __init__(
        self, database: Database, promise: Promise, run: str, triggers: Collection[str]
    ) -> None:
        self._database, self._promise, self._run, self._triggers = database, promise, run, triggers
        self._target = Target(database, promise.id_columns)
        self._table, self._archive = self._target.table, self._target.archive

    def as_read(self, removed: pl.DataFrame, twins: pl.DataFrame) -> None:
        """Before the vote, when any change to these digests is a reason to stop."""
        # The archive's rows are how `as_they_are` knows that the commit has happened.
        if self._archive.has(self._run):
            raise InputError(
                f"the archive {self._archive.name!r} already holds rows of a run {self._run}. "
                "Give this run another ID."
            )
        found = self._lock()
        locked = found[0].height
        if locked < removed.height and locked < self._database.count(self._table, self._chosen):
            raise self._kept()
        for now, read in zip(found, (removed, twins), strict=True):
            if not now.sort(ID_DIGEST).equals(read.sort(ID_DIGEST)):
                raise self._changed()
        self._delete(removed.height)

    def as_they_are(self) -> None:
        """After the vote, when the locks were lost and the other parties may have committed.

        What others did to the rows meanwhile counts as done just after the commit, with the one
        exception that another run took a twin: then both runs together would leave no row.
        """
        if self._archive.has(self._run):
            self._database.run("BEGIN")  # there is nothing left to commit
            return
        removed, twins = self._lock()
        # Only now is it certain that an earlier connection is not still committing.
        if self._archive.has(self._run):
            return
        promised = self._promise.twins
        if len(vanished := promised.filter(~promised.is_in(twins[ID_DIGEST].implode()))):
            self._refuse_rival(vanished)
        self._delete(removed.height)

    @property
    def _chosen(self) -> Expression:
        return self._target.among(self._removed, self._table)

    def _lock(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        database, target = self._database, self._target

        def lock(digests: sa.Select[Any], shared: bool) -> pl.DataFrame:
            query = sa.select(*target.digests()).where(target.among(digests, self._table))
            return target.fetch(query.with_for_update(read=shared))

        require_deletable(database, self._triggers)
        self._archive.make_ready()
        self._removed, twins = target.upload(self._promise.rows), target.upload(self._promise.twins)
        database.run(database.begin_writing)
        found = lock(self._removed, shared=False), lock(twins, shared=True)
        if database.columns(database.name) != target.columns:
            raise self._changed()
        return found

    def _delete(self, locked: int) -> None:
        database, chosen = self._database, self._chosen
        require_deletable(database, self._triggers)  # again, now that the locks keep out changes
        for child in self._target.referenced(self._removed):
            raise TwinlessError(
                f"cannot delete from {database.label!r}: a foreign key of {child!r} now points at "
                "rows that this run removes.\nPoint those rows at the kept twins, or delete them."
            )
        archived = self._archive.take(self._run, self._table, chosen)
        deleted = database.delete(self._table.delete().where(chosen))
        # Locks do not keep out a new row with the same ID.
        if archived != locked or deleted > archived:
            raise self._changed()
        if deleted < archived and database.count(self._table, chosen):
            raise self._kept()
        self._try_undo()

    def _try_undo(self) -> None:
        """Only the server knows all that it demands of a new row, so let it judge."""
        database = self._database
        database.run("SAVEPOINT deleted")
        try:
            with database.explaining("restore"):
                copy_back(self._target, self._run, self._archive.of(self._run))
        except DatabaseError as error:
            if error.fault not in BAD_ROWS:
                raise
            raise TwinlessError(
                f"nothing was deleted, because `undo` could not put the rows back: {error}"
            ) from None
        database.run("ROLLBACK TO SAVEPOINT deleted")

    def _refuse_rival(self, vanished: pl.Series) -> None:
        archive = self._archive.table
        taken = self._target.among(self._target.upload(vanished), archive)
        query = sa.select(archive.c.twinless_run).where(taken).limit(1)
        if rival := self._database.connection.scalar(query):
            raise TwinlessError(
                f"run {rival} has deleted rows of {self._database.label!r} that this run keeps. "
                f"Have every party run `twinless undo {rival} --alone`; this run then finishes "
                "by itself."
            )

    def _kept(self) -> TwinlessError:
        return TwinlessError(
            f"a trigger, rule or policy of {self._database.label!r} keeps rows from being deleted. "
            "Leave out `apply` and have your own system act on the removal commands."
        )

    def _changed(self) -> SourceChanged:
        return SourceChanged(
            f"rows of {self._database.label!r} that this run removes, or their twins, changed "
            "after they were read. Nothing was deleted; run again."
        )
