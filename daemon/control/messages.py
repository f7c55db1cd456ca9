"""The JSON messages between a daemon and its own party."""

import secrets
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field

from twinless.daemon import clock
from twinless.daemon.report import Report

MAX_REQUEST_IDS = 250_000
MAX_REQUEST_BYTES = 15 * 2**20
IDS_PER_COMMAND = 5000
#: How long a request may wait for the daemon, unless its maker says otherwise.
REQUEST_LIFETIME = timedelta(days=1)

#: A text, or one for each ID column.
RowId = str | list[str]

# Calling Python code for each ID lets other threads run while a long list is validated.
_RowId = Annotated[str | Annotated[list[str], Field(fail_fast=True)], AfterValidator(lambda v: v)]


class Request(BaseModel):
    """Asks the daemon to do something. With the same nonce, it gets the same answer again."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True, coerce_numbers_to_str=True)

    version: Literal[1] = 1
    request_id: str = Field(min_length=1, max_length=200)
    #: "run" needs `job`. "approve", "undo" and "cancel" need `run`. "check" asks the peers about
    #: every job's terms. "withdraw" takes back the request that has the same `nonce`.
    action: Literal["run", "approve", "undo", "cancel", "withdraw", "check"] = "run"
    job: str | None = Field(default=None, max_length=64)
    ids: Annotated[list[_RowId], Field(max_length=MAX_REQUEST_IDS, fail_fast=True)] | None = None
    dry_run: bool = False
    run: str | None = Field(default=None, max_length=64)
    #: Cancel even a run that this party has voted on.
    force: bool = False
    #: With "approve": take the approval back.
    revoke: bool = False
    requested_by: str | None = Field(default=None, max_length=200)
    #: Tells a repeat of this request from a new one under the same `request_id`.
    nonce: str | None = Field(default=None, min_length=1, max_length=64)
    #: After this time, the daemon refuses the request.
    expires: AwareDatetime | None = None

    def stamp(self, lifetime: timedelta = REQUEST_LIFETIME) -> Self:
        """Give this request a nonce and an expiry, where it has none yet."""
        self.nonce = self.nonce or secrets.token_hex(16)
        self.expires = self.expires or clock.now() + lifetime
        return self


class PeerFinding(BaseModel):
    """What one peer said when asked about one job, or about none if they share no job."""

    peer: str
    job: str | None
    verdict: Literal["ok", "down", "wrong_key", "unknown_job", "terms"]
    #: The cause and the remedy, unless all is well.
    text: str = ""


class Reply(BaseModel):
    """A run gets one when it is accepted, then one about every second, and a last one."""

    version: Literal[1] = 1
    request_id: str
    nonce: str | None = None
    #: Whether no further reply will follow.
    final: bool
    #: Whether this outcome was there before the request came. Nothing was done again.
    replayed: bool = False
    report: Report | None = None
    findings: list[PeerFinding] | None = None
    #: Why the request was refused; nothing was started.
    error: str | None = None
    #: Why the request has to wait in its queue.
    notice: str | None = None


class RemovalCommand(BaseModel):
    """Tells the party's other systems which rows to drop, or to bring back.

    (run, part) identifies a repeat.
    """

    version: Literal[1] = 1
    run: str
    job: str
    #: Part `part` of `parts`, counted from 1.
    part: int
    parts: int
    ids: list[RowId]
    #: For each of `ids`, the twin that stays. Empty in a command that version 0.1 made.
    kept_ids: list[RowId] = []
    #: The rows that an undo has brought back. Such a command has no `ids`.
    restore: list[RowId] = []
