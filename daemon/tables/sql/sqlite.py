"""SQLite, through the standard library."""

import re
import sqlite3
from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar, cast

import sqlalchemy as sa

from twinless.daemon.tables.sql import database
from twinless.daemon.tables.sql.database import (
    DIGEST_DIGITS,
    Column,
    Database,
    DatabaseError,
    Expression,
    Reference,
)
from twinless.daemon.tables.sql.faults import Fault
from twinless.protocol.errors import InputError

#: A function takes at most this many arguments in older versions.
MAX_ARGUMENTS = 100
#: A comment, a quoted name or a word.
_TOKEN = re.compile(r"""--[^\n]*|/\*.*?\*/|"[^"]*"|'[^']*'|`[^`]*`|\[[^]]*]|[\w$]+""", re.DOTALL)


def _digest(*values: object) -> str:
    return blake2b(ascii(values).encode(), digest_size=DIGEST_DIGITS // 2).hexdigest()


class SQLite(Database):
    driver = "sqlite+pysqlite"
    extra = ""
    begin_reading = "PRAGMA query_only = ON"
    begin_writing = "BEGIN IMMEDIATE"
    restoring = "INSERT OR ABORT INTO {table} ({columns}) {rows}"
    faults: ClassVar = {
        "SQLITE_BUSY": Fault.LOCKED,
        "SQLITE_READONLY": Fault.DENIED,
        "SQLITE_READONLY_DIRECTORY": Fault.DENIED,
        "SQLITE_CONSTRAINT_FOREIGNKEY": Fault.FOREIGN_KEY,
        "SQLITE_CONSTRAINT_PRIMARYKEY": Fault.CLASH,
        "SQLITE_CONSTRAINT_UNIQUE": Fault.CLASH,
        "SQLITE_CONSTRAINT_CHECK": Fault.INVALID,
        "SQLITE_CONSTRAINT_NOTNULL": Fault.INVALID,
        "SQLITE_FULL": Fault.FULL,
        "SQLITE_NOTADB": Fault.UNREADABLE,
        "SQLITE_CORRUPT": Fault.UNREADABLE,
        "SQLITE_MISMATCH": Fault.UNREADABLE,
    }

    def engine_options(self, url: sa.URL) -> dict[str, Any]:
        # "rw" creates no file, and unlike "ro" it can clear up after a writer that was killed.
        address = f"{Path(url.database or '').absolute().as_uri()}?mode=rw"
        return {
            "creator": lambda: sqlite3.connect(
                address, uri=True, timeout=database.WAIT_SECONDS, check_same_thread=False
            )
        }

    @property
    def _driver(self) -> sqlite3.Connection:
        return cast(sqlite3.Connection, self.connection.connection.driver_connection)

    def set_up(self) -> None:
        self.run("PRAGMA foreign_keys = ON")
        # Changes that spill to the file before the commit would lock out its readers.
        self.run("PRAGMA cache_spill = OFF")
        self._driver.create_function("twinless_digest", -1, _digest, deterministic=True)

    def code(self, error: Any) -> str:
        # The driver's own complaint, about text that it cannot decode, has no code.
        return getattr(error, "sqlite_errorname", "SQLITE_MISMATCH")

    def constraint(self, error: Any) -> str | None:
        return str(error).partition(" constraint failed: ")[2] or None

    def locate(self, schema: str | None, name: str) -> tuple[str, str] | None:
        rows = self.ask(
            "SELECT name FROM sqlite_master"
            " WHERE type IN ('table', 'view') AND name = :name COLLATE NOCASE",
            name=name,
        )
        return ("main", rows[0].name) if rows and schema in (None, "main") else None

    def columns(self, name: str) -> list[Column]:
        rows = self.ask(
            "SELECT * FROM pragma_table_xinfo(:name, 'main') WHERE hidden <> 1",
            name=name,
        )
        # Only a column without a type converts nothing.
        return [Column(row.name, row.type.lower(), "", bool(row.hidden), row.pk) for row in rows]

    def is_plain(self, name: str) -> bool:
        # Views and virtual tables have no page.
        return bool(
            self.ask(
                "SELECT 1 FROM sqlite_master WHERE name = :name COLLATE NOCASE AND rootpage > 0",
                name=name,
            )
        )

    def digest(self, cells: Sequence[Expression]) -> Expression:
        if len(cells) > MAX_ARGUMENTS:
            starts = range(0, len(cells), MAX_ARGUMENTS)
            cells = [self.digest(cells[start : start + MAX_ARGUMENTS]) for start in starts]
        return sa.func.twinless_digest(*cells)

    def references(self) -> list[Reference]:
        rows = self.ask(
            """
            SELECT child.name, link.id, link."from", parent.name
            FROM sqlite_master child, pragma_foreign_key_list(child.name) link,
                 pragma_table_xinfo(:name, 'main') parent
            WHERE child.type = 'table' AND link."table" = :name COLLATE NOCASE
              AND coalesce(parent.name = link."to" COLLATE NOCASE, parent.pk = link.seq + 1)
            ORDER BY 1, 2
            """,
            name=self.name,
        )
        return [
            Reference("main", table, [(part[2], part[3]) for part in parts])
            for (table, _), parts in groupby(rows, lambda row: row[:2])
        ]

    def require_faithful(self, columns: Sequence[Column], used: Sequence[Column]) -> None:
        table = self.table(columns)
        kinds = (sa.func.nullif(sa.func.typeof(table.c[each.name]), "null") for each in used)
        query = sa.select(*(sa.func.count((kind == "blob").distinct()) for kind in kinds))
        for column, count in zip(used, self.connection.execute(query).one(), strict=True):
            if count > 1:
                raise InputError(
                    f"column {column.name!r} mixes blobs with other values, so x'12' would pass "
                    "for 12. Give its cells one type, or set `columns` without it."
                )

    def points_at(self, child: Expression, parent: Expression) -> Expression:
        # An expression has no type affinity, so the parent's is applied, as a foreign key does.
        return parent == sa.func.coalesce(child, sa.null())

    def triggers(self) -> Sequence[tuple[str, str]]:
        rows = self.ask(
            "SELECT name, sql FROM sqlite_master"
            " WHERE type = 'trigger' AND tbl_name = :name COLLATE NOCASE",
            name=self.name,
        )
        # These words are reserved, so the first that is not quoted is the event.
        events = {"DELETE", "INSERT", "UPDATE"}
        return [
            (name, next(word for word in _TOKEN.findall(sql.upper()) if word in events))
            for name, sql in rows
        ]

    def insert(self, sql: str) -> None:
        """A deferred foreign key would fail only the commit, so look for new orphans."""
        before = self._orphans()
        self.run("PRAGMA defer_foreign_keys = ON")
        self.run(sql)
        for parent in self._orphans() - before:
            raise DatabaseError(
                f"cannot restore the table {self.label!r} (its key to {parent!r}): "
                f"{Fault.FOREIGN_KEY.value}.",
                Fault.FOREIGN_KEY,
            )

    def _orphans(self) -> Counter[str]:
        query = "SELECT parent, count(*) FROM pragma_foreign_key_check(:name) GROUP BY 1"
        return Counter(dict(self.ask(query, name=self.name)))
