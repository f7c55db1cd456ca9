"""Errors in the terms of a local run, which has files and options but no configuration."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from twinless.daemon.tables.suffixes import DATABASE_SUFFIXES
from twinless.protocol.errors import InputError, TwinlessError

#: The settings that errors advise, and how to write each.
_SPELLINGS = {
    "command": {
        "id": "--id [PARTY:]COLUMN",
        "columns": "--columns [PARTY:]COLUMN,COLUMN",
        "bags": "--bag [PARTY:]NAME=COLUMN,COLUMN",
        "clean": "--clean [PARTY:]COLUMN=KIND (a KIND such as text, number=, or date=%d/%m/%Y)",
        "empty": "--empty [PARTY:]WORD,WORD",
        "encoding": "--encoding [PARTY:]NAME",
        "separator": "--separator [PARTY:]CHAR",
        "quote": "--quote [PARTY:]HOW",
        "footer": "--footer [PARTY:]VALUE, once for each text of a list",
        "sheet": "--sheet [PARTY:]NAME",
        "max_removed": "--max-removed SHARE",
        "min_common": "--min-common SHARE",
    },
    "python": {
        "id": 'Table(data, id="COLUMN")',
        "columns": 'Table(data, columns=["COLUMN"])',
        "bags": 'Table(data, bags={"NAME": ["COLUMN", "COLUMN"]})',
        "clean": 'Table(data, clean={"COLUMN": KIND}) (a KIND such as "text" or {"number": ","})',
        "empty": 'Table(data, empty=["WORD"])',
        "encoding": 'Table(data, encoding="NAME")',
        "separator": 'Table(data, separator="CHAR")',
        "quote": 'Table(data, quote="HOW")',
        "footer": "Table(data, footer=VALUE)",
        "sheet": 'Table(data, sheet="NAME")',
    },
}


def check_file(path: Path) -> None:
    if path.suffix.lower() in DATABASE_SUFFIXES:
        raise InputError(
            f"{path} is a database, and a local run reads only files of one table. "
            "Export the table as CSV or Parquet, or run a job on it with `twinless serve`."
        )
    if os.access(path, os.F_OK) and not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a pipe or a device. Save the table as a file.")


@contextmanager
def spelling_settings(style: Literal["command", "python"]) -> Iterator[None]:
    """Add a line to an error that names settings, to say how this user writes them."""
    try:
        yield
    except TwinlessError as error:
        spellings = _SPELLINGS[style]
        named = dict.fromkeys(re.findall(r"(?<=`)\w+|\w+(?= = )", str(error)))
        if ways := [f"`{name}` as {spellings[name]}" for name in named if name in spellings]:
            error.args = (f"{error}\nHere, write {'; '.join(ways)}.",)
        raise
