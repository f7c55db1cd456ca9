"""A Parquet file, or a folder of parts. The outputs keep the columns' types."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from twinless.daemon.tables import store
from twinless.daemon.tables.files import PathSource, too_large_unpacked, unpacked_limit
from twinless.daemon.tables.parquet.arrow import ArrowStore, cells, widened
from twinless.daemon.tables.parquet.folder import check_part, list_parts, partition_of
from twinless.daemon.tables.parquet.part import Part
from twinless.daemon.tables.parquet.range_index import RangeIndex, named_range_index
from twinless.daemon.tables.spec import fold_name
from twinless.daemon.tables.store import Columns, DerivedStore, Store
from twinless.protocol.errors import InputError
from twinless.protocol.rows.table import Positions

#: Spark believes this list of columns over the file's own.
_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_ROW_GROUP_BYTES = 2**25
#: Giving up early on a column of distinct values halves the time of writing.
_DICTIONARY_BYTES = 2**17


class ParquetSource(PathSource):
    def files(self) -> Sequence[Path]:
        return list_parts(self.spec.path) if self.spec.path.is_dir() else [self.spec.path]

    def new_store(self, folder: Path) -> Store:
        return DerivedStore(folder, self._derive)

    def read_files(self, files: Sequence[Path]) -> Iterator[pl.DataFrame]:
        for file in files if self.spec.path.is_dir() else ():
            check_part(file, self.name_of(file))
        self._parts = [Part(file, self.name_of(file)) for file in files]
        _check_unpacked_size(self._parts)
        self._unit = _int96_unit(self._parts)
        self._indexes = {part: self._index_of(part) for part in self._parts}
        self._schemas = [self._schema_of(part) for part in self._parts]
        self._schema = _common_schema(self._parts, self._schemas)
        #: Each category column's categories, or None once they have differed between batches.
        self._categories: dict[str, pa.Array | None] = {}
        self._rows = ArrowStore(self.work / "arrow")
        self.header = self._schema.names
        # The longest decimals come as text.
        self.typed = {(it.name, "number") for it in self._schema if pa.types.is_decimal(it.type)}
        chunks = self._rows.regroup(self._batches(), store.CHUNK_CELLS * store.CELL_BYTES)
        for chunk in itertools.chain([pa.Table.from_batches([], self._schema)], chunks):
            self._rows.append(chunk)
            yield self._used_cells(chunk)

    def place(self, row: int) -> str:
        for part in self._parts:
            if row < part.rows:
                break
            row -= part.rows
        return f"row {row + 1}" + ("" if part.path == self.spec.path else f" of {part.name}")

    def write_rows(self, rows: Positions, folder: Path, name: str) -> None:
        schema = pa.schema(map(self._output_field, self._schema), self._schema.metadata)
        with (
            pa.OSFile(bytes(folder / f"{name}.parquet"), "wb") as file,
            pq.ParquetWriter(file, schema, dictionary_pagesize_limit=_DICTIONARY_BYTES) as writer,
        ):
            for chunk in self._rows.regroup(self._rows.stream(rows), _ROW_GROUP_BYTES):
                writer.write_table(chunk.cast(schema))

    def _partition(self, part: Part) -> dict[str, str | None]:
        return partition_of(part.path.relative_to(self.spec.path))

    def _index_of(self, part: Part) -> RangeIndex | None:
        """Like pandas, this ignores an index that was saved for another number of rows."""
        index = named_range_index(part.schema(self._unit))
        if index is None or len(index.values) == part.rows:
            return index
        if fold_name(index.name) in map(fold_name, self.spec.id_columns):
            raise InputError(
                f"{part.name} lacks the values of the pandas index {index.name!r}, which `id` "
                "names. Save the table again with `to_parquet(..., index=True)`."
            )
        return None

    def _schema_of(self, part: Part) -> pa.Schema:
        index = self._indexes[part]
        schema = index.schema if index else part.schema(self._unit)
        for name in self._partition(part):
            if name not in schema.names:
                metadata = {k: v for k, v in (schema.metadata or {}).items() if k != _SPARK_SCHEMA}
                schema = schema.append(pa.field(name, pa.string())).with_metadata(metadata)
        return schema

    def _batches(self) -> Iterator[pa.Table]:
        for part in self._parts:
            partition, index, start = self._partition(part), self._indexes[part], 0
            for batch in part.batches(self._unit):
                if index:
                    values = pl.Series(index.values[start : start + len(batch)], dtype=pl.Int64)
                    batch = batch.append_column(index.name, values.to_arrow())
                    start += len(batch)
                for name, value in partition.items():
                    if name not in batch.column_names:
                        column = pl.repeat(value, len(batch), dtype=pl.String, eager=True)
                        batch = batch.append_column(name, column.to_arrow())
                batch = batch.select(self._schema.names).cast(self._schema)
                self._note_categories(batch)
                yield batch

    def _note_categories(self, batch: pa.Table) -> None:
        for name, column in zip(batch.column_names, batch.columns, strict=True):
            for array in column.chunks if pa.types.is_dictionary(column.type) else ():
                if len(array.dictionary):
                    first = self._categories.setdefault(name, array.dictionary)
                    if first is not None and not first.equals(array.dictionary):
                        self._categories[name] = None

    def _output_field(self, field: pa.Field) -> pa.Field:
        """The source's own type, unless only the widened one is sure to hold every row."""
        kinds = [schema.field(field.name).type for schema in self._schemas]
        varied = self._categories.get(field.name, ()) is None or kinds.count(kinds[0]) < len(kinds)
        return field if varied else field.with_type(kinds[0])

    def _used_cells(self, chunk: pa.Table) -> pl.DataFrame:
        """The other columns stand empty. Which are used is settled by the first, empty chunk."""
        if not len(chunk):
            return pl.DataFrame(schema={str(n): pl.Null for n in range(chunk.num_columns)})
        empty = pl.Series(dtype=pl.Null).clear(len(chunk))
        used = self._cells(chunk, {*self.layout.used, *self.layout.numbering}).to_dict()
        return pl.DataFrame({name: used.get(name, empty) for name in self.layout.names})

    def _derive(self, index: int, columns: Columns, rows: Positions | None) -> pl.DataFrame:
        names = columns or self.layout.names
        headings = [self._fields[name].name for name in names]
        return self._cells(self._rows.load_rows(index, headings, rows), names)

    @cached_property
    def _fields(self) -> dict[str, pa.Field]:
        return dict(zip(self.layout.names, self._schema, strict=True))

    def _cells(self, chunk: pa.Table, names: Iterable[str]) -> pl.DataFrame:
        columns = []
        for name in names:
            field = self._fields[name]
            column = cells(chunk[field.name], name)
            if name == self.layout.ranked and getattr(field.type, "ordered", False):
                column = self._in_order(column, field.name)
            columns.append(column)
        return pl.DataFrame(columns)

    def _in_order(self, column: pl.Series, heading: str) -> pl.Series:
        """An ordered category as an enum, which is how `keep` learns its order."""
        if column.name in self.layout.cleanings or column.dtype != pl.String:
            return column
        categories = self._categories.get(heading, pa.nulls(0, pa.string()))
        if categories is None:
            raise InputError(
                f"the ordered categories of column {column.name!r} are not the same throughout the "
                "table, so `keep` cannot order them. Export the column with one list of categories."
            )
        return column.cast(pl.Enum(pl.Series(categories)))


