"""A table's rows as frames, with each value in the text that it would have in any other source."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import polars as pl
import sqlalchemy as sa

from twinless.daemon.tables.sql.database import Column, Database, Expression, Query
from twinless.daemon.tables.sql.mysql import MySQL, exact_float
from twinless.daemon.tables.sql.postgresql import PostgreSQL
from twinless.daemon.tables.sql.sqlite import SQLite
from twinless.daemon.tables.values import as_text, binary_text

CHUNK_BYTES = 2**23
FETCH_ROWS = 1024


@dataclass(frozen=True)
class Reading:
    """How to get a column of one type.

    Dates and decimals are respelled, not parsed: a database holds some, such as `infinity` or
    60 digits, that no type of a frame does.
    """

    #: Applied by the server, and then to the text that it sends.
    select: Callable[[Expression], Expression] = lambda cell: cell
    respell: Callable[[pl.Expr], pl.Expr] = lambda text: text
    #: The kind of cleaning that its type makes needless.
    clean_as: str | None = None


def _decimal(text: pl.Expr) -> pl.Expr:
    short = text.str.strip_chars_end("0").str.strip_suffix(".")
    return pl.when(text.str.contains(".", literal=True)).then(short).otherwise(text)


def _time(text: pl.Expr) -> pl.Expr:
    return pl.when(text.str.contains(r":[0-9]{2}\.[0-9]*0$")).then(_decimal(text)).otherwise(text)


def _local(text: pl.Expr) -> pl.Expr:
    return text.str.strip_suffix(" 00:00:00")


def _utc(text: pl.Expr) -> pl.Expr:
    return pl.when(text.str.ends_with("+00")).then(text.str.head(-3) + "Z").otherwise(text)


def _single(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Float32)


def _double(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Float64)


def _truth(no: str, yes: str) -> Reading:
    return Reading(respell=lambda text: text.replace({no: "false", yes: "true"}))


def _unpadded(cell: Expression) -> Expression:
    return cell + sa.literal_column("0")


def _by_type(readings: dict[str, Reading]) -> dict[str, Reading]:
    return {kind: reading for kinds, reading in readings.items() for kind in kinds.split()}


READINGS: dict[type[Database], dict[str, Reading]] = {
    PostgreSQL: _by_type(
        {
            "int2 int4 int8": Reading(clean_as="number"),
            "numeric": Reading(respell=_decimal, clean_as="number"),
            "money": Reading(lambda cell: sa.cast(cell, sa.Numeric), _decimal, "number"),
            "float4": Reading(respell=_single),
            "float8": Reading(respell=_double),
            "bool": _truth("f", "t"),
            "bytea": Reading(respell=lambda text: binary_text(text.str.strip_prefix("\\x"))),
            "date": Reading(clean_as="date"),
            "timestamp": Reading(respell=_local, clean_as="date"),
            "timestamptz": Reading(respell=_utc, clean_as="date"),
        }
    ),
    MySQL: _by_type(
        {
            "tinyint smallint mediumint int bigint bit": Reading(_unpadded, clean_as="number"),
            "decimal": Reading(_unpadded, _decimal, "number"),
            "float": Reading(exact_float, _single),
            "double": Reading(respell=_double),
            "binary varbinary tinyblob blob mediumblob longblob vector geometry point linestring "
            "polygon multipoint multilinestring multipolygon geometrycollection geomcollection": (
                Reading(lambda cell: sa.type_coerce(cell, sa.LargeBinary))
            ),
            "date": Reading(clean_as="date"),
            "time": Reading(respell=_time),
            "datetime": Reading(respell=lambda text: _local(_time(text)), clean_as="date"),
            "timestamp": Reading(respell=lambda text: _time(text) + "Z", clean_as="date"),
        }
    ),
    # A cell has its own type here. The column's only tells what a text or an integer stands for.
    SQLite: _by_type(
        {
            "bool boolean": _truth("0", "1"),
            "time": Reading(respell=_time),
            "datetime timestamp": Reading(respell=lambda text: _local(_time(text))),
        }
    ),
}


def reading_of(database: Database, column: Column) -> Reading:
    return READINGS[type(database)].get(column.kind, Reading())


def as_texts(
    database: Database, table: sa.FromClause, columns: Sequence[Column]
) -> tuple[list[sa.Label[Any]], list[pl.Expr]]:
    """What to select for `columns`, and what to make of the `frames` of that query."""
    cells, texts = [], []
    for index, column in enumerate(columns):
        reading, label = reading_of(database, column), f"twinless_{index}"
        cells.append(reading.select(table.c[column.name]).label(label))
        texts.append(reading.respell(pl.col(label)).alias(label))
    return cells, texts


def frames(database: Database, query: Query) -> Generator[pl.DataFrame, None, None]:
    """A query's rows as text, under the labels that it gives its columns, in at least one chunk."""
    schema = dict.fromkeys(query.selected_columns.keys(), pl.String)
    yield pl.DataFrame(schema=schema)
    if isinstance(database, PostgreSQL):
        # The header keeps a first cell from passing for a byte-order mark or a compressed file.
        header = f"{','.join(schema)}\n".encode()
        with closing(database.csv(query, CHUNK_BYTES)) as pieces:
            for piece in pieces:
                yield pl.read_csv(header + piece, schema=schema)
        return
    if isinstance(database, MySQL):
        query = query.with_only_columns(*map(_text_or_bytes, query.selected_columns))
    result = database.connection.execute(query, execution_options={"stream_results": True})
    yield from _joined(_fetched(result, list(schema)))


def _fetched(result: sa.Result[*tuple[Any, ...]], names: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Few rows at first, and always few if they are large."""
    count = 1
    while rows := result.fetchmany(count):
        part = pl.DataFrame(dict(zip(names, map(_texts, zip(*rows, strict=True)), strict=True)))
        yield part
        fitting = int(CHUNK_BYTES * part.height // (part.estimated_size() + 1))
        count = max(1, min(8 * count, fitting, FETCH_ROWS))


def _text_or_bytes(cell: Expression) -> Expression:
    return cell if isinstance(cell.type, sa.LargeBinary) else sa.cast(cell, sa.CHAR).label(cell.key)


def _texts(cells: Sequence[object]) -> pl.Series:
    kinds = set(map(type, cells)) - {type(None)}
    if len(kinds) <= 1:
        return as_text(pl.Series(cells))
    parts = (_texts([cell if type(cell) is kind else None for cell in cells]) for kind in kinds)
    return pl.select(pl.coalesce(parts)).to_series()


def _joined(parts: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    for first in parts:
        chunk, size = [first], first.estimated_size()
        while size < CHUNK_BYTES and (part := next(parts, None)) is not None:
            chunk.append(part)
            size += part.estimated_size()
        yield pl.concat(chunk).rechunk()
