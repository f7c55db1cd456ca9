"""Row numbers that pandas or R saved with a table. They are no data, and are not compared."""

from __future__ import annotations

import polars as pl

from twinless.daemon.tables.cleaning import clean
from twinless.protocol.errors import InputError


class Numbering:
    """Checks that a column which is left out as row numbers holds those, the IDs or nothing."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._filled = False
        self._numbers = pl.Series(dtype=pl.UInt32)

    def add(self, chunk: pl.DataFrame, ids: pl.Series) -> None:
        cells = clean(chunk[self.name])
        self._filled |= ((cells != "") & (cells != ids)).any()
        self._numbers.append(cells.cast(pl.UInt32, strict=False))

    def check(self) -> None:
        """After the last chunk."""
        numbers, self._numbers = self._numbers, self._numbers.clear()
        # Tables that were joined end to end each count from 0 again.
        counts_up = ((numbers == 0) | (numbers == numbers.shift() + 1)).all()
        if self._filled and (numbers.has_nulls() or not (counts_up or numbers.is_unique().all())):
            raise InputError(
                f"column {self.name!r} has no heading of its own, and may hold data rather than "
                f"row numbers. List the columns to compare in `columns`, with {self.name!r} if it "
                "is data."
            )
