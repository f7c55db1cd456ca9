"""The source for a job's settings."""

from pathlib import Path

from twinless.daemon.tables.base import Source
from twinless.daemon.tables.spec import TableSpec


def open_source(spec: TableSpec, run: str, work: Path) -> Source:
    """Reads nothing yet, and imports only the libraries that this format needs."""
    if spec.is_database:
        from twinless.daemon.tables.sql.source import DatabaseSource

        return DatabaseSource(spec, run, work)
    suffix = spec.path.suffix.lower()
    if suffix in (".parquet", ".parq", ".pq"):
        from twinless.daemon.tables.parquet import ParquetSource

        return ParquetSource(spec, run, work)
    if suffix in (".xlsx", ".xlsm"):
        from twinless.daemon.tables.xlsx.source import WorkbookSource

        return WorkbookSource(spec, run, work)
    from twinless.daemon.tables.csv.source import DelimitedSource

    return DelimitedSource(spec, run, work)
