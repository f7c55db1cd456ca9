"""What people ask of the journal, and their approvals. None of it needs the daemon."""

from pathlib import Path

from twinless.daemon.journal import plans
from twinless.daemon.journal.access import exists, open_journal
from twinless.daemon.journal.stored import entries, find
from twinless.daemon.report import Report


def history(state: Path, limit: int | None = None) -> list[Report]:
    """Newest first."""
    if not exists(state):
        return []
    with open_journal(state) as database:
        found = entries(database, "ORDER BY rowid DESC LIMIT ?", -1 if limit is None else limit)
    return [entry.report for entry in found]


def look_up(state: Path, name: str) -> Report:
    """By a request's ID, or by the start of a run's."""
    if not exists(state):
        return find(None, name).report
    with open_journal(state) as database:
        return find(database, name).report


def approve(state: Path, name: str, who: str | None, *, revoke: bool = False) -> Report:
    """Say yes to a run's plan, or take that back. The last of the report's `approvals` is this."""
    run = look_up(state, name).run
    with open_journal(state) as database:
        plans.approve(database, run, who, revoke)
        return find(database, run).report
