"""What a run's table process holds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import TypeAdapter

from twinless.daemon.disk import FolderRunStore, require_writable
from twinless.daemon.report import Summary
from twinless.daemon.runs import samples
from twinless.daemon.runs.folder import WorkFolder
from twinless.daemon.settings.config import Job
from twinless.protocol.engine.script import WorkerState
from twinless.protocol.rows.table import RowId
from twinless.protocol.run.data import RunData

if TYPE_CHECKING:
    from twinless.daemon.outputs.transaction import PartyTransaction
    from twinless.daemon.tables.base import Source


@dataclass(frozen=True)
class Workspace(WorkerState):
    """Made in the daemon, but its methods run in the table process, which alone loads polars."""

    run: str
    job_name: str
    job: Job
    state: Path
    #: The IDs that the request named, as JSON.
    named: bytes | None

    @property
    def _folder(self) -> WorkFolder:
        return WorkFolder.of(self.state, self.run)

    @cached_property
    def _source(self) -> Source:
        from twinless.daemon.tables.opening import open_source

        self._folder.source.mkdir(mode=0o700, parents=True, exist_ok=True)
        return open_source(self.job, self.run, self._folder.source)

    @cached_property
    def _transaction(self) -> PartyTransaction:
        from twinless.daemon.outputs.transaction import PartyTransaction

        return PartyTransaction(self._source, self.run, self.job_name, self.job.output, self.state)

    @cached_property
    def _data(self) -> RunData:
        require_writable(self.job.output, "output")  # now, rather than after all the work
        named = None if self.named is None else TypeAdapter(list[RowId]).validate_json(self.named)
        return RunData(
            self.run, self._source, self._transaction, FolderRunStore(self._folder.shelf), named
        )

    def on_table(self, function: Callable[..., Any], *args: Any) -> Any:
        return function(self._data, *args)

    def commit(self, summary: Summary) -> Summary:
        return self._transaction.commit(summary)

    def roll_back(self) -> None:
        self._transaction.roll_back()

    def leave_samples(self) -> None:
        """The first rows of a few groups, the kept row first. There are none after a restart."""
        removal = self._data.removal
        if removal is None or removal.kept_for is None:
            return
        groups = [
            np.append(keeper, removal.removed[removal.kept_for == keeper])[: samples.ROWS]
            for keeper in removal.twins[: samples.GROUPS]
        ]
        rows = iter(self._source.sample(np.concatenate(groups)))
        samples.leave(self.state, self.run, [[next(rows) for _ in group] for group in groups])
