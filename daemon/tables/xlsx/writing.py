"""Chosen rows of a sheet as a new workbook, with their values and number formats."""

from __future__ import annotations

import io
import math
import re
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import xlsxwriter
from xlsxwriter.worksheet import Worksheet

from twinless.daemon.tables.store import chunk_rows
from twinless.daemon.tables.xlsx import dates
from twinless.daemon.tables.xlsx.cells import Kind
from twinless.daemon.tables.xlsx.sheet import Sheet
from twinless.protocol.rows.table import Positions

#: What XML cannot hold, and an underscore that a reader could take for the start of an escape.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def write_workbook(source: Sheet, rows: Positions, path: Path, scratch: Path) -> None:
    options = {"constant_memory": True, "tmpdir": scratch, "date_1904": source.date_1904}
    width = source.grid.shape[1]
    fields = source.cells.select("kind", "style", "value")
    # Packed in memory, so that a full disk is a plain OSError.
    packed = io.BytesIO()
    with xlsxwriter.Workbook(packed, options | {"use_zip64": True}) as book:
        name = re.sub(r"[\[\]:*?/\\\x00-\x1f]", " ", source.name)[:31].strip("'")
        sheet = book.add_worksheet(name, _Worksheet)
        sheet.xls_strmax = sys.maxsize  # or a long text would be cut in silence
        sheet.set_column(source.left, source.left + width - 1, 18)  # dates need room

        @cache
        def look(kind: int, style: int) -> Any:
            code = source.formats[style]
            if kind == Kind.DATE and not (dates.is_date(code) or dates.is_elapsed(code)):
                code = "yyyy-mm-dd hh:mm:ss"
            return book.add_format({"num_format": code}) if code else None

        step = chunk_rows(width)
        for start in range(0, len(rows), step):
            grid = source.grid[rows[start : start + step]]
            lines, columns = np.nonzero(grid)
            places = zip((lines + start).tolist(), (columns + source.left).tolist(), strict=True)
            cells = fields[grid[lines, columns]].iter_rows()
            for place, (kind, style, value) in zip(places, cells, strict=True):
                if kind == Kind.BOOLEAN:
                    sheet.write_boolean(*place, value == "true", look(kind, style))
                elif kind != Kind.TEXT and math.isfinite(number := _Digits(value)):
                    sheet.write_number(*place, number, look(kind, style))
                else:  # not `write`, which would make formulas and links
                    sheet.write_string(*place, value, look(kind, style))
    path.write_bytes(packed.getbuffer())


class _Digits(float):
    """A number with the digits that the source has. XlsxWriter would print it with 16."""

    def __init__(self, digits: str) -> None:
        self._digits = digits

    def __format__(self, _: str) -> str:
        return self._digits


class _Worksheet(Worksheet):  # type: ignore[misc]
    @staticmethod
    def _escape_control_characters(text: object) -> str:
        """XlsxWriter's own misses escapes that overlap, as in `_x0041_x0042_`."""
        return _UNSAFE.sub(lambda unsafe: f"_x{ord(unsafe[0]):04X}_", str(text))
