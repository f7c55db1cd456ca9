"""The states of one party in one run, and every legal move between them."""

from enum import Enum, StrEnum, auto
from itertools import pairwise


class State(StrEnum):
    """Each state awaits one thing."""

    WAITING = auto()  # its turn
    READING = auto()  # the leader's own table, before anything is sent
    GREETING = auto()  # every party's key for this epoch, and its terms
    REJOINING = auto()  # a new epoch, after a follower's restart
    JOINING = auto()  # every party's table, and so its row count
    ALIGNING = auto()  # the common IDs
    FINGERPRINTING = auto()  # this party's fingerprints
    TAGGING = auto()  # the blinded batches
    PROPOSING = auto()  # the groups, and every follower's checks on them
    CHECKING = auto()  # the leader's list, a follower's checks on it, and its preparation
    VOTING = auto()  # the leader's own preparation, and every follower's vote
    PREPARED = auto()  # the leader's decision; the follower can no longer back out
    COMMITTING = auto()  # the removal at this party
    CONFIRMING = auto()  # the removal at every follower
    ABORTING = auto()  # the release of whatever was prepared
    DONE = auto()
    FAILED = auto()


class Event(Enum):
    START = auto()  # the daemon takes the run up, for the first time or after a crash
    FINISH = auto()  # what the state awaits has come
    SKIP = auto()  # an undo needs none of the states before the vote
    NEW_EPOCH = auto()  # some other party has restarted
    FAIL = auto()  # an error here, a time-out, a cancel, or a follower's abort
    COMMIT = auto()  # the leader's decision
    ABORT = auto()  # the leader's decision
    FORCE = auto()  # the operator says that no decision will ever come


Moves = dict[tuple[State, Event], State]


def _in_order(*states: State) -> Moves:
    return {(state, Event.FINISH): following for state, following in pairwise(states)}


def _from_any(states: tuple[State, ...], event: Event, target: State) -> Moves:
    return {(state, event): target for state in states}


_SHARED = (State.GREETING, State.JOINING, State.ALIGNING, State.FINGERPRINTING, State.TAGGING)
_LEADING = (*_SHARED, State.PROPOSING, State.VOTING)
_FOLLOWING = (*_SHARED, State.CHECKING)
_UNBOUND = (State.WAITING, State.REJOINING, *_FOLLOWING)

# An event with no entry is ignored. That is the commit protocol's safety: nothing makes a follower
# that is PREPARED fail on its own, and nothing leads back from COMMITTING.
LEADER_MOVES: Moves = {
    **_in_order(State.READING, *_LEADING, State.COMMITTING, State.CONFIRMING, State.DONE),
    **_from_any((State.WAITING, State.READING), Event.START, State.READING),
    **_from_any(_LEADING, Event.START, State.GREETING),
    **_from_any(_LEADING, Event.NEW_EPOCH, State.GREETING),
    **_from_any((State.WAITING, State.READING, *_LEADING), Event.FAIL, State.ABORTING),
    **_from_any((State.JOINING, State.ALIGNING), Event.SKIP, State.VOTING),
    (State.COMMITTING, Event.START): State.COMMITTING,
    (State.CONFIRMING, Event.START): State.CONFIRMING,
    (State.ABORTING, Event.FINISH): State.FAILED,
}
FOLLOWER_MOVES: Moves = {
    **_in_order(*_FOLLOWING, State.PREPARED),
    **_from_any((State.REJOINING, *_FOLLOWING), Event.START, State.REJOINING),
    **_from_any((*_UNBOUND, State.PREPARED), Event.NEW_EPOCH, State.GREETING),
    **_from_any(_UNBOUND, Event.FAIL, State.ABORTING),
    **_from_any((*_UNBOUND, State.PREPARED), Event.ABORT, State.ABORTING),
    **_from_any((State.JOINING, State.ALIGNING), Event.SKIP, State.CHECKING),
    (State.PREPARED, Event.START): State.PREPARED,
    (State.PREPARED, Event.COMMIT): State.COMMITTING,
    (State.PREPARED, Event.FORCE): State.ABORTING,
    (State.COMMITTING, Event.START): State.COMMITTING,
    (State.COMMITTING, Event.FINISH): State.DONE,
    (State.ABORTING, Event.START): State.ABORTING,
    (State.ABORTING, Event.FINISH): State.FAILED,
}

#: The leader's decision to commit is known.
COMMITTED = frozenset({State.COMMITTING, State.CONFIRMING, State.DONE})
#: The party's table may be locked, or its outputs staged.
ENGAGED = frozenset({State.CHECKING, State.VOTING, State.PREPARED, State.COMMITTING})
OVER = frozenset({State.DONE, State.FAILED})
