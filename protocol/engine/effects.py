"""What goes into a party's state machine when a run is taken up, and what comes out of it."""

from dataclasses import dataclass
from typing import TypeAlias

from pydantic import BaseModel

from twinless.protocol.engine.script import Compute, OnTable
from twinless.protocol.parties import Parties
from twinless.protocol.run.states import State
from twinless.protocol.wire.control import Abort
from twinless.protocol.wire.terms import Terms


@dataclass(frozen=True)
class RunParams:
    """A run, and what this party's own settings say about it."""

    run: str
    job: str
    parties: Parties
    terms: Terms
    dry_run: bool = False
    #: The names of this party's bags that have a single column.
    lone_bags: tuple[str, ...] = ()
    max_removed: float | None = None
    max_peer_rows: int = 100_000_000
    #: How many batches this party's workers need in flight to stay busy.
    window: int = 4
    patience: float = 300
    greeting_patience: float = 20


class Counts(BaseModel, frozen=True):
    """A run's counts at one party."""

    rows: int
    declared: dict[str, int]
    common: int
    removed: int
    spared: int = 0
    #: At the leader: how many groups have each size, from 2 up.
    group_sizes: dict[int, int] | None = None


class Checkpoint(BaseModel, frozen=True):
    """All that the machine needs to go on after a crash."""

    state: State = State.WAITING
    epoch: int = 0
    tally: Counts | None = None
    abort: Abort | None = None


@dataclass(frozen=True)
class Transmit:
    peer: str
    frame: bytes


@dataclass(frozen=True)
class Record:
    """Make the checkpoint durable before carrying out any later effect."""

    checkpoint: Checkpoint
    #: Whether to keep trying if the write fails. Otherwise the run fails, from its last checkpoint.
    binding: bool


@dataclass(frozen=True)
class Call:
    """Start the work, and hand its result or its error to `Party.returned`."""

    ticket: int
    work: Compute | OnTable


@dataclass(frozen=True)
class Halt:
    """Stop every call under way; the epoch is over."""


@dataclass(frozen=True)
class Settle:
    """Commit or roll back at this party, trying until it works; then call `Party.settled`."""

    commit: bool


Effect: TypeAlias = Transmit | Record | Call | Halt | Settle
