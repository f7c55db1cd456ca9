"""One sheet of a workbook, cell by cell: a column there may mix text, numbers and dates."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from twinless.daemon.tables.cleaning import clean
from twinless.daemon.tables.values import as_text
from twinless.daemon.tables.xlsx import dates
from twinless.daemon.tables.xlsx.cells import SCHEMA, Kind, Range, check_area, unreadable
from twinless.daemon.tables.xlsx.workbook import Workbook
from twinless.protocol.rows.table import Positions


class Sheet:
    """The filled cells, and a grid that says which of them is at each row and column."""

    def __init__(self, book: Workbook, name: str, cells: pl.DataFrame) -> None:
        self.name = name
        self.formats = book.formats
        self.date_1904 = book.date_1904
        rows, columns = (cells[axis].cast(pl.Int32).to_numpy() for axis in ("row", "column"))
        #: The number of empty columns left of the grid.
        self.left = int(columns.min()) if cells.height else 0
        height, right = (int(axis.max(initial=-1)) + 1 for axis in (rows, columns))
        check_area(height, height * right)
        #: Row numbers of `cells`, where 0 is the blank cell.
        self.grid = np.zeros((height, right - self.left), np.uint32)
        self.grid[rows, columns - self.left] = np.arange(1, cells.height + 1, dtype=np.uint32)
        if np.count_nonzero(self.grid) < cells.height:
            raise ValueError("two cells in one place")
        blank = pl.DataFrame([(0, 0, 0, Kind.TEXT, "")], SCHEMA, orient="row")
        #: As `SCHEMA`, with each cell's canonical `text`, and its `number` unless that is a date.
        self.cells = self._with_text(pl.concat([blank, cells]).rechunk())
        filled = (clean(self.cells["text"]) != "").to_numpy()
        #: The rows that hold more than spaces and invisible characters in a cell of their own.
        self.filled_rows = np.flatnonzero(filled[self.grid].any(axis=1))

    def column(self, field: str, rows: Positions, index: int) -> pl.Series:
        """One field of `cells`, for these rows of one column of the grid."""
        return self.cells[field].gather(self.grid[rows, index])

    def text(self, rows: Positions) -> pl.DataFrame:
        indices = range(self.grid.shape[1])
        return pl.DataFrame({str(index): self.column("text", rows, index) for index in indices})

    def text_bytes(self) -> int:
        sizes = self.cells["text"].str.len_bytes().to_numpy()
        return int(sizes[self.grid].sum(dtype=np.int64))

    def fill_merged(self, ranges: Sequence[Range], header_row: int) -> None:
        """Give a merged range's value to its blank cells. A title stays in its first cell."""
        area = 0
        for top, left, bottom, right in ranges:
            if top < header_row or left < self.left:
                continue
            bottom = top if top == header_row else bottom  # a heading is no value of a row
            block = self.grid[top : bottom + 1, left - self.left : right - self.left + 1]
            if (area := area + block.size) > self.grid.size:
                raise ValueError("merged ranges overlap")
            if block.size:
                block[block == 0] = block[0, 0]

    def _with_text(self, cells: pl.DataFrame) -> pl.DataFrame:
        kind, style = pl.col("kind"), pl.col("style")
        numeric = (
            cells.with_row_index()
            .filter(kind.is_in([Kind.NUMBER, Kind.DATE]))
            .with_columns(number=pl.col("value").cast(pl.Float64, strict=False))
        )
        if (bad := numeric.filter(pl.col("number").is_null())).height:
            raise unreadable(bad["row"][0], bad["column"][0])
        text = cells["value"].clone().scatter(numeric["index"], as_text(numeric["number"]))
        number = pl.repeat(None, cells.height, dtype=pl.Float64, eager=True)
        number.scatter(numeric["index"], numeric["number"])

        dated = [index for index, code in enumerate(self.formats) if dates.is_date(code)]
        elapsed = [index for index, code in enumerate(self.formats) if dates.is_elapsed(code)]
        timed = numeric.filter(style.is_in(dated + elapsed) | (kind == Kind.DATE))
        times = dates.to_text(timed["number"], timed["style"].is_in(elapsed), self.date_1904)
        # The rest stay numbers, such as a phone number typed into a column of dates.
        places = timed["index"].filter(times.is_not_null())
        return cells.with_columns(
            text=text.scatter(places, times.drop_nulls()), number=number.scatter(places, None)
        )
