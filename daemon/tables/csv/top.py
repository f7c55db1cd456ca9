"""The start of a text file: its separator, its title and its header."""

from __future__ import annotations

import re
import statistics
from dataclasses import dataclass

from twinless.daemon.tables import heading
from twinless.daemon.tables.columns import check_width
from twinless.daemon.tables.csv.records import Dialect
from twinless.daemon.tables.spec import TableSpec

_SEPARATORS = ",;\t|"
_BOM = "\ufeff"


@dataclass(frozen=True)
class Top:
    """What the start of a file says about the rest."""

    dialect: Dialect
    #: All up to the end of the header.
    text: str
    header: list[str]
    #: The cells in each row: as many as in the header, but for separators at the ends of lines.
    width: int


def find_top(text: str, spec: TableSpec) -> Top:
    bom = _BOM if text.startswith(_BOM) else ""
    text = text.removeprefix(bom)
    stated = re.match(r'"?sep=([^\w"\r\n\x80-\U0010ffff])"?\W*?[\r\n]', text)
    tops, firsts = [], []
    for separator in spec.separator or (stated[1] if stated else _SEPARATORS):
        dialect = Dialect(separator, spec.quote)
        records = dialect.split(text)[: 2 * heading.TOP_ROWS].to_list()
        rows = [dialect.cells(record) or [] for record in records]
        firsts += [row for row in rows if len(row) > 1][:1]
        if (index := heading.find_header(rows, spec)) is not None:
            # A real separator splits the header, and a wrong one may split a later cell.
            doubt = (len(rows[index]) == 1, index, -len(rows[index]))
            tops.append((doubt, dialect, records, rows, index))
    if not tops:
        raise heading.no_header(
            firsts, spec, "Check `id`, and the file's `separator`, `quote` and `encoding`."
        )
    _, dialect, records, rows, index = min(tops, key=lambda top: top[0])
    header, *body = rows[index:]
    check_width(len(header))
    heading.check_header(
        rows, index, spec, lambda row: f"line {count_lines(''.join(records[:row])) + 1}"
    )
    return Top(dialect, bom + "".join(records[: index + 1]), header, _width(header, body))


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


def count_lines(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")
