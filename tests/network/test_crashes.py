"""Real processes and a real broker, killed in the middle of a run."""

import json

import psutil
import pytest

from tests.support import oracle
from tests.support.federation import pairs
from tests.support.network import Network, finish, until
from tests.support.relay import Relay

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setenv("TWINLESS_TEST_BATCH_ROWS", "16")


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_in_line(network, job, tables):
    expected = set(oracle.removals(tables, "ordered"))
    for daemon in network:
        report = daemon.outcome()
        assert set(oracle.read_table(daemon.output(job, report.run) / "removed.csv")) == expected
        commands = [
            command for command in daemon.removal_commands() if command["run"] == report.run
        ]
        assert {row_id for command in commands for row_id in command["ids"]} == expected
        until(lambda daemon=daemon: not list(daemon.state.glob("work/*")))


def test_one_run_survives_the_death_of_follower_broker_and_leader(
    rabbit, broker_url, tmp_path, record_property
):
    tables = pairs(8000, period=3001)
    with Relay(broker_url) as relay, Network(tmp_path, relay.url, workers=1) as network:
        leader, follower = network
        network.add_tables("job", tables)
        network.start()
        leader.run("job")
        undisturbed = relay.uploaded

        def crash(daemon):
            workers = daemon.workers()
            daemon.kill()
            until(lambda: all(map(gone, workers)))
            daemon.start()

        client = leader.begin("run", "job", "--json")
        for fault in (
            lambda: crash(follower),
            lambda: rabbit.restart(wipe=True),
            lambda: crash(leader),
        ):
            target = leader.tagged_batches() + 3
            until(lambda target=target: leader.tagged_batches() >= target)
            assert leader.latest().stage == "tagging"
            fault()
        summary = json.loads(finish(client).stdout)

        ratio = (relay.uploaded - undisturbed) / undisturbed
        record_property("bytes_ratio", ratio)
        assert 1 < ratio < 1.5
        assert summary["run"] == leader.latest().run
        assert_in_line(network, "job", tables)


def test_dropped_connections_and_graceful_stops(broker_url, tmp_path):
    tables = pairs(5000, period=2001)
    with Relay(broker_url) as relay, Network(tmp_path, relay.url, workers=1) as network:
        leader, follower = network
        network.add_tables("job", tables)
        waiting = leader.command("run", "job", "--no-wait")
        assert "not up" in waiting.stderr
        follower.start()
        leader.start()
        until(lambda: leader.tagged_batches() >= 1)
        relay.cut()
        until(lambda: leader.tagged_batches() >= 3)
        workers = [worker for daemon in network for worker in daemon.workers()]
        assert [daemon.stop() for daemon in network] == [0, 0]
        assert all(map(gone, workers))
        assert leader.latest().status == "running"
        network.start()
        assert_in_line(network, "job", tables)
        for daemon in network:
            assert "Traceback" not in daemon.log.read_text()


def test_a_peer_that_stays_away_is_named_and_later_cleans_up(broker_url, tmp_path):
    with Network(tmp_path, broker_url, workers=1, patience=3) as network:
        leader, follower = network
        network.add_tables("job", pairs(5000))
        network.start()
        client = leader.begin("run", "job")
        until(leader.tagged_batches)
        follower.kill()
        assert "shop has been silent for 3 s" in finish(client, status=1).stderr
        follower.start()
        for daemon in network:
            assert daemon.outcome().failure.party == "shop"
            until(lambda daemon=daemon: not list(daemon.state.glob("work/*")))
            assert not (daemon.folder / "out").exists()
            assert daemon.removal_commands() == []
