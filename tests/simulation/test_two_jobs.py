"""Two runs at once. `World.settle` checks that no group loses its last row."""

from itertools import product

import pytest

from tests.simulation import stories
from tests.simulation.node import Node
from tests.simulation.world import NAMES, PATIENCE, World, usual_tables
from twinless.protocol.errors import Reason
from twinless.protocol.run.data import RunData
from twinless.protocol.run.states import State

pytestmark = pytest.mark.slow


def two_jobs(leader, table="customers", **settings):
    world = World(usual_tables(2), **settings)
    stories.add_second_job(world, leader, table)
    return world


@pytest.mark.parametrize("leader", NAMES[:2])
def test_jobs_on_different_tables_do_not_wait_for_each_other(leader):
    world = two_jobs(leader, "suppliers")
    world.leader.slow[RunData.prepare_removal] = 3
    assert not stories.run_both_jobs(world)
    assert all(node.ended < 4 for node in world)


def test_one_leaders_jobs_on_one_record_prepare_one_after_the_other():
    world = two_jobs("lead", apply="files")
    world["bank"].slow[RunData.prepare_removal] = 3
    assert not stories.run_both_jobs(world)
    assert world.now > 6


def test_the_second_job_deletes_nothing_that_it_read_before_the_first_committed():
    assert stories.run_both_jobs(two_jobs("lead")) == [Reason.SOURCE_CHANGED]


@pytest.mark.parametrize("apply", ["files", "delete"])
def test_of_two_leaders_that_wait_for_each_other_the_younger_run_gives_up(apply):
    world = two_jobs("bank", apply=apply)
    for node in world:
        node.slow[RunData.propose] = 3  # each has its own record's lock by then
    assert stories.run_both_jobs(world, gap=1.5) == [Reason.BUSY]
    assert world["bank"].failure.reason is Reason.BUSY
    assert world.now < PATIENCE


@pytest.mark.parametrize(
    ("name", "state"),
    [("lead", State.VOTING), ("bank", State.PREPARED), *product(NAMES[:2], [State.COMMITTING])],
)
def test_the_lock_on_the_record_outlasts_a_crash(name, state):
    world = two_jobs("lead", apply="files")
    world[name].at(state, Node.crash, later=1)
    assert not stories.run_both_jobs(world)
    assert len(world[name].lives) == 2


def test_a_run_in_doubt_keeps_another_off_its_record_and_is_named():
    world = two_jobs("bank", apply="files")
    world.relay.blocks = lambda sender, _, header: (
        header.run == world.run_of(0)
        and world[sender].state_of(header.run) in (State.COMMITTING, State.CONFIRMING, State.DONE)
        and world.now < 2 * PATIENCE
    )
    assert stories.run_both_jobs(world, gap=2) == [Reason.BUSY]
    assert world.run_of(0) in world["bank"].failure.text


def test_two_parties_that_undo_at_once_restore_the_rows_once():
    world = stories.before_act(2, stories.ACTS.index(stories.ask_to_undo))
    run = stories.removing_run(world)
    undo = {"action": "undo", "run": run}
    assert stories.at_once(world, ("lead", undo), ("bank", undo)) in ([], [Reason.BUSY])
    for node in world:
        report = node.entry(run).report
        assert report.undone_rows == report.summary.removed
