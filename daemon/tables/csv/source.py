"""Delimited text. The outputs hold each row exactly as the file spells it."""

from __future__ import annotations

import codecs
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from twinless.daemon.tables import heading
from twinless.daemon.tables.columns import resolve
from twinless.daemon.tables.csv.packing import Packing
from twinless.daemon.tables.csv.records import LINE_END, MAX_RECORD_BYTES, NO_QUOTING
from twinless.daemon.tables.csv.top import count_lines, find_top
from twinless.daemon.tables.files import FileSource
from twinless.daemon.tables.footer import footer_start
from twinless.daemon.tables.spec import MAX_FOOTER_LINES, kind_of
from twinless.daemon.tables.store import Columns, DerivedStore, Store
from twinless.daemon.tables.suffixes import DATABASE_SUFFIXES, PARQUET_SUFFIXES, WORKBOOK_SUFFIXES
from twinless.daemon.tables.values import BadCell, refuse, rewrite
from twinless.protocol.errors import InputError
from twinless.protocol.rows.table import Positions

BLOCK_BYTES = 2**22
#: Blank rows may outnumber the others by so many. A sheet of a spreadsheet has a quarter of it.
MAX_BLANK_ROWS = 2**22
#: The header must end within this many characters.
_TOP_CHARS = 2**20
_OTHER_FORMATS = {
    ".xls",
    ".xlsb",
    ".ods",
    ".json",
    ".jsonl",
    ".ndjson",
    ".avro",
    ".orc",
    ".feather",
}
_OTHER_PACKINGS = {".tar", ".tgz", ".7z", ".rar", ".lz4", ".snappy", ".br", ".z"}
#: How spreadsheets, R and printf's %g save a long number without its last digits.
_SHORTENED = r"^\s*[+-]?[0-9](?:[.,]([0-9]+))?[Ee]\+([0-9]{2,3})\s*$"
#: How Python and Polars write real floats: with all 16 or 17 digits, or round, from 1e+20 up.
_FLOAT = r"[.,][0-9]{15,}e|^[^.,]*e\+(?:[2-9][0-9]|[1-9][0-9]{2})"


