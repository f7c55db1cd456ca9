"""What a party says about a run: to `status`, to whoever asked, and in summary.json."""

import secrets
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, JsonValue, computed_field

from twinless.daemon import clock
from twinless.protocol.errors import Reason
from twinless.protocol.kinds import Kind


def new_run_id() -> str:
    return f"{clock.now():%Y%m%d-%H%M%S}-{secrets.token_hex(8)}"


class StageCost(BaseModel):
    seconds: float = 0
    bytes_sent: int = 0
    bytes_received: int = 0


class Progress(BaseModel):
    """How far the current stage has come, in rows; a total of 0 means that it cannot tell."""

    done: int = 0
    total: int = 0


class SettingsUsed(BaseModel):
    """What this party compared in a run, for an auditor. None of it goes to a peer."""

    columns: list[str]
    #: By column, as the configuration writes it. Other columns have the default.
    clean: dict[str, JsonValue]
    #: None at a follower, whose keep rule does not count.
    keep: JsonValue = None
    #: SHA-256 of the file, or of the table's cells, in hexadecimal.
    source_digest: str


class HeldBack(BaseModel):
    """The pairs that this party held back, by reason. One pair may have several."""

    not_approved: int = 0
    #: The twin is on this party's record of removals, and the row is not.
    twin_removed: int = 0
    #: By the table whose foreign key points at the row.
    referenced: dict[str, int] = {}


class _Run(BaseModel):
    run: str
    job: str
    #: For an undo, the party that asked for it.
    leader: str
    kind: Kind = Kind.REMOVE
    #: For an undo, the run whose rows it restores.
    undoes: str | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def dry_run(self) -> bool:
        return self.kind is Kind.DRY_RUN


class Summary(_Run):
    party: str
    #: Rows in this party's source; those that all parties hold; those of them that stay, and go.
    #: For a dry run, `removed` counts all that it found.
    rows: int
    common: int
    distinct: int
    removed: int
    #: Whether this party's table was changed, and not only read.
    deleted: bool = False
    #: The pairs in the plan, which can be approved.
    planned: int = 0
    #: The duplicates that some party held back, and those parties. For an undo, the rows that
    #: wait, and the parties that have yet to ask for it. A dry run awaits nothing.
    awaiting: int = 0
    awaiting_at: list[str] = []
    held_back: HeldBack = HeldBack()
    #: The rows that an undo has restored at this party.
    restored: int = 0
    #: Common rows that this party kept out of all groups.
    blank: int = 0
    protected: int = 0
    #: Rows on the record of removals: those that stay in `removed` though they are not common any
    #: more, and those that are back in `kept` because they are no longer duplicates.
    still_removed: int = 0
    no_longer_duplicates: int = 0
    #: The number of rows that each party brought to the run.
    declared: dict[str, int]
    #: In the order in which they ran.
    stages: dict[str, StageCost] = {}
    #: The number of groups of two or more rows, and how many have each size.
    groups: int | None = None
    group_sizes: dict[int, int] | None = None
    settings: SettingsUsed | None = None
    #: The folder with the outputs.
    output: str | None = None
    #: Things that a person should know, in plain words.
    notes: list[str] = []

    def as_file(self) -> bytes:
        """summary.json."""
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
    #: Past `party`'s max_removed: the share of the common rows found, rounded up to 5%.
    share: float | None = None


class Approval(BaseModel):
    """A person's yes to every pair in a run's plan, or the withdrawal of it."""

    run: str
    #: By the person's own account.
    who: str | None
    at: datetime
    revoked: bool


class Report(_Run):
    status: Literal["waiting", "running", "done", "failed"]
    #: While running: the state of this party's state machine.
    stage: str | None = None
    progress: Progress = Progress()
    #: At the leader: the request, who made it by their own account, and how many IDs it named.
    request_id: str | None = None
    requested_by: str | None = None
    named_ids: int | None = None
    #: At every party: whether the request named IDs.
    names_ids: bool = False
    #: The terms that this party consented to.
    terms: dict[str, str] = {}
    #: Once they are known, even if the run then fails: each party's rows, and those in common.
    declared: dict[str, int] = {}
    common: int | None = None
    created: datetime
    ended: datetime | None = None
    #: When the run was last undone, and how many of its rows have been restored in all.
    undone: datetime | None = None
    undone_rows: int = 0
    #: For an undo that waited for other parties: when this party took its request back.
    withdrawn: datetime | None = None
    #: Whether this is an undo that asked no peer.
    alone: bool = False
    #: Of this run's plan at this party, oldest first.
    approvals: list[Approval] = []
    summary: Summary | None = None
    failure: Failure | None = None

    @property
    def over(self) -> bool:
        return self.status in ("done", "failed")

    @property
    def how_to_finish(self) -> str | None:
        """For an undo that a command makes, and that no daemon will take up."""
        if self.over or not self.alone:
            return None
        return (
            f"run {self.run} belongs to a command. If that was killed, finish it by repeating "
            f"`twinless undo {self.undoes} --alone`."
        )
