"""Whole runs under faults. TWINLESS_SCHEDULES sets how many seeds are drawn."""

import os
from dataclasses import replace

import pytest

from tests.simulation.node import Node
from tests.simulation.schedules import draw
from tests.simulation.world import NAMES, World, usual_tables
from twinless.protocol.crypto.keys import Keyring
from twinless.protocol.engine.session import Session
from twinless.protocol.run.data import RunData
from twinless.protocol.run.states import State

SCHEDULES = int(os.environ.get("TWINLESS_SCHEDULES", 1000))
SEEDS_IN_A_TEST = 250
PLACES = [(parties, name) for parties in (2, 3) for name in NAMES[:parties]]


@pytest.mark.parametrize("first", range(0, SCHEDULES, SEEDS_IN_A_TEST))
def test_every_schedule_ends_with_all_or_none(first):
    for seed in range(first, min(first + SEEDS_IN_A_TEST, SCHEDULES)):
        world, transient = draw(seed)
        try:
            assert world.run() or not transient, f"transient faults ended in {world.blames()}"
        except Exception as error:
            error.add_note(f"the schedule's seed is {seed}")
            raise


def test_a_seed_fixes_its_schedule():
    for seed in range(10):
        traces = []
        for world, _ in (draw(seed), draw(seed)):
            world.run()
            traces.append((world.now, len(world.sent), [node.steps for node in world]))
        assert traces[0] == traces[1]


def at_every_step(parties, name, mishap):
    calm = World(usual_tables(parties))
    assert calm.run() and calm.expected()
    for step in range(calm[name].steps):
        world = World(usual_tables(parties))
        world[name].at(None, mishap, step)
        yield world


@pytest.mark.parametrize(("parties", "name"), PLACES)
def test_a_crash_at_any_step_is_survived(parties, name):
    for step, world in enumerate(at_every_step(parties, name, Node.crash)):
        assert world.run(), f"a crash at step {step} ended in {world.blames()}"


@pytest.mark.parametrize("name", NAMES[:2])
def test_a_cancel_at_any_step_stops_the_run_unless_it_is_decided(name):
    outcomes = [world.run() for world in at_every_step(2, name, Node.cancel)]
    # A follower's first step is the greeting that tells it of the run.
    assert outcomes[1:] == sorted(outcomes[1:])
    assert 0 < sum(outcomes) < len(outcomes) / 5


def test_old_epochs_would_spoil_the_result_if_they_got_through(monkeypatch):
    def runs():
        """The follower's first answers are held back, and reach the leader in the next epoch."""
        world = World(usual_tables(2), window=3)
        world.blocks = lambda sender, _, header: (
            sender == "bank" and header.epoch == 1 and world.leader.state is State.TAGGING
        )
        world.leader.slow[RunData.keep_tags] = 0.5
        world.after(2, world.leader.crash)
        world.after(2.5, world.leader.at, State.JOINING, world.replay_to)
        return world.run()

    assert runs()
    receive = Session.receive
    monkeypatch.setattr(Keyring, "session_keys", lambda self, p, run, *_: self.control_keys(p, run))
    monkeypatch.setattr(
        Session,
        "receive",
        lambda self, peer, header, frame: receive(
            self, peer, replace(header, epoch=self._epoch), frame
        ),
    )
    with pytest.raises(AssertionError, match="wrong rows"):
        runs()
