"""All that a run changes at its party, as one transaction: table, files, commands and record.

Whatever grows with the rows is written while preparing, out of sight. What the commit then needs
is in the journal, beside the vote. Committing ends the table's transaction, renames the folder of
outputs, and marks the journal's rows as committed.
"""

import numpy as np
import polars as pl

from twinless.daemon.disk import sync_folder, writing_to
from twinless.daemon.journal import commands, plans, record, transactions
from twinless.daemon.journal.stored import entries
from twinless.daemon.outputs import changes as changes_of
from twinless.daemon.outputs.changes import Changes
from twinless.daemon.outputs.commands import removal_commands, restore_commands
from twinless.daemon.outputs.consent import plan_of
from twinless.daemon.outputs.folder import OutputFolder
from twinless.daemon.outputs.html import write_report
from twinless.daemon.outputs.record import Record
from twinless.daemon.outputs.review import Review
from twinless.daemon.outputs.scope import Scope
from twinless.daemon.outputs.undo import Restored, Undo
from twinless.daemon.report import Summary
from twinless.daemon.tables.ids import joined
from twinless.protocol.errors import TwinlessError
from twinless.protocol.rows.table import Mask, Positions
from twinless.protocol.run.outputs import Removal, Restoration
from twinless.protocol.run.states import State


class PartyTransaction:
    """An `OutputTransaction`."""

    def __init__(self, scope: Scope, record: Record) -> None:
        self._scope, self._record, self._source = scope, record, scope.source
        self._run, self._job = scope.report.run, scope.report.job
        self._split = len(scope.job.id_columns) > 1
        #: In an undo, from `restore` to `prepare`: what came back, and the rows still removed.
        self._restored: tuple[Restored, Positions] | None = None

    def begin(self) -> str | None:
        self._record.refresh()
        with self._scope.journal() as database:
            return transactions.begin(database, self._run, self._job, self._scope.job.identity)

    def restore(self, wanted: bytes | None) -> Mask:
        restored = Undo(self._scope, self._record).restore(wanted)
        kept = np.ones(self._source.snapshot.rows, bool)
        removed = changes_of.still_removed(self._scope, self._record, kept)[0]
        kept[removed] = False
        self._restored = restored, removed
        return kept

    def prepare(self, result: Removal | Restoration, common: Positions) -> None:
        if isinstance(result, Removal):
            self._prepare_removal(changes_of.of_removal(self._scope, self._record, result, common))
        elif self._restored is None:
            rows = Undo(self._scope, self._record).rows(result.wanted)
            summary = changes_of.of_idle_undo(self._scope, result, len(rows))
            with self._scope.journal() as database:
                transactions.prepare(database, summary, b"", moves_latest=False)
        else:
            restored, removed = self._restored
            changes = changes_of.of_undo(self._scope, result, restored, removed, common)
            self._write_files(changes)
            with self._scope.journal() as database:
                commands.stage(
                    database,
                    self._run,
                    restore_commands(self._run, self._job, restored.ids, split=self._split),
                )
                transactions.prepare(database, changes.summary, restored.promise, moves_latest=True)

    def _prepare_removal(self, changes: Changes) -> None:
        gone = changes.pairs.where(~changes.planned)
        written = self._source.written_ids(gone.rows), self._source.written_ids(gone.twins)
        self._write_files(changes, written)
        ids, kept_ids = map(joined, written)
        # A pair is recorded if it or its approval is new to this job, or if its row is deleted.
        deleted, pairs = changes.summary.deleted, self._record.describe(gone)
        approvals = pl.Series(changes.approvals[~changes.planned])
        removals = pairs.with_columns(
            id=ids,
            kept_id=kept_ids,
            approval=approvals,
            repeats=self._record.has(gone.rows) & (not deleted),
        ).filter((pairs["approval"].fill_null(-1) < approvals) | deleted)
        plan = plan_of(self._record, changes.pairs.where(changes.planned)).tobytes()
        applies = changes.removed is not None
        full = applies and not self._scope.report.names_ids
        # Last, since it locks rows of the table until the decision.
        promise = self._source.prepare(gone.rows, np.unique(gone.twins)) if applies else b""
        with self._scope.journal() as database:
            record.add(database, self._run, removals[record.FIELDS].iter_rows())
            plans.add(database, self._job, self._run, repr(self._scope.job.keep), plan)
            commands.stage(
                database,
                self._run,
                removal_commands(self._run, self._job, ids, kept_ids, split=self._split),
            )
            if full:
                transactions.note_back_in_kept(database, self._run, changes.back_in_kept.tobytes())
            transactions.prepare(database, changes.summary, promise, moves_latest=full)

    def _write_files(
        self, changes: Changes, groups: tuple[pl.DataFrame, pl.DataFrame] | None = None
    ) -> None:
        scope, source = self._scope, self._source
        folder = OutputFolder(scope.job.output, self._run)
        with scope.journal() as database:
            transactions.stage_in(database, self._run, folder.parent)
        with writing_to(folder.parent):
            folder.staging.mkdir(mode=0o750, parents=True)
            if changes.removed is not None:
                source.write(changes.removed, folder.staging)
                if groups:
                    folder.write_pairs("groups.csv", *groups)
            if changes.aligned is not None:
                source.write_aligned(changes.aligned, folder.staging)
            if changes.removed is None or changes.planned.any():
                planned = changes.pairs.where(changes.planned)
                folder.write_pairs("plan.csv", *map(source.written_ids, planned))
            review = Review(
                scope.report, changes.summary, scope.job, source, *changes.pairs, changes.planned
            )
            write_report(review, folder.staging)
            sync_folder(folder.staging)

    def recover(self) -> None:
        if stored := self._stored():
            self._source.recover(stored.promise)

    def commit(self) -> Summary:
        stored = self._stored()
        if stored is None or stored.summary is None:
            raise TwinlessError(
                f"the journal in {self._scope.state} lacks what this party prepared for the run, "
                "so nothing was changed here. Put back the state folder as it was at the vote."
            )
        if stored.committed:
            return stored.summary
        self._source.commit(stored.promise)
        with self._scope.journal() as database:
            (entry,) = entries(database, "WHERE run = ?", self._run)
        stages = {name: cost for name, cost in entry.costs.items() if name != State.COMMITTING}
        summary = stored.summary.model_copy(update={"party": self._scope.party, "stages": stages})
        if stored.output:
            folder = OutputFolder(stored.output, self._run)
            summary.output = str(folder.final)
            summary = folder.publish(summary, moves_latest=stored.moves_latest)
        with self._scope.journal() as database:
            transactions.commit(database, summary)
        return summary

    def roll_back(self) -> None:
        self._source.roll_back()
        self._restored = None
        if (stored := self._stored()) and not stored.committed:
            if stored.output:
                OutputFolder(stored.output, self._run).discard()
            with self._scope.journal() as database:
                transactions.discard(database, self._run)

    def _stored(self) -> transactions.Transaction | None:
        with self._scope.journal() as database:
            return transactions.load(database, self._run)
