"""Move rows from the archive back to their table, in a transaction that stays open."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from twinless.daemon.tables.sql.database import Column, Database, DatabaseError, Expression
from twinless.daemon.tables.sql.faults import Fault
from twinless.daemon.tables.sql.promise import Promise
from twinless.daemon.tables.sql.target import ID_DIGEST, Target, require_undoable
from twinless.protocol.errors import TwinlessError


def restore(database: Database, promise: Promise, triggers: Collection[str]) -> None:
    """Move those of the promised rows that are still archived. So this is safe to repeat."""
    assert promise.restores is not None
    target = Target(database, promise.id_columns)
    archive, run = target.archive, promise.restores
    promised = target.upload(promise.rows)
    chosen = archive.of(run) & target.among(promised, archive.table)
    if exists := archive.exists():
        database.allow_changes(archive.name)
    database.run(database.begin_writing)
    left = promise.rows
    if exists:
        # The lock also waits for an earlier connection that is still committing.
        query = sa.select(target.id_digest(archive.table).label(ID_DIGEST)).where(chosen)
        left = left.filter(~left.is_in(target.fetch(query.with_for_update()).to_series().implode()))
    if len(left):
        # They are back in the table, unless a later run has archived them again.
        moved = target.upload(left)
        places = [target.table, archive.table] if exists else [target.table]
        if not any(database.count(place, target.among(moved, place)) for place in places):
            raise TwinlessError(
                f"rows of run {run} are neither in {database.label!r} nor in {archive.name!r}. "
                "Put them back into either from a backup."
            )
    if len(left) < len(promise.rows):
        require_undoable(database, triggers, "INSERT")
        copy_back(target, run, chosen)
        database.connection.execute(archive.table.delete().where(chosen))


def copy_back(target: Target, run: str, chosen: Expression) -> None:
    """Insert the `chosen` rows of the archive, and raise unless each arrives as it was."""
    database, table, archive = target.database, target.table, target.archive.table
    archived = target.archive.columns_of(run)
    stored = [column for column in archived if not column.generated]

    def found(columns: Sequence[Column]) -> int:
        """How many rows of the table match a chosen one in these columns."""
        digests = database.gather(sa.select(database.digest_of(archive, columns)).where(chosen))
        return database.count(table, database.digest_of(table, columns).in_(digests))

    rows = sa.select(*(archive.c[column.name] for column in stored)).where(chosen)
    database.insert(database.insertion(stored, rows))
    expected = database.count(archive, chosen)
    # The table may have no constraint that keeps its IDs unique.
    if found([column for column in target.id_columns if column in archived] or stored) > expected:
        raise DatabaseError(
            f"cannot restore the table {database.label!r}: {Fault.CLASH.value}.", Fault.CLASH
        )
    if found(stored) != expected:
        raise DatabaseError(
            f"rows do not arrive in {database.label!r} as they were archived. "
            "Disable the trigger that alters new rows.",
            Fault.OTHER,
        )