def _check_unpacked_size(parts: Sequence[Part]) -> None:
    room = unpacked_limit(sum(part.path.stat().st_size for part in parts))
    room -= sum(part.declared_size() for part in parts)
    for exact in (False, True) if room >= 0 else ():
        sizes = (size for part in parts for size in part.text_sizes(exact))
        if all(total <= room for total in itertools.accumulate(sizes)):
            return
    raise too_large_unpacked("If that is right, export it as CSV, without compression.")


def _int96_unit(parts: Sequence[Part]) -> str:
    units, narrowing = {"us", "ns"}, []
    for part in parts:
        for column, fitting in part.int96_columns():
            if not units <= fitting:
                units &= fitting
                narrowing.append(repr(column))
    if not units:
        raise InputError(
            f"the INT96 timestamps of {' and '.join(dict.fromkeys(narrowing))} cannot be held "
            "exactly: they have both nanoseconds and years outside 1677 to 2262. "
            "Export them as microseconds, or as text."
        )
    return max(units)


def _common_schema(parts: Sequence[Part], schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Parts may order their columns differently, and may have no type for a column of nulls."""
    common = None
    for part, schema in zip(parts, schemas, strict=True):
        fields = {field.name: field.with_type(widened(field.type)) for field in schema}
        common = fields if common is None else common
        if odd := common.keys() ^ fields.keys():
            raise InputError(
                f"only one of {parts[0].name} and {part.name} has the column {min(odd)!r}. "
                "Export all parts with the same columns."
            )
        for name, field in fields.items():
            try:
                common[name] = pa.unify_schemas([pa.schema([common[name]]), pa.schema([field])])[0]
            except (pa.ArrowTypeError, pa.ArrowInvalid):
                raise InputError(
                    f"column {name!r} is {field.type} in {part.name}, but {common[name].type} in "
                    "an earlier part. Export all parts with the same types."
                ) from None
    return pa.schema((common or {}).values(), schemas[0].metadata)
