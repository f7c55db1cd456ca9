"""Nothing hangs, nothing slow is given up on, and the error names the right party."""

import pytest

from tests.simulation.node import Node
from tests.simulation.world import GREETING_PATIENCE, NAMES, PATIENCE, World, usual_tables
from twinless.protocol.errors import Reason
from twinless.protocol.run.data import RunData
from twinless.protocol.run.states import State
from twinless.protocol.wire.frames import Channel

pytestmark = pytest.mark.slow

FOLLOWERS = {"bank", "shop"}


@pytest.mark.parametrize("parties", [2, 3])
def test_an_absent_peer_is_named(parties):
    world = World(usual_tables(parties))
    world.relay.blocks = lambda _, recipient, header: recipient == "bank"
    assert not world.run()
    present = set(NAMES[:parties]) - {"bank"}
    assert world.blames() == dict.fromkeys(present, (Reason.ABSENT, "bank"))
    assert GREETING_PATIENCE < world.leader.ended < GREETING_PATIENCE + 1


@pytest.mark.parametrize("state", [State.JOINING, State.ALIGNING, State.TAGGING])
@pytest.mark.parametrize("name", NAMES)
def test_a_silent_peer_is_named(name, state):
    world = World(usual_tables(3))
    world[name].at(state, lambda node: node.crash(3 * PATIENCE), later=4)
    assert not world.run()
    assert world.blames() == dict.fromkeys(NAMES, (Reason.SILENT, name))
    assert all(PATIENCE < node.ended < PATIENCE + 2 for node in world if node.name != name)


def test_replays_do_not_pass_for_signs_of_life():
    world = World(usual_tables(2))
    world["bank"].at(State.TAGGING, lambda node: node.crash(3 * PATIENCE))
    for second in range(1, 2 * PATIENCE):
        world.after(second, world.relay.replay_to, world.leader)
    assert not world.run()
    assert world.leader.ended < PATIENCE + 2


def test_a_peer_whose_messages_never_arrive_is_named():
    world = World(usual_tables(2))
    world.relay.blocks = lambda sender, _, header: (
        sender == "bank" and header.channel is Channel.DATA
    )
    assert not world.run()
    assert world.blames() == dict.fromkeys(NAMES[:2], (Reason.STALLED, "bank"))
    assert world.leader.ended < 2 * PATIENCE + 2


@pytest.mark.parametrize(
    ("channels", "reason"),
    [(set(Channel), Reason.ABSENT), ({Channel.DATA, Channel.HEARTBEAT}, Reason.SILENT)],
)
def test_a_dead_link_between_followers_is_named_by_both_its_ends(channels, reason):
    world = World(usual_tables(3))
    world.relay.blocks = lambda *frame: set(frame[:2]) == FOLLOWERS and frame[2].channel in channels
    assert not world.run()
    error = world.leader.failure
    assert (error.reason, {error.finder, error.party}) == (reason, FOLLOWERS)


def test_messages_lost_only_between_followers_are_not_blamed_on_the_leaders_links():
    world = World(usual_tables(3))
    world.relay.blocks = lambda *frame: (
        set(frame[:2]) == FOLLOWERS and frame[2].channel is Channel.DATA
    )
    assert not world.run()
    error = world.leader.failure
    assert (error.reason, {error.finder, error.party}) == (Reason.STALLED, FOLLOWERS)


@pytest.mark.parametrize("call", [RunData.open, RunData.fingerprint_chunk, RunData.prepare_removal])
@pytest.mark.parametrize("name", NAMES[:2])
def test_a_long_busy_stage_never_times_out(name, call):
    world = World(usual_tables(3), patience=3, greeting_patience=2)
    world[name].slow[call] = 20
    assert world.run()
    assert world.leader.ended > 20 and world.leader.epoch == 1


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("mishap", "reason"),
    [
        (Node.cancel, Reason.CANCELLED),
        (Node.fail_next_call, Reason.LOCAL),
        (Node.fail_next_write, Reason.LOCAL),
    ],
)
def test_a_local_failure_reaches_every_peer_at_once(name, mishap, reason):
    world = World(usual_tables(3))
    world[name].at(State.FINGERPRINTING, mishap)
    assert not world.run()
    assert world.blames() == dict.fromkeys(NAMES, (reason, name))
    assert all(node.ended < 1 for node in world)
    assert all("full" not in node.failure.text for node in world if node.name != name)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("loses_files", [False, True])
def test_a_source_changed_during_a_restart_fails_the_run(name, loses_files):
    def mishap(node):
        node.crash()
        node.change_source()
        if loses_files:
            node.lose_work_files()

    world = World(usual_tables(3))
    world[name].at(State.TAGGING, mishap)
    assert not world.run()
    assert world.leader.failure.reason is (Reason.LOCAL if loses_files else Reason.SOURCE_CHANGED)


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_request_runs_once_whichever_write_fails(when):
    for later in range(3):
        world = World(usual_tables(2))
        world.leader.at(None, lambda node: node.fail_next_write(when), later)
        world.run()  # which requires one run, and that it ends


@pytest.mark.parametrize(("name", "state"), [("lead", State.VOTING), ("bank", State.CHECKING)])
def test_a_run_that_fails_on_a_full_disk_makes_room_to_free_its_lock(name, state):
    def fill_the_disk(node):
        work = node.config.state / "work"
        node.journal.is_full = lambda: any(work.iterdir())

    world = World(usual_tables(2))
    world[name].at(state, fill_the_disk, later=4)
    assert not world.run()
    assert world.blames() == dict.fromkeys(NAMES[:2], (Reason.LOCAL, name))


def lose_the_leaders_journal(world):
    """After two seconds, when the run has come as far as the slow call allows."""
    world.ask()
    world.play(2)
    run = world.last_run
    world.leader.crash()
    world.leader.lose_journal()
    return run


def test_a_leader_without_its_journal_releases_a_follower_that_has_not_voted():
    world = World(usual_tables(2))
    world.leader.slow[RunData.propose] = 5
    run = lose_the_leaders_journal(world)
    world["bank"].crash()
    world.play()
    failure = world["bank"].entry(run).report.failure
    assert (failure.reason, failure.party) == (Reason.UNKNOWN_RUN, "lead")


def test_a_follower_keeps_its_promise_to_a_leader_without_a_journal_until_it_is_forced():
    world = World(usual_tables(2))
    bank, table = world["bank"], world["bank"].tables["customers"]
    world.leader.slow[RunData.prepare_removal] = 5
    run = lose_the_leaders_journal(world)
    world.ask("bank", action="cancel", run=run)
    world.play(3 * PATIENCE)
    report = bank.entry(run).report
    assert (report.status, report.stage) == ("running", "prepared") and table.locked
    assert (report.failure.reason, report.failure.party) == (Reason.UNKNOWN_RUN, "lead")
    assert "keeps its promise" in report.failure.text

    world.ask("bank", action="cancel", run=run, force=True)
    world.play()
    assert bank.entry(run).report.status == "failed"
    assert not table.locked and not table.archive
    assert not bank.journal.column("SELECT run FROM transactions")
