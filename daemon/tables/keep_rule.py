"""The order in which `greatest` and `least` favour rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from twinless.daemon.tables.cleaning import clean
from twinless.daemon.tables.cleaning.dates import ISO_DATE, first_moments
from twinless.daemon.tables.cleaning.numbers import PLAIN_NUMBER
from twinless.daemon.tables.spec import Cleaning, CleaningKind, kind_of
from twinless.daemon.tables.values import refuse
from twinless.protocol.rows.table import Positions

#: Amounts and dates in a local spelling, whose order as text is not their real order.
_LOCAL_SPELLING = "|".join(
    (
        r"(?i)\d.* | .*\d",  # a number among words: EUR 9.00
        r"^[-+(\p{Sc}]*\d[-\d.,'/:年月日]*(?:[)%\p{Sc}]|[ap]m)?$",
        r"^(?:\d\d?\W*)?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]*\W+\d|\d+$)",
    )
)
_TIME = r"^[0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?$"
_FLOAT_DIGITS = 15
_DECIMAL_DIGITS = 38


class Ranking:
    """Learns from a column's chunks whether it holds numbers, dates or text, then orders it."""

    def __init__(self, cleaning: Cleaning | None, empty: Sequence[str] = ()) -> None:
        self._cleaning, self._empty = cleaning or (), empty
        self._guessed = not cleaning
        #: The most digits before and after a decimal point.
        self._whole = self._fraction = 0

    def check(self, column: pl.Series) -> None:
        """Look at the next chunk. Raises `BadCell` where the order would be in doubt."""
        if self._orders_itself(column):
            return
        if self._guessed:
            self._guess(clean(column, (), self._empty))
        text = clean(column, self._cleaning, self._empty)
        if self._holds("number", "digits"):
            whole = text.str.find(".", literal=True).fill_null(text.str.len_bytes())
            fraction = text.str.len_bytes() - whole
            self._whole = max(self._whole, int(whole.to_numpy().max(initial=0)))
            self._fraction = max(self._fraction, int(fraction.to_numpy().max(initial=0)))

    def order(self, chunks: Iterable[pl.Series], greatest: bool) -> Positions:
        """All rows, best first: ties in source order, empty cells last."""
        keys = pl.concat([self._keys(chunk) for chunk in chunks])
        # Ordinal ranks are the one sort whose ties Polars promises to leave in order.
        ranks = keys.rank("ordinal", descending=greatest)
        del keys
        order = np.empty(len(ranks), np.int64)
        filled = len(ranks) - ranks.null_count()
        order[ranks.drop_nulls().to_numpy() - 1] = ranks.is_not_null().arg_true().to_numpy()
        order[filled:] = ranks.is_null().arg_true().to_numpy()
        return order

    def _holds(self, *kinds: str) -> bool:
        return any(kind_of(step) in kinds for step in self._cleaning[-1:])

    def _orders_itself(self, column: pl.Series) -> bool:
        """An enum is an ordered category, unless `clean` says that it is something else."""
        ordered = self._guessed and column.dtype == pl.Enum
        return ordered or column.dtype.is_numeric() or column.dtype.is_temporal()

    def _guess(self, text: pl.Series) -> None:
        """The first filled cell sets the kind, and all others must be of it."""
        filled = text != ""
        if not filled.any():
            return
        numbers, dates = text.str.contains(PLAIN_NUMBER), text.str.contains(ISO_DATE)
        local = text.str.contains(_LOCAL_SPELLING) & ~text.str.contains(_TIME)
        kinds: dict[CleaningKind, pl.Series] = {
            "number": numbers,
            "date": dates,
            "text": ~(numbers | dates | local),
        }
        first = filled.arg_true()[0]
        if not self._cleaning:
            self._cleaning = (next((kind for kind, fits in kinds.items() if fits[first]), "text"),)
        (fits,) = (fits for kind, fits in kinds.items() if self._holds(kind))
        refuse(
            filled & ~fits,
            text.name,
            "leaves it unclear how `keep` should order the column. If it has words for no value, "
            "such as NULL or NA, list them in `empty`. Otherwise say what it holds in its `clean` "
            'setting: "number", { number = "," }, "date", { date = "%d/%m/%Y" }, or "text" for '
            "the order of the alphabet. A currency or a unit must first be moved to a column of "
            "its own, and a month that is not in English must be written as a number.",
        )

    def _keys(self, column: pl.Series) -> pl.Series:
        if self._orders_itself(column):
            keys = column.fill_nan(None) if column.dtype.is_float() else column.to_physical()
            return keys.set(clean(column, (), self._empty) == "", None) if self._empty else keys
        text = clean(column, self._cleaning, self._empty)
        if self._holds("number", "digits"):
            exact = _FLOAT_DIGITS < self._whole + self._fraction <= _DECIMAL_DIGITS
            dtype = pl.Decimal(_DECIMAL_DIGITS, self._fraction) if exact else pl.Float64()
            return text.cast(dtype, strict=False)
        if self._holds("date"):
            return first_moments(text)
        if self._guessed:
            text = clean(text, ("case",))
        return text.set(text == "", None)