class DelimitedSource(FileSource):
    not_a_row = "take the line out or, if it is below the table, set `footer` to its first words"
    not_a_first_row = heading.SECOND_ROW

    def new_store(self, folder: Path) -> Store:
        # Parsing the stored records again costs less CPU than storing cells, and half the disk.
        return DerivedStore(folder, self._reparse)

    def parse(self, file: BinaryIO) -> Iterator[pl.DataFrame]:
        self._packing = Packing(self.spec.path, file)
        _check_format(self._packing.inner_suffix)
        self._records = Store(self.work / "records")
        blocks = self._blocks()
        start = ""
        while len(start) < _TOP_CHARS and (block := next(blocks, None)) is not None:
            start += block
        self._top = top = find_top(start[:_TOP_CHARS], self.spec)
        self.header = top.header[: top.width]
        # The last records are held back until it is known that they are the last.
        held = pl.DataFrame(schema={"record": pl.String, "line": pl.Int64, "lines": pl.Int64})
        for rows in self._filled(itertools.chain([start[len(top.text) :]], blocks)):
            rows = pl.concat([held, rows])
            ready = rows.height - _holding(rows["record"])
            held = rows[ready:]
            if ready:
                yield self._cells(rows[:ready], last=False)
        yield self._cells(held, last=True)

    def check_chunk(self, chunk: pl.DataFrame) -> None:
        for name in self.layout.used if self._has_exponents else ():
            kinds = set(map(kind_of, self.layout.cleanings.get(name, ())))
            if not kinds & {"number", "text", "none"}:
                cells = chunk[name]
                fraction, exponent = cells.str.extract_groups(_SHORTENED).struct.unnest()
                zeros = exponent.cast(pl.Int32)
                cut = (zeros > 10) & (zeros > fraction.str.len_bytes().fill_null(0))
                refuse(
                    cut & ~cells.str.contains(_FLOAT),
                    name,
                    "holds a number like 1.23457E+17. Its last digits may have been cut, so "
                    "different numbers would match. Export the column again as text. If it holds "
                    'measurements, set its `clean` to "number"; if it holds codes, to "text".',
                )
        super().check_chunk(chunk)

    def place(self, row: int) -> str:
        return f"line {self._records.gather(np.array([row]), ['line']).item()}"

    def write_rows(self, rows: Positions, folder: Path, name: str) -> None:
        top = self._top.text
        line_end = top[len(top.rstrip("\r\n")) :]
        # The source's last row may have no line end, and needs one if another row follows it.
        last_moved = self.store.rows - 1 in rows[:-1]
        encoder = codecs.getincrementalencoder(self.spec.encoding)()
        with self._packing.create(folder, name) as file:
            file.write(encoder.encode(top))
            for chunk in self._records.stream(rows, ["record"]):
                records = chunk["record"]
                if last_moved:
                    ended = records.str.ends_with("\n") | records.str.ends_with("\r")
                    records = rewrite(records, ~ended, lambda record: record + line_end)
                file.write(encoder.encode(records.str.join("").item()))
            file.write(encoder.encode("", final=True))

    def _blocks(self) -> Iterator[str]:
        try:
            yield from self._decoded()
        except UnicodeError:
            raise InputError(
                f"line {self._undecodable_line()} is not {self.spec.encoding} text. Set "
                '`encoding` to the file\'s own, such as "utf-8", "cp1252", "gb18030" or "utf-16".'
            ) from None

    def _decoded(self) -> Iterator[str]:
        return codecs.iterdecode(self._packing.blocks(BLOCK_BYTES), self.spec.encoding)

    def _undecodable_line(self) -> int:
        line = 1
        try:
            for text in self._decoded():
                line += text.count("\n")
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(error.encoding, "ignore").count("\n")
        except UnicodeError:  # UTF-16 without a byte-order mark
            pass
        return line

    def _filled(self, blocks: Iterable[str]) -> Iterator[pl.DataFrame]:
        """The records that are not blank, each with its first line and its count of line ends."""
        dialect, line, surplus = self._top.dialect, 1 + count_lines(self._top.text), 0
        try:
            for records in dialect.stream(blocks):
                spans = records.str.count_matches(LINE_END).cast(pl.Int64)
                starts = spans.cum_sum() - spans + line
                rows = pl.DataFrame({"record": records, "line": starts, "lines": spans})
                rows = rows.filter(~dialect.is_blank(records))
                line += int(spans.sum())
                surplus += len(records) - 2 * rows.height
                if surplus > MAX_BLANK_ROWS and self._packing.packed:
                    raise InputError(
                        f"blank rows outnumber the others by more than the limit of "
                        f"{MAX_BLANK_ROWS:,}. Take them out, or unpack the file first."
                    )
                yield rows
        except OverflowError:
            raise InputError(
                f"the row at line {line} is longer than the limit of {MAX_RECORD_BYTES:,} "
                f"bytes. Look there for a quote that is never closed.{NO_QUOTING}"
            ) from None

    def _cells(self, rows: pl.DataFrame, last: bool) -> pl.DataFrame:
        """Store `rows` and return their cells. The `last` rows of the file may end in a footer."""
        top, lines = self._top, rows["line"]
        try:
            if last and self.spec.footer:
                rows = rows[: self._footer_start(rows["record"].to_list())]
            rows = rows.with_columns(
                top.dialect.regular(rows["record"], top.width, len(top.header))
            )
            cells = self._parse(rows)
            for extra in cells.get_columns()[len(self.header) :]:
                refuse(
                    extra.str.strip_chars() != "",
                    "",
                    f"has {top.width} cells, but the header has {len(top.header)}. "
                    "Put quotes around a cell that holds the separator.",
                )
        except BadCell as bad:
            explained = "`quote" in str(bad) or "`footer" in str(bad)
            advice = (
                self._footer_advice(rows["record"][bad.row :]) if last and not explained else ""
            )
            raise InputError(f"line {lines[bad.row]} {bad}{advice}") from None
        cells = cells[:, : len(self.header)]
        if (row := heading.repeated_header(cells, self.header, self.spec)) is not None:
            raise heading.header_again(f"line {lines[row]}")
        if self.spec.quote is None:
            self._refuse_stray_quotes(rows)
        self._has_exponents = rows["record"].str.contains(r"[Ee]\+").any()
        self._records.append(rows.drop("lines"))
        return cells

    def _footer_start(self, records: list[str]) -> int:
        """A record of several lines is in no footer: it may be rows after a stray quote."""
        top = self._top
        first = max((at + 1 for at, record in enumerate(records) if _breaks(record)), default=0)
        lines = [
            top.dialect.cells(record) or record.split(top.dialect.separator, top.width)
            for record in records[first:]
        ]
        try:
            layout = resolve(self.spec, self.header)
            return first + footer_start(lines, self.spec.footer, layout, top.width)
        except BadCell as bad:
            raise BadCell(first + bad.row, "", str(bad)) from None

    def _footer_advice(self, rest: pl.Series) -> str:
        """For a fault in the first of the `rest` of the records."""
        if self.spec.footer:
            return " If the table ends above it, correct `footer`."
        if any(len(self._top.dialect.cells(record) or ()) == self._top.width for record in rest):
            return " If the table ends above it, set `footer` to the first words of this line."
        return f" If the table ends above it, set `footer = {len(rest)}`."

    def _refuse_stray_quotes(self, rows: pl.DataFrame) -> None:
        """Two stray quotes make one cell of all the rows between them, and break no rule of CSV."""
        # The file's last record may lack its own line end.
        suspects = pl.concat([rows.filter(rows["lines"] > 1), rows.tail(1)])
        for record, line in suspects.select("record", "line").iter_rows():
            if self._top.dialect.could_be_rows(record, self._top.width) and _breaks(record):
                raise InputError(
                    f"lines {line} to {line + _breaks(record)} may be rows of their own, or one "
                    "row with line breaks in a quoted cell. If they are one row, set "
                    f'`quote = "double"`.{NO_QUOTING}'
                )

    def _parse(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self._top.dialect.parse(rows["regular"].fill_null(rows["record"]), self._top.width)

    def _reparse(self, index: int, columns: Columns, rows: Positions | None) -> pl.DataFrame:
        cells = self._parse(self._records.load_rows(index, None, rows))[:, : len(self.header)]
        cells.columns = list(self.layout.names)
        return cells if columns is None else cells[list(columns)]


def _breaks(record: str) -> int:
    return count_lines(record.rstrip("\r\n"))


def _holding(records: pl.Series) -> int:
    """How many of the latest `records` may be a footer, which is a few short lines."""
    sizes = records.tail(MAX_FOOTER_LINES).str.len_bytes().cast(pl.Int64).cum_sum(reverse=True)
    return int((sizes <= 2**20).sum())


def _check_format(suffix: str) -> None:
    if suffix in _OTHER_FORMATS:
        raise InputError("this format is not read. Save the table as CSV, Parquet or xlsx.")
    if suffix in (*_OTHER_PACKINGS, *PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES):
        raise InputError("a table that is packed like this is not read. Unpack it first.")
    if suffix in DATABASE_SUFFIXES:
        raise InputError("give a database as a URL, sqlite:///PATH, and name its `table`.")
