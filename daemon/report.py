"""What a party says about a run: to `status`, to whoever asked, and in summary.json."""

import secrets
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel

from twinless.protocol.errors import Reason


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(8)}"


class StageCost(BaseModel):
    seconds: float = 0
    bytes_sent: int = 0
    bytes_received: int = 0


class Progress(BaseModel):
    """How far the current stage has come, in rows; a total of 0 means that it cannot tell."""

    done: int = 0
    total: int = 0


class Summary(BaseModel):
    run: str
    job: str
    party: str
    leader: str
    dry_run: bool
    #: Rows in this party's source; those that all parties hold; those of them that stay, and go.
    rows: int
    common: int
    distinct: int
    removed: int
    #: The number of rows that each party brought to the run.
    declared: dict[str, int]
    #: In the order in which they ran.
    stages: dict[str, StageCost]
    #: At the leader: the number of groups of two or more rows, and how many have each size.
    groups: int | None = None
    group_sizes: dict[int, int] | None = None
    #: The folder with the outputs; none for a dry run.
    output: str | None = None
    #: Things that a person should know, in plain words.
    notes: list[str] = []

    def as_file(self) -> bytes:
        """summary.json. A follower's has no `groups`."""
        return self.model_dump_json(indent=2, exclude_none=True).encode() + b"\n"


class Failure(BaseModel):
    reason: Reason
    #: The party at fault.
    party: str
    #: The cause and the remedy. It may name this party's columns and paths, so it is never logged.
    text: str
    #: Whether this party's own settings, request or table were at fault (exit status 2).
    bad_input: bool = False
    #: The peer that found the fault and has the details, unless this party did.
    finder: str | None = None


class Report(BaseModel):
    run: str
    job: str
    leader: str
    status: Literal["waiting", "running", "done", "failed"]
    #: While running: the state of this party's state machine.
    stage: str | None = None
    progress: Progress = Progress()
    dry_run: bool = False
    #: At the leader: the request, who made it by their own account, and how many IDs it named.
    request_id: str | None = None
    requested_by: str | None = None
    named_ids: int | None = None
    #: The parties, match, method and alignment that this party consented to.
    terms: dict[str, str] = {}
    created: datetime
    ended: datetime | None = None
    undone: datetime | None = None
    summary: Summary | None = None
    failure: Failure | None = None
    #: A few groups in the leader's own columns. Filled in on its machine, never in a reply.
    samples: list[list[dict[str, str]]] = []

    @property
    def over(self) -> bool:
        return self.status in ("done", "failed")
