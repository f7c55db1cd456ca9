"""The run, the party and the table that the parts of an output transaction work on."""

import sqlite3
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from twinless.daemon.journal.access import open_journal
from twinless.daemon.outputs.protect import ProtectList
from twinless.daemon.report import Report
from twinless.daemon.settings.config import Job
from twinless.daemon.tables.base import Source


@dataclass(frozen=True)
class Scope:
    party: str
    state: Path
    job: Job
    #: As it was when the run was taken up.
    report: Report
    source: Source

    @cached_property
    def protect(self) -> ProtectList:
        """Read once, so that all of a run goes by the same list."""
        return ProtectList(self.job, self.source)

    def journal(self) -> AbstractContextManager[sqlite3.Connection]:
        """One transaction on the journal."""
        return open_journal(self.state)
