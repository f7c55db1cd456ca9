"""The source for a job's settings."""

from pathlib import Path

from twinless.daemon.tables.base import Source
from twinless.daemon.tables.spec import TableSpec
from twinless.daemon.tables.suffixes import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES


def open_source(spec: TableSpec, run: str, work: Path) -> Source:
    """Reads no rows yet, and imports only the libraries that this format needs."""
    if spec.is_database:
        from twinless.daemon.tables.sql.source import DatabaseSource

        return DatabaseSource(spec, run, work)
    suffix = spec.path.suffix.lower()
    if suffix in PARQUET_SUFFIXES or _holds_parquet(spec.path):
        from twinless.daemon.tables.parquet.source import ParquetSource

        return ParquetSource(spec, run, work)
    if suffix in WORKBOOK_SUFFIXES:
        from twinless.daemon.tables.xlsx.source import WorkbookSource

        return WorkbookSource(spec, run, work)
    from twinless.daemon.tables.csv.source import DelimitedSource

    return DelimitedSource(spec, run, work)


def _holds_parquet(path: Path) -> bool:
    """Hive and Impala give their files no suffix. No text starts with these five bytes."""
    try:
        if not path.is_file():
            return path.is_dir()
        with path.open("rb") as file:
            return file.read(5) == b"PAR1\x15"
    except OSError:  # reading the rows will say why
        return False
