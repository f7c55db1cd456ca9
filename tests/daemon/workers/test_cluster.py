import asyncio
import os

import pytest
import trustme

from tests.support import oracle
from tests.support.chores import Tracked, living_states
from tests.support.cluster import dask_cluster
from tests.support.federation import eventually, federation, pairs
from twinless.daemon.settings.config import Tls
from twinless.daemon.workers.cluster import Cluster, require_private
from twinless.protocol.engine.script import Compute
from twinless.protocol.errors import InputError, TwinlessError

pytestmark = pytest.mark.slow


async def test_a_run_survives_a_killed_worker_and_leaves_no_keys(tmp_path, monkeypatch):
    monkeypatch.setenv("TWINLESS_TEST_BATCH_ROWS", "10")
    tables = pairs(100, period=46)
    with dask_cluster(tmp_path, 2) as (address, workers):
        cluster = Cluster(address, Tls(), patience=60)
        async with federation(tmp_path / "parties", executor=cluster) as net:
            await eventually(lambda: cluster.capacity == 2)
            job = net.add_job(tables, match="unordered")  # which gives the workers keys to hold
            run = asyncio.create_task(net["bank"].run(job))
            await eventually(lambda: list(net["bank"].config.state.glob("work/*/store/tags-*")))
            workers[0].kill()
            assert not run.done()
            report = await run
            expected = set(oracle.removals(tables, "unordered"))
            assert net["bank"].removed(report) == net["shop"].removed(report) == expected
            assert await cluster.compute("run", Compute(os.getpid, ())) == workers[1].pid
            async with asyncio.timeout(60):
                while await cluster.compute("run", Compute(living_states, ())):
                    await asyncio.sleep(0.1)

            workers[1].kill()
            cluster._patience = 1
            with pytest.raises(TwinlessError, match="Check that it has workers"):
                await cluster.compute("run", Compute(os.getpid, ()))


async def test_keys_go_once_over_tls_and_not_past_a_wrong_authority(tmp_path):
    authority, ca, cert, other = trustme.CA(), *(tmp_path / n for n in ("ca", "cert", "other"))
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(cert)
    trustme.CA().cert_pem.write_to_path(other)
    options = ("--protocol", "tls", "--tls-ca-file", ca, "--tls-cert", cert)
    with dask_cluster(tmp_path, 1, *options) as (address, _):
        async with Cluster(address, Tls(ca=ca, cert=cert), patience=60) as cluster:
            count = Compute(Tracked().count, ())
            counts = await asyncio.gather(*(cluster.compute("run", count) for _ in range(6)))
            assert sorted(counts) == [1, 2, 3, 4, 5, 6]
        async with Cluster(address, Tls(ca=other, cert=cert), patience=60) as cluster:
            with pytest.raises(TwinlessError, match="cannot reach the Dask scheduler"):
                await cluster.compute("run", count)


async def test_counting_workers_finds_a_cluster_that_cannot_work(tmp_path, monkeypatch):
    with dask_cluster(tmp_path, 1) as (address, workers):
        async with Cluster(address, Tls(), patience=60) as cluster:
            await cluster.compute("run", Compute(os.getpid, ()))  # the worker has joined
        assert await cluster.count_workers() == 1
        (other := tmp_path / "site" / "twinless-99.dist-info").mkdir(parents=True)
        (other / "METADATA").write_text("Name: twinless\nVersion: 99\n")
        monkeypatch.syspath_prepend(other.parent)
        with pytest.raises(TwinlessError, match="lacks twinless 99"):
            await cluster.count_workers()
        workers[0].kill()
        workers[0].wait()
        with pytest.raises(TwinlessError, match="no workers"):
            await cluster.count_workers()


@pytest.mark.parametrize(
    "address", ["tcp://dask.example:8786", "192.0.2.1:8786", "ws://[2001:db8::1]:1"]
)
def test_plain_addresses_off_loopback_are_refused(address):
    with pytest.raises(InputError, match="without TLS"):
        require_private(address)
