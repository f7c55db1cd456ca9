"""The one text of each typed value, so that files of any format and databases agree."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np
import polars as pl

from twinless.daemon.tables.spec import MAX_CELL_BYTES
from twinless.protocol.errors import InputError
from twinless.protocol.rows.table import Positions

_FRACTION_DIGITS = {"ms": 3, "us": 6, "ns": 9}
#: The calendar repeats itself after 400 years, which have so many days.
_CYCLE_DAYS = 146_097


class BadCell(Exception):
    """A cell that cannot be used. Whoever knows the place of its chunk makes it an `InputError`."""

    def __init__(self, row: int, column: str, problem: str) -> None:
        super().__init__(problem)
        self.row = row
        self.column = column


def refuse(bad: pl.Series, column: str, problem: str) -> None:
    """Raise `BadCell` for the first row that is `bad`, if there is one."""
    if bad.any():
        raise BadCell(bad.arg_true()[0], column, problem)


def rewrite(text: pl.Series, chosen: pl.Series, change: Callable[[str], str]) -> pl.Series:
    """Change the few `chosen` cells in Python."""
    if not chosen.any():
        return text
    rows = chosen.arg_true()
    return text.clone().scatter(rows, [change(cell) for cell in text.gather(rows).to_list()])


def byte_order(texts: pl.Series) -> Positions:
    """The order that sorts `texts` by their UTF-8 bytes.

    Numbers sort five times as fast. So the texts go by their first 16 bytes after the prefix that
    all share, and only those that tie there are compared in full.
    """
    ends = [str(end or "").encode() for end in (texts.min(), texts.max())]
    shared = len(os.path.commonprefix(ends))  # noqa: RUF071
    starts = pl.lit(texts.cast(pl.Binary).bin.slice(shared, 16))
    padded = (starts + pl.lit(bytes(16))).bin.slice(0, 16)
    keys = pl.select(padded.bin.reinterpret(dtype=pl.UInt128, endianness="big")).to_series()
    order = keys.arg_sort().to_numpy().astype(np.int64)
    keys = keys.gather(order)
    tied = (keys.eq_missing(keys.shift(1)) | keys.eq_missing(keys.shift(-1))).to_numpy()
    order[tied] = order[tied][texts.gather(order[tied]).arg_sort().to_numpy()]
    return order


def has_text(dtype: pl.DataType) -> bool:
    return not (dtype.is_nested() or dtype.is_object())


def check_cells(columns: Sequence[pl.Series]) -> None:
    """Raise unless every cell has a text, and one within the limit."""
    for column in columns:
        if not has_text(column.dtype):
            raise _nested(column)
    for dtype in (pl.String, pl.Binary):
        suspects = (column for column in columns if column.estimated_size() > MAX_CELL_BYTES)
        if alike := [column for column in suspects if column.dtype == dtype]:
            large = pl.concat(alike).cast(pl.Binary).bin.size() > MAX_CELL_BYTES
            if large.any():
                index, row = divmod(large.arg_true()[0], len(alike[0]))
                raise BadCell(
                    row,
                    alike[index].name,
                    f"is larger than the limit of {MAX_CELL_BYTES:,} bytes. "
                    "Shorten the cell, or set `columns` without this column.",
                )


def _nested(column: pl.Series) -> InputError:
    return InputError(
        f"column {column.name!r} holds lists or records, which cannot be compared. "
        "Flatten it, or set `columns` without it."
    )


def as_text(column: pl.Series) -> pl.Series:
    """Each value's canonical text. A null stays a null."""
    dtype = column.dtype
    if dtype == pl.String:
        return column
    if isinstance(dtype, pl.BaseExtension):
        return as_text(column.ext.storage())
    if not has_text(dtype):
        raise _nested(column)
    if dtype.is_float():
        return _float_text(column)
    if isinstance(dtype, pl.Decimal) and dtype.scale:
        return _without_zeros(column.cast(pl.String))
    if dtype == pl.Date:
        return _calendar_text(column, 1, "%Y-%m-%d")
    if isinstance(dtype, pl.Datetime):
        # Without its zone, a timestamp is in UTC.
        moments = column.to_physical().cast(pl.Datetime(dtype.time_unit))
        day = 86_400 * 10 ** _FRACTION_DIGITS[dtype.time_unit]
        text = _without_zeros(_calendar_text(moments, day, "%Y-%m-%d %H:%M:%S%.9f"))
        # Spreadsheets and pandas hold a date as its midnight.
        return text + "Z" if dtype.time_zone else text.str.strip_suffix(" 00:00:00")
    if dtype == pl.Time:
        return _duration_text(column, 9)
    if isinstance(dtype, pl.Duration):
        return _duration_text(column, _FRACTION_DIGITS[dtype.time_unit])
    if dtype == pl.Binary:
        return column.to_frame().select(binary_text(pl.first().bin.encode("hex"))).to_series()
    return column.cast(pl.String)


