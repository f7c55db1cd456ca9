"""The grammar of CSV and its kin.

Polars parses quickly, but it pads short rows, stumbles over a quote inside a bare cell, and
counts no lines. So a file is first cut into records, each with its line end, and Polars is given
only records that are known to be regular. The records are also what the outputs are made of.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

import polars as pl

from twinless.daemon.tables.values import BadCell

#: A record longer than this is taken for an unclosed quote.
MAX_RECORD_CHARS = 2**26
LINE_END = r"\r\n|\n|\r"
#: A pattern that counts more cells than this outgrows the regex engine's cache.
_MOST_REPEATS = 256


class Dialect:
    """Records and cells under one separator."""

    def __init__(self, separator: str) -> None:
        self.separator = separator
        self._mark = mark = rf"\x{ord(separator):02x}"
        space = "" if separator == " " else " *"
        inside = r'[^"]*(?:""[^"]*)*'
        # Matches at any place in any text: faults are found later, when their line is known.
        loose = rf'(?:{space}"{inside}(?:"[^{mark}\r\n]*|\z)|[^{mark}\r\n]*)'
        self._record = rf"{loose}(?:{mark}{loose})*(?:{LINE_END}|\z)"
        self._regular_cell = rf'(?:"{inside}"|[^"{mark}\r\n]*)'
        self._quoted = rf'"{inside}"'
        self._cell = re.compile(
            rf'(?:{space}"([^"]*+(?:""[^"]*+)*+)"{space}|(?!{space}")([^{mark}]*+))({mark}|\Z)'
        )

    def split(self, text: str) -> pl.Series:
        """The records of `text`, which together are all of it."""
        whole = pl.Series("record", [text])
        if '"' in text or ("\r" in text and whole.str.contains(r"\r[^\n]").item()):
            records = whole.str.extract_all(self._record)[0]
        else:
            records = whole.str.split("\n", inclusive=True)[0]
        return pl.Series("record", records.filter(records != ""))

    def stream(self, blocks: Iterable[str]) -> Iterator[pl.Series]:
        """Whole records, however the text was cut into blocks."""
        rest = ""
        for block in blocks:
            records = self.split(rest + block)
            if len(records) > 1:
                yield records[:-1]
            rest = records[-1] if len(records) else ""
            if len(rest) > MAX_RECORD_CHARS:
                raise OverflowError
        if rest:
            yield pl.Series("record", [rest])

    def cells(self, record: str) -> list[str] | None:
        """The cells of one record, or None if its quotes are wrong."""
        record = record.rstrip("\r\n")
        if '"' not in record:
            return record.split(self.separator)
        cells, position = [], 0
        while found := self._cell.match(record, position):
            quoted, bare, more = found.groups()
            cells.append(bare if quoted is None else quoted.replace('""', '"'))
            if not more:
                return cells
            position = found.end()
        return None

    def is_blank(self, records: pl.Series) -> pl.Series:
        """Records with nothing but separators, white space and empty quotes."""
        return records.str.contains(rf'^\s*(?:"\s*")?(?:\s*{self._mark}\s*(?:"\s*")?)*[\s\x1a]*$')

    def regular(self, records: pl.Series, width: int, headings: int) -> pl.Series:
        """For each record that Polars would misread, one that it will not; otherwise null.

        Raises `BadCell` for a record with wrong quotes, or without `width` cells.
        """
        doubtful = records.str.contains('"', literal=True)
        if doubtful.any():
            cell, more = self._regular_cell, f"(?:{self._mark}{self._regular_cell})"
            if width <= _MOST_REPEATS:
                doubtful = ~records.str.contains(rf"^{cell}{more}{{{width - 1}}}[\r\n]*$")
            else:
                bare = records.str.replace_all(self._quoted, "")
                doubtful = ~records.str.contains(rf"^{cell}{more}*[\r\n]*$")
                doubtful |= bare.str.count_matches(self.separator, literal=True) != width - 1
        else:
            doubtful = records.str.count_matches(self.separator, literal=True) != width - 1
        rows, mended = doubtful.arg_true(), []
        for row, record in zip(rows.to_list(), records.gather(rows).to_list(), strict=True):
            cells = self.cells(record)
            if cells is None or len(cells) != width:
                raise BadCell(row, "", _fault(cells, width, headings))
            quoted = ('"' + cell.replace('"', '""') + '"' for cell in cells)
            mended.append(self.separator.join(quoted))
        return records.clear(len(records)).scatter(rows, mended).alias("regular")

    def parse(self, records: pl.Series, width: int) -> pl.DataFrame:
        """The cells of regular records."""
        schema = {str(number): pl.String for number in range(width)}
        # Polars would take the start of a first cell for a byte-order mark or a zlib header.
        first = pl.Series([self.separator.join(['""'] * width)])
        lines = pl.concat([first, records.str.strip_chars_end("\r\n"), pl.Series([""])])
        return pl.read_csv(
            lines.str.join("\n").cast(pl.Binary).item(),
            has_header=False,
            separator=self.separator,
            schema=schema,
            empty_string_is_null=False,
        )[1:]


def _fault(cells: list[str] | None, width: int, headings: int) -> str:
    if cells is None:
        return (
            "has a quote that is not closed where its cell ends. "
            'Close it, and write a quote inside a quoted cell twice ("").'
        )
    count = len(cells)
    norm = f"the header has {width}" if width == headings else f"the other rows have {width}"
    remedy = (
        "Put quotes around a cell that holds the separator."
        if count > width
        else "Add the missing separators, put quotes around a cell that holds a line break, "
        "or take the line out if it is not a row."
    )
    return f"has {count} cell{'s' * (count != 1)}, but {norm}. {remedy}"
