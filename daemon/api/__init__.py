"""twinless for Python programs: a local run on files or data frames, and a daemon's client."""

from twinless.daemon.api.client import AsyncClient, Client, Outcome
from twinless.daemon.api.local import Result, Table, local
from twinless.daemon.control.messages import RemovalCommand, Request
from twinless.daemon.journal.explain import RemovedRow
from twinless.daemon.report import Report, Summary
from twinless.protocol.errors import InputError, Reason, TwinlessError

__all__ = [
    "AsyncClient",
    "Client",
    "InputError",
    "Outcome",
    "Reason",
    "RemovalCommand",
    "RemovedRow",
    "Report",
    "Request",
    "Result",
    "Summary",
    "Table",
    "TwinlessError",
    "local",
]
