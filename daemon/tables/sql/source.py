"""A database table as the source of a run."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import polars as pl
import sqlalchemy as sa

from twinless.daemon.tables import ids as row_ids
from twinless.daemon.tables.columns import resolve
from twinless.daemon.tables.snapshot import SnapshotSource
from twinless.daemon.tables.spec import TableSpec
from twinless.daemon.tables.sql.connect import connect
from twinless.daemon.tables.sql.database import Database
from twinless.daemon.tables.sql.deletion import Deletion, check_privileges, require_deletable
from twinless.daemon.tables.sql.promise import Promise
from twinless.daemon.tables.sql.reading import as_texts, frames, reading_of
from twinless.daemon.tables.sql.restoration import restore
from twinless.daemon.tables.sql.target import ID_DIGEST, ROW_DIGEST, Target
from twinless.daemon.tables.store import Store
from twinless.daemon.tables.values import BadCell
from twinless.protocol.errors import InputError, TwinlessError
from twinless.protocol.rows.table import Positions


class DatabaseSource(SnapshotSource):
    def __init__(self, spec: TableSpec, run: str, work: Path) -> None:
        super().__init__(spec, run, work)
        #: The connection whose open transaction has made a change, and the promise to commit it.
        self._held: Database | None = None
        self._promise = b""

    @property
    def label(self) -> str:
        return f"table {self.spec.table or '?'}"

    def place(self, row: int) -> str:
        return f"row {row + 1} by {', '.join(self._order)}"

    def chunks(self) -> Generator[pl.DataFrame, None, None]:
        with self._connection("read") as database:
            if database is not self._held:
                database.run(database.begin_reading)
            yield from self._rows(self._target(database))

    @contextmanager
    def _connection(self, action: str) -> Iterator[Database]:
        """That of the open transaction, or else one that is closed afterwards."""
        database = self._held or connect(self.spec.source, self.spec.table)
        try:
            with database.explaining(action):
                yield database
        except BaseException:
            self.roll_back()
            raise
        if database is not self._held:
            database.close()

    def _target(self, database: Database) -> Target:
        """Resolve the job's settings against the table as it now is."""
        columns = database.columns(database.name)
        self.header = [column.name for column in columns]
        self.typed = {(each.name, reading_of(database, each).clean_as) for each in columns}
        self.layout = resolve(self.spec, self.header, self.typed)
        named = dict(zip(self.layout.names, columns, strict=True))
        visible = tuple(name for name in self.layout.compared if not named[name].invisible)
        if self.spec.columns is None and visible and visible != self.layout.compared:
            self.spec = self.spec.model_copy(update={"columns": visible})
        self._id_columns = [named[name].name for name in self.layout.ids]
        return Target(database, self._id_columns)

    def _rows(self, target: Target) -> Generator[pl.DataFrame, None, None]:
        database, table = target.database, target.table
        cells, texts = as_texts(database, table, target.columns)
        if self._deleting:
            database.require_plain(database.name)
            self._digests = Store(self.work / "digests")
            cells += target.digests()
        key = [each.name for each in sorted(target.columns, key=lambda each: each.key) if each.key]
        self._order = key or self._id_columns
        query = sa.select(*cells).order_by(*(table.c[name] for name in self._order))
        if not key:
            # A collation may rank two different IDs alike.
            query = query.order_by(target.id_digest(table))
        with closing(frames(database, query)) as found:
            for frame in found:
                if self._deleting:
                    self._digests.append(frame[ID_DIGEST, ROW_DIGEST])
                yield frame.select(texts)
        used = [target.columns[self.layout.names.index(name)] for name in self.layout.used]
        database.require_faithful(target.columns, used)

    @property
    def _deleting(self) -> bool:
        return self.spec.apply == "delete"

    def check_privileges(self) -> None:
        if self._deleting:
            database = connect(self.spec.source, self.spec.table)
            with closing(database), database.explaining("delete from"):
                require_deletable(database, self.spec.triggers)
                check_privileges(self._target(database))

    def referenced(self, rows: Positions) -> dict[str, Positions]:
        if not (self._deleting and len(rows)):
            return {}
        with self._connection("read the foreign keys of") as database:
            require_deletable(database, self.spec.triggers)
            if not database.references():
                return {}
            digests = self._digests.gather(rows, [ID_DIGEST]).to_series()
            target = Target(database, self._id_columns)
            found = target.referenced(target.upload(digests))
        return {
            child: rows[np.flatnonzero(digests.is_in(some.implode()))]
            for child, some in found.items()
        }

    def archived(self, run: str) -> pl.DataFrame:
        return self._archived(run).drop(ID_DIGEST)

    def _archived(self, run: str) -> pl.DataFrame:
        with self._connection("read the archive of") as database:
            target = self._target(database)
            archive = target.archive
            if not archive.has(run):
                return pl.DataFrame(schema=dict.fromkeys(["id", "written", ID_DIGEST], pl.String))
            archive.missing_columns()  # raises if the archive does not fit the table
            cells, texts = as_texts(database, archive.table, target.id_columns)
            digest = target.id_digest(archive.table).label(ID_DIGEST)
            found = target.fetch(sa.select(*cells, digest).where(archive.of(run)))
        parts = found.select(texts)
        written = row_ids.joined(parts)
        parts.columns = list(self.layout.ids)
        try:
            ids = row_ids.canonical(parts, self.layout)
        except BadCell as bad:
            raise InputError(f"in {archive.name!r}, column {bad.column!r} {bad}") from None
        return pl.DataFrame({"id": ids, "written": written, ID_DIGEST: found[ID_DIGEST]}).sort("id")

    def prepare(self, removed: Positions, twins: Positions) -> bytes:
        if not (self._deleting and len(removed)):
            return b""
        assert self.spec.table
        read = self._digests.gather(removed), self._digests.gather(twins)
        promise = Promise(self.spec.table, self._id_columns, read[0][ID_DIGEST], read[1][ID_DIGEST])
        with self._holding(promise, promise.to_bytes()) as database:
            Deletion(database, promise, self.run, self.spec.triggers).as_read(*read)
        return self._promise

    def prepare_restore(self, run: str, ids: pl.Series) -> bytes:
        self.roll_back()
        wanted = pl.col("id").is_in(ids.cast(pl.String).implode(), nulls_equal=True)
        rows = self._archived(run).filter(wanted)[ID_DIGEST]
        if len(rows):
            assert self.spec.table
            self._redo(Promise(self.spec.table, self._id_columns, rows, rows[:0], run).to_bytes())
        return self._promise

    def recover(self, promise: bytes) -> None:
        # A party that has voted cannot back out, so `commit` reports what is wrong, if it comes.
        if promise and promise != self._promise:
            with suppress(TwinlessError):
                self._redo(promise)

    def commit(self, promise: bytes) -> None:
        if not promise:
            return
        if promise == self._promise:
            with suppress(TwinlessError):  # the connection may be lost
                self._commit_transaction()
                return
        self._redo(promise)
        self._commit_transaction()

    def roll_back(self) -> None:
        if self._held is not None:
            self._held.close()
        self._held, self._promise = None, b""

    def _redo(self, data: bytes) -> None:
        """Make the promised change, unless the database shows that it has been committed."""
        promise = Promise.from_bytes(data)
        with self._holding(promise, data) as database:
            if promise.restores is None:
                Deletion(database, promise, self.run, self.spec.triggers).as_they_are()
            else:
                restore(database, promise, self.spec.triggers)

    @contextmanager
    def _holding(self, promise: Promise, data: bytes) -> Iterator[Database]:
        """A new connection, which stays open if all goes well."""
        self.roll_back()
        database = connect(self.spec.source, promise.table)
        with database.explaining("delete from" if promise.restores is None else "restore"):
            yield database
        self._held, self._promise = database, data

    def _commit_transaction(self) -> None:
        with self._connection("commit the change to") as database:
            database.run("COMMIT")
        self.roll_back()
