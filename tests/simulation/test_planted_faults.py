"""The simulation runs the daemon's own code: a fault planted there makes a schedule fail."""

import inspect
import sys
from textwrap import dedent

import pytest

from tests.simulation import stories
from tests.simulation.node import Node
from tests.simulation.world import World, usual_tables
from twinless.daemon.journal import transactions
from twinless.daemon.node.admission import Admission
from twinless.daemon.outputs.transaction import PartyTransaction
from twinless.daemon.runs.registry import Registry
from twinless.daemon.runs.runner import Runner
from twinless.protocol.run.data import RunData
from twinless.protocol.run.states import State

pytestmark = pytest.mark.slow


def plant(monkeypatch, owner, name, right, wrong):
    """Replace a function by its own source with one change."""
    function = getattr(owner, name)
    source = dedent(inspect.getsource(function))
    assert source.count(right) == 1, f"{name} has changed; plant this fault anew"
    defined = {}
    exec(source.replace(right, wrong), vars(sys.modules[function.__module__]), defined)
    monkeypatch.setattr(owner, name, defined[name])


def with_mishap(name, state, mishap, later=1):
    def schedule():
        world = World(usual_tables(2))
        world[name].at(state, mishap, later)
        assert world.run()

    return schedule


def a_failed_write_ends_the_run():
    world = World(usual_tables(2))
    world["bank"].at(State.FINGERPRINTING, Node.fail_next_write)
    assert not world.run()


def a_daily_limit_binds():
    world = World(usual_tables(2), limits={"daily_runs": 1})
    assert world.run() and not world.run()


def a_cancelled_undo_changes_nothing():
    world = stories.before_act(2, stories.ACTS.index(stories.undo))
    world["bank"].slow[RunData.prepare_undo] = 2
    world.after(1, world["bank"].cancel)
    assert not stories.undo(world)


def two_jobs_keep_a_row_of_each_group():
    world = World(usual_tables(2), apply="files")
    stories.add_second_job(world, "lead")
    world.leader.slow[RunData.use_allowance] = 1
    stories.run_both_jobs(world)


CRASH_IN_TAGGING = with_mishap("lead", State.TAGGING, Node.crash)
CRASH_IN_COMMIT = with_mishap("bank", State.COMMITTING, Node.crash)
LOST_TABLE = with_mishap("lead", State.TAGGING, Node.lose_table_process)
FAULTS = {
    "runs are not started again": (Registry, "resume", "runner.start()", "pass", CRASH_IN_COMMIT),
    "live work is wiped": (Registry, "resume", "not in wanted", "in wanted", CRASH_IN_TAGGING),
    "a decided run begins again": (
        Registry,
        "resume",
        "self._runner(entry)",
        "self._runner(Entry(**entry.model_dump(exclude={'checkpoint'})))",
        with_mishap("lead", State.COMMITTING, Node.crash, later=3),
    ),
    "dead work is kept": (
        Registry,
        "resume",
        "await asyncio.to_thread(folder.wipe)",
        "pass",
        with_mishap("bank", State.DONE, Node.crash),
    ),
    "the new machine is not started": (Runner, "_restart", "self.start()", "pass", LOST_TABLE),
    "an error is forgotten": (
        Runner,
        "_restart",
        "if error:",
        "if False:",
        a_failed_write_ends_the_run,
    ),
    "limits are not checked": (
        Admission,
        "admit",
        "await self._check(report, job)",
        "pass",
        a_daily_limit_binds,
    ),
    "the parties are not recorded": (
        Admission,
        "admit",
        "parties=job.parties",
        "parties=(report.leader,)",
        CRASH_IN_COMMIT,
    ),
    "the record has no lock": (
        transactions,
        "begin",
        "if holder:",
        "if False:",
        two_jobs_keep_a_row_of_each_group,
    ),
    "a failed undo stays on the record": (
        transactions,
        "discard",
        "SET undone_by = NULL",
        "SET undone_by = undone_by",
        a_cancelled_undo_changes_nothing,
    ),
    "a commit skips the table": (
        PartyTransaction,
        "commit",
        "self._source.commit(stored.promise)",
        "pass",
        CRASH_IN_COMMIT,
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found(monkeypatch, fault):
    *change, schedule = FAULTS[fault]
    schedule()
    plant(monkeypatch, *change)
    with pytest.raises(AssertionError):
        schedule()
