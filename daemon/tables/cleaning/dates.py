"""The `date` cleaning: strftime formats and ISO 8601, to the text that a typed date has."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal

import polars as pl

from twinless.daemon.tables.cleaning.distinct import change_where, each
from twinless.daemon.tables.values import as_text, refuse
from twinless.protocol.errors import InputError

ISO_DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ISO_TIME = rf"{ISO_DATE}[T ][0-9]{{2}}:[0-9]{{2}}:[0-5][0-9](?:\.[0-9]{{1,6}})?"
#: The usual forms of ISO 8601, which Polars reads quickly, and the format of each.
_USUAL = {
    f"{ISO_DATE}$": "%Y-%m-%d",
    f"{_ISO_TIME}$": "%Y-%m-%d %H:%M:%S%.f",
    f"{_ISO_TIME}(?:Z|[+-][0-9]{{2}}(?::?[0-9]{{2}})?)$": "%Y-%m-%d %H:%M:%S%.f%#z",
}
#: Numbers with nothing between them, which need all their digits: 4 for %Y, 3 for %j, else 2.
_TOUCHING = re.compile("(?:%[-_0]?[YyjmdHIMS]){2,}")
_CODE = re.compile("%[-_#:.0-9]*(.)")
#: From the year to the second: the codes that give each part. A week or %j stands for a month.
_PARTS = ("YyGgFDxvcs+", "mbBhjUWVFDxvcs+", "dejUWVFDxvcs+", "HkIlRTXrcs+", "MRTXrcs+", "STXrcs+")
#: What stands in for each part that a format lacks. 2000 has a 29 February.
_STAND_INS = (("%Y", "2000"), ("%m", "01"), ("%d", "01"), ("%H", "00"), ("%M", "00"))
#: The rest of the first moment of a year, a month and a day, by the length of their texts.
_ENDS = {4: "-01-01 00:00:00", 7: "-01 00:00:00", 10: " 00:00:00"}
#: A year, a month or a time of day.
_PARTIAL = re.compile(r"\d{4}(?:-(?:0[1-9]|1[0-2]))?|(?:[01]\d|2[0-3])(?::[0-5]\d){2}", re.ASCII)
_ANY_ISO = re.compile(
    r"""
    (?: (?P<year>\d{4}) -? (?P<ordinal>\d{3}) | (?P<day>\d{4} -? W?\d\d -? \d\d?) )
    (?: [T ] (?P<hours>[01]\d|2[0-4]) (?: :? (?P<minutes>[0-5]\d) (?: :? (?P<seconds>[0-5]\d) )? )?
        (?: [.,] (?P<fraction>\d{1,18}) )?
        [ ]? (?P<zone> Z | [+-]\d\d (?: :? \d\d )? )? )?
    """,
    re.ASCII | re.VERBOSE,
)


def read(cells: pl.Series, formats: Sequence[str]) -> pl.Series:
    """By the first of `formats` that fits. Raises `BadCell`.

    ISO 8601 is always understood: it is what a spreadsheet's true dates are read as.
    """
    dates = change_where(cells, cells != "", lambda filled: _read(filled, formats))
    refuse(
        dates.is_null(),
        cells.name,
        f"is not a date of the form {' or '.join(formats) or '2024-12-31'}. If it is a word for no "
        "value, such as NULL, list it in `empty`. Otherwise correct the cell, or give its format "
        'in the column\'s `clean` setting, such as { date = ["%d/%m/%Y", "%d.%m.%Y"] }.',
    )
    return dates


def first_moments(texts: pl.Series) -> pl.Series:
    """The results of `read` as timestamps, which have their order."""
    if texts.str.contains("^(?:--|..:)").any():
        texts = texts.str.replace("^---", "--01-").str.replace("^--", "2000-")
        texts = texts.str.replace("^(..:)", "2000-01-01 ${1}")
    whole = (texts + texts.str.len_bytes().replace_strict(_ENDS, default="")).str.strip_suffix("Z")
    return whole.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)


def _read(cells: pl.Series, formats: Sequence[str]) -> pl.Series:
    dates = cells.clear(len(cells))
    for pattern in formats:
        if dates.has_nulls():
            dates = dates.fill_null(_by_format(cells, pattern))
    for shape, pattern in _USUAL.items():
        if dates.has_nulls() and (fits := cells.str.contains(shape)).any():
            usual = cells.set(~fits, None).str.replace("T", " ", literal=True)
            dates = dates.fill_null(_by_format(usual, pattern))
    left = dates.is_null()
    if formats:  # bare digits that fit none of them are more likely a mistake than ISO 8601
        left &= cells.str.contains("[^0-9 ]")
    return change_where(cells, left, each(_by_iso)).zip_with(left, dates)


def _by_format(cells: pl.Series, pattern: str) -> pl.Series:
    codes = set(_CODE.findall(pattern))
    parts = [part for part, giving in enumerate(_PARTS) if not codes.isdisjoint(giving)]
    # A weekday or a quarter would be checked against the stand-ins, and then lost.
    needs_date = not codes.isdisjoint("aAuwq") and parts[:3] != [0, 1, 2]
    if needs_date or not parts or parts[-1] - parts[0] >= len(parts):
        raise _unusable(pattern, cells.name)
    moments = _parse(cells, pattern, parts)
    if re.search("%[YF]", pattern):  # %Y would take the 24 of 31/12/24 for the year 24
        early = moments.dt.year() < 1000
        if early.any():
            year = pl.lit(moments).dt.year().cast(pl.String).str.zfill(4)
            written = pl.select(pl.lit(cells).str.contains(year, literal=True)).to_series()
            moments = moments.set(early & ~written, None)
    if runs := _TOUCHING.findall(pattern):  # 1112024 may be 1 November or 11 January
        sizes = (2 * run.count("%") + 2 * run.count("Y") + run.count("j") for run in runs)
        shape = ".*".join(f"[0-9]{{{size}}}" for size in sizes)
        moments = moments.set(~cells.str.contains(shape), None)
    if re.search("%[.0-9]*f", pattern):  # digits past the microsecond would be lost
        moments = moments.set(cells.str.contains("[.,][0-9]{6,}[1-9]"), None)
    if re.search("%[-_0]?[yDx]", pattern):  # as in a date of birth, the year is not in the future
        future = moments.dt.year() > date.today().year
        moments = moments.dt.offset_by("-100y").zip_with(future, moments)
    return _without_stand_ins(as_text(moments), parts)


def _parse(cells: pl.Series, pattern: str, parts: Sequence[int]) -> pl.Series:
    # Polars takes %f for a count of nanoseconds. Its fraction of a second is %.f, with a point.
    for_polars = pattern
    if ",%f" in pattern:
        cells, for_polars = cells.str.replace_all(",", ".", literal=True), pattern.replace(",", ".")
    for_polars = re.sub("%:?z", "%#z", for_polars.replace(".%f", "%.f"))  # %#z also reads Z
    # Polars needs a whole date, and both the hour and the minute or neither.
    for part, (code, value) in enumerate(_STAND_INS if parts[-1] > 2 else _STAND_INS[:3]):
        if part not in parts:
            cells, for_polars = cells + f"|{value}", f"{for_polars}|{code}"
    try:
        return cells.str.to_datetime(for_polars, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError:
        raise _unusable(pattern, cells.name) from None


def _without_stand_ins(texts: pl.Series, parts: Sequence[int]) -> pl.Series:
    """Only what the cell said: 2024-03 for a month, --03-01 without a year, 09:00:00 for a time."""
    if parts[-1] < 2:
        texts = texts.str.replace(rf"(?:-\d\d){{{2 - parts[-1]}}}$", "")
    if parts[0] > 2:
        return texts.str.slice(11).replace("", "00:00:00")
    if parts[0]:
        return "-" * (parts[0] + 1) + texts.str.slice(2 + 3 * parts[0])
    return texts


def _unusable(pattern: str, column: str) -> InputError:
    return InputError(
        f"{pattern!r}, a date format of column {column!r}, is not usable. Write it as for "
        'strftime, such as "%d/%m/%Y %H:%M". Leave out no part between its largest and its '
        "smallest. %I needs %p, and a weekday or a quarter needs the whole date."
    )


def _by_iso(cell: str) -> str | None:
    """Any form of ISO 8601, with all its digits. A year or a month alone is not its first day."""
    if _PARTIAL.fullmatch(cell):
        return cell
    if not (found := _ANY_ISO.fullmatch(cell.upper())):
        return None
    units = {"hours": 3600, "minutes": 60, "seconds": 1}
    given = {size: int(found[unit]) for unit, size in units.items() if found[unit]}
    seconds = Decimal(f"0.{found['fraction'] or 0}") * min(given, default=1)
    seconds += sum(size * count for size, count in given.items())
    try:
        if found["day"]:
            day = date.fromisoformat(found["day"])
        else:
            day = date(int(found["year"]), 1, 1) + timedelta(int(found["ordinal"]) - 1)
        start = datetime.fromisoformat(f"{day}T00:00{found['zone'] or ''}")
        moment = start + timedelta(seconds=int(seconds)) - (start.utcoffset() or timedelta())
    except (ValueError, OverflowError):
        return None
    if seconds > 86_400 or (found["year"] and day.year != int(found["year"])):
        return None
    fraction = f"{seconds % 1:f}".strip("0").rstrip(".")
    text = moment.replace(tzinfo=None).isoformat(" ") + fraction
    return f"{text}Z" if found["zone"] else text.removesuffix(" 00:00:00")
