"""Parquet files, whose outputs keep the columns' types."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import polars as pl
from polars.io.plugins import register_io_source

from twinless.daemon.tables.columns import check_width
from twinless.daemon.tables.files import FileSource
from twinless.daemon.tables.store import chunk_rows
from twinless.protocol.errors import InputError
from twinless.protocol.rows.table import Positions

#: A chunk's share of the file, which bounds it where cells are long.
_CHUNK_BYTES = 2**23


class ParquetSource(FileSource):
    def parse(self, file: BinaryIO) -> Iterator[pl.DataFrame]:
        try:
            table = pl.scan_parquet(file)
            self._schema = table.collect_schema()
            check_width(len(self._schema))
            self._metadata = pl.read_parquet_metadata(file)
            if not all(map(_stored_alike, self._schema.dtypes())):
                # It tells pandas its index, but it would describe such a column wrongly.
                self._metadata.pop("ARROW:schema", None)
            yield pl.DataFrame(schema=self._schema)
            rows = table.select(pl.len()).collect().item()
            fitting = _CHUNK_BYTES * rows // self.spec.path.stat().st_size
            self._chunk_rows = size = max(1, min(chunk_rows(len(self._schema)), fitting))
            # Each slice decodes a row group from its start, so there should be few of them.
            for start in range(0, rows, 4 * size):
                yield from table.slice(start, 4 * size).collect().iter_slices(size)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            # The library's own words may quote a cell.
            raise InputError(
                "this is not a complete Parquet file with distinct column names. "
                "Export or copy it again."
            ) from None

    def write_rows(self, rows: Positions, folder: Path, name: str) -> None:
        def chunks(*_: object) -> Iterator[pl.DataFrame]:
            for chunk in self.store.stream(rows):
                chunk.columns = self._schema.names()
                yield chunk

        with (folder / f"{name}.parquet").open("wb") as file:
            register_io_source(chunks, schema=self._schema).sink_parquet(
                file,
                compression="snappy",
                row_group_size=self._chunk_rows,
                metadata=self._metadata,
            )


def _stored_alike(dtype: pl.DataType) -> bool:
    """Whether Polars is sure to write this type in the unit and the layout that it read."""
    if isinstance(dtype, pl.Datetime):
        return dtype.time_unit != "ms"
    return dtype.is_numeric() or dtype in (pl.String, pl.Categorical, pl.Boolean, pl.Date)
