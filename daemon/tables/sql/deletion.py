"""Archive and delete rows in one transaction, which stays open until the parties have decided.

A row is known by two digests that the server computes: its *mark*, of the exact values of its ID,
and its *seal*, of all its values. So no ID is ever turned into text and back, or compared under a
collation that takes `a` for `A`.
"""

from __future__ import annotations

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sa

from twinless.daemon.disk import write_whole
from twinless.daemon.tables.sql.archive import Archive, require_plain
from twinless.daemon.tables.sql.database import Database, Expression, table_clause
from twinless.daemon.tables.sql.reading import frames
from twinless.protocol.errors import SourceChanged, TwinlessError

PLAN_FORMAT = 1
DIGESTS = pl.Schema({"mark": pl.String, "seal": pl.String})


def digests(database: Database, table: sa.TableClause, ids: Sequence[str]) -> list[sa.Label[Any]]:
    mark, seal = database.digest_of(table, ids), database.digest(list(table.c))
    return [mark.label("mark"), seal.label("seal")]


def check_privileges(database: Database) -> None:
    """Take a deletion's steps on no rows, to try the privileges. The caller rolls them back."""
    columns = database.columns(database.name)
    table = database.table(columns)
    database.gather("removed", [])
    database.run(database.begin_writing)
    database.connection.execute(sa.select(table).where(sa.false()).with_for_update()).close()
    Archive(database, columns).check_privileges(table)
    database.connection.execute(table.delete().where(sa.false()))


@dataclass(frozen=True)
class Plan:
    """All that a process needs to finish a deletion that another one began."""

    table: str
    ids: Sequence[str]
    #: The `DIGESTS` of the rows as they were read.
    removed: pl.DataFrame
    twins: pl.DataFrame

    def save(self, path: Path) -> None:
        """A line of JSON, then the removed rows and the twins as one Arrow file."""
        head = [PLAN_FORMAT, self.table, list(self.ids), self.removed.height]
        rows = io.BytesIO()
        pl.concat([self.removed, self.twins]).write_ipc(rows)
        write_whole(path, json.dumps(head).encode() + b"\n" + rows.getbuffer())

    @classmethod
    def load(cls, path: Path) -> Plan:
        head, _, body = path.read_bytes().partition(b"\n")
        version, *fields = json.loads(head)
        if version != PLAN_FORMAT:
            raise TwinlessError(f"{path} has format {version}. Finish the run with its version.")
        table, ids, removed = fields
        rows = pl.read_ipc(body)
        return cls(table, ids, rows[:removed], rows[removed:])


class Deletion:
    """One attempt, on one connection. It leaves its transaction open."""

    def __init__(self, database: Database, plan: Plan, run: str) -> None:
        self._database, self._plan, self._run = database, plan, run
        require_plain(database, database.name)
        self._columns = database.columns(database.name)
        self._table = database.table(self._columns)
        if not all(name in self._table.c for name in plan.ids):
            raise SourceChanged(f"the table {database.label!r} has lost its ID. Put it back.")
        self._archive = Archive(database, self._columns)
        self._archive.make_ready()
        self._removed = self._gather("removed", plan.removed)
        self._twins = self._gather("twins", plan.twins)

    def as_read(self) -> None:
        """Before the vote, when any change to the rows is a reason to stop."""
        removed, twins = self._lock()
        for found, read in ((removed, self._plan.removed), (twins, self._plan.twins)):
            if not found.sort("mark").equals(read.sort("mark")):
                raise self._changed()
        self._delete(removed.height)

    def as_they_are(self) -> None:
        """After the vote, when the locks were lost and the other parties may have committed.

        What others did to the rows meanwhile counts as done just after the commit, with the one
        exception that another run took a twin: then both runs together would leave no row.
        """
        removed, twins = self._lock()
        # Only now is it certain that an earlier connection is not still committing.
        if self._archive.has(self._run):
            return
        if twins.height < self._plan.twins.height:
            self._refuse_rival(self._plan.twins.join(twins, on="mark", how="anti"))
        self._delete(removed.height)

    def _gather(self, name: str, rows: pl.DataFrame) -> sa.Select[Any]:
        marks = (part.to_series().to_list() for part in rows.sort("mark").iter_slices(50_000))
        return self._database.gather(name, marks)

    def _among(self, marks: sa.Select[Any], table: sa.FromClause) -> Expression:
        return self._database.digest_of(table, self._plan.ids).in_(marks)

    def _lock(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        database = self._database

        def lock(marks: sa.Select[Any], shared: bool) -> pl.DataFrame:
            query = sa.select(*digests(database, self._table, self._plan.ids))
            query = query.where(self._among(marks, self._table)).with_for_update(read=shared)
            return pl.concat([DIGESTS.to_frame(), *frames(database, query)])

        database.run(database.begin_writing)
        found = lock(self._removed, shared=False), lock(self._twins, shared=True)
        if database.columns(database.name) != self._columns:
            raise self._changed()
        return found

    def _delete(self, locked: int) -> None:
        database, doomed = self._database, self._among(self._removed, self._table)
        self._refuse_children(doomed)
        archived = self._archive.take(self._run, self._table, doomed)
        deleted = database.delete(self._table.delete().where(doomed))
        # Locks do not keep out a new row with the same ID.
        if archived != locked or deleted > archived:
            raise self._changed()
        if deleted < archived and database.count(self._table, doomed):
            raise TwinlessError(
                f"a trigger, rule or policy of {database.label!r} keeps rows from being deleted. "
                "Leave out `apply` and have your own system act on the removal commands."
            )

    def _refuse_children(self, doomed: Expression) -> None:
        database = self._database
        for key in database.references():
            # MySQL checks keys row by row, so it could not restore rows that point at each other.
            own = key.table == database.name and not database.checks_each_row
            names = [*(name for name, _ in key.pairs), *(self._plan.ids if own else ())]
            child = table_clause(key.schema, key.table, list(dict.fromkeys(names))).alias()
            links = (self._table.c[parent] == child.c[name] for name, parent in key.pairs)
            query = sa.select(1).select_from(self._table.join(child, sa.and_(*links))).where(doomed)
            if own:
                query = query.where(~self._among(self._removed, child))
            if database.connection.scalar(query.limit(1)):
                raise database.referenced(key.table)

    def _refuse_rival(self, vanished: pl.DataFrame) -> None:
        archive = self._archive.table
        taken = self._among(self._gather("vanished", vanished), archive)
        query = sa.select(archive.c.twinless_run).where(taken).limit(1)
        if rival := self._database.connection.scalar(query):
            raise TwinlessError(
                f"run {rival} has deleted rows of {self._database.label!r} that this run keeps. "
                f"Have every party run `twinless undo {rival}`; this run then finishes by itself."
            )

    def _changed(self) -> SourceChanged:
        return SourceChanged(
            f"rows of {self._database.label!r} that this run removes, or their twins, changed "
            "after they were read. Nothing was deleted; run again."
        )
