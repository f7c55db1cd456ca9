"""Whole runs under faults.

TWINLESS_SCHEDULES sets how many seeds are drawn. With it, no test leaves out any step.
"""

import os
from dataclasses import replace
from functools import partial

import pytest

from tests.simulation import stories
from tests.simulation.node import Node
from tests.simulation.processes import DaemonProcess
from tests.simulation.schedules import play_schedule
from tests.simulation.stories import ACTS, at_every_step
from tests.simulation.world import NAMES, World, usual_tables
from twinless.protocol.crypto.keys import Keyring
from twinless.protocol.engine.session import Session
from twinless.protocol.run.data import RunData
from twinless.protocol.run.states import State
from twinless.protocol.wire.frames import Channel

pytestmark = pytest.mark.slow

SCHEDULES = int(os.environ.get("TWINLESS_SCHEDULES", 50))
THOROUGH = "TWINLESS_SCHEDULES" in os.environ
SEEDS_IN_A_TEST = 50
PLACES = [(parties, name) for parties in (2, 3) for name in NAMES[:parties]]


@pytest.mark.parametrize("first", range(0, SCHEDULES, SEEDS_IN_A_TEST))
def test_every_schedule_ends_with_all_or_none(first):
    for seed in range(first, min(first + SEEDS_IN_A_TEST, SCHEDULES)):
        try:
            play_schedule(seed)
        except Exception as error:
            error.add_note(f"the schedule's seed is {seed}")
            raise


def test_a_seed_fixes_its_schedule():
    def trace(seed):
        world = play_schedule(seed)
        return world.now, len(world.relay.sent), [node.steps for node in world]

    for seed in range(3):
        assert trace(seed) == trace(seed)


@pytest.mark.parametrize(("parties", "name"), PLACES)
@pytest.mark.parametrize("act", ACTS[:-1])
def test_a_crash_at_any_step_is_survived(act, parties, name):
    start = partial(stories.before_act, parties, ACTS.index(act))
    decides = act in (stories.approve, stories.remove, stories.undo)
    stride = 1 if THOROUGH or (parties == 2 and decides) else 23
    assert all(at_every_step(start, act, name, Node.crash, stride))


@pytest.mark.parametrize("name", NAMES[:2])
def test_a_cancel_at_any_step_stops_the_run_unless_it_is_decided(name):
    start = partial(World, usual_tables(2))
    outcomes = at_every_step(start, World.run, name, Node.cancel, 1 if THOROUGH else 3)
    stopped = outcomes[outcomes.index(False) :]  # before that there is no run to cancel
    assert len(stopped) > len(outcomes) - 6 and stopped == sorted(stopped)
    assert 0 < sum(stopped) < len(stopped) / 2


@pytest.mark.parametrize("name", NAMES[:2])
@pytest.mark.parametrize("act", [stories.remove, stories.undo])
@pytest.mark.parametrize("mishap", [Node.lose_table_process, Node.stop])
def test_a_lost_table_process_or_an_orderly_stop_is_survived(mishap, act, name):
    start = partial(stories.before_act, 2, ACTS.index(act))
    assert all(at_every_step(start, act, name, mishap, 1 if THOROUGH else 17))


@pytest.mark.parametrize("later", range(0, 10, 2))
def test_nothing_of_a_crashed_daemon_writes_or_sends(later):
    def everything():
        saved = world.save()
        return saved.files, list(saved.sent), world.leader.journal.serialize()

    def crash_all(_):
        for node in world:
            node.crash(100)
        at_the_crash.append(everything())

    world, at_the_crash = World(usual_tables(2)), []
    world.leader.at(State.COMMITTING, crash_all, later)
    world.ask()
    world.play(5)
    assert [everything()] == at_the_crash


def test_old_epochs_would_spoil_the_result_if_they_got_through(monkeypatch):
    monkeypatch.setattr(DaemonProcess, "capacity", 1)  # all batches are in flight at once

    def runs():
        """The follower's answers of epoch 2 are held back, and reach the leader in epoch 3.

        Those two epochs have the same messages, since the first one has done the alignment.
        """
        world = World(usual_tables(2), match="unordered")
        world.relay.blocks = lambda sender, _, header: (
            sender == "bank" and header.epoch < 3 and world.leader.state is State.TAGGING
        )
        world.leader.slow[RunData.keep_tags] = 0.5
        world.after(2, world.leader.crash)
        world.after(5, world.leader.crash)
        world.after(5.5, world.leader.at, State.JOINING, world.relay.replay_to)
        return world.run()

    def receive_epoch_2_too(self, peer, header, frame):
        late = header.epoch == 2 and header.channel is Channel.DATA
        return receive(self, peer, replace(header, epoch=self._epoch) if late else header, frame)

    assert runs()
    receive = Session.receive
    monkeypatch.setattr(Keyring, "session_keys", lambda self, p, run, *_: self.control_keys(p, run))
    monkeypatch.setattr(Session, "receive", receive_epoch_2_too)
    with pytest.raises(AssertionError, match="wrong rows"):
        runs()
