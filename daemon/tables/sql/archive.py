"""The table that keeps deleted rows, next to the one that they came from.

It has the table's columns, with their types but without constraints, after three of its own:

    twinless_format  the version of this layout
    twinless_run     the run that deleted the row
    twinless_lacks   the columns that were added since, as a JSON list; `undo` leaves them out
"""

import json
from collections.abc import Sequence
from hashlib import sha256

import sqlalchemy as sa

from twinless.daemon.tables.sql.database import Column, Database, Expression, table_clause
from twinless.protocol.errors import InputError

FORMAT = 1
SUFFIX = "_twinless_archive"
MAX_NAME_BYTES = 63
OWN_COLUMNS = {
    "twinless_format": "INTEGER",
    "twinless_run": "TEXT",
    "twinless_lacks": "TEXT",
}


def archive_name(table: str) -> str:
    name = table.encode()
    room = MAX_NAME_BYTES - len(SUFFIX)
    if len(name) > room:
        table = f"{name[: room - 9].decode(errors='ignore')}_{sha256(name).hexdigest()[:8]}"
    return table + SUFFIX


class Archive:
    def __init__(self, database: Database, columns: Sequence[Column]) -> None:
        self._database = database
        self._columns = columns
        self.name = archive_name(database.name)
        names = [*OWN_COLUMNS, *(column.name for column in columns)]
        self.table = table_clause(database.schema, self.name, names)

    def exists(self) -> bool:
        return bool(self._database.columns(self.name))

    def of(self, run: str) -> Expression:
        return self._database.same_text(self.table.c.twinless_run, run)

    def has(self, run: str) -> bool:
        return self.exists() and self._database.count(self.table, self.of(run)) > 0

    def make_ready(self) -> None:
        """Create or widen it. Call this outside a transaction, which MySQL would commit."""
        database, name = self._database, self._database.spell(self.table)
        if not self.exists():
            database.create_archive(self.name, self._creation())
        database.require_plain(self.name)
        missing = self.missing_columns()
        database.allow_changes(self.name)
        for column in missing:
            # In this order, a crash between the two steps does no harm.
            self._note_lack(column.name)
            database.run(f"ALTER TABLE {name} ADD {self._definition(column.name, column.storage)}")

    def check_privileges(self, table: sa.TableClause) -> None:
        """Raise if it could not be made or filled, in a transaction that will be rolled back."""
        if not self.exists():
            self._database.check_creation(self._creation())
            return
        self._database.require_plain(self.name)
        if not self.missing_columns():
            self.take("", table, sa.false())

    def missing_columns(self) -> list[Column]:
        """The table's columns that it has yet to get. Any other difference is refused."""
        held = {column.name: column.storage for column in self._database.columns(self.name)}
        if not held.keys() >= OWN_COLUMNS.keys() or self._database.count(
            self.table, self.table.c.twinless_format != FORMAT
        ):
            raise InputError(
                f"the table {self.name!r} is not an archive of format {FORMAT}. "
                "Rename it, or use the version of twinless that wrote it."
            )
        current = {column.name: column.storage for column in self._columns}
        for name in held.keys() - {*OWN_COLUMNS, "twinless_row"}:
            if held[name] != current.get(name):
                raise InputError(
                    f"the column {name!r} of {self._database.label!r} was dropped, renamed or "
                    f"given another type. Alter the archive {self.name!r} in the same way."
                )
        return [column for column in self._columns if column.name not in held]

    def take(self, run: str, table: sa.TableClause, rows: Expression) -> int:
        """Copy rows in, and count them."""
        query = sa.select(sa.literal(FORMAT), sa.literal(run), sa.literal("[]"), table).where(rows)
        insert = self.table.insert().from_select(list(self.table.c), query)
        options = {"preserve_rowcount": True}
        return self._database.connection.execute(insert, execution_options=options).rowcount

    def columns_of(self, run: str) -> list[Column]:
        """The columns that the table had when `run` deleted from it."""
        query = sa.select(self.table.c.twinless_lacks).where(self.of(run)).limit(1)
        lacks = json.loads(self._database.connection.scalar(query) or "[]")
        missing = self.missing_columns()
        return [each for each in self._columns if each not in missing and each.name not in lacks]

    def _note_lack(self, column: str) -> None:
        connection, lacks = self._database.connection, self.table.c.twinless_lacks
        for old in connection.scalars(sa.select(lacks).distinct()).all():
            new = json.dumps(sorted({*json.loads(old), column}))
            connection.execute(self.table.update().where(lacks == old).values({lacks: new}))

    def _creation(self) -> str:
        database, name = self._database, self._database.spell(self.table)
        types = OWN_COLUMNS | {column.name: column.storage for column in self._columns}
        columns = ", ".join(self._definition(*column) for column in types.items())
        return f"{name} ({columns}{database.archive_ending}"

    def _definition(self, name: str, storage: str) -> str:
        database = self._database
        return f"{database.quote(name)} {database.spell(sa.literal_column(storage))} NULL"
