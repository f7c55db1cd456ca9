"""Finding the header in a text file or a sheet, where a title may stand above it."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterable, Sequence

import polars as pl

from twinless.daemon.tables.spec import TableSpec, fold_name
from twinless.protocol.errors import InputError

#: The header is looked for among this many rows.
TOP_ROWS = 100

#: The remedy for a first row without an ID.
SECOND_ROW = (
    "or, if the line below the header holds more headings or units, join it to the header or take "
    "it out: a header must be one row"
)
#: A cell of digits and no letters, such as an amount or a date.
_NUMBER = re.compile(r"\W*\d[\W\d]*")

Row = Sequence[str]


def find_header(rows: Sequence[Row], spec: TableSpec) -> int | None:
    """The first row that names the ID columns, unless that is plainly a title."""
    header = None
    for index in _naming_ids(rows, spec):
        if header is None or _is_title_of(rows, header, index):
            header = index
    return header


def check_header(
    rows: Sequence[Row], header: int, spec: TableSpec, place: Callable[[int], str]
) -> None:
    """Refuse the `header` that was found among the top `rows`, if it is in doubt."""
    if header >= 2 and all(_reach(rows[header - up]) == _reach(rows[header]) for up in (1, 2)):
        raise InputError(
            f"the header is at {place(header)}, below what look like rows of the table. "
            "Move it to the top or, if they are a title, put a blank line after them."
        )
    if header and _headings_above(rows[header - 1], rows[header], spec):
        raise InputError(
            f"the header seems to have several rows: {place(header)} names only the ID, and the "
            "other headings are above it. Put all headings in that row. In pandas, give the "
            "columns one level of names before saving."
        )
    for later in _naming_ids(rows, spec):
        if later > header and _could_be_header(rows, header, later):
            raise InputError(
                f"{place(header)} and {place(later)} both name the ID column, and either could be "
                "the header. If the first is a title, take it out. If the second is a row, give "
                "the ID column another heading, and set `id` to that."
            )


def _naming_ids(rows: Sequence[Row], spec: TableSpec) -> list[int]:
    """Besides the header, a title may name the ID, and so may a row: Indonesia's code is ID."""
    wanted = set(map(fold_name, spec.id_columns))
    return [
        index
        for index, row in enumerate(rows[:TOP_ROWS])
        if wanted <= {*map(fold_name, row), *(_unnamed(row) if index == 0 else ())}
    ]


def _is_title_of(rows: Sequence[Row], first: int, later: int) -> bool:
    """Whether `later` is plainly the header, and no row of a table under `first` would be lost."""
    between = rows[first + 1 : later]
    apart = len(rows[first]) < len(rows[later]) or (bool(between) and not any(map(_reach, between)))
    return apart and _reach(rows[first]) < _reach(rows[later]) and not _has_number(rows[later])


def _could_be_header(rows: Sequence[Row], first: int, later: int) -> bool:
    """A blank row above and a greater width speak for a header, and a number speaks against."""
    upper, lower = rows[first], rows[later]
    if sorted(map(fold_name, upper)) == sorted(map(fold_name, lower)):
        return False  # `repeated_header` reports it
    wider = _reach(lower) > _reach(upper)
    blank_above = not all(map(_reach, rows[first if wider else later - 1 : later]))
    return blank_above + wider + _has_number(upper) > _has_number(lower)


def _headings_above(above: Row, header: Row, spec: TableSpec) -> bool:
    """As pandas saves columns with several levels. A job may still name them by their places."""
    only_ids = set(map(fold_name, header)) <= {"", *map(fold_name, spec.id_columns)}
    by_place = spec.columns and set(map(fold_name, spec.columns)) <= set(_unnamed(header))
    return only_ids and _reach(header) < _reach(above) <= len(header) and not by_place


def _has_number(row: Row) -> bool:
    return any(map(_NUMBER.fullmatch, row))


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
