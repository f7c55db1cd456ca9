"""The JSON messages between a daemon and its own party."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from twinless.daemon.report import Report

MAX_REQUEST_IDS = 250_000
MAX_REQUEST_BYTES = 15 * 2**20
IDS_PER_COMMAND = 5000

# Calling Python code for each ID lets other threads run while a long list is validated.
_RowId = Annotated[str | Annotated[list[str], Field(fail_fast=True)], AfterValidator(lambda v: v)]


class Request(BaseModel):
    """Asks the daemon to do something. Sent again, a request gets the same answer."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True, coerce_numbers_to_str=True)

    version: Literal[1] = 1
    request_id: str = Field(min_length=1, max_length=200)
    #: "run" needs `job`; "cancel" needs `run`; "check" asks the peers about every job's terms.
    action: Literal["run", "cancel", "check"] = "run"
    job: str | None = Field(default=None, max_length=64)
    ids: Annotated[list[_RowId], Field(max_length=MAX_REQUEST_IDS, fail_fast=True)] | None = None
    dry_run: bool = False
    #: Leave a few sample groups in the daemon's state folder, for a command on its machine.
    samples: bool = False
    run: str | None = Field(default=None, max_length=64)
    #: Cancel even a run that this party has voted on.
    force: bool = False
    requested_by: str | None = Field(default=None, max_length=200)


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
    #: Whether no further reply will follow.
    final: bool
    report: Report | None = None
    findings: list[PeerFinding] | None = None
    #: Why the request was refused; nothing was started.
    error: str | None = None
    #: Why the request has to wait in its queue.
    notice: str | None = None


class RemovalCommand(BaseModel):
    """Tells the party's other systems which rows to drop. (run, part) identifies a repeat."""

    version: Literal[1] = 1
    run: str
    job: str
    #: Part `part` of `parts`, counted from 1.
    part: int
    parts: int
    ids: list[str | list[str]]
