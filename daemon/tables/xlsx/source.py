"""Excel workbooks (xlsx): the table on one sheet."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile

import fastexcel
import numpy as np
import polars as pl
from xlsxwriter.utility import xl_rowcol_to_cell

from twinless.daemon.tables import heading
from twinless.daemon.tables.columns import resolve
from twinless.daemon.tables.files import FileSource
from twinless.daemon.tables.spec import NumberCleaning, fold_name
from twinless.daemon.tables.store import chunk_rows
from twinless.daemon.tables.xlsx.markup import Markup
from twinless.daemon.tables.xlsx.sheet import Kind, Sheet, load
from twinless.protocol.errors import InputError
from twinless.protocol.rows.table import Positions

#: Spreadsheets keep 15 digits of a number, and turn the rest into zeros.
_EXACT_BELOW = 1e15
_BROKEN = (BadZipFile, zlib.error, ParseError, ExpatError, KeyError, ValueError)


class WorkbookSource(FileSource):
    def parse(self, file: BinaryIO) -> Iterator[pl.DataFrame]:
        try:
            self._sheet, self._header_row = self._open(file)
        except (*_BROKEN, fastexcel.FastExcelError):
            raise InputError(
                "this is not a complete xlsx workbook. Save it again as one, without a password."
            ) from None
        text = self._sheet.text
        self.header = text.row(self._header_row)
        top = text[: self._header_row].rows()
        heading.check_title(top, self.header, f"row {self._header_row + 1}")
        filled = text.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series()
        rows = np.flatnonzero(filled.to_numpy())
        #: Each data row's place on the sheet, from 0.
        self._rows = rows[rows > self._header_row]
        cells = self._with_exact_numbers(text[self._rows])
        if (row := heading.repeated_header(cells, self.header, self.spec)) is not None:
            raise heading.header_again(self.place(row))
        yield cells.clear()
        yield from cells.iter_slices(chunk_rows(cells.width))

    def place(self, row: int) -> str:
        return f"row {self._rows[row] + 1}"

    def write(self, removed: Positions, folder: Path) -> None:
        parts = {"kept": np.delete(self._rows, removed), "removed": self._rows[removed]}
        for name, rows in parts.items():
            lines = [*range(self._header_row + 1), *rows.tolist()]
            self._sheet.write(lines, folder / f"{name}.xlsx", self.work)

    def _open(self, file: BinaryIO) -> tuple[Sheet, int]:
        """The one sheet that has the table, and the row of its header."""
        book = fastexcel.read_excel(file.read())
        markup = Markup(ZipFile(file))
        found, firsts = {}, []
        for name in self._candidates(markup):
            marks = markup.marks(name)  # first, since it checks the sheet's size
            top = load(book, name, "string", heading.TOP_ROWS)[0].fill_null("").rows()
            firsts += [row for row in top if sum(map(bool, row)) > 1][:1]
            if (header_row := heading.find_header(top, self.spec)) is not None:
                found[name] = marks, header_row
        if not found:
            raise heading.no_header(firsts, self.spec, "Check `id` and `sheet`.")
        if len(found) > 1:
            raise InputError(
                f"the sheets {', '.join(map(repr, found))} all have the ID column. "
                "Name one in `sheet`."
            )
        [(name, (marks, header_row))] = found.items()
        if marks.uncalculated:
            raise InputError(
                f"cell {xl_rowcol_to_cell(*marks.uncalculated)} holds a formula that was never "
                "calculated. Open the workbook in a spreadsheet program and save it."
            )
        return Sheet(book, markup, name, marks), header_row

    def _candidates(self, markup: Markup) -> list[str]:
        if self.spec.sheet is None:
            return markup.visible
        if named := [s for s in markup.sheets if fold_name(s) == fold_name(self.spec.sheet)]:
            return [self.spec.sheet] if self.spec.sheet in named else named
        raise InputError(
            f"there is no sheet {self.spec.sheet!r}. "
            f"Set `sheet` to one of {', '.join(map(repr, markup.sheets))}."
        )

    def _with_exact_numbers(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Refuse numbers that have lost digits; spell the rest as their cleaning expects."""
        layout = resolve(self.spec, self.header)
        for name in layout.used:
            index = layout.names.index(name)
            numeric = self._sheet.kinds[self._rows, index] == Kind.NUMBER
            long = numeric & (np.abs(self._sheet.numbers[self._rows, index]) >= _EXACT_BELOW)
            if long.any():
                raise InputError(
                    f"{self.place(int(long.argmax()))}, column {name!r} holds a number of more "
                    "than 15 digits, and a spreadsheet keeps only 15. "
                    "Export the column again as text."
                )
            if layout.cleanings.get(name) == NumberCleaning(number=","):
                text = cells.to_series(index)
                commas = text.str.replace(".", ",", literal=True)
                cells.replace_column(index, commas.zip_with(pl.Series(numeric), text))
        return cells
