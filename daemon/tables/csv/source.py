"""CSV and its kin, plain or gzipped. The outputs hold each row exactly as the file spells it."""

from __future__ import annotations

import codecs
import gzip
import io
import itertools
import re
import statistics
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np
import polars as pl

from twinless.daemon.tables import heading
from twinless.daemon.tables.columns import check_width
from twinless.daemon.tables.csv.records import LINE_END, MAX_RECORD_CHARS, Dialect
from twinless.daemon.tables.files import FileSource
from twinless.daemon.tables.store import Store
from twinless.daemon.tables.values import BadCell, refuse, rewrite
from twinless.protocol.errors import InputError
from twinless.protocol.rows.table import Positions

BLOCK_BYTES = 2**22
#: The header must end within this many characters.
_TOP_CHARS = 2**20
_SEPARATORS = ",;\t|"
_OTHER_FORMATS = {".xls", ".xlsb", ".ods", ".json", ".jsonl", ".zip", ".bz2", ".xz", ".zst"}
_BOM = "\ufeff"


@dataclass(frozen=True)
class _Top:
    """What the start of a file says about the rest."""

    dialect: Dialect
    #: All up to the end of the header.
    text: str
    header: list[str]
    #: The cells in each row: as many as in the header, but for separators at the ends of lines.
    width: int


class _Reparsed(Store):
    """Keeps no cells: parsing the stored records again costs less CPU, and half the disk."""

    def __init__(self, folder: Path, reparse: Callable[[int], pl.DataFrame]) -> None:
        super().__init__(folder)
        self._reparse = reparse

    def save(self, index: int, chunk: pl.DataFrame) -> None:
        pass

    def load(self, index: int, columns: Sequence[str] | None) -> pl.DataFrame:
        cells = self._reparse(index)
        return cells if columns is None else cells[list(columns)]


