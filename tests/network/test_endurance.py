"""Run after run leaves the daemons as they were. TWINLESS_RUNS sets how many."""

import os

import psutil
import pytest

from tests.support.federation import pairs
from tests.support.network import Network, until
from twinless.daemon.broker import topology
from twinless.daemon.broker.client import BrokerClient
from twinless.daemon.control.messages import Request
from twinless.daemon.settings.loading import load_config

pytestmark = pytest.mark.slow

RUNS = int(os.environ.get("TWINLESS_RUNS", "16"))
WARM_UP = 6
MIB = 2**20


def footprint(daemon):
    until(lambda: not list(daemon.state.glob("work/*")))
    processes = [psutil.Process(daemon.process.pid), *daemon.workers()]
    files = [path for path in daemon.state.rglob("*") if path.is_file()]
    return {
        "processes": len(processes),
        "memory": sum(process.memory_info().rss for process in processes),
        "descriptors": sum(process.num_fds() for process in processes),
        "files": len(files),
        "disk": sum(path.stat().st_size for path in files),
    }


async def test_nothing_grows_but_the_history(rabbit, broker_url, tmp_path, record_property):
    with Network(tmp_path, broker_url, workers=1, limits={"daily_runs": RUNS}) as network:
        network.add_tables("job", pairs(100))
        network.start()
        daemons = list(network)

        async def run(numbers):
            for number in numbers:
                daemon = daemons[0]
                async with BrokerClient(load_config(daemon.write_config()), daemon.key) as client:
                    request = Request(request_id=str(number), job="job")
                    replies = [reply async for reply in client.follow(request)]
                assert replies[-1].report.summary.removed == 86
            for daemon in daemons:
                assert len(daemon.removal_commands()) == len(numbers)
            return [footprint(daemon) for daemon in daemons]

        before, after = await run(range(WARM_UP)), await run(range(WARM_UP, RUNS))
        record_property("footprints", (before, after))
        for early, late in zip(before, after, strict=True):
            for measure in ("processes", "descriptors", "files"):
                assert late[measure] == early[measure], measure
            assert late["memory"] < early["memory"] + 30 * MIB
            assert late["disk"] < early["disk"] + 8000 * RUNS

        with rabbit.channel(broker_url.rpartition("/")[2]) as channel:
            for sender, recipient in (("bank", "shop"), ("shop", "bank")):
                routes = topology.frames(sender, recipient), topology.requests(sender)
                for route in (*routes, topology.removals(sender)):
                    assert (
                        channel.queue_declare(route.queue, passive=True).method.message_count == 0
                    )
