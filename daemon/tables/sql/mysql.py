"""MySQL and MariaDB, through PyMySQL."""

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
    Fault,
    Reference,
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
    checks_each_row = True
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
        "1021": Fault.FULL,
        "1114": Fault.FULL,
        "2006": Fault.LOST,
        "2013": Fault.LOST,
    }

    def engine_options(self, url: sa.URL) -> dict[str, Any]:
        return {
            "connect_args": {
                "charset": "utf8mb4",
                "connect_timeout": database.WAIT_SECONDS,
                "init_command": "SET sql_mode = "
                "'STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO'",
            }
        }

    def set_up(self) -> None:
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

    def code(self, error: Any) -> str:
        number = error.args[0] if error.args else None
        return str(number) if isinstance(number, int) and number else "2013"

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
                   generation_expression
            FROM information_schema.columns WHERE table_schema = :schema AND table_name = :name
            ORDER BY ordinal_position
            """,
            **names,
        )
        places = dict(key)
        return [
            Column(column, kind, storage, bool(expression), places.get(column, 0))
            for column, kind, storage, expression in rows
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

    def digest(self, cells: Sequence[Expression]) -> Expression:
        # Hashing each cell first keeps a wide row within what CONCAT may return.
        hashes = [
            sa.func.ifnull(sa.func.sha2(sa.cast(cell, sa.LargeBinary), 256), "-") for cell in cells
        ]
        return sa.func.left(sa.func.sha2(sa.func.concat(*hashes), 256), DIGEST_DIGITS)

    def check_creation(self, sql: str) -> None:
        """Creating would commit. Preparing checks the privileges, and does no more."""
        self.connection.exec_driver_sql("PREPARE rehearsal FROM %s", (sql.replace("%%", "%"),))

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
        """Try the delete with foreign keys on, then do it with them off.

        The server hides the keys of tables on which the account has no privilege, and counts no
        cascade. This way a hidden key can still forbid the delete, but cannot take rows with it.
        """
        self.run("SAVEPOINT trial")
        before = self._changing_statements()
        self.connection.execute(statement)
        if self._changing_statements() > before + 1:
            raise self.side_effect("a trigger")
        self.run("ROLLBACK TO trial")
        self.run("SET foreign_key_checks = 0")
        return self.connection.execute(statement).rowcount

    def _changing_statements(self) -> int:
        rows = self.ask(
            "SHOW SESSION STATUS WHERE variable_name RLIKE '^Com_(delete|update|replace)'"
        )
        return sum(int(count) for _, count in rows)
