"""The table that a run changes, with its archive.

A row is known by two digests that the server computes: one of the exact values of its ID, and one
of all its values. So no ID is ever turned into text and back, or compared under a collation that
takes `a` for `A`.
"""

from collections.abc import Collection, Sequence
from typing import Any

import polars as pl
import sqlalchemy as sa

from twinless.daemon.tables.sql.archive import Archive
from twinless.daemon.tables.sql.database import Database, Expression, Query, table_clause
from twinless.daemon.tables.sql.reading import frames
from twinless.protocol.errors import InputError, SourceChanged

ID_DIGEST, ROW_DIGEST = "id_digest", "row_digest"
_BATCH_ROWS = 50_000


class Target:
    def __init__(self, database: Database, id_columns: Sequence[str]) -> None:
        self.database = database
        self.columns = database.columns(database.name)
        self.table = database.table(self.columns)
        self.archive = Archive(database, self.columns)
        by_name = {column.name: column for column in self.columns}
        if not by_name.keys() >= set(id_columns):
            raise SourceChanged(f"the table {database.label!r} has lost its ID. Put it back.")
        self.id_columns = [by_name[name] for name in id_columns]

    def id_digest(self, table: sa.FromClause) -> Expression:
        """Of the rows of the table, or of its archive."""
        return self.database.digest_of(table, self.id_columns)

    def digests(self) -> list[sa.Label[Any]]:
        whole = self.database.digest_of(self.table, self.columns)
        return [self.id_digest(self.table).label(ID_DIGEST), whole.label(ROW_DIGEST)]

    def upload(self, digests: pl.Series) -> sa.Select[Any]:
        """Send ID digests to the server, and give the query that lists them."""
        parts = digests.unique().sort().to_frame().iter_slices(_BATCH_ROWS)
        return self.database.gather(part.to_series().to_list() for part in parts)

    def among(self, digests: sa.Select[Any], table: sa.FromClause) -> Expression:
        return self.id_digest(table).in_(digests)

    def fetch(self, query: Query) -> pl.DataFrame:
        return pl.concat(frames(self.database, query))

    def referenced(self, digests: sa.Select[Any]) -> dict[str, pl.Series]:
        """By table, the ID digests of those rows at which some other row has a foreign key."""
        database, found = self.database, dict[str, pl.Series]()
        for key in database.references():
            name = key.table if key.schema == database.schema else f"{key.schema}.{key.table}"
            own = (key.schema, key.table) == (database.schema, database.name)
            names = [column for column, _ in key.pairs]
            names += [column.name for column in self.id_columns if own]
            child = table_clause(key.schema, key.table, list(dict.fromkeys(names))).alias()
            links = (database.points_at(child.c[a], self.table.c[b]) for a, b in key.pairs)
            digest = self.id_digest(self.table)
            query = sa.select(digest.label(ID_DIGEST)).where(digest.in_(digests))
            query = query.select_from(self.table.join(child, sa.and_(*links)))
            if own:
                query = query.where(digest != self.id_digest(child))
            if not (rows := self.fetch(query.distinct()).to_series()).is_empty():
                found[name] = pl.concat([found.get(name, rows.clear()), rows])
        return found


def require_undoable(database: Database, listed: Collection[str], *events: str) -> None:
    """Raise unless moving rows does no more than move them, apart from the `listed` triggers."""
    database.require_plain(database.name)
    database.require_full_view()
    triggers = {name for name, event in database.triggers() if event in events}
    if unlisted := sorted(triggers.difference(listed)):
        names = ", ".join(f'"{name}"' for name in sorted({*listed, *unlisted}))
        raise InputError(
            f"the table {database.label!r} has triggers or rules that run when rows are deleted "
            f"or put back: {', '.join(map(repr, unlisted))}. `undo` cannot take back what they "
            f"do.\nIf that is acceptable, write `triggers = [{names}]` in the job. Otherwise "
            "leave out `apply`, and have your own system act on the removal commands."
        )
