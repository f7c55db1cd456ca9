"""PostgreSQL, through psycopg."""

from collections.abc import Generator, Sequence
from typing import Any, ClassVar

import sqlalchemy as sa

from twinless.daemon.tables.sql import database
from twinless.daemon.tables.sql.database import (
    DIGEST_DIGITS,
    Column,
    Database,
    Digests,
    Expression,
    Fault,
    Query,
    Reference,
)

RELATION = "to_regclass(concat_ws('.', quote_ident(:schema), quote_ident(:name)))"


class PostgreSQL(Database):
    driver = "postgresql+psycopg"
    extra = "postgresql"
    begin_reading = "BEGIN READ ONLY"
    begin_writing = "BEGIN ISOLATION LEVEL READ COMMITTED"
    digest_type = 'text COLLATE "C"'
    restoring = "INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE {rows}"
    faults: ClassVar = {
        "55P03": Fault.LOCKED,
        "40P01": Fault.LOCKED,
        "42501": Fault.DENIED,
        "23503": Fault.FOREIGN_KEY,
        "23001": Fault.FOREIGN_KEY,
        "23505": Fault.CLASH,
        "23P01": Fault.CLASH,
        "53100": Fault.FULL,
        "57P01": Fault.LOST,
        "08006": Fault.LOST,
        "22021": Fault.UNREADABLE,
    }

    def engine_options(self, url: sa.URL) -> dict[str, Any]:
        defaults = {
            "connect_timeout": database.WAIT_SECONDS,
            "keepalives_idle": 30,
            "keepalives_interval": 10,
            "application_name": "twinless",
        }
        options = {name: value for name, value in defaults.items() if name not in url.query}
        return {"connect_args": options | {"client_encoding": "utf8"}}

    def set_up(self) -> None:
        settings = {
            "DateStyle": "ISO",
            "IntervalStyle": "postgres",
            "TimeZone": "UTC",
            "bytea_output": "hex",
            "extra_float_digits": "3",
            "standard_conforming_strings": "on",
            "lock_timeout": f"{database.WAIT_SECONDS}s",
            "idle_in_transaction_session_timeout": "0",
            "transaction_timeout": "0",
            # With no time-out, only these free the locks of a machine that has gone dark.
            "tcp_keepalives_idle": "30",
            "tcp_keepalives_interval": "10",
        }
        for name, value in settings.items():
            self.ask(
                "SELECT set_config(name, :value, false) FROM pg_settings WHERE name = :name",
                name=name,
                value=value,
            )

    def code(self, error: Any) -> str:
        return error.sqlstate or "08006"

    def locate(self, schema: str | None, name: str) -> tuple[str, str] | None:
        rows = self.ask(
            "SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
            f" WHERE c.oid = {RELATION}",
            schema=schema,
            name=name,
        )
        return (rows[0].nspname, rows[0].relname) if rows else None

    def columns(self, name: str) -> list[Column]:
        rows = self.ask(
            f"""
            SELECT attname, coalesce(base.typname, own.typname), format_type(atttypid, atttypmod),
                   attgenerated <> '', coalesce(array_position(conkey, attnum), 0)
            FROM pg_attribute
            JOIN pg_type own ON own.oid = atttypid
            LEFT JOIN pg_type base ON base.oid = own.typbasetype
            LEFT JOIN pg_constraint ON conrelid = attrelid AND contype = 'p'
            WHERE attrelid = {RELATION} AND attnum > 0 AND NOT attisdropped
            ORDER BY attnum
            """,
            schema=self.schema,
            name=name,
        )
        return [Column(*row) for row in rows]

    def is_plain(self, name: str) -> bool:
        # A table that inherits may have columns which its parent does not show.
        return bool(
            self.ask(
                f"SELECT 1 FROM pg_class c WHERE c.oid = {RELATION} AND (relkind = 'p' OR"
                " relkind = 'r' AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid))",
                schema=self.schema,
                name=name,
            )
        )

    def digest(self, cells: Sequence[Expression]) -> Expression:
        # ROW takes any number of values, where a function takes at most 100.
        row = sa.func.convert_to(sa.cast(sa.func.row(*cells), sa.Text), "UTF8")
        return sa.func.left(sa.func.encode(sa.func.sha256(row), "hex"), DIGEST_DIGITS)

    def fill(self, table: sa.TableClause, digests: Digests) -> None:
        if isinstance(digests, sa.Select):
            super().fill(table, digests)
        else:
            with self._cursor().copy(f"COPY {self.spell(table)} FROM STDIN") as copy:
                for batch in digests:
                    copy.write("\n".join(batch) + "\n")
        self.run(f"ANALYZE {self.spell(table)}")

    def csv(self, query: Query, size: int) -> Generator[bytearray, None, None]:
        """A query's rows as CSV, in pieces of whole rows and about `size` bytes."""
        piece = bytearray()
        # COPY takes no parameters, so the driver would leave each percent sign doubled.
        sql = self.spell(query).replace("%%", "%")
        with self._cursor().copy(f"COPY ({sql}) TO STDOUT (FORMAT csv)") as copy:
            for row in copy:
                piece += row
                if len(piece) >= size:
                    yield piece
                    piece = bytearray()
        if piece:
            yield piece

    def _cursor(self) -> Any:
        return self.connection.connection.cursor()

    def references(self) -> list[Reference]:
        return []

    def delete(self, statement: sa.Delete) -> int:
        """The server counts each table's changed rows, even those that this account cannot see."""
        before = self._changes()
        try:
            deleted = self.connection.execute(statement).rowcount
            self.run("SET CONSTRAINTS ALL IMMEDIATE")
        except sa.exc.IntegrityError as error:
            cause: Any = error.orig
            if self.faults.get(self.code(cause)) is Fault.FOREIGN_KEY:
                raise self.referenced(cause.diag.table_name) from None
            raise
        changes = {name: count - before.get(name, 0) for name, count in self._changes().items()}
        if sum(changes.values()) > deleted:
            tables = ", ".join(sorted(name for name, count in changes.items() if count))
            raise self.side_effect(f"a foreign key or a trigger (tables: {tables})")
        if sum(changes.values()) < deleted:
            raise self.side_effect("a foreign table, or unseen since track_counts is off")
        return deleted

    def _changes(self) -> dict[str, int]:
        return dict(
            self.ask(
                "SELECT CAST(CAST(relid AS regclass) AS text), n_tup_upd + n_tup_del"
                " FROM pg_stat_xact_user_tables WHERE n_tup_upd + n_tup_del > 0"
            )
        )
