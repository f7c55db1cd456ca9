"""The order in which `greatest` and `least` favour rows."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import polars as pl

from twinless.daemon.tables.cleaning import ISO_DATE, PLAIN_NUMBER, clean
from twinless.daemon.tables.spec import Cleaning, kind_of
from twinless.daemon.tables.values import refuse
from twinless.protocol.rows.table import Positions

#: Amounts and dates in a local spelling, whose order as text is not their real order.
_LOCAL_SPELLING = (
    r"(?i)^[-+(\p{Sc} ]*\d[-\d\s.,'/:年月日]*(?:[)%\p{Sc}]|[ap]m)?$"
    r"|^(?:\w+,? )?(?:\d\d?\W+)?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W+\d"
)
_TIME = r"^[0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?$"
_FLOAT_DIGITS = 15
_DECIMAL_DIGITS = 38


class Ranking:
    """Learns from a column's chunks whether it holds numbers, dates or text, then orders it."""

    def __init__(self, cleaning: Cleaning | None) -> None:
        self._cleaning = cleaning
        self._guessed = cleaning is None
        #: The most digits before and after a decimal point.
        self._whole = self._fraction = 0

    def check(self, column: pl.Series) -> None:
        """Look at the next chunk. Raises `BadCell` where the order would be in doubt."""
        if _orders_itself(column):
            return
        if self._guessed:
            self._guess(clean(column))
        if self._numeric:
            text = clean(column, self._cleaning or "text")
            whole = text.str.find(".", literal=True).fill_null(text.str.len_bytes())
            fraction = text.str.len_bytes() - whole
            self._whole = max(self._whole, int(whole.to_numpy().max(initial=0)))
            self._fraction = max(self._fraction, int(fraction.to_numpy().max(initial=0)))
        else:
            clean(column, self._cleaning or "text")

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

    @property
    def _numeric(self) -> bool:
        return kind_of(self._cleaning or "text") in ("number", "digits")

    def _guess(self, text: pl.Series) -> None:
        """The first filled cell sets the kind, and all others must be of it."""
        filled = text != ""
        if not filled.any():
            return
        numbers, dates = text.str.contains(PLAIN_NUMBER), text.str.contains(ISO_DATE)
        local = text.str.contains(_LOCAL_SPELLING) & ~text.str.contains(_TIME)
        kinds: dict[Cleaning, pl.Series] = {
            "number": numbers,
            "date": dates,
            "text": ~(numbers | dates | local),
        }
        first = filled.arg_true()[0]
        if self._cleaning is None:
            self._cleaning = next((kind for kind, fits in kinds.items() if fits[first]), "text")
        refuse(
            filled & ~kinds[self._cleaning],
            text.name,
            "leaves it unclear how `keep` should order the column. Say so in its `clean` setting: "
            '"number", { number = "," }, "date", { date = "%d/%m/%Y" } or "text".',
        )

    def _keys(self, column: pl.Series) -> pl.Series:
        if _orders_itself(column):
            return column.fill_nan(None) if column.dtype.is_float() else column
        text = clean(column, self._cleaning or "text")
        if self._numeric:
            exact = _FLOAT_DIGITS < self._whole + self._fraction <= _DECIMAL_DIGITS
            dtype = pl.Decimal(_DECIMAL_DIGITS, self._fraction) if exact else pl.Float64()
            return text.cast(dtype, strict=False)
        if kind_of(self._cleaning or "text") == "date":
            moments = (text + " 00:00:00").zip_with(text.str.len_bytes() == 10, text)
            moments = moments.str.strip_suffix("Z")
            return moments.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
        if self._guessed:
            text = clean(text, "case")
        return text.set(text == "", None)


def _orders_itself(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype.is_temporal()
