"""How a table process comes by a run's data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from twinless.daemon.disk import FolderRunStore, require_writable
from twinless.daemon.report import Report
from twinless.daemon.runs.folder import WorkFolder
from twinless.daemon.settings.config import Job
from twinless.daemon.tables.spec import fold_name
from twinless.protocol.engine.script import WorkerState
from twinless.protocol.kinds import Kind
from twinless.protocol.rows.table import RowId
from twinless.protocol.run.data import RunData


@dataclass(frozen=True)
class TableSetup(WorkerState):
    """Made in the daemon, but used in the table process, which alone loads polars."""

    party: str
    state: Path
    job: Job
    report: Report
    #: The IDs that the request named, as JSON.
    named: bytes | None

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        if function is RunData.open:
            require_writable(self.job.output, "output")  # now, rather than after all the work
        return function(self.data, *args)

    def _spec(self) -> Job:
        """An undo compares nothing, so no new cell that cannot be cleaned may block it."""
        if self.report.kind is not Kind.UNDO:
            return self.job
        ids = set(map(fold_name, self.job.id_columns))
        clean = {
            name: it if fold_name(name) in ids else ("none",) for name, it in self.job.clean.items()
        }
        return self.job.model_copy(update={"clean": clean, "keep": "first"})

    @cached_property
    def data(self) -> RunData:
        """Reads and writes nothing yet, so that a full disk cannot hold up a roll-back."""
        from twinless.daemon.outputs.consent import PartyConsent
        from twinless.daemon.outputs.record import Record
        from twinless.daemon.outputs.scope import Scope
        from twinless.daemon.outputs.transaction import PartyTransaction
        from twinless.daemon.tables.opening import open_source

        run, folder = self.report.run, WorkFolder.of(self.state, self.report.run)
        source = open_source(self._spec(), run, folder.source)
        scope = Scope(self.party, self.state, self.job, self.report, source)
        record = Record(scope)
        return RunData(
            run=run,
            table=source,
            store=FolderRunStore(folder.store),
            consent=PartyConsent(scope, record),
            output=PartyTransaction(scope, record),
            named=None
            if self.named is None
            else TypeAdapter(list[RowId]).validate_json(self.named),
            unordered=self.job.match == "unordered",
        )
