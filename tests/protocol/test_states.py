"""What the tables of moves promise, whatever the order of events."""

import pytest

from twinless.protocol.run.states import COMMITTED, FOLLOWER_MOVES, LEADER_MOVES, OVER, Event, State

both = pytest.mark.parametrize("moves", [LEADER_MOVES, FOLLOWER_MOVES], ids=["leader", "follower"])


def reachable(moves, start, events=tuple(Event)):
    seen = [start]
    for state in seen:
        seen += {moves.get((state, event), state) for event in events} - set(seen)
    return set(seen)


def ways_into(moves, target):
    return {move for move, state in moves.items() if state is target and move[0] is not target}


@both
def test_an_outcome_once_taken_is_final(moves):
    assert reachable(moves, State.COMMITTING) <= COMMITTED
    assert reachable(moves, State.ABORTING) == {State.ABORTING, State.FAILED}
    assert not any(state in OVER for state, _ in moves)


@both
def test_every_state_is_used_and_can_end(moves):
    states = reachable(moves, State.WAITING)
    assert states == {state for state, _ in moves} | OVER
    assert all(reachable(moves, state) & OVER for state in states)


@both
def test_every_recorded_state_is_taken_up_after_a_crash(moves):
    recorded = set(moves.values()) - OVER - {State.ABORTING}
    assert all((state, Event.START) in moves for state in recorded)


def test_a_commit_comes_only_from_the_vote():
    assert ways_into(LEADER_MOVES, State.COMMITTING) == {(State.VOTING, Event.FINISH)}
    assert ways_into(FOLLOWER_MOVES, State.COMMITTING) == {(State.PREPARED, Event.COMMIT)}
    assert ways_into(FOLLOWER_MOVES, State.PREPARED) == {(State.CHECKING, Event.FINISH)}


def test_only_the_leader_or_force_moves_a_prepared_follower():
    own_events = (Event.START, Event.FINISH, Event.FAIL)
    assert reachable(FOLLOWER_MOVES, State.PREPARED, own_events) == {State.PREPARED}


@both
def test_a_party_that_is_not_bound_can_fail(moves):
    unbound = reachable(moves, State.WAITING) - COMMITTED - OVER - {State.PREPARED, State.ABORTING}
    assert all(moves[state, Event.FAIL] is State.ABORTING for state in unbound)
