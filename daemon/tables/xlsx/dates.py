"""A sheet holds a date or a time as a number of days. Only its number format says that it is one.

Day 0 is 1904-01-01 in the 1904 system. In the usual 1900 system, Excel counts a 29 February 1900
that never was, as day 60: days 1 to 59 count from 1899-12-31, and the others from 1899-12-30.
In both, a number from 0 up to 1 is a time of day.
"""

from __future__ import annotations

import re
from datetime import UTC, datetime, time, timedelta

import polars as pl

from twinless.daemon.tables.values import as_text
from twinless.daemon.tables.xlsx.workbook import NumberFormat

#: Built-in formats (ECMA-376 part 1, 18.8.30), with the East Asian and Thai ones.
_DATE_FORMATS = {*range(14, 23), *range(27, 37), 45, 47, *range(50, 59), *range(71, 82)}
_ELAPSED_FORMATS = {46, 79}
#: In a code: quoted or escaped text, padding, and a colour, condition or locale in brackets.
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[(?!(?:h+|m+|s+)\])[^\[\]]*\]|general|standard')
_DAY = timedelta(days=1)
_DAY_MS = 86_400_000


def is_elapsed(code: NumberFormat) -> bool:
    """Whether the format shows a length of time, as [h]:mm does."""
    return code in _ELAPSED_FORMATS or bool(re.search(r"\[[hms]", _symbols(code)))


def is_date(code: NumberFormat) -> bool:
    """Whether the format shows a date or a time of day."""
    return code in _DATE_FORMATS or bool(re.search("[dmyhs]", _symbols(code)))


def to_text(days: pl.Series, elapsed: pl.Series, date_1904: bool) -> pl.Series:
    """Each value's canonical text, or null for a number that is no date of the years 1 to 9999."""
    epoch = _epoch(date_1904)
    day = pl.col("days")
    valid = day.is_between((datetime.min - epoch).days, (datetime.max - epoch).days + 1, "left")
    # A spreadsheet keeps 15 digits, so what they cannot tell from a whole millisecond is one.
    noise = 0.6 * _DAY_MS * 10.0 ** (day.abs().log10().floor() - 14)
    ms = (day - day.floor()) * _DAY_MS
    ms = pl.when((ms - ms.round()).abs() <= noise).then(ms.round()).otherwise(ms)
    span = pl.duration(
        days=pl.when(valid).then(day.floor()).cast(pl.Int64, strict=False),
        microseconds=(ms * 1000).round().cast(pl.Int64, strict=False),
        time_unit="us",
    )
    moment = epoch + span
    if not date_1904:
        moment = (
            pl.when(span.is_between(_DAY, 60 * _DAY, "left"))
            .then(moment + _DAY)
            .when(~span.is_between(60 * _DAY, 61 * _DAY, "left"))
            .then(moment)
        )
    timeless, spans, moments = pl.DataFrame({"days": days, "elapsed": elapsed}).select(
        timeless=pl.col("elapsed") | day.is_between(0, 1, "left"), span=span, moment=moment
    )
    return as_text(spans).zip_with(timeless, as_text(moments))


def from_iso(text: str, date_1904: bool) -> float:
    """The number of days for a date or a time that a cell holds as ISO 8601 text."""
    epoch = _epoch(date_1904)
    if text[2:3] == ":":
        moment = datetime.combine(epoch, time.fromisoformat(text))
    else:
        moment = datetime.fromisoformat(text)
    if moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    days = (moment - epoch) / _DAY
    return days - 1 if not date_1904 and 1 <= days < 61 else days


def _epoch(date_1904: bool) -> datetime:
    return datetime(1904, 1, 1) if date_1904 else datetime(1899, 12, 30)


def _symbols(code: NumberFormat) -> str:
    """What a code shows of a positive number, without its literal text."""
    return _LITERAL.sub("", code.lower()).partition(";")[0] if isinstance(code, str) else ""
