"""The decision: narrow schedules around it, and what the tables of moves contribute."""

import pytest

from tests.simulation import stories
from tests.simulation.network import Weather
from tests.simulation.node import Node
from tests.simulation.world import NAMES, PATIENCE, World, usual_tables
from twinless.protocol.errors import Reason
from twinless.protocol.run import party
from twinless.protocol.run.data import RunData
from twinless.protocol.run.states import FOLLOWER_MOVES, LEADER_MOVES, Event, State
from twinless.protocol.wire.frames import Channel

pytestmark = pytest.mark.slow


def lose_votes(world, until):
    world.relay.blocks = lambda sender, _, header: (
        world[sender].state is State.PREPARED and world.now < until
    )


def lose_decision(world, until):
    world.relay.blocks = lambda sender, _, header: (
        world[sender].state in (State.COMMITTING, State.CONFIRMING, State.DONE)
        and world.now < until
    )


def test_an_abort_that_the_leader_forgot_in_a_crash_frees_no_later_vote():
    world = World(usual_tables(2))
    world.leader.slow[RunData.fingerprints] = 0.5
    world.leader.at(State.ABORTING, Node.crash, later=1)
    world.relay.blocks = lambda *_: 0.4 < world.now < 1
    world.after(0.41, world.leader.cancel)
    world["bank"].at(State.PREPARED, world.relay.replay_to, later=1)
    assert world.run()
    assert world.leader.epoch == 2


def test_a_prepared_follower_restarts_while_another_still_lacks_its_message():
    # In an undo that has to wait, the leader needs nothing that the followers say to each other.
    world = stories.before_act(3, stories.ACTS.index(stories.ask_to_undo))
    world.relay.blocks = lambda sender, recipient, header: (
        (sender, recipient, header.channel, header.epoch) == ("shop", "lead", Channel.DATA, 1)
    )
    world["shop"].at(State.PREPARED, Node.crash, later=2)
    assert stories.ask_to_undo(world)
    assert world["bank"].epoch == 2


def test_a_source_that_changes_under_a_restarted_follower_stops_an_undecided_run():
    world = World(usual_tables(2))
    lose_votes(world, until=3)
    world.after(2, world["bank"].crash, 2)
    world.after(3, world["bank"].change_source)
    assert not world.run()
    assert world.blames()["lead"] == (Reason.SOURCE_CHANGED, "bank")


@pytest.mark.parametrize("leader_restarts", [False, True])
def test_a_prepared_followers_cancel_is_not_lost_on_the_way(leader_restarts):
    world = World(usual_tables(2))
    lose_votes(world, until=4)
    world.after(2, world["bank"].cancel)
    if leader_restarts:
        world.after(1, world.leader.crash, 4)
    assert not world.run()
    assert world.blames()["lead"] == (Reason.CANCELLED, "bank")


@pytest.mark.parametrize("mishap", [Node.cancel, Node.crash, Node.lose_table_process])
def test_a_follower_in_doubt_waits_for_the_decision_however_long(mishap):
    world = World(usual_tables(3))
    lose_decision(world, until=5 * PATIENCE)
    world.after(2, mishap, world["bank"])
    assert world.run()
    assert world.leader.ended < 2 * PATIENCE and world["bank"].ended > 5 * PATIENCE


def test_a_follower_in_doubt_learns_of_an_abort_after_a_long_absence():
    world = World(usual_tables(2))
    lose_votes(world, until=3)
    world.after(2, world["bank"].crash, 5 * PATIENCE)
    assert not world.run()
    assert world.blames() == dict.fromkeys(NAMES[:2], (Reason.SILENT, "bank"))


@pytest.mark.parametrize("later", range(4))
def test_force_is_a_plain_cancel_while_the_leader_answers(later):
    world = World(usual_tables(3))
    world["bank"].at(State.PREPARED, Node.force, later)
    world.run()  # which requires one outcome at all parties


