"""An undo at this party only, for when the peers are gone. It needs neither daemon nor broker."""

from collections.abc import Sequence

from pydantic_core import to_json

from twinless.daemon import clock
from twinless.daemon.journal.access import open_journal
from twinless.daemon.journal.lock import claim
from twinless.daemon.journal.stored import Entry, entries, save
from twinless.daemon.report import Report, Summary, new_run_id
from twinless.daemon.runs.folder import WorkFolder
from twinless.daemon.runs.outcome import moved_to, refused, require_undoable
from twinless.daemon.runs.table import TableSetup
from twinless.daemon.safe_errors import explain
from twinless.daemon.settings.config import Config
from twinless.daemon.settings.loading import find_job
from twinless.protocol.errors import Reason, TwinlessError
from twinless.protocol.kinds import Kind
from twinless.protocol.rows.table import RowId
from twinless.protocol.run.checkpoint import Checkpoint
from twinless.protocol.run.data import RunData
from twinless.protocol.run.outputs import Restoration
from twinless.protocol.run.states import State


def undo_alone(
    config: Config, undone: Report, ids: Sequence[RowId] | None, who: str | None
) -> Report:
    """Restore the rows of the run `undone`, through the same transaction as a joint undo."""
    require_undoable(undone)
    with claim(
        config.state, "undo.lock", "another `twinless undo --alone` is running. Wait for it."
    ):
        return _undo(config, undone, ids, who)


def _undo(config: Config, undone: Report, ids: Sequence[RowId] | None, who: str | None) -> Report:
    job = find_job(config, undone.job)
    with open_journal(config.state) as database:
        unfinished = [entry for entry in entries(database, "WHERE NOT over") if entry.report.alone]
    for entry in unfinished:  # an earlier command was killed
        if entry.report.job == undone.job:
            _finish(config, entry, _data(config, entry, None))
    report = Report(
        run=new_run_id(),
        job=undone.job,
        leader=config.name,
        kind=Kind.UNDO,
        undoes=undone.run,
        alone=True,
        status="running",
        requested_by=who,
        named_ids=None if ids is None else len(ids),
        names_ids=ids is not None,
        created=clock.now(),
    )
    entry = Entry(report=report, parties=(config.name,), deletes_from=job.deletes_from)
    entry, data = _move(config, entry, State.VOTING), _data(config, entry, ids)
    try:
        wanted = data.wish_undo()
        if holder := data.begin():
            text = f"run {holder} is deciding on the same rows. Wait for it, or cancel it."
            raise TwinlessError(text, Reason.BUSY)
        rows = data.restore(wanted).rows
        data.prepare_undo(Restoration(wanted, (), {config.name: rows}, aligned=False))
    except BaseException as error:
        _finish(config, entry, data, explain(error))
        raise
    return _finish(config, _move(config, entry, State.COMMITTING), data).report


def _data(config: Config, entry: Entry, ids: Sequence[RowId] | None) -> RunData:
    job, named = config.jobs[entry.report.job], None if ids is None else to_json(ids)
    return TableSetup(config.name, config.state, job, entry.report, named).data


def _move(config: Config, entry: Entry, state: State) -> Entry:
    return _save(config, moved_to(entry, Checkpoint(state=state), None))


def _save(config: Config, entry: Entry) -> Entry:
    with open_journal(config.state) as database:
        save(database, entry)
    return entry


def _finish(
    config: Config, entry: Entry, data: RunData, error: TwinlessError | None = None
) -> Entry:
    """Commit if that was decided, and otherwise roll back."""
    if entry.checkpoint.state is State.COMMITTING:
        summary = data.commit()
        assert isinstance(summary, Summary)
        entry.report.summary = summary
        entry = _move(config, entry, State.DONE)
    else:
        data.roll_back()
        error = error or TwinlessError("the undo was interrupted.", Reason.CANCELLED)
        entry = _save(config, refused(entry, error, config.name))
    WorkFolder.of(config.state, entry.report.run).wipe()
    return entry
