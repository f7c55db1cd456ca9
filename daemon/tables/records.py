"""The grammar of CSV and its kin.

Polars parses quickly, but it pads short rows, stumbles over a quote inside a bare cell, and
counts no lines. So a file is first cut into records, each with its line end, and Polars is given
only records that are known to be regular. The records are also what the outputs are made of.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

import polars as pl

from twinless.daemon.tables.values import BadCell, refuse, rewrite

#: A record longer than this is taken for an unclosed quote.
MAX_RECORD_CHARS = 2**26
LINE_END = r"\r\n|\n|\r"
BAD_QUOTE = (
    "has a quote that is not closed where its cell ends. "
    'Close it, and write a quote inside a quoted cell twice ("").'
)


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

    def parse(self, records: pl.Series, width: int, headings: int) -> pl.DataFrame:
        """The cells of records that must have `width` each. Raises `BadCell`."""
        schema = {str(number): pl.String for number in range(width)}
        if records.is_empty():
            return pl.DataFrame(schema=schema)
        lines = records.str.strip_chars_end("\r\n")
        bare = lines
        if (quoted := lines.str.contains('"', literal=True)).any():
            cell = self._regular_cell
            odd = quoted & ~lines.str.contains(rf"^{cell}(?:{self._mark}{cell})*$")
            lines = rewrite(lines, odd, self._regular)
            refuse(lines == "", "", BAD_QUOTE)
            bare = lines.str.replace_all(self._quoted, "")
        counts = bare.str.count_matches(self.separator, literal=True) + 1
        if (wrong := counts != width).any():
            row = wrong.arg_true()[0]
            raise BadCell(row, "", _miscount(counts[row], width, headings))
        # After an empty line, Polars cannot take a cell for a byte-order mark or a zlib header.
        text = pl.concat([pl.Series([""]), lines, pl.Series([""])]).str.join("\n")
        return pl.read_csv(
            text.cast(pl.Binary).item(),
            has_header=False,
            skip_lines=1,
            separator=self.separator,
            schema=schema,
            empty_string_is_null=False,
        )

    def _regular(self, line: str) -> str:
        """`line` with every cell in quotes, or nothing if its quotes are wrong."""
        cells = self.cells(line) or ()
        return self.separator.join('"' + cell.replace('"', '""') + '"' for cell in cells)


def _miscount(count: int, width: int, headings: int) -> str:
    norm = f"the header has {width}" if width == headings else f"the other rows have {width}"
    remedy = (
        "Put quotes around a cell that holds the separator."
        if count > width
        else "Add the missing separators, put quotes around a cell that holds a line break, "
        "or take the line out if it is not a row."
    )
    return f"has {count} cell{'s' * (count != 1)}, but {norm}. {remedy}"