def test_a_forced_cancel_is_recorded_before_anything_is_rolled_back():
    recorded = []

    def crash(node):
        node.crash()
        recorded.append(node.state)

    for later in range(4):
        world = World(usual_tables(2))
        lose_votes(world, until=PATIENCE / 2)
        world.after(1, world["bank"].force)
        world["bank"].at(State.ABORTING, crash, later)
        if not world.run():
            assert world.blames() == dict.fromkeys(NAMES[:2], (Reason.CANCELLED, "bank"))
    assert State.ABORTING in recorded


@pytest.mark.parametrize("name", NAMES[:2])
@pytest.mark.parametrize("act", [stories.remove, stories.undo])
def test_a_commit_needs_nothing_from_the_work_folder(act, name):
    def lose_everything_else(node):
        node.crash()
        node.lose_work_files()

    world = stories.before_act(2, stories.ACTS.index(act))
    world[name].at(State.COMMITTING, lose_everything_else, later=1)
    assert act(world)
    assert len(world[name].lives) == 2


def test_a_follower_that_loses_its_work_folder_after_the_vote_still_commits():
    world = World(usual_tables(2))
    lose_decision(world, until=4)
    world.after(2, world["bank"].crash)
    world.after(2.5, world["bank"].lose_work_files)
    assert world.run()
    assert world["bank"].ended > 4 and world["bank"].tables["customers"].archive


def test_a_missing_promise_leaves_the_run_unfinished_and_says_so():
    world = World(usual_tables(2))
    bank = world["bank"]
    lose_decision(world, until=4)
    world.after(2, bank.crash)
    world.after(2.5, bank.journal.executescript, "DELETE FROM transactions")
    world.ask()
    world.play(2 * PATIENCE)
    assert (bank.report.status, bank.state) == ("running", State.COMMITTING)
    assert "lacks what this party prepared" in bank.failure.text
    assert not bank.tables["customers"].archive and not bank.commands
    assert "bank has not confirmed" in world.leader.report.summary.notes[-1]


def test_a_party_that_keeps_crashing_ends_the_run(monkeypatch):
    def crash_again(node):
        node.crash(0.01)
        node.at(State.JOINING, crash_again)

    monkeypatch.setattr(party, "MAX_EPOCHS", 10)
    world = World(usual_tables(2))
    world.leader.at(State.JOINING, crash_again)
    assert not world.run()
    assert world.leader.epoch == party.MAX_EPOCHS
    assert world.blames()["bank"] == (Reason.STALLED, "lead")


@pytest.mark.parametrize(
    ("moves", "state", "event", "target", "name", "mishap"),
    [
        (FOLLOWER_MOVES, State.PREPARED, Event.FAIL, State.ABORTING, "bank", Node.cancel),
        (FOLLOWER_MOVES, State.PREPARED, Event.START, State.REJOINING, "bank", Node.crash),
        (FOLLOWER_MOVES, State.COMMITTING, Event.FAIL, State.ABORTING, "bank", Node.cancel),
        (LEADER_MOVES, State.COMMITTING, Event.FAIL, State.ABORTING, "lead", Node.cancel),
        (LEADER_MOVES, State.COMMITTING, Event.START, State.GREETING, "lead", Node.crash),
    ],
)
def test_one_wrong_move_in_a_table_breaks_the_commit(
    monkeypatch, moves, state, event, target, name, mishap
):
    """So no other code stands guard, and the tables are what a reviewer needs to read."""

    def try_every_moment():
        for later in range(4):
            world = World(usual_tables(2))
            world["bank"].slow[RunData.prepare_removal] = 0.1  # so that its vote decides
            world.relay.weather = Weather(delay=0)  # and comes before any abort
            world[name].at(state, mishap, later)
            world.run()

    try_every_moment()
    monkeypatch.setitem(moves, (state, event), target)
    with pytest.raises(AssertionError):
        try_every_moment()
