"""A slow query is progress, and a server that has stopped is not."""

import asyncio
import os
import signal
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import pytest

from tests.daemon.tables.sql.tables import create_people, kind, servers
from tests.support.databases import execute
from tests.support.federation import eventually, federation, pairs
from twinless.daemon.tables.sql.connect import connect
from twinless.protocol.errors import Reason

PATIENCE = 2


def add_slow_view(url, seconds):
    sleep = "pg_sleep" if kind(url) == "postgresql" else "sleep"
    execute(url, f"CREATE VIEW slow AS SELECT 1 AS id, concat({sleep}({seconds}), 'x') AS name")


def sleepers(url):
    """The server's processes that are in the slow view."""
    if kind(url) == "postgresql":
        query = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        return [pid for (pid,) in execute(url, f"{query} AND datname = current_database()")]
    query = "SELECT @@pid_file FROM information_schema.processlist WHERE state = 'User sleep'"
    return [int(Path(file).read_text()) for (file,) in execute(url, f"{query} AND db = database()")]


@contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@servers
async def test_a_slow_query_is_progress_until_its_server_stops(people, tmp_path):
    add_slow_view(people, 60)
    async with federation(tmp_path, patience=PATIENCE) as net:
        job = net.add_job(pairs(3), {"shop": {"source": people, "table": "slow"}}, min_common=0)
        run = asyncio.create_task(net["bank"].run(job))
        await eventually(lambda: run.done() or sleepers(people))
        await asyncio.wait([run], timeout=2 * PATIENCE)
        assert not run.done()
        with stopped(*sleepers(people)):
            report = await run
            own = await net["shop"].outcome(report.run)
        assert (report.failure.reason, report.failure.party) == (Reason.STALLED, "shop")
        assert "no progress for 2 s, while joining" in own.failure.text
        net["shop"].change(job, table="people")
        assert (await net["bank"].run(job)).status == "done"


@servers
def test_an_idle_connection_is_not_working(people):
    with closing(connect(people, "people")) as database:
        database.run(database.begin_writing)
        assert not database.is_working()


async def test_a_stopped_backend_on_another_machine_overruns_its_timeout(
    postgresql_url, monkeypatch
):
    def elsewhere(pid):
        raise psutil.NoSuchProcess(pid)

    monkeypatch.setattr(psutil, "Process", elsewhere)
    url = f"{create_people(postgresql_url)}?options=-c%20statement_timeout%3D2s"
    with closing(connect(url, "people")) as database:
        query = asyncio.create_task(asyncio.to_thread(database.run, "SELECT pg_sleep(60)"))
        await eventually(lambda: sleepers(postgresql_url))
        with stopped(*sleepers(postgresql_url)):
            assert database.is_working()
            await eventually(lambda: not database.is_working())
        with pytest.raises(Exception, match="statement timeout"):
            await query
