"""What a workbook's XML says about its cells and fastexcel does not.

fastexcel reads an error such as #N/A, and a formula that was never calculated, as an empty cell,
which would make different rows equal. It does not give number formats, which the outputs need.
"""

from __future__ import annotations

import re
from array import array
from dataclasses import dataclass, field
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

from xlsxwriter.utility import xl_cell_to_rowcol

from twinless.daemon.tables.columns import check_width
from twinless.protocol.errors import InputError

#: A sheet is read whole, as the rectangle around its filled cells.
MAX_SHEET_CELLS = 50_000_000

#: A number format: the number of a built-in one, or a code such as "0.00%".
NumberFormat = int | str


@dataclass
class Marks:
    """Rows and columns count from 0."""

    errors: dict[tuple[int, int], str] = field(default_factory=dict)
    #: The first formula without a result.
    uncalculated: tuple[int, int] | None = None
    #: Row, column and style, in turn, of each filled cell that has a number format.
    styled: array[int] = field(default_factory=lambda: array("I"))


class Markup:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        book = self._tree("xl/workbook.xml")
        targets = {
            link.get("Id"): link.get("Target", "")
            for link in self._tree("xl/_rels/workbook.xml.rels")
        }
        self._parts = {}
        #: The sheets that a person sees.
        self.visible = []
        for sheet in book.iterfind(".//{*}sheet"):
            name = sheet.attrib["name"]
            target = targets[{k.rpartition("}")[2]: v for k, v in sheet.items()}["id"]]
            self._parts[name] = target[1:] if target.startswith("/") else f"xl/{target}"
            if sheet.get("state", "visible") == "visible" and "chartsheets/" not in target:
                self.visible.append(name)
        self.date_1904 = any(
            settings.get("date1904") in ("1", "true") for settings in book.iterfind("{*}workbookPr")
        )
        #: By style; 0 is "General".
        self.formats: list[NumberFormat] = [0]
        if "xl/styles.xml" in archive.namelist():
            styles = self._tree("xl/styles.xml")
            codes = {
                code.get("numFmtId"): code.attrib["formatCode"]
                for code in styles.iterfind("{*}numFmts/{*}numFmt")
            }
            numbers = [xf.get("numFmtId", "0") for xf in styles.iterfind("{*}cellXfs/{*}xf")]
            self.formats = [codes.get(number, int(number)) for number in numbers] or [0]

    @property
    def sheets(self) -> list[str]:
        return list(self._parts)

    @property
    def elapsed_styles(self) -> list[int]:
        """The styles that show a length of time, such as [h]:mm, and not a moment."""
        return [
            style
            for style, code in enumerate(self.formats)
            if code == 46 or re.match(r"(?i)\[(h+|m+|s+)\]", str(code))
        ]

    def marks(self, sheet: str) -> Marks:
        scan = _Scan({str(style) for style, code in enumerate(self.formats) if code})
        with self._archive.open(self._parts[sheet]) as part:
            scan.parser.ParseFile(part)
        return scan.marks

    def _tree(self, part: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._archive.read(part))


class _Scan:
    def __init__(self, styles: set[str]) -> None:
        self.marks = Marks()
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._start
        self._styles = styles
        self._row = self._column = -1
        self._width = 0
        self._columns: dict[str, int] = {}
        self._cell: dict[str, str] = {}

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "c":
            self._cell = attributes
            letters = attributes.get("r", "").rstrip("0123456789")
            if letters and letters not in self._columns:
                self._columns[letters] = xl_cell_to_rowcol(f"{letters}1")[1]
            self._column = self._columns[letters] if letters else self._column + 1
        elif tag in ("v", "is"):
            self._filled()
        elif tag == "row":
            self._row = int(attributes.get("r", self._row + 2)) - 1
            self._column = -1
        elif tag == "f" and self._cell.get("t") not in ("str", "e"):
            self._timeouts()
        elif tag == "extLst":  # has formulas that belong to no cell
            self.parser.StartElementHandler = None

    def _filled(self) -> None:
        if self._column >= self._width:
            self._width = self._column + 1
            check_width(self._width)
        if (self._row + 1) * self._width > MAX_SHEET_CELLS:
            raise InputError(
                f"a sheet spans more than the limit of {MAX_SHEET_CELLS:,} cells. "
                "Clear stray cells far from the table, or save it as CSV or Parquet."
            )
        if self._cell.get("t") == "e":
            self._timeouts()
        elif self._cell.get("s") in self._styles:
            self.marks.styled.extend((self._row, self._column, int(self._cell["s"])))

    def _timeouts(self) -> None:
        """Look at the value of this cell. Doing so for all would double the cost."""
        pieces: list[str] = []

        def end(tag: str) -> None:
            tag = tag.rpartition(":")[2]
            if tag == "f":
                pieces.clear()
            elif tag == "c":
                value = "".join(pieces).strip()
                if not value:
                    self.marks.uncalculated = self.marks.uncalculated or (self._row, self._column)
                elif self._cell.get("t") == "e":
                    self.marks.errors[self._row, self._column] = value
                self.parser.CharacterDataHandler = self.parser.EndElementHandler = None

        self.parser.CharacterDataHandler = pieces.append
        self.parser.EndElementHandler = end
