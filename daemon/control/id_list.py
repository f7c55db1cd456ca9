"""Reads a file of row IDs: those that a request names, or those that a job protects."""

import csv
import io
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from twinless.daemon.control.messages import MAX_REQUEST_BYTES, MAX_REQUEST_IDS, RowId
from twinless.daemon.tables.spec import fold_name
from twinless.protocol.errors import InputError

MAX_BYTES = 64 * 2**20
SEPARATORS = ",;\t|"


def read_ids(path: Path, columns: Sequence[str]) -> list[RowId]:
    """The IDs for a request."""
    ids = read_id_file(path, columns, MAX_REQUEST_BYTES)
    if not ids:
        raise InputError(f"{path} names no IDs. To examine every row, leave out --ids.")
    if len(ids) > MAX_REQUEST_IDS:
        raise InputError(
            f"{path} names {len(ids):,} IDs, and a request holds {MAX_REQUEST_IDS:,}. "
            "Name fewer, or leave out --ids."
        )
    return ids


def read_id_file(path: Path, columns: Sequence[str], max_bytes: int = MAX_BYTES) -> list[RowId]:
    """One ID a line, with or without a header. With a header, other columns may stand beside it."""
    text = _read(path, max_bytes)
    try:
        ids = _parse(text, [fold_name(column) for column in columns])
    except (csv.Error, InputError) as error:
        raise InputError(f"{path} is not a list of IDs: {error}.") from None
    return [parts[0] if len(columns) == 1 else parts for parts in ids]


def _read(path: Path, max_bytes: int) -> str:
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            data = file.read(max_bytes + 1)
        if len(data) > max_bytes:
            raise InputError(f"{path} is over {max_bytes >> 20} MiB. Name fewer IDs.")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read the IDs in {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8, one ID a line.") from None


def _parse(text: str, names: Sequence[str]) -> list[list[str]]:
    first = next((line for line in text.splitlines() if line.strip(f'{SEPARATORS}" ')), "")
    splits = {mark: next(csv.reader([first], delimiter=mark), []) for mark in SEPARATORS}
    for mark, cells in splits.items():
        header = [fold_name(cell) for cell in cells]
        if set(names) <= set(header):
            rows = _rows(text, mark, len(header))[1:]
            return [[row[header.index(name)] for name in names] for row in rows]
    if len(names) == 1:
        return _rows(text, None, 1)
    mark = next((mark for mark, cells in splits.items() if len(cells) == len(names)), ",")
    return _rows(text, mark, len(names))


def _rows(text: str, separator: str | None, width: int) -> list[list[str]]:
    # A lone ID may hold any separator, quoted or not; NUL stands for "none".
    mark = separator if separator and width > 1 else "\0"
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=mark, strict=True)
    rows = []
    for row in reader:
        if not "".join(row).strip():
            continue
        if len(row) != width:
            raise InputError(f"line {reader.line_num} should have {width} cell(s), not {len(row)}")
        rows.append(row)
    return rows
