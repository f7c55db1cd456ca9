"""Put back the rows that a run deleted."""

from contextlib import closing

import sqlalchemy as sa

from twinless.daemon.tables.spec import TableSpec, fold_name
from twinless.daemon.tables.sql.archive import Archive, require_plain
from twinless.daemon.tables.sql.connect import connect
from twinless.daemon.tables.sql.database import Database, Fault
from twinless.protocol.errors import TwinlessError


def undo(spec: TableSpec, run: str) -> int:
    """Move the run's rows from the archive to the table, all or none, and count them."""
    with closing(connect(spec.source, spec.table)) as database, database.explaining("restore"):
        require_plain(database, database.name)
        database.run(database.begin_writing)
        restored = _restore(database, {fold_name(name) for name in spec.id_columns}, run)
        database.run("COMMIT")
        return restored


def _restore(database: Database, id_names: set[str], run: str) -> int:
    columns = database.columns(database.name)
    table, archive = database.table(columns), Archive(database, columns)
    if not archive.has(run):
        return 0
    archived = archive.columns_of(run)
    ids = [column.name for column in archived if fold_name(column.name) in id_names]
    stored = [column.name for column in archived if not column.generated]

    def found(name: str, names: list[str]) -> int:
        """How many rows of the table match one of the run's in these columns."""
        digests = sa.select(database.digest_of(archive.table, names)).where(archive.of(run))
        return database.count(
            table, database.digest_of(table, names).in_(database.gather(name, digests))
        )

    rows = sa.select(*(archive.table.c[name] for name in stored)).where(archive.of(run))
    restored = database.run(
        database.restoring.format(
            table=database.spell(table),
            columns=", ".join(map(database.quote, stored)),
            rows=database.spell(rows),
        )
    ).rowcount
    # The table may have no constraint that keeps its IDs unique.
    if found("ids", ids or stored) > restored:
        raise TwinlessError(f"cannot restore the table {database.label!r}: {Fault.CLASH.value}.")
    intact = found("rows", stored)
    if (
        intact
        != database.connection.execute(archive.table.delete().where(archive.of(run))).rowcount
    ):
        raise TwinlessError(
            f"the rows did not arrive in {database.label!r} as they were archived, so nothing was "
            "restored. Disable the trigger that alters new rows, then undo again."
        )
    return restored
