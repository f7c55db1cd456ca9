"""From a column as it was read to the text that is compared.

Cleaning takes away differences of spelling. A cell that it cannot read is never made empty, for
then it would match other such cells.
"""

from __future__ import annotations

import functools
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Mapping

import polars as pl

from twinless.daemon.tables.spec import Cleaning, DateCleaning, NumberCleaning, kind_of
from twinless.daemon.tables.values import as_text, refuse, rewrite, without_exponent
from twinless.protocol.errors import InputError

#: Outside these ranges (Latin letters, punctuation, Chinese) lies all that NFC could change.
_MAYBE_NOT_NFC = r"[^\x00-\u02ff\u2010-\u2027\u3000-\u3029\u4e00-\u9fff\uff01-\uff5e]"
_EXPONENT = r"(?:[eE][+-]?[0-9]{1,3})?"
PLAIN_NUMBER = rf"^[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+){_EXPONENT}$"
ISO_DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ISO_FORMATS = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f%#z", "%Y-%m-%d %H:%M")


def can_fail(cleaning: Cleaning) -> bool:
    return kind_of(cleaning) in ("number", "date")


def clean_all(chunk: pl.DataFrame, cleanings: Mapping[str, Cleaning]) -> pl.DataFrame:
    """`clean` for every column of a chunk that is known to have no bad cell.

    Like columns are cleaned end to end as one, or in a wide table the calls would cost more than
    the work.
    """
    alike = defaultdict(list)
    for column in chunk:
        alike[column.dtype, cleanings.get(column.name, "text")].append(column)
    cleaned = {}
    for (_, cleaning), columns in alike.items():
        text = clean(pl.concat(columns), cleaning)
        for index, column in enumerate(columns):
            cleaned[column.name] = text.slice(index * chunk.height, chunk.height)
    return pl.DataFrame({name: cleaned[name] for name in chunk.columns})


def clean(column: pl.Series, cleaning: Cleaning = "text") -> pl.Series:
    """The text to compare, without nulls. Raises `BadCell`."""
    text = as_text(column)
    if text.has_nulls():
        text = text.fill_null("")
    if cleaning == "none":
        return text
    typed = column.dtype.is_numeric() or column.dtype.is_temporal()
    if not typed:
        text = _composed(text.str.strip_chars())
    match cleaning:
        case "case":
            return _caseless(text)
        case "digits":
            return _digits(text)
        case "number" | NumberCleaning() if column.dtype.is_numeric():
            return text
        case "number":
            return _number(text, None)
        case NumberCleaning(number=mark):
            return _number(text, mark)
        case "date" | DateCleaning() if column.dtype in (pl.Date, pl.Datetime):
            return text
        case "date":
            return _date(text, None)
        case DateCleaning(date=pattern):
            return _date(text, pattern)
    return text


def _is_ascii(text: pl.Series) -> bool:
    return text.str.len_bytes().equals(text.str.len_chars())


def _composed(text: pl.Series) -> pl.Series:
    if _is_ascii(text):
        return text
    rows = text.str.contains(_MAYBE_NOT_NFC).arg_true()
    return text.clone().scatter(rows, text.gather(rows).str.normalize("NFC"))


def _caseless(text: pl.Series) -> pl.Series:
    wide = text.str.len_bytes() != text.str.len_chars()
    # Lower case alone would keep "STRASSE" apart from "Straße".
    return _composed(rewrite(text.str.to_lowercase(), wide, str.casefold))


@functools.cache
def _other_digits() -> dict[str, str]:
    characters = map(chr, range(128, sys.maxunicode + 1))
    return {c: str(unicodedata.decimal(c)) for c in characters if c.isdecimal()}


def _ascii_digits(text: pl.Series) -> pl.Series:
    return text if _is_ascii(text) else text.str.replace_many(_other_digits())


def _digits(text: pl.Series) -> pl.Series:
    """A cell without digits stays as it is, so "unknown" matches neither "none" nor a blank."""
    digits = _ascii_digits(text).str.replace_all("[^0-9]+", "")
    return digits.zip_with(digits != "", text)


def _number(text: pl.Series, mark: str | None) -> pl.Series:
    """Works on the digits alone, so that none is lost."""
    text = _ascii_digits(text)
    if mark == "," or not (text.str.contains(PLAIN_NUMBER) | (text == "")).all():
        text = _ungrouped(text, mark)
    text = rewrite(text, text.str.contains("[eE]"), without_exponent)
    size = text.str.strip_chars_start("+-0")
    shorter = size.str.strip_chars_end("0").str.strip_suffix(".")
    size = shorter.zip_with(size.str.contains(".", literal=True), size)
    zero = size == ""
    size = ("0" + size).zip_with(zero | size.str.starts_with("."), size)
    signed = ("-" + size).zip_with(text.str.starts_with("-") & ~zero, size)
    return signed.zip_with(text != "", text).alias(text.name)


def _ungrouped(text: pl.Series, mark: str | None) -> pl.Series:
    """The numbers with a decimal point and nothing between their thousands."""
    text = text.str.replace("−", "-", literal=True)
    if mark == ",":
        text = text.str.replace_many({",": ".", ".": ","})
    elif mark is None:
        refuse(
            text.str.contains(r"^[+-]?[0-9. ]*,[0-9]+$"),
            text.name,
            "holds a number whose comma may mark decimals or thousands. Give the decimal mark "
            'in its `clean` setting: { number = "," } or { number = "." }.',
        )
    gap = r"[, '’\u00a0\u202f]"
    # Groups of two are Indian: 12,34,567.
    grouped = rf"^[+-]?[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{2,3}})*{gap}[0-9]{{3}}(?:\.[0-9]*)?$"
    text = text.str.replace_all(gap, "").zip_with(text.str.contains(grouped), text)
    refuse(
        ~text.str.contains(PLAIN_NUMBER) & (text != ""),
        text.name,
        f"is not a number with {'a comma' if mark == ',' else 'a point'} as its decimal mark. "
        "Correct or empty the cell, or change the column's `clean` setting.",
    )
    return text


def _date(text: pl.Series, pattern: str | None) -> pl.Series:
    """ISO 8601 is always understood: it is what a spreadsheet's true dates are read as."""
    dates = text.set(text != "", None)
    if pattern is not None:
        dates = dates.fill_null(_parsed(text, pattern))
    if dates.has_nulls():
        iso = text.set(~text.str.contains(ISO_DATE), None).str.replace("T", " ", literal=True)
        for iso_format in _ISO_FORMATS:
            if dates.has_nulls():
                dates = dates.fill_null(_parsed(iso, iso_format))
    refuse(
        dates.is_null(),
        text.name,
        f"is not a date of the form {pattern or '2024-12-31'}. Correct or empty the cell, or give "
        'the format in the column\'s `clean` setting, such as { date = "%d/%m/%Y" }.',
    )
    return dates


def _parsed(text: pl.Series, pattern: str) -> pl.Series:
    try:
        moments = text.str.to_datetime(pattern, time_unit="us", strict=False)
    except pl.exceptions.PolarsError:
        raise InputError(
            f"{pattern!r}, the date format of column {text.name!r}, is not usable. "
            'Write it as for strftime, such as "%d/%m/%Y %H:%M".'
        ) from None
    if re.search("%[YF]", pattern):
        # %Y would take the 24 of 31/12/24 for the year 24.
        moments = moments.set(~text.str.contains("[0-9]{4}"), None)
    return as_text(moments)
