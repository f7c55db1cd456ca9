"""The `digits` and `number` cleanings. They work on the text alone, so no digit is lost."""

from __future__ import annotations

import re
import unicodedata

import polars as pl

from twinless.daemon.tables.cleaning.distinct import change_where, each, not_ascii
from twinless.daemon.tables.values import refuse, without_exponent

_EXPONENT = r"(?:[eE][+-]?[0-9]{1,3})?"
PLAIN_NUMBER = rf"^[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+){_EXPONENT}$"
_GAP = "[, '’]"
#: Groups of two are Indian: 12,34,567.
_GROUPED = rf"^[+-]?[1-9][0-9]{{0,2}}(?:{_GAP}[0-9]{{2,3}})*{_GAP}[0-9]{{3}}(?:\.[0-9]*)?$"
#: (5.00) and 5.00-
_BANK_NEGATIVE = r"^\( ?(.+?) ?\)$|^(.+?) ?-$"
#: A currency or a unit, before or after a number.
_UNIT = r"^[-+(]?[\p{Sc}\p{L}]+[.,]? ?[-+(]?\.?[0-9]|[0-9][-)]? ?[\p{Sc}\p{L}%]+[-.,)]?$"


def ascii_digits(cells: pl.Series) -> pl.Series:
    """With the digits of every script as 0 to 9."""
    return change_where(cells, not_ascii(cells), each(_ascii_digits))


def _ascii_digits(cell: str) -> str:
    return re.sub(r"[^\D0-9]", lambda digit: str(unicodedata.decimal(digit[0])), cell)


def without_point_zero(cells: pl.Series) -> pl.Series:
    """A whole number that was once a float ends in .0, which is not one of its digits."""
    return cells.str.strip_suffix(".0").zip_with(cells.str.contains(r"^[+-]?[0-9]+\.0$"), cells)


def digits(cells: pl.Series) -> pl.Series:
    """A cell without digits stays as it is, so "unknown" matches neither "none" nor a blank."""
    found = without_point_zero(ascii_digits(cells)).str.replace_all("[^0-9]+", "")
    return found.zip_with(found != "", cells)


def read(cells: pl.Series, mark: str | None) -> pl.Series:
    """Each number's one text, given its decimal mark if that is known. Raises `BadCell`."""
    text = ascii_digits(cells)
    if mark == "," or not (text.str.contains(PLAIN_NUMBER) | (text == "")).all():
        text = _ungrouped(text, mark)
    text = change_where(text, text.str.contains("[eE]"), each(without_exponent))
    size = text.str.strip_chars_start("+-0")
    shorter = size.str.strip_chars_end("0").str.strip_suffix(".")
    size = shorter.zip_with(size.str.contains(".", literal=True), size)
    zero = size == ""
    size = ("0" + size).zip_with(zero | size.str.starts_with("."), size)
    signed = ("-" + size).zip_with(text.str.starts_with("-") & ~zero, size)
    return signed.zip_with(text != "", text).alias(cells.name)


def _ungrouped(text: pl.Series, mark: str | None) -> pl.Series:
    """The numbers with a decimal point and nothing between their thousands."""
    text = text.str.replace("−", "-", literal=True)
    if (text.str.ends_with(")") | text.str.ends_with("-")).any():
        text = text.str.replace(_BANK_NEGATIVE, "-${1}${2}")
    if mark == ",":
        text = text.str.replace_many({",": ".", ".": ","})
    elif mark is None:
        refuse(
            text.str.contains(r"^[+-]?[0-9. ]*,[0-9]+$"),
            text.name,
            "holds a number whose comma may mark decimals or thousands. Give the decimal mark "
            'in its `clean` setting: { number = "," } or { number = "." }.',
        )
    text = text.str.replace_all(_GAP, "").zip_with(text.str.contains(_GROUPED), text)
    bad = ~text.str.contains(PLAIN_NUMBER) & (text != "")
    if bad.any():
        refuse(
            bad & text.str.contains(_UNIT),
            text.name,
            "is not a number alone: it has a currency or a unit, which cannot be dropped, since $5 "
            "is not €5. Move that to a column of its own. Or, unless `keep` orders by this column, "
            'set its `clean` to "text".',
        )
    refuse(
        bad,
        text.name,
        f"is not a number with {'a comma' if mark == ',' else 'a point'} as its decimal mark. "
        "If it is a word for no value, such as NA, list it in `empty`. "
        "Otherwise correct the cell, or change the column's `clean` setting.",
    )
    return text