def binary_text(digits: pl.Expr) -> pl.Expr:
    """From hexadecimal. Parquet and MySQL hold a UUID as 16 bytes, so those are spelt like one."""
    return digits.str.replace(r"^(.{8})(.{4})(.{4})(.{4})(.{12})$", "${1}-${2}-${3}-${4}-${5}")


def without_exponent(number: str) -> str:
    """Exact, since neither step rounds."""
    return format(Decimal(number), "f")


def decimal_text(numbers: pl.Series) -> pl.Series:
    """The canonical text of decimals that are too long for Polars, and so come as text."""
    text = rewrite(numbers, numbers.str.contains("E", literal=True), without_exponent)
    return _without_zeros(text).zip_with(text.str.contains(".", literal=True), text)


def _calendar_text(column: pl.Series, day: int, form: str) -> pl.Series:
    """`day` is a day in the column's unit.

    Polars cannot spell a year beyond 262,142, and exports of "infinity" are there. Such a date is
    moved by whole cycles of the calendar, and its year moved back.
    """
    ticks = column.to_physical()
    far = ((ticks // day).cast(pl.Int64).abs() > 500 * _CYCLE_DAYS).arg_true()
    if far.is_empty():
        return column.dt.to_string(form)
    cycles, rests = zip(*(divmod(it, _CYCLE_DAYS * day) for it in ticks.gather(far)), strict=True)
    text = ticks.clone().scatter(far, rests).cast(column.dtype).dt.to_string(form)
    moved = zip(text.gather(far), cycles, strict=True)
    return text.scatter(far, [f"{int(near[:4]) + 400 * n:+}{near[4:]}" for near, n in moved])


def _float_text(column: pl.Series) -> pl.Series:
    """The shortest digits that give the float back, written out in full."""
    size = column.abs()
    text = column.set(size == 0, 0.0).cast(pl.String).str.strip_suffix(".0")
    if ((size > 1e4) | ((size < 1e-3) & (size > 0))).any():
        return rewrite(text, text.str.contains("e", literal=True), without_exponent)
    return text


def _duration_text(column: pl.Series, digits: int) -> pl.Series:
    """Like a time of day, which MySQL and spreadsheets hold as a duration."""
    ticks = pl.first().to_physical()
    size = ticks.abs().reinterpret(signed=False)  # the least integer is its own `abs`
    seconds = size // 10**digits

    def padded(number: pl.Expr, width: int = 2) -> pl.Expr:
        return number.cast(pl.String).str.zfill(width)

    text = pl.format(
        "{}{}:{}:{}.{}",
        pl.when(ticks < 0).then(pl.lit("-")).otherwise(pl.lit("")),
        padded(seconds // 3600),
        padded(seconds // 60 % 60),
        padded(seconds % 60),
        padded(size % 10**digits, digits),
    )
    return _without_zeros(column.to_frame().select(text.alias(column.name)).to_series())


def _without_zeros(text: pl.Series) -> pl.Series:
    """Shorten texts that all end in a decimal fraction."""
    return text.str.strip_chars_end("0").str.strip_suffix(".")
