"""MySQL and MariaDB, through PyMySQL."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any, ClassVar

import sqlalchemy as sa

from twinless.daemon.tables.sql import database
from twinless.daemon.tables.sql.database import (
    DIGEST_DIGITS,
    Column,
    Database,
    Expression,
    Reference,
    table_clause,
)
from twinless.daemon.tables.sql.faults import Fault
from twinless.daemon.tables.sql.mysql_access import granted, tls_context
from twinless.protocol.errors import InputError

#: The warning with which MariaDB gives NULL in place of a long cell.
_TOO_LONG = 1301
#: The collations of character sets in which every byte sequence is Unicode text.
_ALWAYS_TEXT = ("utf", "ucs2", "latin1_")


def exact_float(cell: Expression) -> Expression:
    """As text a FLOAT has six digits, which makes different values equal. A DOUBLE has all."""
    return cell + sa.literal_column("0e0")


def _question_marks(text: Expression) -> Expression:
    return sa.func.char_length(text) - sa.func.char_length(sa.func.replace(text, "?", ""))


def _too_long(place: str) -> InputError:
    return InputError(
        f"{place} holds a cell longer than the server's max_allowed_packet. Raise that setting."
    )


class MySQL(Database):
    driver = "mysql+pymysql"
    extra = "mysql"
    begin_reading = "START TRANSACTION READ ONLY"
    begin_writing = "START TRANSACTION"
    digest_type = f"BINARY({DIGEST_DIGITS})"
    # Clusters and hosted servers demand a primary key.
    archive_ending = ", twinless_row BIGINT AUTO_INCREMENT PRIMARY KEY) ENGINE = InnoDB"
    restoring = "INSERT INTO {table} ({columns}) {rows}"
    faults: ClassVar = {
        "1205": Fault.LOCKED,
        "1213": Fault.LOCKED,
        "1044": Fault.DENIED,
        "1142": Fault.DENIED,
        "1143": Fault.DENIED,
        "1217": Fault.FOREIGN_KEY,
        "1451": Fault.FOREIGN_KEY,
        "1452": Fault.FOREIGN_KEY,
        "1062": Fault.CLASH,
        "1048": Fault.INVALID,
        "1265": Fault.INVALID,
        "3819": Fault.INVALID,
        "4025": Fault.INVALID,
        "1117": Fault.TOO_WIDE,
        "1118": Fault.TOO_WIDE,
        "1021": Fault.FULL,
        "1114": Fault.FULL,
        "2006": Fault.LOST,
        "2013": Fault.LOST,
    }

    def _connect(self, url: sa.URL) -> sa.Connection:
        # SQLAlchemy and PyMySQL each take some of these options, and drop the others' values.
        self._tls = {
            name: values[-1]
            for name, values in url.normalized_query.items()
            if name.startswith("ssl_")
        }
        return super()._connect(url.difference_update_query(self._tls))

    def engine_options(self, url: sa.URL) -> dict[str, Any]:
        return {
            "connect_args": {
                "charset": "utf8mb4",
                "connect_timeout": database.WAIT_SECONDS,
                "init_command": "SET sql_mode = "
                "'STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO'",
                **tls_context(self._tls),
            }
        }

    def set_up(self) -> None:
        self._session = self.run("SELECT connection_id()").scalar_one()
        # At this level, and with no semi-join, a scan keeps no lock on the rows that it passes by.
        self.run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        self.run(
            f"""
            SET optimizer_switch = 'semijoin=off', time_zone = '+00:00', foreign_key_checks = 1,
                sql_safe_updates = 0, sql_select_limit = 18446744073709551615,
                innodb_lock_wait_timeout = {database.WAIT_SECONDS},
                lock_wait_timeout = {database.WAIT_SECONDS},
                net_write_timeout = 3600, wait_timeout = 2147483
                /*M!100300 , idle_transaction_timeout = 0, idle_write_transaction_timeout = 0,
                    idle_readonly_transaction_timeout = 0 */
            """
        )

    def is_working(self) -> bool:
        return bool(
            self.ask_apart(
                "SELECT 1 FROM information_schema.processlist WHERE id = :id AND command = 'Query'"
                " AND coalesce(state, '') NOT IN ('Sending to client', 'Writing to net')",
                id=self._session,
            )
        )

    def code(self, error: Any) -> str:
        number = error.args[0] if error.args else None
        return str(number) if isinstance(number, int) and number else "2013"

    def constraint(self, error: Any) -> str | None:
        if self.code(error) not in ("1452", "3819", "4025"):  # other texts may quote a cell
            return None
        found = re.search(r"(?:CONSTRAINT|Check constraint) [`']([^`']*)", error.args[1])
        return found[1] if found else None

    def locate(self, schema: str | None, name: str) -> tuple[str, str] | None:
        rows = self.ask(
            "SELECT table_schema, table_name FROM information_schema.tables"
            " WHERE table_schema = :schema AND table_name = :name",
            schema=schema or self.connection.engine.url.database,
            name=name,
        )
        return (rows[0][0], rows[0][1]) if rows else None

    def columns(self, name: str) -> list[Column]:
        names = {"schema": self.schema, "name": name}
        key = self.ask(
            "SELECT column_name, seq_in_index FROM information_schema.statistics"
            " WHERE table_schema = :schema AND table_name = :name AND index_name = 'PRIMARY'",
            **names,
        )
        rows = self.ask(
            """
            SELECT column_name, data_type, concat_ws(' COLLATE ', column_type, collation_name),
                   generation_expression, extra
            FROM information_schema.columns WHERE table_schema = :schema AND table_name = :name
            ORDER BY ordinal_position
            """,
            **names,
        )
        places = dict(key)
        return [
            Column(
                column, kind, storage, bool(expression), places.get(column, 0), "INVISIBLE" in extra
            )
            for column, kind, storage, expression, extra in rows
        ]

    def is_plain(self, name: str) -> bool:
        return bool(
            self.ask(
                "SELECT 1 FROM information_schema.tables WHERE table_schema = :schema"
                " AND table_name = :name AND table_type = 'BASE TABLE' AND engine = 'InnoDB'",
                schema=self.schema,
                name=name,
            )
        )

    def digest_of(self, table: sa.FromClause, columns: Sequence[Column]) -> Expression:
        cells = ((table.c[column.name], column.kind) for column in columns)
        return self.digest([exact_float(cell) if kind == "float" else cell for cell, kind in cells])

    def same_text(self, cell: Expression, text: str) -> Expression:
        return sa.cast(cell, sa.LargeBinary) == sa.cast(sa.literal(text), sa.LargeBinary)

    def require_faithful(self, columns: Sequence[Column], used: Sequence[Column]) -> None:
        table, dropped = self.table(columns), self._dropped_a_cell()
        for column in columns:
            cell, collation = table.c[column.name], column.storage.partition(" COLLATE ")[2]
            if dropped:
                sent = sa.cast(cell, sa.CHAR if collation else sa.LargeBinary)
                self.connection.scalar(sa.func.sum(sa.func.crc32(sent)))
                if self._dropped_a_cell():
                    raise _too_long(f"column {column.name!r}")
            # The server sends "?" for bytes that stand for no character.
            if collation and not collation.startswith(_ALWAYS_TEXT):
                changed = _question_marks(sa.cast(cell, sa.CHAR)) != _question_marks(cell)
                if self.count(table, changed):
                    raise InputError(
                        f"column {column.name!r} holds bytes that are not text in its character "
                        "set. Fix them, or make the column binary."
                    )
        if dropped:
            raise _too_long("the table")

    def _dropped_a_cell(self) -> bool:
        return any(code == _TOO_LONG for _, code, _ in self.ask("SHOW WARNINGS"))

    def digest(self, cells: Sequence[Expression]) -> Expression:
        # Hashing each cell first keeps a wide row within what CONCAT may return.
        hashes = [
            sa.func.ifnull(sa.func.sha2(sa.cast(cell, sa.LargeBinary), 256), "-") for cell in cells
        ]
        return sa.func.left(sa.func.sha2(sa.func.concat(*hashes), 256), DIGEST_DIGITS)

    def check_creation(self, definition: str) -> None:
        """Creating would commit. A temporary table has the same limits, and needs no commit."""
        self.check_statement(f"CREATE TABLE {definition}")
        self.run(f"CREATE TEMPORARY TABLE {definition}")

    def check_statement(self, sql: str) -> None:
        self.connection.exec_driver_sql("PREPARE checked FROM %s", (sql.replace("%%", "%"),))

    def require_full_view(self) -> None:
        grants = [line for (line,) in self.ask("SHOW GRANTS")]
        table = self.spell(table_clause(self.schema, self.name, []))
        needed = [
            ("SELECT", None, f"{self.quote(self.schema)}.*", "columns and foreign keys"),
            ("TRIGGER", self.name, table, "triggers"),
        ]
        for privilege, name, scope, hidden in needed:
            if not granted(grants, privilege, self.schema, name):
                raise InputError(
                    f"the account lacks a privilege, so the server may hide {hidden} of "
                    f"{self.label!r} from it.\nGrant it {privilege} ON {scope.replace('%%', '%')}, "
                    "or leave out `apply`."
                )

    def triggers(self) -> Sequence[tuple[str, str]]:
        rows = self.ask(
            "SELECT trigger_name, event_manipulation FROM information_schema.triggers"
            " WHERE event_object_schema = :schema AND event_object_table = :name",
            schema=self.schema,
            name=self.name,
        )
        return [(name, event) for name, events in rows for event in events.split(",")]

    def references(self) -> list[Reference]:
        rows = self.ask(
            """
            SELECT table_schema, table_name, constraint_name, column_name, referenced_column_name
            FROM information_schema.key_column_usage
            WHERE referenced_table_schema = :schema AND referenced_table_name = :name
            ORDER BY 1, 2, 3
            """,
            schema=self.schema,
            name=self.name,
        )
        return [
            Reference(schema, table, [(part[3], part[4]) for part in parts])
            for (schema, table, _), parts in groupby(rows, lambda row: row[:3])
        ]

    def delete(self, statement: sa.Delete) -> int:
        """A key in another database may be hidden from the account. Let it forbid the delete,
        but not cascade: `undo` could not bring those rows back."""
        self.run("SAVEPOINT keys_checked")
        super().delete(statement)
        self.run("ROLLBACK TO SAVEPOINT keys_checked")
        self.run("SET foreign_key_checks = 0")
        deleted = super().delete(statement)
        self.run("SET foreign_key_checks = 1")
        return deleted