class DelimitedSource(FileSource):
    def new_store(self, folder: Path) -> Store:
        return _Reparsed(folder, self._reparse)

    def parse(self, file: BinaryIO) -> Iterator[pl.DataFrame]:
        if self.spec.path.suffix.lower() in _OTHER_FORMATS:
            raise InputError("this format is not read. Save the table as CSV, Parquet or xlsx.")
        if self.spec.path.suffix.lower() in (".db", ".sqlite", ".sqlite3"):
            raise InputError("give a database as a URL, sqlite:///PATH, and name its `table`.")
        self._records = Store(self.work / "records")
        #: The line on which the next record starts.
        self._line = 1
        blocks = self._blocks(file)
        start = ""
        while len(start) < _TOP_CHARS and (block := next(blocks, None)) is not None:
            start += block
        self._top = top = self._find_top(start[:_TOP_CHARS])
        self.header = top.header[: top.width]
        self._line += _count_lines(top.text)
        try:
            for records in top.dialect.stream(itertools.chain([start[len(top.text) :]], blocks)):
                yield self._rows(records)
        except OverflowError:
            raise InputError(
                f"the row at line {self._line} is longer than the limit of {MAX_RECORD_CHARS:,} "
                "characters. Look there for a quote that is never closed."
            ) from None
        if not self._records.rows:
            yield self._rows(pl.Series("record", [], pl.String))

    def place(self, row: int) -> str:
        return f"line {self._records.gather(np.array([row]), ['line']).item()}"

    def write_rows(self, rows: Positions, folder: Path, name: str) -> None:
        top = self._top.text
        line_end = top[len(top.rstrip("\r\n")) :]
        # The source's last row may have no line end, and needs one if another row follows it.
        last_moved = self.store.rows - 1 in rows[:-1]
        with self._create(folder, name) as file:
            file.write(top)
            for chunk in self._records.stream(rows):
                records = chunk["record"]
                if last_moved:
                    ended = records.str.ends_with("\n") | records.str.ends_with("\r")
                    records = rewrite(records, ~ended, lambda record: record + line_end)
                file.write(records.str.join("").item())

    @property
    def _gzipped(self) -> bool:
        return self.spec.path.suffix.lower() == ".gz"

    def _create(self, folder: Path, name: str) -> IO[str]:
        plain = self.spec.path.with_suffix("") if self._gzipped else self.spec.path
        path = folder / (name + (plain.suffix.lower() or ".csv"))
        if self._gzipped:
            # Higher levels cost several times the CPU for a tenth less.
            packed = gzip.GzipFile(f"{path}.gz", "wb", compresslevel=1, mtime=0)
            return io.TextIOWrapper(packed, self.spec.encoding, newline="")
        return path.open("w", encoding=self.spec.encoding, newline="")

    def _blocks(self, file: BinaryIO) -> Iterator[str]:
        try:
            yield from codecs.iterdecode(self._bytes(file), self.spec.encoding)
        except UnicodeError:
            raise InputError(
                f"line {self._undecodable_line(file)} is not {self.spec.encoding} text. Set "
                '`encoding` to the file\'s own, such as "utf-8", "cp1252", "gb18030" or "utf-16".'
            ) from None
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InputError(
                "this is not a complete gzip file. Copy it again, or drop .gz from its name."
            ) from None

    def _bytes(self, file: BinaryIO) -> Iterator[bytes]:
        file.seek(0)
        stream = gzip.GzipFile(fileobj=file) if self._gzipped else file
        while block := stream.read(BLOCK_BYTES):
            yield block

    def _undecodable_line(self, file: BinaryIO) -> int:
        line = 1
        try:
            for text in codecs.iterdecode(self._bytes(file), self.spec.encoding):
                line += text.count("\n")
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(error.encoding, "ignore").count("\n")
        except UnicodeError:  # UTF-16 without a byte-order mark
            pass
        return line

    def _find_top(self, text: str) -> _Top:
        mark = _BOM if text.startswith(_BOM) else ""
        text = text.removeprefix(mark)
        stated = re.match(r'"?sep=([^\w"\r\n\x80-\U0010ffff])"?\W*?[\r\n]', text)
        tops, firsts = [], []
        for separator in self.spec.separator or (stated[1] if stated else _SEPARATORS):
            dialect = Dialect(separator)
            records = dialect.split(text)[: 2 * heading.TOP_ROWS].to_list()
            rows = [dialect.cells(record) or [] for record in records]
            firsts += [row for row in rows if len(row) > 1][:1]
            if (index := heading.find_header(rows, self.spec)) is not None:
                # A real separator splits the header, and a wrong one may split a later cell.
                doubt = (len(rows[index]) == 1, index, -len(rows[index]))
                tops.append((doubt, dialect, records[: index + 1], rows[:index], rows[index:]))
        if not tops:
            raise heading.no_header(
                firsts, self.spec, "Check `id`, and the file's `separator` and `encoding`."
            )
        _, dialect, records, title, (header, *body) = min(tops, key=lambda top: top[0])
        check_width(len(header))
        heading.check_title(title, header, f"line {_count_lines(''.join(records[:-1])) + 1}")
        return _Top(dialect, mark + "".join(records), header, _width(header, body))

    def _rows(self, records: pl.Series) -> pl.DataFrame:
        """Store `records`, with their lines, and return their cells."""
        top = self._top
        spans = records.str.count_matches(LINE_END).cast(pl.Int64)
        lines = spans.cum_sum() - spans + self._line
        self._line += int(spans.sum())
        rows = pl.DataFrame({"record": records, "line": lines})
        rows = rows.filter(~top.dialect.is_blank(records))
        try:
            regular = top.dialect.regular(rows["record"], top.width, len(top.header))
            rows = rows.with_columns(regular)
            cells = self._parse(rows)
            for extra in cells.get_columns()[len(self.header) :]:
                refuse(
                    extra.str.strip_chars() != "",
                    "",
                    f"has {top.width} cells, but the header has {len(top.header)}. "
                    "Put quotes around a cell that holds the separator.",
                )
        except BadCell as bad:
            raise InputError(f"line {rows['line'][bad.row]} {bad}") from None
        cells = cells[:, : len(self.header)]
        if (row := heading.repeated_header(cells, self.header, self.spec)) is not None:
            raise heading.header_again(f"line {rows['line'][row]}")
        self._records.append(rows)
        return cells

    def _parse(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self._top.dialect.parse(rows["regular"].fill_null(rows["record"]), self._top.width)

    def _reparse(self, index: int) -> pl.DataFrame:
        cells = self._parse(self._records.load(index, None))[:, : len(self.header)]
        cells.columns = list(self.layout.names)
        return cells


def _width(header: list[str], body: list[list[str]]) -> int:
    """Separators may trail the header alone, or every row alone.

    One row with an empty cell too many is a fault all the same: its cells may have shifted.
    """
    widths = [len(row) for row in body if "".join(row).strip()] or [len(header)]
    usual = statistics.mode(widths)
    if len(header) in widths or "".join(header[usual:]).strip():
        return len(header)
    check_width(usual)
    return usual


def _count_lines(text: str) -> int:
    return len(re.findall(LINE_END, text))
