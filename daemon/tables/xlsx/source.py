"""Excel workbooks (xlsx): the table on one sheet."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile

import numpy as np
import polars as pl
from xlsxwriter.utility import xl_rowcol_to_cell

from twinless.daemon.tables import heading
from twinless.daemon.tables.cleaning import check_real_dates
from twinless.daemon.tables.columns import Layout, resolve
from twinless.daemon.tables.files import FileSource
from twinless.daemon.tables.spec import NumberCleaning, fold_name
from twinless.daemon.tables.store import chunk_rows
from twinless.daemon.tables.values import BadCell
from twinless.daemon.tables.xlsx.cells import CellReader, Kind
from twinless.daemon.tables.xlsx.footer import check_last_row, without_footer
from twinless.daemon.tables.xlsx.sheet import Sheet
from twinless.daemon.tables.xlsx.workbook import Workbook
from twinless.daemon.tables.xlsx.writing import write_workbook
from twinless.protocol.errors import InputError
from twinless.protocol.rows.table import Positions

#: Spreadsheets keep 15 digits of a number, and turn the rest into zeros.
_EXACT_BELOW = 1e15
#: zipfile raises RuntimeError for a password or an unknown compression.
_BROKEN = (BadZipFile, zlib.error, EOFError, RuntimeError, ExpatError, LookupError, ValueError)


class WorkbookSource(FileSource):
    not_a_row = "or, if the table ends above it, set `footer` to the first words of that row"
    not_a_first_row = heading.SECOND_ROW

    def parse(self, file: BinaryIO) -> Iterator[pl.DataFrame]:
        try:
            self._sheet, header_row = self._open(Workbook(file))
        except _BROKEN:
            raise InputError(
                "this is not a complete xlsx workbook. Save it again as one, without a password."
            ) from None
        #: The title's and the header's places on the sheet, from 0.
        self._top = np.arange(header_row + 1)
        self._check_calculated(self._top)
        top = self._sheet.text(np.arange(len(self._sheet.grid))[: heading.TOP_ROWS]).rows()
        heading.check_header(top, header_row, self.spec, lambda row: f"row {row + 1}")
        self.header = top[header_row]
        layout = resolve(self.spec, self.header)
        rows = self._sheet.filled_rows[self._sheet.filled_rows > header_row]
        #: Each data row's place.
        self._rows = without_footer(self._sheet, rows, self.spec.footer, layout)
        self._check_calculated(self._rows)
        step = chunk_rows(len(self.header))
        for start in range(0, max(len(self._rows), 1), step):
            chunk = self._chunk(self._rows[start : start + step], layout)
            if (row := heading.repeated_header(chunk, self.header, self.spec)) is not None:
                raise heading.header_again(self.place(start + row))
            yield chunk
        check_last_row(self._sheet, self._rows, layout)

    def place(self, row: int) -> str:
        return f"row {self._rows[row] + 1}"

    def write_rows(self, rows: Positions, folder: Path, name: str) -> None:
        places = np.concatenate([self._top, self._rows[rows]])
        write_workbook(self._sheet, places, folder / f"{name}.xlsx", self.work)

    def _open(self, book: Workbook) -> tuple[Sheet, int]:
        """The one sheet that has the table, and the row of its header."""
        found, firsts = {}, []
        for name in self._candidates(book):
            reader = CellReader(book, name)
            sheet = Sheet(book, name, reader.read(heading.TOP_ROWS))
            top = sheet.text(np.arange(len(sheet.grid))).rows()
            firsts += [row for row in top if sum(map(bool, row)) > 1][:1]
            if (header_row := heading.find_header(top, self.spec)) is not None:
                found[name] = reader, header_row
        if not found:
            raise heading.no_header(firsts, self.spec, "Check `id` and `sheet`.")
        if len(found) > 1:
            raise InputError(
                f"the sheets {', '.join(map(repr, found))} all have the ID column. "
                "Name one in `sheet`."
            )
        [(name, (reader, header_row))] = found.items()
        sheet = Sheet(book, name, reader.read())
        sheet.fill_merged(reader.merged, header_row)
        book.check_text_size(sheet.text_bytes())
        return sheet, header_row

    def _candidates(self, book: Workbook) -> list[str]:
        if self.spec.sheet is None:
            return book.visible
        if named := [s for s in book.sheets if fold_name(s) == fold_name(self.spec.sheet)]:
            return [self.spec.sheet] if self.spec.sheet in named else named
        raise InputError(
            f"there is no sheet {self.spec.sheet!r}. "
            f"Set `sheet` to one of {', '.join(map(repr, book.sheets))}."
        )

    def _check_calculated(self, rows: Positions) -> None:
        """In every column, since the outputs would hold a value that the source does not."""
        bad = self._sheet.cells.filter(
            pl.col("kind") == Kind.UNCALCULATED, pl.col("row").is_in(pl.Series(rows).implode())
        )
        if bad.height:
            raise InputError(
                f"cell {xl_rowcol_to_cell(bad['row'][0], bad['column'][0])} holds a formula that "
                "was never calculated. Open the workbook in a spreadsheet program, set calculation "
                "to automatic, recalculate all of it and save it, or export values in place of "
                "formulas."
            )

    def _chunk(self, rows: Positions, layout: Layout) -> pl.DataFrame:
        """Refuse numbers that have lost digits; spell the rest as their cleaning expects."""
        chunk = self._sheet.text(rows)
        for name in layout.used:
            index = layout.names.index(name)
            numbers = self._sheet.column("number", rows, index)
            long = numbers.is_finite() & (numbers.abs() >= _EXACT_BELOW)
            if long.any():
                raise InputError(
                    f"row {rows[long.arg_true()[0]] + 1}, column {name!r} holds a number of more "
                    "than 15 digits, and a spreadsheet keeps only 15. "
                    "Export the column again as text."
                )
            text, cleaning = chunk.to_series(index), layout.cleanings.get(name, ())
            numeric = self._sheet.column("kind", rows, index).is_in([Kind.NUMBER, Kind.DATE])
            try:
                check_real_dates(text.filter(numeric & numbers.is_null()), cleaning)
            except BadCell as bad:
                raise InputError(f"column {name!r} {bad}") from None
            if NumberCleaning(number=",") in cleaning:
                commas = text.str.replace(".", ",", literal=True)
                chunk.replace_column(index, commas.zip_with(numbers.is_not_null(), text))
        return chunk
