"""What a party's state machine stores, so that it can go on after a crash."""

from dataclasses import dataclass

from pydantic import BaseModel

from twinless.protocol.run.states import State
from twinless.protocol.wire.control import Abort


class Counts(BaseModel, frozen=True):
    """What a run's record shows even if the run fails. So it has no count of duplicates."""

    declared: dict[str, int] = {}
    common: int | None = None


class Checkpoint(BaseModel, frozen=True):
    state: State = State.WAITING
    epoch: int = 0
    counts: Counts = Counts()
    abort: Abort | None = None


@dataclass(frozen=True)
class SaveCheckpoint:
    """An effect: make the checkpoint durable before carrying out any later effect."""

    checkpoint: Checkpoint
    #: Whether to keep trying if the write fails. Otherwise the run fails, from its last checkpoint.
    binding: bool
