"""One connection to one table, and what each kind of database has to do in its own way."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any, ClassVar

import sqlalchemy as sa

from twinless.daemon.tables.sql.faults import Fault
from twinless.daemon.waiting import waiting_on
from twinless.protocol.errors import InputError, TwinlessError, install_hint

#: The longest wait for a connection, and for any one lock.
WAIT_SECONDS = 15
#: The length of a digest of cells, in hexadecimal digits.
DIGEST_DIGITS = 32

Expression = sa.ColumnElement[Any]
Query = sa.Select[*tuple[Any, ...]]
#: Digests in batches, or a query for them.
Digests = Iterable[Sequence[str]] | sa.Select[Any]


@dataclass(frozen=True)
class Column:
    name: str
    #: Its type's bare name, in the database's own words.
    kind: str
    #: The SQL type that holds each of its values unchanged.
    storage: str
    generated: bool
    #: Its place in the primary key, counted from 1, or 0.
    key: int
    #: Left out of `SELECT *`, like the primary key that a hosted MySQL adds.
    invisible: bool = False


@dataclass(frozen=True)
class Reference:
    """A foreign key that points at the table."""

    schema: str
    table: str
    #: Each of its columns, with the column that it points at.
    pairs: Sequence[tuple[str, str]]


class DatabaseError(TwinlessError):
    def __init__(self, text: str, fault: Fault = Fault.OTHER) -> None:
        super().__init__(text)
        self.fault = fault


def table_clause(schema: str | None, name: str, columns: Sequence[str]) -> sa.TableClause:
    """A table in which every name is quoted, whatever it looks like."""
    return sa.table(
        sa.quoted_name(name, True),
        *(sa.column(sa.quoted_name(column, True)) for column in columns),
        schema=schema and sa.quoted_name(schema, True),
    )


class Database(ABC):
    """Transactions are begun and ended by plain statements, so no driver has a say in them."""

    #: SQLAlchemy's name for the dialect and driver, and the extra that installs the driver.
    driver: ClassVar[str]
    extra: ClassVar[str]
    begin_reading: ClassVar[str]
    begin_writing: ClassVar[str]
    faults: ClassVar[dict[str, Fault]]
    digest_type: ClassVar[str] = f"CHAR({DIGEST_DIGITS})"
    #: What follows the last column in the archive's definition.
    archive_ending: ClassVar[str] = ")"
    #: An insert that takes its values as they are, and replaces no row.
    restoring: ClassVar[str]

    def __init__(self, url: sa.URL, table: str) -> None:
        #: The table as the job names it.
        self.label = table
        self._temporary = count()
        self.connection = self._connect(url.set(drivername=self.driver))
        with self.explaining("open"):
            self.set_up()
            self.schema, self.name = self._find(table)

    def _connect(self, url: sa.URL) -> sa.Connection:
        try:
            return sa.create_engine(
                url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT", **self.engine_options(url)
            ).connect()
        except ImportError:
            raise InputError(f"this database needs a driver: {install_hint(self.extra)}.") from None
        except (sa.exc.DBAPIError, OSError, TypeError, ValueError) as error:
            # No table has been touched, so the driver's words hold no cell.
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            if url.password:
                cause = cause.replace(url.password, "***")
            raise InputError(
                f"cannot open the database {url.database}: {cause}\n"
                "Check the job's `source`, and that the database is there."
            ) from None

    def _find(self, table: str) -> tuple[str, str]:
        if found := self.locate(None, table):
            return found
        schema, _, name = table.partition(".")
        if name and (found := self.locate(schema, name)):
            return found
        raise InputError(
            f"the database shows this account no table {table!r}. "
            "Check `table`, with its letter case and schema, and the account's privileges."
        )

    def close(self) -> None:
        """Drop the connection, upon which the database undoes whatever was not committed."""
        if not self.connection.closed:
            self.connection.invalidate()
            self.connection.close()

    @contextmanager
    def explaining(self, action: str) -> Iterator[None]:
        """Close the connection on any failure, and put the database's errors in safe words."""
        try:
            with waiting_on(self.is_working):
                yield
        except BaseException as error:
            driver = self.connection.dialect.loaded_dbapi
            self.close()
            cause = error.orig if isinstance(error, sa.exc.DBAPIError) else error
            if isinstance(cause, UnicodeDecodeError):
                raise DatabaseError(
                    f"cannot {action} the table {self.label!r}: {Fault.UNREADABLE.value}."
                ) from None
            if not isinstance(cause, driver.Error):
                raise
            code = self.code(cause)
            fault = self.faults.get(code, Fault.OTHER)
            if constraint := self.constraint(cause):
                code += f", constraint {constraint!r}"
            raise DatabaseError(
                f"cannot {action} the table {self.label!r} ({code}): {fault.value}.", fault
            ) from None

    def is_working(self) -> bool:
        """Ask the server, on a second connection, whether it is at work for this one."""
        return False

    def ask_apart(self, sql: str, **values: int) -> Sequence[Any]:
        with self.connection.engine.connect() as second:
            return second.execute(sa.text(sql), values).all()

    def run(self, sql: str) -> sa.CursorResult[Any]:
        """Run what Core cannot build. Its variable parts come from `spell` or `quote`."""
        return self.connection.exec_driver_sql(sql)

    def ask(self, sql: str, **values: str | None) -> Sequence[Any]:
        return self.connection.execute(sa.text(sql), values).all()

    def spell(self, element: sa.ClauseElement) -> str:
        """A query, a type or a table as SQL, quoted and escaped for `run`."""
        dialect = self.connection.dialect
        if isinstance(element, sa.TableClause):
            return dialect.identifier_preparer.format_table(element)
        return str(element.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))

    def quote(self, name: str) -> str:
        return self.connection.dialect.identifier_preparer.quote_identifier(name)

    def table(self, columns: Sequence[Column]) -> sa.TableClause:
        return table_clause(self.schema, self.name, [column.name for column in columns])

    def count(self, table: sa.FromClause, condition: Expression) -> int:
        query = sa.select(sa.func.count()).select_from(table).where(condition)
        return self.connection.execute(query).scalar_one()

    def digest_of(self, table: sa.FromClause, columns: Sequence[Column]) -> Expression:
        return self.digest([table.c[column.name] for column in columns])

    def gather(self, digests: Digests) -> sa.Select[Any]:
        """Put distinct digests into a temporary table, and give the query that lists them."""
        table = table_clause(None, f"twinless_digests_{next(self._temporary)}", ["digest"])
        self.run(
            f"CREATE TEMPORARY TABLE {self.spell(table)} (digest {self.digest_type} PRIMARY KEY)"
        )
        self.fill(table, digests)
        return sa.select(table)

    def fill(self, table: sa.TableClause, digests: Digests) -> None:
        if isinstance(digests, sa.Select):
            self.connection.execute(table.insert().from_select(["digest"], digests.distinct()))
            return
        for batch in digests:
            self.connection.execute(table.insert(), [{"digest": digest} for digest in batch])

    def insertion(self, columns: Sequence[Column], rows: Query) -> str:
        return self.restoring.format(
            table=self.spell(self.table([])),
            columns=", ".join(self.quote(column.name) for column in columns),
            rows=self.spell(rows),
        )

    def insert(self, sql: str) -> None:
        """Insert rows, and raise now if they would make the commit fail."""
        self.run(sql)

    def delete(self, statement: sa.Delete) -> int:
        """Delete rows at which no foreign key points, and count them."""
        return self.connection.execute(statement).rowcount

    def points_at(self, child: Expression, parent: Expression) -> Expression:
        """Compare two cells as a foreign key does."""
        return parent == child

    def same_text(self, cell: Expression, text: str) -> Expression:
        return cell == text

    def create_archive(self, name: str, definition: str) -> None:
        self.run(f"CREATE TABLE IF NOT EXISTS {definition}")

    def check_creation(self, definition: str) -> None:
        """Try to create a table, within a transaction that will be rolled back."""
        self.run(f"CREATE TABLE {definition}")

    def check_statement(self, sql: str) -> None:
        """Try a statement on no rows, within a transaction that will be rolled back."""
        self.run(sql)

    def allow_changes(self, archive: str) -> None:  # noqa: B027
        """See that the archive's rows can be updated and deleted."""

    def require_full_view(self) -> None:  # noqa: B027
        """Raise if the server hides from this account what a delete or an undo must know."""

    def require_faithful(  # noqa: B027
        self, columns: Sequence[Column], used: Sequence[Column]
    ) -> None:
        """Just after a read, raise if it gave some value the text of another."""

    def require_plain(self, name: str) -> None:
        if not self.is_plain(name):
            raise InputError(
                f"rows cannot be deleted safely from {name!r}: it is a view, a parent of other "
                "tables or without transactions.\nUse a plain table (InnoDB in MySQL), or leave "
                "out `apply`."
            )

    @abstractmethod
    def engine_options(self, url: sa.URL) -> dict[str, Any]: ...

    @abstractmethod
    def set_up(self) -> None:
        """Fix how values are spelled, bound the waits, and let a transaction stand idle."""

    @abstractmethod
    def code(self, error: Any) -> str:
        """The code of a driver's error, as `faults` has it."""

    @abstractmethod
    def constraint(self, error: Any) -> str | None:
        """The constraint that a driver's error names, if any."""

    @abstractmethod
    def locate(self, schema: str | None, name: str) -> tuple[str, str] | None:
        """The schema and name of a table or view, if there is one."""

    @abstractmethod
    def columns(self, name: str) -> list[Column]:
        """The columns of a table in this table's schema; none if it is missing."""

    @abstractmethod
    def is_plain(self, name: str) -> bool:
        """Whether a table has transactions, and shows all that a delete from it would take."""

    @abstractmethod
    def digest(self, cells: Sequence[Expression]) -> Expression:
        """A hash of the exact values, which no collation, padding or conversion blurs."""

    @abstractmethod
    def references(self) -> list[Reference]:
        """The foreign keys that point at the table. Raises if it cannot see their rows."""

    @abstractmethod
    def triggers(self) -> Sequence[tuple[str, str]]:
        """The table's triggers and rules, each with an event such as "DELETE" that runs it."""
