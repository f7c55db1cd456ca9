"""Finding the header in a text file or a sheet, where a title may stand above it."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Sequence

import polars as pl

from twinless.daemon.tables.spec import TableSpec, fold_name
from twinless.protocol.errors import InputError

#: The header is looked for among this many rows.
TOP_ROWS = 100

Row = Sequence[str]


def find_header(rows: Sequence[Row], spec: TableSpec) -> int | None:
    """The first row that names the ID columns, unless that is a title which mentions them."""
    wanted = set(map(fold_name, spec.id_columns))
    found = [
        index
        for index, row in enumerate(rows[:TOP_ROWS])
        if wanted <= {*map(fold_name, row), *(_unnamed(row) if index == 0 else ())}
    ]
    if not found:
        return None
    first, fullest = found[0], max(found, key=lambda index: _reach(rows[index]))
    # A row of data may hold the ID's name too, as Indonesia's code is ID. Taking that row for the
    # header would pass over the rows above it, so the first must be set apart as a title is.
    apart = len(rows[first]) < len(rows[fullest]) or not all(map(_reach, rows[first:fullest]))
    return fullest if apart else first


def check_title(above: Sequence[Row], header: Row, place: str) -> None:
    """Refuse to pass over what looks like rows of the table."""
    if len(above) >= 2 and all(_reach(row) == _reach(header) for row in above[-2:]):
        raise InputError(
            f"the header is at {place}, below what look like rows of the table. "
            "Move it to the top or, if they are a title, put a blank line after them."
        )


def no_header(rows: Iterable[Row], spec: TableSpec, advice: str) -> InputError:
    """`rows` are the likeliest headers."""
    cells = {fold_name(cell): cell.strip() for row in rows for cell in row}
    missing = [name for name in spec.id_columns if fold_name(name) not in cells]
    name = (missing or spec.id_columns)[0]
    wanted = fold_name(name)
    near = difflib.get_close_matches(wanted, cells, cutoff=0.7)
    near += [cell for cell in cells if wanted in re.split(r"[\W_]+", cell)]
    # One with digits is more likely a value, which no error may show.
    near = [cell for cell in near if not any(map(str.isdigit, cell))]
    hint = f"Did you mean {cells[near[0]]!r}?" if near and missing else advice
    return InputError(f"no header has the column {name!r}, which `id` names. {hint}")


def repeated_header(chunk: pl.DataFrame, header: Row, spec: TableSpec) -> int | None:
    """The first row of `chunk` that is the header again, as when files were joined."""
    folded = [fold_name(heading) for heading in header]
    if (name := fold_name(spec.id_columns[0])) not in folded:
        return None
    column = chunk.to_series(folded.index(name))
    pattern = r"(?i)^[\s\ufeff\x22]*" + r"[\s_]+".join(map(pl.escape_regex, name.split("_")))
    for row in column.str.contains(pattern + r"[\s\x22]*$").arg_true():
        cells = [fold_name((cell or "").strip('\ufeff"')) for cell in chunk.row(row)]
        if sorted(cells) == sorted(folded):
            return int(row)
    return None


def header_again(place: str) -> InputError:
    return InputError(f"{place} repeats the header, as if two tables were joined. Take it out.")


def _unnamed(row: Row) -> list[str]:
    return [f"column_{number}" for number, cell in enumerate(row, 1) if not cell.strip()]


def _reach(row: Row) -> int:
    """The number of cells up to the last filled one."""
    return max((number for number, cell in enumerate(row, 1) if cell.strip()), default=0)
