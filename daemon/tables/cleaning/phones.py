"""The `phone` cleaning: each number in its international form, such as +442079460001."""

from __future__ import annotations

import functools

import phonenumbers
import polars as pl

from twinless.daemon.tables.cleaning.distinct import change_where, each
from twinless.daemon.tables.cleaning.numbers import ascii_digits, without_point_zero

_EXTENSION = r"(?i:,? ?(?:x|ext\.?|extension|;ext=|#) ?([0-9]{1,9}))"
#: One number and nothing else. Given more, the library would drop a label or a second number, and
#: read letters as the digits on their keys.
_ONE_NUMBER = rf"^\(?[+＋]?[-0-9 ()./\u2010-\u2015]{{3,40}}{_EXTENSION}?$"


def read(cells: pl.Series, region: str) -> pl.Series:
    """A cell that is not one whole number stays as it is."""
    return change_where(cells, cells != "", lambda filled: _read(filled, region))


def _read(cells: pl.Series, region: str) -> pl.Series:
    text = ascii_digits(cells)
    text = text.set(~text.str.contains(_ONE_NUMBER), None)
    extensions = text.str.extract(f"{_EXTENSION}$")
    text = without_point_zero(text.str.replace(f"{_EXTENSION}$", ""))
    dialled = text.str.replace("＋", "+", literal=True).str.replace_all("[^+0-9]+", "")
    numbers = _usual(dialled, region)
    left = numbers.is_null() & dialled.is_not_null()
    parsed = change_where(dialled, left, each(functools.partial(international, region=region)))
    return (numbers.fill_null(parsed) + ("x" + extensions).fill_null("")).fill_null(cells)


def international(number: str, region: str) -> str | None:
    """None if it has too few digits or too many, as it has without its area code."""
    try:
        parsed = phonenumbers.parse(number, region)
    except phonenumbers.NumberParseException:
        return None
    verdict = phonenumbers.is_possible_number_with_reason(parsed)
    if verdict != phonenumbers.ValidationResult.IS_POSSIBLE:
        return None
    return phonenumbers.format_number(parsed, phonenumbers.PhoneNumberFormat.E164)


def _usual(dialled: pl.Series, region: str) -> pl.Series:
    """`international` for the region's own numbers as they are usually dialled; else null.

    The library's patterns are many times faster when Polars applies them to a whole column.
    """
    code = phonenumbers.country_code_for_region(region)
    own = _rules(region)
    has_code = dialled.str.starts_with(f"+{code}")
    trunk = dialled.str.extract(f"^({own.national_prefix_for_parsing or ''})").fill_null("")
    national = dialled.str.strip_prefix(trunk.set(has_code, f"+{code}"))
    usual = has_code | (
        trunk.is_in(["", own.national_prefix or ""])
        & ~dialled.str.contains(f"^(?:{own.international_prefix}|{code})")
    )
    # Where regions share a code, the library also judges by the rules of the main one.
    for rules in (own, _rules(phonenumbers.region_code_for_country_code(code))):
        assert rules.general_desc
        usual &= national.str.contains(f"^(?:{rules.general_desc.national_number_pattern})$")
        usual &= national.str.len_bytes().is_in(rules.general_desc.possible_length)
        if rules.national_prefix_for_parsing:
            usual &= ~national.str.contains(f"^(?:{rules.national_prefix_for_parsing})")
    return (f"+{code}" + national).set(~usual, None)


def _rules(region: str) -> phonenumbers.PhoneMetadata:
    rules = phonenumbers.PhoneMetadata.metadata_for_region(region)
    assert rules, "the settings allow only known regions"
    return rules
