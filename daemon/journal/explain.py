"""Answers an auditor: was this row removed, by which run, for which twin, and on whose word?"""

import json
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel

from twinless.daemon import clock
from twinless.daemon.control.messages import RowId
from twinless.daemon.journal import plans, record
from twinless.daemon.journal.access import exists, open_journal
from twinless.daemon.journal.stored import entries
from twinless.daemon.report import Approval
from twinless.daemon.tables.spec import ID_JOINER


class Undoing(BaseModel):
    run: str
    at: datetime
    #: The party that started the undo, and the person, if that was here.
    party: str | None
    requested_by: str | None


class RemovedRow(BaseModel):
    """One removal of a row, from the record."""

    #: None for a run of version 1, which recorded only a hash of the ID.
    id: RowId | None
    kept_id: RowId | None
    run: str
    job: str
    at: datetime
    #: The party that asked for the run, and the person, if that was here.
    leader: str | None
    requested_by: str | None
    #: Whether the run deleted from this party's table, or only left the row out of `kept`.
    deleted: bool
    approval: Approval | None
    undone: Undoing | None


def explain(state: Path, spellings: Sequence[str], job: str | None = None) -> list[RemovedRow]:
    """The removals of one row, oldest first.

    `spellings` are its ID as the source writes it, or as a job cleans it; `ID_JOINER` joins parts.
    """
    if not exists(state):
        return []
    hashes = memoryview(record.hash_ids(text.encode() for text in spellings)).cast("q").tolist()
    with open_journal(state) as database:
        jobs = None if job is None else record.sharing(database, job)
        rows = database.execute(
            "SELECT id, kept_id, done.run, done.job, done.committed, approval, undo.run, "
            "undo.committed FROM removals JOIN transactions done ON done.run = removals.run "
            "LEFT JOIN transactions undo ON undo.run = undone_by AND undo.committed "
            "WHERE done.committed AND (id_hash IN (SELECT value FROM json_each(?)) "
            "OR id IN (SELECT value FROM json_each(?))) ORDER BY removals.rowid",
            (json.dumps(hashes), json.dumps(list(spellings))),
        ).fetchall()

        def asked(run: str) -> tuple[str | None, str | None, bool]:
            for entry in entries(database, "WHERE run = ?", run):
                report = entry.report
                return report.leader, report.requested_by, entry.deletes_from is not None
            return None, None, False

        found = []
        for row_id, kept_id, run, of_job, at, approval, undo, undone_at in rows:
            if jobs is not None and of_job not in jobs:
                continue
            leader, requested_by, deleted = asked(run)
            undone = None
            if undo:
                party, person, _ = asked(undo)
                when = clock.from_timestamp(undone_at)
                undone = Undoing(run=undo, at=when, party=party, requested_by=person)
            found.append(
                RemovedRow(
                    id=_parts(row_id),
                    kept_id=_parts(kept_id),
                    run=run,
                    job=of_job,
                    at=clock.from_timestamp(at),
                    leader=leader,
                    requested_by=requested_by,
                    deleted=deleted,
                    approval=plans.approval(database, approval) if approval else None,
                    undone=undone,
                )
            )
        return found


def _parts(joined: str | None) -> RowId | None:
    return joined.split(ID_JOINER) if joined and ID_JOINER in joined else joined
