"""Carries a caller's table into a run as a file, and its results back in the caller's kind."""

import sys
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from numbers import Number
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, cast
from uuid import UUID

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from polars.exceptions import PolarsError

from twinless.daemon.tables.cleaning import check_real_dates
from twinless.daemon.tables.columns import Layout, resolve
from twinless.daemon.tables.ids import canonical
from twinless.daemon.tables.parquet.arrow import cells
from twinless.daemon.tables.spec import NumberCleaning, TableSpec, fold_name
from twinless.daemon.tables.values import BadCell, as_text
from twinless.protocol.errors import InputError

#: What a conversion raises for values that it cannot hold.
_UNFIT = (TypeError, ValueError, OverflowError, NotImplementedError, PolarsError, InputError)
#: Arrow converts a column of Python objects exactly if they all have one of these types.
_PLAIN = [{kind} for kind in (str, bytes, bool, int, float, date)]


class Input(Protocol):
    #: The file that the run reads.
    source: Path

    def rows(self, folder: Path, name: str) -> Any:
        """The rows of the output "kept", "removed" or "aligned" in the party's folder."""

    def groups(self, path: Path) -> Any: ...


def as_input(data: Any, spec: TableSpec, scratch: Path) -> Input:
    if isinstance(data, str | PathLike):
        return FileInput(Path(data))
    if isinstance(data, pl.DataFrame):
        return PolarsInput(data, spec, scratch)
    pandas = sys.modules.get("pandas")  # an extra: whoever has such a frame has imported it
    if pandas and isinstance(data, pandas.DataFrame):
        return PandasInput(data, spec, scratch)
    raise InputError(f"give a path or a pandas or Polars DataFrame, not a {type(data).__name__}.")


class FileInput:
    def __init__(self, path: Path) -> None:
        self.source = path.absolute()

    def rows(self, folder: Path, name: str) -> Path:
        # The user may have saved an earlier result here in another format.
        return max(folder.glob(f"{name}.*"), key=lambda path: path.stat().st_mtime_ns)

    def groups(self, path: Path) -> Path:
        return path


class PolarsInput:
    def __init__(self, frame: pl.DataFrame, spec: TableSpec, scratch: Path) -> None:
        self.source, self._frame = scratch, frame
        self._ids = {fold_name(name) for name in spec.id_columns}
        # Parquet cannot hold Python objects, and leaving them out would make more rows equal.
        layout = resolve(spec, frame.columns)
        for name, dtype in zip(layout.names, frame.dtypes, strict=True):
            if dtype == pl.Object and name in layout.used:
                raise InputError(
                    f"column {name!r} holds values that cannot be compared, such as Python "
                    "objects, lists, times with a zone or text that is not valid Unicode. "
                    "Make it plain text, or set `columns` without it."
                )
        # Nor has it integers of 128 bits.
        long = pl.col(pl.Int128, pl.UInt128).cast(pl.String)
        frame.drop(pl.selectors.object()).with_columns(long).write_parquet(scratch)

    def rows(self, folder: Path, name: str) -> Any:
        return self._frame[self.positions(folder, name)]

    def positions(self, folder: Path, name: str) -> pl.Series:
        """Where each row of that output stands in the frame."""
        columns = [column for column in self._frame.columns if fold_name(column) in self._ids]
        everything, chosen = (
            pl.read_parquet(path, columns=columns, glob=False).to_struct("id").to_frame()
            for path in (self.source, folder / f"{name}.parquet")
        )
        return chosen.join(everything.with_row_index(), on="id", maintain_order="left")["index"]

    def groups(self, path: Path) -> Any:
        return pl.read_csv(path, infer_schema=False, glob=False)


class PandasInput:
    def __init__(self, frame: Any, spec: TableSpec, scratch: Path) -> None:
        self.source, self._frame = scratch, frame
        columns = _columns(frame)
        layout, table = resolve(spec, [heading for heading, _ in columns]), {}
        for name, (heading, column) in zip(layout.names, columns, strict=True):
            try:
                table[heading] = _to_polars(column, name, layout)
            except BadCell as bad:
                raise InputError(f"column {name!r} {bad}") from None
            except _UNFIT:  # PolarsInput refuses it if the run uses it
                table[heading] = pl.Series([None] * len(column), dtype=pl.Object)
        self._inner = PolarsInput(pl.DataFrame(table), spec, scratch)

    def rows(self, folder: Path, name: str) -> Any:
        return self._frame.iloc[self._inner.positions(folder, name).to_numpy()]

    def groups(self, path: Path) -> Any:
        return self._inner.groups(path).to_pandas()


