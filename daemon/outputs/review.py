"""All that a party knows of a run when it prepares: the input of its report."""

from dataclasses import dataclass

from twinless.daemon.report import Report, Summary
from twinless.daemon.settings.config import Job
from twinless.daemon.tables.base import Source
from twinless.protocol.rows.table import Mask, Positions


@dataclass(frozen=True)
class Review:
    #: Who asked, for what, and on which terms. Its own `summary` is not set yet.
    report: Report
    #: Complete but for `stages`.
    summary: Summary
    job: Job
    source: Source
    #: Every duplicate that the run found, ascending, and the twin of each. An undo has none.
    rows: Positions
    twins: Positions
    #: Which of those pairs are in the plan, and so not removed. In a dry run, all are.
    planned: Mask
