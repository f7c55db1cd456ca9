"""Real daemons, of which one multiplies points with the kernel and the other with libsodium."""

import random

import pytest

from tests.support import oracle
from tests.support.network import Network
from twinless.daemon.workers.arithmetic import describe_arithmetic

pytestmark = pytest.mark.slow


def test_parties_need_not_agree_on_the_kernel(broker_url, tmp_path, monkeypatch):
    generator = random.Random(0)
    tables = {
        party: {f"id{n}": {"x": generator.choice("abcdefgh")} for n in range(first, first + 150)}
        for party, first in (("bank", 0), ("shop", 20))
    }
    jobs = {"ordered": tables, "reversed": dict(reversed(tables.items())), "unordered": tables}
    with Network(tmp_path, broker_url, workers=1) as network:
        matches = {job: "unordered" if job == "unordered" else "ordered" for job in jobs}
        for job, parties in jobs.items():
            network.add_tables(job, parties, match=matches[job], max_removed=1)
        for daemon, setting in zip(network, ("", "off"), strict=True):
            monkeypatch.setenv("TWINLESS_KERNEL", setting)
            daemon.start()
            assert describe_arithmetic() in daemon.log.read_text()

        for job, parties in jobs.items():
            run = network[next(iter(parties))].run(job)["run"]
            for daemon in network:
                assert daemon.outcome().run == run
                removed = oracle.read_table(daemon.output(job, run) / "removed.csv")
                assert set(removed) == set(oracle.removals(parties, matches[job]))
