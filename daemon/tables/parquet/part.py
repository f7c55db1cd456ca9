"""One Parquet file, read exactly and in batches that fit in memory."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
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
#: The encodings in which a few bits may stand for a long text.
_SHORTENING = {"PLAIN_DICTIONARY", "RLE_DICTIONARY", "DELTA_BYTE_ARRAY"}


class Part:
    """Parquet stores columns that hold lists or records as their leaves, which it numbers."""

    def __init__(self, path: Path, name: str) -> None:
        """`name` is what errors call the file."""
        self.path, self.name = path, name
        with self._open() as file:
            schema, self.rows = file.schema, file.metadata.num_rows
            self._leaves = [schema.column(leaf) for leaf in range(len(schema))]
            self._groups = [file.metadata.row_group(n) for n in range(file.num_row_groups)]
            names, layout = file.schema_arrow.names, str(schema)
        check_width(len(names))
        for column, count in Counter(names).items():
            if count > 1:
                raise InputError(f"{name} has {count} columns named {column!r}. Rename them.")
        # pyarrow reads these as bytes, and would write them without their type.
        if found := re.search(r"field_id=\S+ (.*) \((Interval|Variant)\b.*[;{]$", layout, re.M):
            raise InputError(
                f"column {found[1]!r} has the type {found[2].upper()}, which the outputs cannot "
                "hold. Export it as text."
            )
        #: For each row group and leaf, the length of the longest value that is stored shorter.
        self._longest: Counter[tuple[int, int]] = Counter()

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

        Unless `exact`, this is an upper bound, for which only the dictionaries are read. Either
        must be read to its end before `batches`, which needs the longest values.
        """
        texts = [n for n, leaf in enumerate(self._leaves) if leaf.physical_type == "BYTE_ARRAY"]
        with self._open() as plain, self._open(read_dictionary=texts) as packed:
            for (group, about), leaf in itertools.product(enumerate(self._groups), texts):
                column = about.column(leaf)
                if _SHORTENING.isdisjoint(column.encodings):
                    continue
                delta = any(encoding.startswith("DELTA") for encoding in column.encodings)
                file, rows = (plain, _CAUTIOUS_ROWS) if delta else (packed, 2**13)
                for values in _values(file, [group], leaf, rows):
                    known = pa.types.is_dictionary(values.type) and len(values.dictionary)
                    longest = text_bytes(values.dictionary if known else values).max(initial=0)
                    self._longest[group, leaf] = max(self._longest[group, leaf], int(longest))
                    if known and not exact:
                        yield column.num_values * int(longest)
                        break
                    yield int(text_bytes(values).sum())

    def int96_columns(self) -> Iterator[tuple[str, set[str]]]:
        """Each column of Spark's and Hive's old timestamps, with the units that hold it exactly.

        They count days and nanoseconds. As 64 bits, nanoseconds wrap around outside the years
        1677 to 2262, and microseconds lose three digits.
        """
        old = {n: it.path for n, it in enumerate(self._leaves) if it.physical_type == "INT96"}
        groups = list(range(len(self._groups)))
        with ExitStack() as stack:
            files = [
                stack.enter_context(self._open(coerce_int96_timestamp_unit=unit))
                for unit in (("ms", "us", "ns") if old else ())
            ]
            for leaf, name in old.items():
                units = {"us", "ns"}
                for reading in zip(
                    *(_values(it, groups, leaf, 2**16) for it in files), strict=True
                ):
                    ms, us, ns = (pl.Series(it.view(pa.int64())) for it in reading)
                    if (ns // 10**6 != ms).any():
                        units.discard("ns")
                    if (us // 1000 != ms).any() or (us * 1000 != ns).any():
                        units.discard("us")
                yield name, units

    def _most_bytes(self, group: int, leaf: int) -> int:
        column = self._groups[group].column(leaf)
        each = max(self._leaves[leaf].length, CELL_BYTES) + self._longest[group, leaf]
        return int(column.total_uncompressed_size + column.num_values * each)

    @contextmanager
    def _open(self, **how: Any) -> Iterator[pq.ParquetFile]:
        try:
            with pa.OSFile(bytes(self.path)) as source:
                yield pq.ParquetFile(
                    source,
                    buffer_size=2**20,
                    pre_buffer=False,
                    page_checksum_verification=True,
                    **how,
                )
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


def _values(file: pq.ParquetFile, groups: list[int], leaf: int, rows: int) -> Iterator[pa.Array]:
    """One leaf's values, `rows` rows at a time."""
    for batch in file.reader.iter_batches(rows, groups, [leaf], use_threads=False):
        yield from leaves(batch.column(0))
