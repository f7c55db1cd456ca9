"""The grammar of delimited text.

Polars parses quickly, but it pads short rows, stumbles over a quote inside a bare cell, and
counts no lines. So a file is first cut into records, each with its line end, and Polars is given
only records that are known to be regular. The records are also what the outputs are made of.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable, Iterator

import polars as pl

from twinless.daemon.tables.spec import Quoting
from twinless.daemon.tables.values import BadCell

#: A record longer than this is taken for an unclosed quote.
MAX_RECORD_BYTES = 2**26
LINE_END = r"\r\n|\n|\r"
#: A pattern that counts more cells than this outgrows the regex engine's cache.
_MOST_REPEATS = 256
#: A longer record is cut off on its own, because `split` reserves 16 bytes for each character.
_LONG_CHARS = 2**20
#: A faulty record is not cut into more cells than this, which could fill the memory.
_MOST_CELLS = 2**20
_QUOTES = {"double": '"', "backslash": '"', "single": "'", "none": ""}
NO_QUOTING = ' If quotes are ordinary characters in this file, set `quote = "none"`.'


class Dialect:
    """Records and cells under one separator and one way of quoting."""

    def __init__(self, separator: str, quoting: Quoting | None = None) -> None:
        self.separator, self._quoting = separator, quoting
        self.quote = quote = _QUOTES[quoting or "double"]
        self._sep = sep = rf"\x{ord(separator):02x}"
        space = "" if separator == " " else " *"
        q = quote or '"'  # without quotes, the patterns for them go unused
        if quoting == "backslash":
            inside, regular = r'[^"\\]*(?:\\[\s\S][^"\\]*)*', r'[^"\\]*'
            self._escape = re.compile(r'\\(["\\])')
        else:
            inside = regular = f"[^{q}]*(?:{q}{q}[^{q}]*)*"
            self._escape = re.compile(f"{q}({q})")
        # Matches at any place in any text: faults are found later, when their line is known.
        bare = rf"[^{sep}\r\n]*"
        loose = rf"(?:{space}{q}{inside}(?:{q}{bare}|\\?\z)|{bare})" if quote else bare
        self._record = rf"{loose}(?:{sep}{loose})*(?:{LINE_END}|\z)"
        self._quoted = f"{q}{regular}{q}"
        self._regular_cell = rf"(?:{self._quoted}|[^{q}{sep}\r\n]*)"
        possessive = inside.replace("*", "*+")
        self._cell = re.compile(
            rf"(?:{space}{q}({possessive}){q}{space}|(?!{space}{q})([^{sep}]*+))({sep}|\Z)"
        )
        empty = rf"(?:{q}\s*{q})?" if quote else ""
        self._blank = rf"^\s*{empty}(?:\s*{sep}\s*{empty})*[\s\x1a]*$"

    def has_quote(self, text: str) -> bool:
        return bool(self.quote) and self.quote in text

    def split(self, text: str) -> pl.Series:
        """The records of `text`, which together are all of it."""
        whole = pl.Series("record", [text])
        if self.has_quote(text) or ("\r" in text and whole.str.contains(r"\r[^\n]").item()):
            records = whole.str.extract_all(self._record)[0]
        else:
            records = whole.str.split("\n", inclusive=True)[0]
        return pl.Series("record", records.filter(records != ""))

    def stream(self, blocks: Iterable[str]) -> Iterator[pl.Series]:
        """Whole records, however the text was cut into blocks."""
        blocks, rest = iter(blocks), ""
        ahead: deque[str] = deque()
        while (block := ahead.popleft() if ahead else next(blocks, None)) is not None:
            if len(rest) > _LONG_CHARS:
                first, after = self._long_record("".join([rest, block, *ahead]), blocks)
                yield first
                cuts = range(0, len(after), _LONG_CHARS)
                ahead, rest = deque(after[cut : cut + _LONG_CHARS] for cut in cuts), ""
                continue
            records = self.split(rest + block)
            if len(records) > 1:
                yield records[:-1]
            rest = records[-1] if len(records) else ""
        if rest:
            yield pl.Series("record", [rest])

    def _long_record(self, start: str, blocks: Iterator[str]) -> tuple[pl.Series, str]:
        """The record that begins with `start`, and what was read beyond it."""
        data, ended = bytearray(start.encode()), False
        while True:
            # Four times the text for each attempt, so that there are few of them.
            wanted = min(4 * len(data), MAX_RECORD_BYTES + 1)
            first = pl.Series("record", [data.decode()]).str.extract(f"^{self._record}", 0)
            size = first.str.len_bytes().item()
            if size > MAX_RECORD_BYTES:
                raise OverflowError
            if size < len(data) or ended:
                return first, data[size:].decode()
            while len(data) < wanted and not (ended := (block := next(blocks, None)) is None):
                data += (block or "").encode()

    def cells(self, record: str) -> list[str] | None:
        """The cells of one record, or None if its quotes are wrong."""
        record = record.rstrip("\r\n")
        if not self.has_quote(record):
            return record.split(self.separator, _MOST_CELLS)
        cells, position = [], 0
        while found := self._cell.match(record, position):
            quoted, bare, more = found.groups()
            cells.append(bare if quoted is None else self._escape.sub(r"\1", quoted))
            if not more or len(cells) > _MOST_CELLS:
                return cells
            position = found.end()
        return None

    def is_blank(self, records: pl.Series) -> pl.Series:
        """Records with nothing but separators, white space and empty quotes."""
        return records.str.contains(self._blank)

    def could_be_rows(self, record: str, width: int) -> bool:
        """Whether each line of `record` would be a row, if its quotes were ordinary characters."""
        lines = (line[0] for line in re.finditer(r"[^\r\n]+", record) if line[0].strip())
        return all(line.count(self.separator) == width - 1 for line in lines)

    def regular(self, records: pl.Series, width: int, headings: int) -> pl.Series:
        """For each record that Polars would misread, one that it will not; otherwise null.

        Raises `BadCell` for a record with wrong quotes, or without `width` cells.
        """
        if self.quote and records.str.contains(self.quote, literal=True).any():
            cell, more = self._regular_cell, f"(?:{self._sep}{self._regular_cell})"
            if width <= _MOST_REPEATS:
                doubtful = ~records.str.contains(rf"^{cell}{more}{{{width - 1}}}[\r\n]*$")
            else:
                bare = records.str.replace_all(self._quoted, "")
                doubtful = ~records.str.contains(rf"^{cell}{more}*[\r\n]*$")
                doubtful |= bare.str.count_matches(self.separator, literal=True) != width - 1
        else:
            doubtful = records.str.count_matches(self.separator, literal=True) != width - 1
        rows, rewritten, quote = doubtful.arg_true(), [], self.quote
        for row, record in zip(rows.to_list(), records.gather(rows).to_list(), strict=True):
            cells = self.cells(record)
            if cells is None or len(cells) != width:
                fault = self._fault(cells, width, headings)
                raise BadCell(row, "", fault + self._other_quoting(record, cells))
            quoted = (quote + cell.replace(quote, 2 * quote) + quote for cell in cells)
            rewritten.append(self.separator.join(quoted))
        return records.clear(len(records)).scatter(rows, rewritten).alias("regular")

    def parse(self, records: pl.Series, width: int) -> pl.DataFrame:
        """The cells of regular records."""
        schema = {str(number): pl.String for number in range(width)}
        # Polars would take the start of a first cell for a byte-order mark or a zlib header.
        first = pl.Series([self.separator.join(["_"] * width)])
        lines = pl.concat([first, records.str.strip_chars_end("\r\n"), pl.Series([""])])
        return pl.read_csv(
            lines.str.join("\n").cast(pl.Binary).item(),
            has_header=False,
            separator=self.separator,
            quote_char=self.quote or None,
            schema=schema,
            empty_string_is_null=False,
        )[1:]

    def _fault(self, cells: list[str] | None, width: int, headings: int) -> str:
        if cells is None:
            return "has a quote that is not closed where its cell ends. Close it, or escape it."
        count = len(cells)
        norm = f"the header has {width}" if width == headings else f"the other rows have {width}"
        remedy = (
            "Put quotes around a cell that holds the separator."
            if count > width
            else "Add the missing separators, or put quotes around a cell that holds a line break."
        )
        shown = f"over {_MOST_CELLS:,}" if count > _MOST_CELLS else count
        return f"has {shown} cell{'s' * (count != 1)}, but {norm}. {remedy}"

    def _other_quoting(self, record: str, cells: list[str] | None) -> str:
        """Advice on the `quote` setting that may read a faulty record."""
        if self.quote == '"' and '\\"' in record and self._quoting != "backslash":
            return ' If the file writes a quote inside a cell as \\", set `quote = "backslash"`.'
        if self.has_quote(record) and (cells is None or self.quote not in "".join(cells)):
            return NO_QUOTING
        if self.quote != "'" and any(cell.startswith("'") for cell in cells or ()):
            return ' If the file puts cells in single quotes, set `quote = "single"`.'
        return ""
