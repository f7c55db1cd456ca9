"""The filled cells of one sheet, as its XML lists them."""

from __future__ import annotations

from enum import IntEnum
from functools import cache
from typing import Any

import polars as pl
from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from twinless.daemon.tables.columns import check_width
from twinless.daemon.tables.xlsx import dates
from twinless.daemon.tables.xlsx.workbook import Attributes, Text, Workbook, unescape
from twinless.protocol.errors import InputError

#: A sheet is held whole, as the rectangle from A1 around its filled cells.
MAX_SHEET_CELLS = 50_000_000
#: The format's own limit, past which no output could be written.
MAX_SHEET_ROWS = 2**20


class Kind(IntEnum):
    TEXT = 0
    NUMBER = 1
    BOOLEAN = 2
    #: A number that was saved as ISO 8601 text, and so is a date or a time in any number format.
    DATE = 3
    #: A formula with no result to trust.
    UNCALCULATED = 4


#: Rows and columns count from 0. A number's `value` has the digits that the file has.
SCHEMA = pl.Schema(
    {
        "row": pl.UInt32(),
        "column": pl.UInt16(),
        "style": pl.UInt32(),
        "kind": pl.UInt8(),
        "value": pl.String(),
    }
)
_BOOLEANS = {"0": "false", "1": "true", "false": "false", "true": "true"}

#: The first row and column, then the last.
Range = tuple[int, int, int, int]


class CellReader:
    """Reads no further than it is asked to, so a sheet without the table costs little."""

    def __init__(self, book: Workbook, name: str) -> None:
        #: Listed after the cells, so known only at the end.
        self.merged: list[Range] = []
        self._book = book
        self._text = Text()
        self._pieces = self._text.pieces
        self._blocks = book.parse(book.sheets[name], self._start, self._end, self._pieces.append)
        self._frames = [pl.DataFrame(schema=SCHEMA)]
        #: The fields of each cell in turn. Tuples would keep the garbage collector busy.
        self._pending: list[Any] = []
        self._row = self._column = -1
        self._count = self._characters = 0
        self._cell: Attributes = {}
        self._value: str | None = None
        self._formula = False

    def read(self, rows: int = MAX_SHEET_ROWS) -> pl.DataFrame:
        """The cells in the first `rows` rows."""
        for _ in self._blocks:
            self._flush()
            if rows <= self._row < MAX_SHEET_ROWS:
                break
        return pl.concat(self._frames).filter(pl.col("row") < rows)

    def _flush(self) -> None:
        if not self._pending:
            return
        fields = {name: self._pending[at :: len(SCHEMA)] for at, name in enumerate(SCHEMA)}
        rows, columns, *_, values = fields.values()
        self._pending.clear()
        check_width(max(columns) + 1)
        self._count += len(rows)
        check_area(max(rows) + 1, self._count)
        # Before Polars copies a shared text for each of its cells.
        self._characters += sum(map(len, values))
        self._book.check_text_size(self._characters)
        self._frames.append(pl.DataFrame(fields, schema=SCHEMA))

    def _start(self, tag: str, attributes: Attributes) -> None:
        self._pieces.clear()
        if ":" in tag:
            tag = tag.rpartition(":")[2]
        if tag == "c":
            self._cell, self._value, self._formula = attributes, None, False
        elif tag == "row":
            self._row = int(attributes.get("r", self._row + 2)) - 1
            self._column = -1
        elif tag == "mergeCell":
            first, _, last = attributes["ref"].replace("$", "").partition(":")
            self.merged.append((*_place(first), *_place(last or first)))

    def _end(self, tag: str) -> None:
        if ":" in tag:
            tag = tag.rpartition(":")[2]
        if tag == "v":
            self._value = "".join(self._pieces)
        elif tag == "c":
            self._add_cell()
        elif tag == "is":
            self._value = self._text.take()
        elif tag == "f":
            self._formula = True
        else:
            self._text.end(tag)

    def _add_cell(self) -> None:
        if reference := self._cell.get("r"):
            self._row, self._column = _place(reference)
        else:
            self._column += 1
        try:
            kind, value = self._content(self._cell.get("t", "n"), self._value)
        except (ValueError, LookupError, OverflowError):
            raise unreadable(self._row, self._column) from None
        style = int(self._cell.get("s", 0))
        if self._row < 0:
            raise ValueError("not a row")
        if value:
            style = style if 0 <= style < len(self._book.formats) else 0
            self._pending += self._row, self._column, style, kind, value

    def _content(self, cell_type: str, value: str | None) -> tuple[Kind, str]:
        if self._formula and not self._is_result(cell_type, value):
            return Kind.UNCALCULATED, "="
        if not value:
            return Kind.TEXT, ""
        match cell_type:
            case "n":
                return Kind.NUMBER, value.strip()
            case "s" if "-" not in value:
                return Kind.TEXT, self._book.strings[int(value)]
            case "inlineStr" | "str" | "e":
                return Kind.TEXT, unescape(value)
            case "b":
                return Kind.BOOLEAN, _BOOLEANS[value.strip()]
            case "d":
                return Kind.DATE, repr(dates.from_iso(value.strip(), self._book.date_1904))
        raise ValueError(cell_type)

    def _is_result(self, cell_type: str, value: str | None) -> bool:
        if self._book.needs_calculation:
            return value not in (None, "", "0")
        return bool(value) or (value == "" and cell_type == "str")


def check_area(rows: int, cells: int) -> None:
    if rows > MAX_SHEET_ROWS or cells > MAX_SHEET_CELLS:
        raise InputError(
            f"a sheet spans more than the limit of {MAX_SHEET_CELLS:,} cells or "
            f"{MAX_SHEET_ROWS:,} rows. "
            "Clear stray cells far from the table, or save it as CSV or Parquet."
        )


def unreadable(row: int, column: int) -> InputError:
    return InputError(
        f"cell {xl_rowcol_to_cell(row, column)} does not hold a valid value of its type. "
        "Open the workbook in a spreadsheet program, check the cell, and save it."
    )


def _place(reference: str) -> tuple[int, int]:
    """The row and column of a reference such as "B7"."""
    letters = reference.rstrip("0123456789")
    return int(reference[len(letters) :]) - 1, _column_number(letters)


@cache
def _column_number(letters: str) -> int:
    if not (letters.isascii() and letters.isalpha() and len(letters) <= 3):
        raise ValueError("not a column")
    return int(xl_cell_to_rowcol(f"{letters.upper()}1")[1])
