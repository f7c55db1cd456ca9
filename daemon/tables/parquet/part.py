"""One Parquet file, read exactly and in batches that fit in memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from twinless.daemon.tables.columns import check_width
from twinless.daemon.tables.parquet.arrow import leaves, text_bytes
from twinless.daemon.tables.store import CELL_BYTES, chunk_rows
from twinless.protocol.errors import InputError

#: The most that a batch may take in memory, and a row.
_BATCH_BYTES = 2**26
#: The rows read at once from a column whose values may be of any size.
_CAUTIOUS_ROWS = 64


class Part:
    """Parquet stores columns that hold lists or records as their leaves, which it numbers."""

    def __init__(self, path: Path, name: str) -> None:
        """`name` is what errors call the file."""
        self.path, self.name = path, name
        with self._open() as file:
            schema, self.rows = file.schema, file.metadata.num_rows
            self._leaves = [schema.column(leaf) for leaf in range(len(schema))]
            self._groups = [file.metadata.row_group(n) for n in range(file.num_row_groups)]
            names = file.schema_arrow.names
        check_width(len(names))
        for column, count in Counter(names).items():
            if count > 1:
                raise InputError(f"{name} has {count} columns named {column!r}. Rename them.")
        for leaf in self._leaves:
            if leaf.logical_type.type == "INTERVAL":
                raise InputError(
                    f"column {leaf.path!r} has the type INTERVAL, which the outputs cannot hold. "
                    "Export it as text."
                )
        #: For each row group and leaf, the length of the longest value that is stored shorter.
        self._longest: dict[tuple[int, int], int] = {}

    def schema(self, int96_unit: str) -> pa.Schema:
        with self._open(coerce_int96_timestamp_unit=int96_unit) as file:
            return file.schema_arrow

    def batches(self, int96_unit: str) -> Iterator[pa.Table]:
        with self._open(coerce_int96_timestamp_unit=int96_unit) as file:
            for group, about in enumerate(self._groups):
                most = sum(self._most_bytes(group, leaf) for leaf in range(len(self._leaves)))
                fitting = _BATCH_BYTES * about.num_rows // max(most, 1)
                rows = max(1, min(chunk_rows(len(self._leaves)), fitting))
                for batch in file.iter_batches(rows, [group], use_threads=False):
                    yield pa.Table.from_batches([batch])

    def declared_size(self) -> int:
        """What the footer alone shows of the unpacked size. A value counts one byte at least."""
        total = 0
        for about in self._groups:
            size = 0
            for number, leaf in enumerate(self._leaves):
                column = about.column(number)
                # All the items of a list are in memory at once, so they count in full.
                each = max(leaf.length, 8 if leaf.max_repetition_level else 1)
                size += max(column.total_uncompressed_size, each * column.num_values)
            if size > _BATCH_BYTES * max(about.num_rows, 1):
                raise InputError(
                    f"{self.name} has rows larger than the limit of {_BATCH_BYTES:,} bytes. "
                    "Export the table without its largest column."
                )
            total += size
        return total

    def text_sizes(self, exact: bool) -> Iterator[int]:
        """The bytes of text that dictionaries and shared prefixes stand for, bit by bit.

        Unless `exact`, this is an upper bound, for which only the dictionaries are read.
        """
        for group, about in enumerate(self._groups):
            for leaf in range(len(self._leaves)):
                if self._abridged(group, leaf) and exact:
                    yield from (int(text_bytes(it).sum()) for it in self._texts(group, leaf))
                elif self._abridged(group, leaf):
                    yield about.column(leaf).num_values * self._longest_text(group, leaf)

    def int96_columns(self) -> Iterator[tuple[str, set[str]]]:
        """Each column of Spark's and Hive's old timestamps, with the units that hold it exactly.

        They count days and nanoseconds. As 64 bits, nanoseconds wrap around outside the years
        1677 to 2262, and microseconds lose three digits.
        """
        for number, leaf in enumerate(self._leaves):
            if leaf.physical_type == "INT96":
                units, groups = {"us", "ns"}, list(range(len(self._groups)))
                readings = (
                    self._values(groups, number, 2**16, coerce_int96_timestamp_unit=unit)
                    for unit in ("ms", "us", "ns")
                )
                for reading in zip(*readings, strict=True):
                    ms, us, ns = (pl.Series(it.view(pa.int64())) for it in reading)
                    if (ns // 10**6 != ms).any():
                        units.discard("ns")
                    if (us // 1000 != ms).any() or (us * 1000 != ns).any():
                        units.discard("us")
                yield leaf.path, units

    def _most_bytes(self, group: int, leaf: int) -> int:
        column = self._groups[group].column(leaf)
        each = max(self._leaves[leaf].length, CELL_BYTES) + self._longest_text(group, leaf)
        return int(column.total_uncompressed_size + column.num_values * each)

    def _abridged(self, group: int, leaf: int) -> bool:
        column = self._groups[group].column(leaf)
        ways = {"PLAIN_DICTIONARY", "RLE_DICTIONARY", "DELTA_BYTE_ARRAY"}
        return column.physical_type == "BYTE_ARRAY" and not ways.isdisjoint(column.encodings)

    def _longest_text(self, group: int, leaf: int) -> int:
        if (group, leaf) not in self._longest and self._abridged(group, leaf):
            longest = 0
            for texts in self._texts(group, leaf):
                whole = pa.types.is_dictionary(texts.type) and len(texts.dictionary)
                sizes = text_bytes(texts.dictionary if whole else texts)
                longest = max(longest, int(sizes.max(initial=0)))
                if whole:
                    break
            self._longest[group, leaf] = longest
        return self._longest.get((group, leaf), 0)

    def _texts(self, group: int, leaf: int) -> Iterator[pa.Array]:
        """A leaf's values, without unpacking many of them at once."""
        if any(way.startswith("DELTA") for way in self._groups[group].column(leaf).encodings):
            return self._values([group], leaf, _CAUTIOUS_ROWS)
        return self._values([group], leaf, 2**13, read_dictionary=[leaf])

    def _values(self, groups: list[int], leaf: int, rows: int, **how: Any) -> Iterator[pa.Array]:
        with self._open(metadata=self._footer, **how) as file:
            for batch in file.reader.iter_batches(rows, groups, [leaf], use_threads=False):
                yield from leaves(batch.column(0))

    @contextmanager
    def _open(self, **how: Any) -> Iterator[pq.ParquetFile]:
        try:
            with pa.OSFile(bytes(self.path)) as source:
                file = pq.ParquetFile(
                    source,
                    buffer_size=2**20,
                    pre_buffer=False,
                    page_checksum_verification=True,
                    **how,
                )
                self._footer = file.metadata
                yield file
        except MemoryError:
            raise
        except pa.ArrowNotImplementedError as error:
            raise InputError(
                f"{self.name} uses a part of Parquet that cannot be read ({error}). "
                "Export it again without that."
            ) from None
        except (pa.ArrowException, OSError, UnicodeError) as error:
            # The library's own words may quote a cell.
            if "crypt" in str(error).lower():
                raise InputError(f"{self.name} is encrypted. Export a plain copy.") from None
            raise InputError(
                f"{self.name} is not a complete Parquet file. Export or copy it again."
            ) from None