def _columns(frame: Any) -> list[tuple[str, Any]]:
    """A pandas frame's columns, then the levels of its index that have a name of their own."""
    columns = [(str(name), column) for name, column in frame.items()]
    taken = {fold_name(name) for name, _ in columns}
    for level, name in enumerate(frame.index.names):
        if name is not None and fold_name(str(name)) not in taken:
            columns.append((str(name), frame.index.get_level_values(level).to_series()))
    if len({fold_name(name) for name, _ in columns}) < len(columns):
        raise InputError("two columns or levels of the index have the same name. Rename one.")
    return columns


def _to_polars(column: Any, name: str, layout: Layout) -> pl.Series:
    """Raises one of `_UNFIT` if a value has no exact text."""
    if column.dtype.name == "category":
        labels = _to_polars(column.cat.categories.to_series(), name, layout)
        ranked = column.cat.ordered and name == layout.ranked and name not in layout.cleanings
        if ranked and (texts := as_text(labels)).is_unique().all():
            labels = texts.cast(pl.Enum(texts))  # from which `keep` learns the order
        return labels.gather(pl.Series(column.cat.codes.to_numpy()).replace(-1, None))
    if column.dtype == object:
        exact = set(map(type, column.dropna())) in _PLAIN
    else:  # Arrow would make a record of an interval
        exact = not column.dtype.name.startswith("interval")
    if exact:
        with suppress(*_UNFIT):
            return cast(pl.Series, pl.from_pandas(column))
    return _from_objects(column, name, layout)


def _from_objects(column: Any, name: str, layout: Layout) -> pl.Series:
    """Each kind of value is converted by itself, since Arrow would force all into one type."""
    values, present = column.astype(object).to_numpy(), np.asarray(column.notna())
    kinds = defaultdict(list)
    for row, value in zip(np.flatnonzero(present).tolist(), values[present], strict=True):
        kinds[_kind(value)].append(row)
    texts = pl.Series(dtype=pl.String).clear(len(values))
    for rows in kinds.values():
        typed = _typed(values[rows].tolist())
        if len(kinds) == 1 and typed.dtype != pl.String:
            return typed.gather(pl.Series(present.cumsum() - 1).set(pl.Series(~present), None))
        is_number = isinstance(values[rows[0]], Number)
        texts.scatter(rows, _among_texts(typed.alias(name), is_number, layout))
    return texts


def _among_texts(typed: pl.Series, is_number: bool, layout: Layout) -> pl.Series:
    """Texts that the run reads as it would the typed values. Raises `BadCell`."""
    text, name = as_text(typed), typed.name
    cleaning = layout.cleanings.get(name, ()) if name in layout.used else ()
    if name in layout.ids and typed.dtype.is_float():  # refuses those that may have lost digits
        canonical(typed.to_frame(), replace(layout, ids=(name,)))
    if typed.dtype.is_temporal():
        check_real_dates(text.alias(name), cleaning)
    if is_number and NumberCleaning(number=",") in cleaning:
        return text.str.replace(".", ",", literal=True)
    return text


def _kind(value: Any) -> object:
    """Values of one kind fit one Arrow type without loss."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.dtype
    if isinstance(value, datetime | time | timedelta):
        return type(value), getattr(value, "unit", None), getattr(value, "tzinfo", None) is None
    return type(value)


def _typed(values: list[Any]) -> pl.Series:
    """`values` are all of one `_kind`."""
    pandas, first = sys.modules["pandas"], values[0]
    match first:
        case time(tzinfo=tzinfo()):
            raise TypeError  # Arrow would drop the zone
        case pandas.Timestamp() | pandas.Timedelta():  # Arrow would drop the nanoseconds
            array = pa.array(np.array([value.to_numpy() for value in values]))
        case UUID() | complex() | pandas.Interval():
            array = pa.array(map(str, values))
        case int() if not -(2**63) <= min(values) <= max(values) < 2**63:
            array = pa.array(str(int(value)) for value in values)
        case Decimal():
            return cells(pa.chunked_array([values]), "")
        case _:
            array = pa.array(values)
    if getattr(first, "tzinfo", None) is not None:
        array = array.cast(pa.timestamp(array.type.unit, "UTC"))
    # This raises for a type that Parquet lacks, such as that of `{}` or a DateOffset.
    pq.write_table(pa.table({"": array[:0]}), pa.BufferOutputStream())
    return pl.Series(array)
