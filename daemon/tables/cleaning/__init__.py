"""From a column as it was read to the text that is compared.

Cleaning takes away differences of spelling. A cell that it cannot read is never made empty, for
then it would match other such cells.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import polars as pl

from twinless.daemon.tables.cleaning import dates, numbers, text
from twinless.daemon.tables.spec import (
    Cleaning,
    DateCleaning,
    NumberCleaning,
    PhoneCleaning,
    Step,
    kind_of,
)
from twinless.daemon.tables.values import as_text, refuse


def can_fail(cleaning: Cleaning) -> bool:
    return any(kind_of(step) in ("number", "date") for step in cleaning)


def check_real_dates(texts: pl.Series, cleaning: Cleaning) -> None:
    """`texts` are of real dates in a column of mixed cells, which will all be read as text.

    Raises `BadCell` if a format such as %Y-%d-%m would take one for another date.
    """
    for step in cleaning:
        if isinstance(step, DateCleaning):
            iso = texts.filter(texts.str.contains(r"^\d{4}-"))
            refuse(
                dates.read(iso, step.date) != dates.read(iso, ()),
                texts.name,
                "holds real dates, which its date format would misread. Take the format out, or "
                "make every cell text.",
            )


def clean_all(
    chunk: pl.DataFrame, cleanings: Mapping[str, Cleaning], empty: Sequence[str] = ()
) -> pl.DataFrame:
    """`clean` for every column of a chunk that is known to have no bad cell.

    Like columns are cleaned end to end as one, or in a wide table the calls would cost more than
    the work.
    """
    alike = defaultdict(list)
    for column in chunk:
        alike[column.dtype, cleanings.get(column.name, ())].append(column)
    cleaned = {}
    for (_, cleaning), columns in alike.items():
        cells = clean(pl.concat(columns), cleaning, empty)
        for index, column in enumerate(columns):
            cleaned[column.name] = cells.slice(index * chunk.height, chunk.height)
    return pl.DataFrame({name: cleaned[name] for name in chunk.columns})


def clean(column: pl.Series, cleaning: Cleaning = (), empty: Sequence[str] = ()) -> pl.Series:
    """The text to compare: "" for a null, and for the words in `empty`. Raises `BadCell`."""
    cells = as_text(column)
    if cells.has_nulls():
        cells = cells.fill_null("")
    if not (column.dtype.is_numeric() or column.dtype.is_temporal() or "none" in cleaning):
        cells = text.tidy(cells)
    if empty:
        cells = cells.set(cells.is_in(empty), "")
    for step in cleaning:
        cells = _apply(step, cells, column.dtype)
    return cells.alias(column.name)


def _apply(step: Step, cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    match step:
        case "case":
            return text.fold_case(cells)
        case "accents":
            return text.drop_accents(cells)
        case "words":
            return text.sort_words(cells)
        case "digits":
            return numbers.digits(cells)
        # A typed number or date already has its one text, whatever format the job gives.
        case "number" | NumberCleaning() if not dtype.is_numeric():
            return numbers.read(cells, None if isinstance(step, str) else step.number)
        case "date" | DateCleaning() if dtype not in (pl.Date, pl.Datetime):
            return dates.read(cells, () if isinstance(step, str) else step.date)
        case PhoneCleaning(phone=region):
            from twinless.daemon.tables.cleaning import phones  # slow to import

            return phones.read(cells, region)
    return cells
