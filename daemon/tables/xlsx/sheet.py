"""One sheet of a workbook, cell by cell: a column there may mix text, numbers and dates."""

from __future__ import annotations

import io
from collections.abc import Iterable
from enum import IntEnum
from pathlib import Path
from typing import Any, Literal

import fastexcel
import numpy as np
import polars as pl
import xlsxwriter

from twinless.daemon.tables.values import as_text
from twinless.daemon.tables.xlsx.markup import Marks, Markup

_DAY_MS = 86_400_000


class Kind(IntEnum):
    TEXT = 0
    NUMBER = 1
    BOOLEAN = 2
    MOMENT = 3


def load(
    book: fastexcel.ExcelReader,
    name: str,
    dtype: Literal["string", "float", "boolean", "duration"],
    rows: int | None = None,
) -> tuple[pl.DataFrame, int]:
    """The sheet from its first row as `dtype`, and the number of empty columns left of it."""
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, n_rows=rows, dtypes=dtype)
    if not sheet.width:
        return pl.DataFrame(), 0
    return sheet.to_polars(), sheet.available_columns()[0].absolute_index


class Sheet:
    """`text` holds each cell's canonical text; `kinds` and `numbers` hold what it really is."""

    def __init__(self, book: fastexcel.ExcelReader, markup: Markup, name: str, marks: Marks):
        self.name = name
        self._formats = markup.formats
        self._date_1904 = markup.date_1904
        # fastexcel's text rounds numbers, and it tells a cell's type only by what the cell can be
        # read as: numbers and truth values as "boolean", dates and times as "duration".
        texts, self.left = load(book, name, "string")
        floats, booleans, spans = (load(book, name, t)[0] for t in ("float", "boolean", "duration"))
        self.kinds = np.zeros(texts.shape, np.uint8)
        self.numbers = np.zeros(texts.shape)
        self._styles = np.zeros(texts.shape, np.uint16)
        rows, columns, styles = np.asarray(marks.styled, np.int64).reshape(-1, 3).T
        inside = (rows < texts.height) & (columns >= self.left)
        inside &= columns < self.left + texts.width
        self._styles[rows[inside], columns[inside] - self.left] = styles[inside]
        elapsed = np.isin(self._styles, markup.elapsed_styles)
        errors: dict[int, dict[int, str]] = {}
        for (row, column), error in marks.errors.items():
            errors.setdefault(column - self.left, {})[row] = error
        cells = []
        for index, readings in enumerate(zip(texts, floats, booleans, spans, strict=True)):
            text = self._column(index, pl.Series(elapsed[:, index]), *readings)
            if index in errors:
                text = text.scatter(list(errors[index]), list(errors[index].values()))
            cells.append(text.alias(str(index)))
        self.text = pl.DataFrame(cells)

    def _column(
        self,
        index: int,
        elapsed: pl.Series,
        text: pl.Series,
        number: pl.Series,
        boolean: pl.Series,
        span: pl.Series,
    ) -> pl.Series:
        text = text.fill_null("")
        is_boolean = boolean.is_not_null() & text.is_in(["true", "false"])
        is_number = boolean.is_not_null() & ~is_boolean
        text = as_text(number).zip_with(is_number, text)
        is_moment = span.is_not_null()
        if is_moment.any():
            days = span.dt.total_milliseconds() / _DAY_MS
            moments = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="ms", strict=False)
            timeless = elapsed | (days < 1) | moments.is_null()
            text = as_text(span).zip_with(timeless, as_text(moments)).zip_with(is_moment, text)
            number = days.zip_with(is_moment, number)
        masks = {Kind.NUMBER: is_number, Kind.BOOLEAN: is_boolean, Kind.MOMENT: is_moment}
        for kind, mask in masks.items():
            self.kinds[mask.to_numpy(), index] = kind
        self.numbers[:, index] = number.to_numpy()
        return text

    def write(self, rows: Iterable[int], path: Path, scratch: Path) -> None:
        """A workbook with only these rows of this sheet: their values and number formats."""
        options = {"constant_memory": True, "tmpdir": scratch, "date_1904": self._date_1904}
        # Packed in memory, so that a full disk is a plain OSError.
        packed = io.BytesIO()
        with xlsxwriter.Workbook(packed, options | {"use_zip64": True}) as book:
            sheet = book.add_worksheet(self.name[:31])
            sheet.xls_strmax = np.inf  # or a long text would be cut in silence
            sheet.set_column(self.left, self.left + self.text.width - 1, 18)  # dates need room
            formats = [book.add_format({"num_format": code}) for code in self._formats]
            for line, row in enumerate(rows):
                facts = (array[row].tolist() for array in (self.kinds, self.numbers, self._styles))
                cells = zip(self.text.row(row), *facts, strict=True)
                for column, (text, kind, number, style) in enumerate(cells, self.left):
                    look = formats[style] if style else None
                    if kind == Kind.BOOLEAN:
                        sheet.write_boolean(line, column, bool(number), look)
                    elif kind != Kind.TEXT:
                        sheet.write_number(line, column, _Exact(number), look)
                    elif text:
                        _write_text(sheet, line, column, text, look)
        path.write_bytes(packed.getbuffer())


class _Exact(float):
    """xlsxwriter prints 16 digits, and some floats need 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self)).removesuffix(".0")


def _write_text(sheet: Any, row: int, column: int, text: str, look: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        # xlsxwriter would take this for its own markup, and paste it into the sheet.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text, look)
