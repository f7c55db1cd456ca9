"""Runs of one job work side by side, but decide one after another, whoever leads them.

A leader must know every earlier removal when it proposes (see `ledger`), and two preparations must
not lock each other out of a database. Every party takes part in every run of a job, so two local
rules are enough:

1. A leader proposes only when no older run of the job is open here, and none is being decided.
2. While a run is being decided here, no other gets past JOINING or CHECKING. The first holds back
   an older run of which the leader heard too late for rule 1; the second lets a follower finish
   one commit before it looks at the next list.

A run that is being decided waits for no other, and the rest wait only for it or for older ones.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from twinless.protocol.errors import Reason, TwinlessError
from twinless.protocol.run.states import State

_DECIDING = (State.VOTING, State.PREPARED, State.COMMITTING)
_DECIDED = (State.CONFIRMING, State.DONE, State.FAILED)
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Standing:
    """Where a run stands at this party."""

    run: str
    #: None for a dry run, which neither waits nor is waited for.
    job: str | None
    state: State
    #: Whether the work of its state has been let through.
    cleared: bool
    #: Whether it keeps failing to commit or to roll back.
    stuck: bool = False

    @property
    def deciding(self) -> bool:
        return self.state in _DECIDING or (self.state is State.PROPOSING and self.cleared)

    def waits_for(self, other: "Standing") -> bool:
        if self.cleared or self.job is None or self.job != other.job or self.run == other.run:
            return False
        if self.state is State.PROPOSING:
            return other.deciding or (other.run < self.run and other.state not in _DECIDED)
        return self.state in (State.JOINING, State.CHECKING) and other.deciding


async def await_turn(ours: Callable[[], Standing], others: Callable[[], list[Standing]]) -> None:
    """Peers see a party that waits here as busy."""
    while ahead := list(filter(ours().waits_for, others())):
        if stuck := [other.run for other in ahead if other.stuck]:
            raise TwinlessError(
                f"run {stuck[0]} of this job cannot finish. See its status, then run again.",
                Reason.BUSY,
            )
        await asyncio.sleep(_POLL_SECONDS)
