"""The outbox on a real broker, with the least permissions: what is sent again, and when."""

import asyncio

import pytest
from structlog.testing import capture_logs

from tests.support.brokered import command, commit, config, outbox, take_commands, until
from twinless.daemon.broker import control, topology
from twinless.daemon.broker.definitions import password_variable, shared_definitions

pytestmark = pytest.mark.slow

PASSWORDS = {password_variable(party): "s3cret" for party in ("bank", "shop")}
DEFINITIONS = shared_definitions(["bank", "shop"], PASSWORDS)
REMOVALS = topology.removals("bank")


@pytest.fixture
def bank(rabbit, tmp_path, monkeypatch):
    monkeypatch.setattr(control, "MARKER_INTERVAL", 0.1)
    monkeypatch.setattr("twinless.daemon.outputs.outbox._POLL_SECONDS", 0.05)
    rabbit.load(DEFINITIONS)
    rabbit.admit("federation")
    yield config("bank", rabbit.url("federation", "bank", "s3cret"), state=tmp_path)
    rabbit.forget()


def lose_the_queue(rabbit):
    rabbit.api("DELETE", f"queues/federation/{REMOVALS.queue}")
    rabbit.load(DEFINITIONS)


def lose_everything(rabbit):
    rabbit.api("DELETE", "vhosts/federation")
    rabbit.load(DEFINITIONS)
    rabbit.admit("federation")


def lose_all_but_a_later_export(rabbit):
    """Definitions that were exported from the running broker have the marker's names in them."""
    exported = rabbit.api("GET", "definitions")
    lose_everything(rabbit)
    rabbit.load({section: exported[section] for section in ("queues", "exchanges", "bindings")})


@pytest.mark.parametrize("lose", [lose_the_queue, lose_everything, lose_all_but_a_later_export])
async def test_lost_commands_come_again_whether_the_daemon_was_up_or_down(rabbit, bank, lose):
    async with outbox(bank) as daemon:
        await commit(daemon, command(1, run="a"))
    lose(rabbit)
    with capture_logs() as logs:
        async with outbox(bank) as daemon:
            await commit(daemon, command(1, run="b"))
            assert await take_commands(bank, until_run="b") == ["a", "b"]
            await asyncio.to_thread(lose, rabbit)
            assert await take_commands(bank, until_run="b") == ["a", "b"]
    assert [line["commands"] for line in logs if "lost its data" in line["event"]] == [1, 2]
    queues = [queue["name"] for queue in rabbit.api("GET", "queues/federation")]
    markers = [name for name in queues if ".replies." in name and name != topology.presence("bank")]
    assert len(markers) == 1


async def test_a_restart_of_the_daemon_or_the_broker_sends_nothing_twice(rabbit, bank):
    async with outbox(bank) as daemon:
        await commit(daemon, command(1, run="a"))
    async with outbox(bank) as daemon:
        await commit(daemon, command(1, run="b"))
        await asyncio.to_thread(rabbit.restart)
        await commit(daemon, command(1, run="c"))
        assert await take_commands(bank, until_run="c") == ["a", "b", "c"]
    async with outbox(bank) as daemon:  # now the queue is empty, as after a loss
        await commit(daemon, command(1, run="d"))
        assert await take_commands(bank, until_run="d") == ["d"]


async def test_a_daemon_that_may_leave_no_marker_says_so_and_sends_once(rabbit, bank):
    (rights,) = (each for each in DEFINITIONS["permissions"] if each["user"] == "bank")
    rabbit.load({"permissions": [rights | {"configure": "^$"}]})
    with capture_logs() as logs:
        async with outbox(bank) as daemon:
            for run in "ab":
                await commit(daemon, command(1, run=run))
                await asyncio.sleep(0.15)
            assert await take_commands(bank, until_run="b") == ["a", "b"]
            await until(lambda: not daemon.control.trouble)
    assert sum("unnoticed" in line["event"] for line in logs) == 1
