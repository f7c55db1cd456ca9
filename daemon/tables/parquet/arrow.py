"""Rows in Arrow's own types, which the outputs are made of, and their cells for Polars."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from twinless.daemon.tables.store import CELL_BYTES, ChunkStore, Columns
from twinless.daemon.tables.values import decimal_text
from twinless.protocol.errors import InputError
from twinless.protocol.rows.table import Positions

_TEXTS = (pa.string(), pa.large_string(), pa.string_view())
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())
_POLARS_DIGITS = 38


class ArrowStore(ChunkStore[pa.Table]):
    """Arrow tables, whose types have been `widened`."""

    def save(self, index: int, chunk: pa.Table) -> None:
        with (
            pa.OSFile(bytes(self._path(index)), "wb") as file,
            pa.ipc.new_stream(file, chunk.schema) as writer,
        ):
            writer.write_table(chunk)

    def load(self, index: int, columns: Columns) -> pa.Table:
        with pa.memory_map(bytes(self._path(index))) as file:
            chunk = pa.ipc.open_stream(file).read_all()
        return chunk if columns is None else chunk.select(list(columns))

    def pick(self, chunk: pa.Table, rows: Positions) -> pa.Table:
        # Given a NumPy array, pyarrow would import pandas.
        return chunk.take(pl.Series(rows).to_arrow()) if len(rows) else chunk.slice(0, 0)

    def join(self, chunks: Iterable[pa.Table]) -> pa.Table:
        return pa.concat_tables(chunks).combine_chunks()

    def row_bytes(self, chunk: pa.Table) -> Positions:
        sizes = np.full(len(chunk), CELL_BYTES * chunk.num_columns, np.int64)
        for column in chunk.columns if len(chunk) else ():
            if not pa.types.is_primitive(column.type):
                sizes += np.concatenate([text_bytes(array) for array in column.chunks])
        return sizes

    def like(self, folder: Path) -> ArrowStore:
        return ArrowStore(folder)


def text_bytes(array: pa.Array) -> Positions:
    """The length of each text. For other types it is the mean size."""
    if pa.types.is_dictionary(array.type):
        indices = pl.Series(array.indices).cast(pl.Int64).fill_null(-1).to_numpy()
        return np.append(text_bytes(array.dictionary), 0).take(indices)
    if len(array) and array.type in _TEXTS + _BYTES:
        if array.type != (wide := widened(array.type)):
            array = array.cast(wide)
        offsets = np.frombuffer(array.buffers()[1], np.int64, len(array) + 1, 8 * array.offset)
        return np.diff(offsets)
    return np.full(len(array), array.nbytes // max(len(array), 1))


def leaves(array: pa.Array) -> Iterator[pa.Array]:
    """The plain values inside lists, records and maps."""
    if isinstance(array, pa.ExtensionArray):
        yield from leaves(array.storage)
    elif isinstance(array, pa.StructArray):
        for field in array.flatten():
            yield from leaves(field)
    elif array.type.num_fields:
        yield from leaves(array.values)
    else:
        yield array


def widened(kind: pa.DataType) -> pa.DataType:
    """A type for the same values, in which pyarrow can pick rows and join any number of them."""

    if kind in _TEXTS + _BYTES:
        return pa.large_string() if kind in _TEXTS else pa.large_binary()

    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(widened(field.type))

    match kind:
        case pa.DictionaryType():
            return pa.dictionary(pa.int32(), kind.value_type, kind.ordered)
        case pa.MapType():
            return pa.map_(inner(kind.key_field), inner(kind.item_field), kind.keys_sorted)
        case pa.ListType():
            return pa.list_(inner(kind.value_field))
        case pa.LargeListType():
            return pa.large_list(inner(kind.value_field))
        case pa.FixedSizeListType():
            return pa.list_(inner(kind.value_field), kind.list_size)
        case pa.StructType():
            return pa.struct(map(inner, kind))
    return kind


def cells(column: pa.ChunkedArray, name: str) -> pl.Series:
    """The same values in a type that Polars has. Different values stay different."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        storage = pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
        values = cells(storage, name)
        return values != 0 if kind.extension_name == "arrow.bool8" else values
    if pa.types.is_nested(kind):  # never compared: it is enough to tell what they are
        return pl.Series(name, dtype=pl.List(pl.Null)).clear(len(column))
    if pa.types.is_dictionary(kind):
        return cells(column.cast(widened(kind.value_type)), name)
    if pa.types.is_timestamp(kind) and kind.tz:  # Polars refuses zones such as +05:30
        column = column.cast(pa.timestamp(kind.unit, "UTC"))
    elif pa.types.is_time(kind):  # Polars has no 24:00:00
        ticks = column.cast(pa.int32() if kind.bit_width == 32 else pa.int64())
        return cells(ticks.cast(pa.int64()).cast(pa.duration(kind.unit)), name)
    elif kind == pa.duration("s"):  # Polars would let milliseconds wrap around
        try:
            column = column.cast(pa.duration("ms"))
        except pa.ArrowInvalid:
            raise InputError(
                f"column {name!r} holds a duration of more than 292 million years. "
                "Correct it, or set `columns` without this column."
            ) from None
    elif pa.types.is_decimal(kind):
        if kind.precision > _POLARS_DIGITS:
            return decimal_text(pl.Series(name, column.cast(pa.large_string())))
        column = column.cast(pa.decimal128(kind.precision, kind.scale))
    elif kind in _TEXTS:
        try:
            column.validate(full=True)
        except pa.ArrowInvalid:
            raise InputError(
                f"column {name!r} holds text that is not UTF-8. "
                "Export it again as UTF-8, or set `columns` without this column."
            ) from None
    return pl.Series(name, column).alias(name)
