"""PostgreSQL, through psycopg."""

import json
from collections.abc import Generator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, ClassVar

import psutil
import sqlalchemy as sa

from twinless.daemon.tables.sql import database
from twinless.daemon.tables.sql.database import (
    DIGEST_DIGITS,
    Column,
    Database,
    Digests,
    Expression,
    Query,
    Reference,
    table_clause,
)
from twinless.daemon.tables.sql.faults import Fault
from twinless.protocol.errors import InputError

RELATION = "to_regclass(concat_ws('.', quote_ident(:schema), quote_ident(:name)))"
#: The table and its partitions.
TREE = f"(SELECT {RELATION} UNION SELECT relid FROM pg_partition_tree({RELATION}))"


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
        "23514": Fault.INVALID,
        "23502": Fault.INVALID,
        "54000": Fault.TOO_WIDE,
        "54011": Fault.TOO_WIDE,
        "55000": Fault.NO_IDENTITY,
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
        self._backend = self.run("SELECT pg_backend_pid()").scalar_one()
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
        self.ask(
            "SELECT set_config(name, value, false)"
            " FROM pg_settings JOIN json_each_text(:settings) ON key = name",
            settings=json.dumps(settings),
        )

    def is_working(self) -> bool:
        # A backend that is stopped stays "active". Only its own machine can see the difference,
        # until it overruns the time-out that a running backend would have obeyed.
        with suppress(psutil.Error):
            process = psutil.Process(self._backend)
            if process.name().startswith("post") and process.status() == psutil.STATUS_STOPPED:
                return False
        return bool(
            self.ask_apart(
                """
                SELECT 1 FROM pg_stat_activity,
                    CAST(current_setting('statement_timeout') AS interval) AS timeout
                WHERE pid = :pid AND state = 'active' AND wait_event_type IS DISTINCT FROM 'Client'
                  AND (timeout = '0' OR now() < query_start + timeout)
                """,
                pid=self._backend,
            )
        )

    def code(self, error: Any) -> str:
        return error.sqlstate or "08006"

    def constraint(self, error: Any) -> str | None:
        return error.diag.constraint_name or None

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

    def _about(self, name: str, sql: str) -> Sequence[Any]:
        return self.ask(sql, schema=self.schema, name=name)

    def references(self) -> list[Reference]:
        # A key has a copy for each partition at either end, which is passed over.
        rows = self._about(
            self.name,
            f"""
            SELECT nspname, relname, k.oid, child.attname, parent.attname,
                   has_schema_privilege(n.oid, 'USAGE') AND NOT row_security_active(c.oid)
                       AND has_column_privilege(c.oid, child.attnum, 'SELECT')
            FROM pg_constraint k
            JOIN pg_class c ON c.oid = conrelid
            JOIN pg_namespace n ON n.oid = relnamespace
            CROSS JOIN unnest(conkey, confkey) pair(child, parent)
            JOIN pg_attribute child ON child.attrelid = conrelid AND child.attnum = pair.child
            JOIN pg_attribute parent ON parent.attrelid = confrelid AND parent.attnum = pair.parent
            WHERE contype = 'f' AND confrelid IN {TREE}
              AND conparentid NOT IN (SELECT oid FROM pg_constraint WHERE confrelid IN {TREE})
            ORDER BY 1, 2, 3
            """,
        )
        if hidden := sorted({f"{row[0]}.{row[1]}" for row in rows if not row[5]}):
            raise InputError(
                f"the account cannot see every row of {', '.join(map(repr, hidden))}, whose "
                f"foreign keys point at {self.label!r}.\nGrant it SELECT on the keys' columns. "
                "Under row-level security it also needs BYPASSRLS."
            )
        return [
            Reference(schema, table, [(part[3], part[4]) for part in parts])
            for (schema, table, _), parts in groupby(rows, lambda row: row[:3])
        ]

    def triggers(self) -> Sequence[tuple[str, str]]:
        return self._about(
            self.name,
            f"""
            WITH events (event, mask, code) AS (VALUES ('INSERT', 4, '3'), ('DELETE', 8, '4'))
            SELECT tgname, event FROM pg_trigger JOIN events ON tgtype & mask <> 0
            WHERE tgrelid IN {TREE} AND tgenabled <> 'D'
              AND tgconstraint NOT IN (SELECT oid FROM pg_constraint WHERE contype <> 't')
            UNION
            SELECT rulename, event FROM pg_rewrite JOIN events ON CAST(ev_type AS text) = code
            WHERE ev_class = {RELATION} AND ev_enabled <> 'D'
            """,
        )

    def require_full_view(self) -> None:
        # Locking a row counts as an UPDATE.
        rows = self._about(
            self.name,
            f"""
            SELECT command FROM (VALUES ('DELETE', 'd'), ('INSERT', 'a'), ('UPDATE', 'w'))
                AS needed (command, code)
            WHERE row_security_active({RELATION}) AND NOT EXISTS (
                SELECT FROM pg_policy, unnest(polroles) AS role
                WHERE polrelid = {RELATION} AND polpermissive
                  AND CAST(polcmd AS text) IN ('*', code)
                  AND CASE role WHEN 0 THEN true ELSE pg_has_role(role, 'USAGE') END)
            """,
        )
        if rows:
            raise InputError(
                f"no row-level policy of {self.label!r} lets the account "
                f"{', '.join(row.command for row in rows)}, which deleting and undoing need.\n"
                "Give it a policy FOR ALL, or leave out `apply`."
            )

    def insert(self, sql: str) -> None:
        self.run(sql)
        self.run("SET CONSTRAINTS ALL IMMEDIATE")

    def delete(self, statement: sa.Delete) -> int:
        deleted = super().delete(statement)
        self.run("SET CONSTRAINTS ALL IMMEDIATE")
        return deleted

    def check_statement(self, sql: str) -> None:
        """Running it would run the triggers that are FOR EACH STATEMENT."""
        self.run(f"EXPLAIN {sql}")

    def create_archive(self, name: str, definition: str) -> None:
        """Take back what ALTER DEFAULT PRIVILEGES grants, before anyone can see the archive."""
        archive = self.spell(table_clause(self.schema, name, []))
        self.run("BEGIN")
        super().create_archive(name, definition)
        grantees = self._about(
            name,
            "SELECT DISTINCT rolname FROM pg_class c, aclexplode(relacl)"
            f" JOIN pg_roles r ON r.oid = grantee WHERE c.oid = {RELATION} AND grantee <> relowner",
        )
        roles = ", ".join(["PUBLIC", *(self.quote(role) for (role,) in grantees)])
        self.run(f"REVOKE ALL ON {archive} FROM {roles}")
        # pg_read_all_data needs no grant, but is bound by row-level security.
        if self._about(
            self.name, f"SELECT 1 FROM pg_class WHERE oid = {RELATION} AND relrowsecurity"
        ):
            self.run(f"ALTER TABLE {archive} ENABLE ROW LEVEL SECURITY")
        self.run("COMMIT")

    def allow_changes(self, archive: str) -> None:
        """A publication FOR ALL TABLES forbids changes to a table with no replica identity."""
        if self._about(
            archive,
            f"SELECT 1 FROM pg_class WHERE oid = {RELATION} AND relreplident = 'd'"
            " AND pg_has_role(relowner, 'USAGE')",
        ):
            name = self.spell(table_clause(self.schema, archive, []))
            self.run(f"ALTER TABLE {name} REPLICA IDENTITY FULL")
