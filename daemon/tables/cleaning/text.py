"""Cleaning for names and other words: the default, `case`, `accents` and `words`."""

from __future__ import annotations

import re
import unicodedata

import polars as pl

from twinless.daemon.tables import spacing
from twinless.daemon.tables.cleaning.distinct import change_where, each, not_ascii

#: Visible characters that NFC never changes: Latin, Greek, Cyrillic, punctuation, Chinese,
#: Japanese and Korean. Words of these with one space between them need no default cleaning.
_PLAIN = (
    r"[!-~\xa1-\xac\xae-\u02ff\u0388-\u0482\u2010-\u2027\u3001-\u3029\u3041-\u3096\u30a0-\u30ff"
    r"\u4e00-\u9fff\uac00-\ud7a3\uff01-\uff5e]"
)
_TIDY = f"^(?:{_PLAIN}+(?: {_PLAIN}+)*)?$"

#: Raised, lowered and circled digits and fractions after a digit. Folded, 10² would be 102.
_AFTER_DIGIT = re.compile(r"((?<=\d)[²³¹¼-¾\u2070-\u208e\u2150-\u215f\u2460-\u24ff]+)")
#: Marks on Latin and Greek letters, and the dots of ё. In other scripts a mark is a vowel or
#: makes another letter, as in й, が and कि.
_ACCENTS = re.compile(
    r"(?<=[A-Za-z\xc0-\u02af\u0370-\u03ff])[\u0300-\u036f]+|(?<=[\u0415\u0435])\u0308"
)
#: Unicode does not take these apart into a letter and its mark.
_STROKES = dict(zip("ØøŁłĐđĦħŦŧı", "OoLlDdHhTti", strict=True))

#: Digits with the punctuation between them: 1.5 is not 1/5.
_NUMBER = r"\d(?:\p{P}+\d)*"
#: What may stand before a number: -5, -$5, .5, and (5) at the start. In A-5 the dash is a hyphen.
_SIGNED = rf"(?:^\(|\B)\p{{Pd}}?\p{{Sc}}?\.?{_NUMBER}"
#: Unicode counts per cent as punctuation, though it is a symbol like $ and +.
_LETTER = r"[[^\p{P} ]%‰‱٪％]"
#: These are signs at the end of a word, as in AB-, C# and A*, and punctuation before a letter.
_END_SIGN = r"[\p{Pd}#*]"
_WORD = rf"(?:{_SIGNED}|{_NUMBER}|{_LETTER})+(?:{_END_SIGN}+\B)?"


def tidy(cells: pl.Series) -> pl.Series:
    """`spacing.tidy` for a column. Most cells cost one search, and are not copied."""
    return change_where(cells, ~cells.str.contains(_TIDY), _tidy)


def _tidy(cells: pl.Series) -> pl.Series:
    cells = cells.str.replace_all(spacing.INVISIBLE, "")
    if not_ascii(cells).any():
        if cells.str.contains("[\u200c\u200d]").any():
            cells = cells.str.replace_all(spacing.IDLE_JOINERS, "${1}")
        cells = cells.str.normalize("NFC")
    return cells.str.strip_chars().str.replace_all(spacing.SPACES, " ")


def fold_case(cells: pl.Series) -> pl.Series:
    other = not_ascii(cells)
    return change_where(cells.str.to_lowercase(), other, lambda it: tidy(each(_fold_case)(it)))


def _fold_case(cell: str) -> str:
    parts = _AFTER_DIGIT.split(cell)
    parts[::2] = [unicodedata.normalize("NFKC", part) for part in parts[::2]]
    # Turkish has ı as the small I, and İ as the capital i.
    return "".join(parts).casefold().replace("ı", "i").replace("i\u0307", "i")


def drop_accents(cells: pl.Series) -> pl.Series:
    def drop(accented: pl.Series) -> pl.Series:
        return each(_drop_accents)(accented).str.replace_many(_STROKES)

    return change_where(cells, not_ascii(cells), drop)


def _drop_accents(cell: str) -> str:
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", cell)))


def sort_words(cells: pl.Series) -> pl.Series:
    """A cell of punctuation alone stays as it is, so "?" matches neither "-" nor a blank."""
    return change_where(cells, cells.str.contains(r"[^\p{P} ]"), _sort_words)


def _sort_words(cells: pl.Series) -> pl.Series:
    """Words with digits keep their order: "Flat 1, 12 High St" is not "Flat 12, 1 High St"."""
    if cells.str.contains(rf"\d|{_END_SIGN}(?:\W|$)").any():
        cells = cells.str.replace_all(r"(\d(?:\p{P}+\d)+)|['’]", "${1}").str.extract_all(_WORD)
        words, numbered = pl.first(), pl.element().str.contains(r"\d")
        words = words.list.filter(~numbered).list.sort().list.concat(words.list.filter(numbered))
    else:
        words = pl.first().str.replace_all("['’]", "").str.extract_all(f"{_LETTER}+").list.sort()
    return cells.to_frame().select(words.list.join(" ")).to_series()
