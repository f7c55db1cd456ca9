"""The parts of a table that Spark, Hive, Dask or pyarrow saved as a folder."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import unquote

from twinless.protocol.errors import InputError

#: These formats leave deleted rows in the folder, and only their log says which.
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
_NULL = "__HIVE_DEFAULT_PARTITION__"


def list_parts(folder: Path) -> list[Path]:
    """The data files at any depth, with part.2 before part.10."""
    parts = []
    for place, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        for pattern, kind in _LOGS.items():
            if any(Path(place).glob(pattern)):
                raise InputError(
                    f"the folder holds a table of {kind}, whose files include deleted rows. "
                    "Export the table as plain Parquet."
                )
        folders[:] = [name for name in folders if "=" in name or not _is_hidden(name)]
        parts += [Path(place, name) for name in names if not _is_hidden(name)]
    if not parts:
        raise InputError("the folder has no Parquet file. Name a file, or a folder of parts.")
    return sorted(parts, key=_natural_order)


def check_part(part: Path, name: str) -> None:
    """Spark also saves CSV and JSON as folders of parts."""
    with part.open("rb") as file:
        if file.read(4) not in (b"PAR1", b"PARE"):  # plain, or encrypted
            raise InputError(
                f"{name} is not Parquet, and only folders of Parquet files are read. Export the "
                "table as Parquet or as one file or, if this is no part of it, move it out."
            )


def partition_of(part: Path) -> dict[str, str | None]:
    """The columns that a path such as year=2024/part-0.parquet gives to its rows."""
    pairs = (name.split("=", 1) for name in part.parts[:-1] if "=" in name)
    return {unquote(key): None if value == _NULL else unquote(value) for key, value in pairs}


def _is_hidden(name: str) -> bool:
    """Such as _SUCCESS, checksums, and what stands for a folder in S3."""
    return name.startswith(("_", ".")) or name.endswith("_$folder$")


def _natural_order(path: Path) -> tuple[str, Path]:
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), str(path)), path


def _raise(error: OSError) -> None:
    raise error
