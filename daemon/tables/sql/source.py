"""A database table as the source of a run."""

from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

import polars as pl
import sqlalchemy as sa

from twinless.daemon.disk import write_whole
from twinless.daemon.tables.columns import resolve
from twinless.daemon.tables.snapshot import SnapshotSource
from twinless.daemon.tables.spec import TableSpec
from twinless.daemon.tables.sql.archive import require_plain
from twinless.daemon.tables.sql.connect import connect
from twinless.daemon.tables.sql.database import Column, Database
from twinless.daemon.tables.sql.deletion import DIGESTS, Deletion, Plan, check_privileges, digests
from twinless.daemon.tables.sql.reading import frames, reading_of
from twinless.daemon.tables.store import Store
from twinless.protocol.errors import TwinlessError
from twinless.protocol.rows.table import Removal


class DatabaseSource(SnapshotSource):
    def __init__(self, spec: TableSpec, run: str, work: Path) -> None:
        super().__init__(spec, run, work)
        self._plan_file = work / "deletion.plan"
        self._done_file = work / "deletion.done"
        #: The connection whose open transaction has deleted the rows.
        self._held: Database | None = None

    @property
    def label(self) -> str:
        return f"table {self.spec.table or '?'}"

    def place(self, row: int) -> str:
        return f"row {row + 1} by {', '.join(self._order)}"

    def chunks(self) -> Generator[pl.DataFrame, None, None]:
        database = connect(self.spec.source, self.spec.table)
        with closing(database), database.explaining("read"):
            database.run(database.begin_reading)
            columns = database.columns(database.name)
            self.header = [column.name for column in columns]
            layout = resolve(self.spec, self.header)
            self._id_columns = [self.header[layout.names.index(name)] for name in layout.ids]
            self.typed = {(each.name, reading_of(database, each).clean_as) for each in columns}
            yield from self._rows(database, columns)

    def _rows(
        self, database: Database, columns: Sequence[Column]
    ) -> Generator[pl.DataFrame, None, None]:
        table = database.table(columns)
        cells, respelled = [], []
        for index, column in enumerate(columns):
            reading, label = reading_of(database, column), f"twinless_{index}"
            cells.append(reading.select(table.c[column.name]).label(label))
            respelled.append(reading.respell(pl.col(label)).alias(label))
        if deleting := self.spec.apply == "delete":
            require_plain(database, database.name)
            self._digests = Store(self.work / "digests")
            cells += digests(database, table, self._id_columns)
        key = [each.name for each in sorted(columns, key=lambda each: each.key) if each.key]
        self._order = key or self._id_columns
        query = sa.select(*cells).order_by(*(table.c[name] for name in self._order))
        if not key:
            # A collation may rank two different IDs alike.
            query = query.order_by(database.digest_of(table, self._id_columns))
        empty = pl.DataFrame(schema=dict.fromkeys(query.selected_columns.keys(), pl.String))
        with closing(frames(database, query)) as found:
            for frame in chain([empty], found):
                if deleting:
                    self._digests.append(frame[DIGESTS.names()])
                yield frame.select(respelled)

    def check_privileges(self) -> None:
        if self.spec.apply == "delete":
            database = connect(self.spec.source, self.spec.table)
            with closing(database), database.explaining("delete from"):
                check_privileges(database)

    def prepare(self, removal: Removal) -> None:
        self.roll_back()
        if self.spec.apply != "delete" or not len(removal.removed):
            return
        assert self.spec.table
        removed, twins = (self._digests.gather(rows) for rows in (removal.removed, removal.twins))
        plan = Plan(self.spec.table, self._id_columns, removed, twins)
        plan.save(self._plan_file)
        self._begin(plan, voted=False)

    def recover(self) -> None:
        # A party that has voted cannot back out, so `commit` reports what is wrong, if it comes.
        if self._pending and self._held is None:
            with suppress(TwinlessError):
                self._begin(Plan.load(self._plan_file), voted=True)

    def commit(self) -> None:
        if not self._pending:
            return
        if self._held is not None:
            with suppress(TwinlessError):
                self._finish()
                return
        self._begin(Plan.load(self._plan_file), voted=True)
        self._finish()

    def roll_back(self) -> None:
        if self._held is not None:
            self._held.close()
            self._held = None
        self._plan_file.unlink(missing_ok=True)

    @property
    def _pending(self) -> bool:
        return self._plan_file.exists() and not self._done_file.exists()

    def _begin(self, plan: Plan, voted: bool) -> None:
        database = connect(self.spec.source, plan.table)
        with database.explaining("delete from"):
            deletion = Deletion(database, plan, self.run)
            if voted:
                deletion.as_they_are()
            else:
                deletion.as_read()
        self._held = database

    def _finish(self) -> None:
        database, self._held = self._held, None
        assert database is not None
        with closing(database), database.explaining("delete from"):
            database.run("COMMIT")
        write_whole(self._done_file, b"")
