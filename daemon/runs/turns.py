"""Runs of one job work side by side, but decide one after another, whoever leads them.

A leader must know every earlier removal when it proposes (see `ledger`), and two preparations must
not lock each other out of a database. Every party takes part in every run of a job, so two local
rules are enough:

1. A leader proposes only when no older run of the job is open here, and none is being decided.
2. While a run is being decided here, no other gets past JOINING. That holds back an older run of
   which the leader heard too late for the first rule.

A run that is being decided waits for no other, and the rest wait only for older ones.
"""

from dataclasses import dataclass

from twinless.protocol.states import State

_DECIDING = (State.VOTING, State.PREPARED, State.COMMITTING)
_DECIDED = (State.CONFIRMING, State.DONE, State.FAILED)


@dataclass(frozen=True)
class Standing:
    """Where a run that is not a dry run stands at this party."""

    run: str
    state: State
    #: Whether the work of its state has been let through.
    cleared: bool

    @property
    def deciding(self) -> bool:
        return self.state in _DECIDING or (self.state is State.PROPOSING and self.cleared)

    def waits_for(self, other: "Standing") -> bool:
        older = other.run < self.run and other.state not in _DECIDED
        if self.state is State.PROPOSING:
            return older or other.deciding
        return self.state is State.JOINING and other.deciding
