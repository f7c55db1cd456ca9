import asyncio
import os
import pickle
import subprocess
import sys
import time

import psutil
import pytest

from tests.support.chores import Tracked, die_unless, living_states, quote_a_cell, refuse
from tests.support.network import until
from twinless.daemon.workers import pool as pool_module
from twinless.daemon.workers import process as process_module
from twinless.daemon.workers.pool import Pool
from twinless.daemon.workers.worker import Worker
from twinless.protocol.crypto.curve import random_scalar
from twinless.protocol.engine.script import Compute
from twinless.protocol.errors import InputError, TwinlessError

pytestmark = pytest.mark.slow


@pytest.fixture
async def pool():
    async with Pool(1) as running:
        yield lambda function, *args: running.compute("run", Compute(function, args)), running


async def test_a_state_arrives_once_and_leaves_with_its_run(pool):
    call, running = pool
    state = Tracked()
    assert [await call(state.count) for _ in range(3)] == [1, 2, 3]
    await running.forget("another run")
    assert await call(living_states) == 1
    await running.forget("run")
    assert await call(living_states) == 0


async def test_a_dead_worker_is_replaced_and_its_call_repeated(pool, tmp_path):
    call, _ = pool
    first = await call(os.getpid)
    assert await call(die_unless, tmp_path / "marker") != first


async def test_a_call_that_kills_every_worker_fails_alone(pool):
    call, _ = pool
    with pytest.raises(TwinlessError, match="3 workers in a row"):
        await call(os._exit, 1)
    assert await call(abs, -2) == 2


async def test_a_stuck_worker_is_replaced(pool, monkeypatch):
    call, _ = pool
    stuck = psutil.Process(await call(os.getpid))
    stuck.suspend()
    with monkeypatch.context() as patch:
        patch.setattr(pool_module, "_STUCK_SECONDS", 0.1)
        task = asyncio.create_task(call(os.getpid))
        await asyncio.sleep(0.01)
    assert await task != stuck.pid
    assert not stuck.is_running()


async def test_cancelling_stops_the_work(pool):
    call, _ = pool
    worker = psutil.Process(await call(os.getpid))
    task = asyncio.create_task(call(time.sleep, 3600))
    await asyncio.sleep(0.05)
    task.cancel()
    await asyncio.wait([task])
    assert not worker.is_running()


async def test_errors_come_back_without_a_librarys_words(pool):
    call, _ = pool
    with pytest.raises(InputError, match="as it should"):
        await call(refuse)
    with pytest.raises(TwinlessError, match="ValueError at support/chores") as caught:
        await call(quote_a_cell, "secret value")
    assert b"secret" not in pickle.dumps(caught.value)


def test_a_busy_worker_does_not_outlive_a_killed_daemon():
    program = """if True:
        import asyncio, os, time
        from twinless.daemon.workers.worker import Worker
        async def main():
            worker = Worker()
            print(await worker.call("run", os.getpid), flush=True)
            await worker.call("run", time.sleep, 3600)
        asyncio.run(main())
    """
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as daemon:
        worker = psutil.Process(int(daemon.stdout.readline()))
        daemon.kill()
    assert until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


def fork_server_of(pid):
    return psutil.Process(pid).parent()


async def test_workers_come_from_one_server_that_has_no_thread_and_ends_with_them():
    """A fork copies no thread, so a library that had started one would hang in the worker."""
    workers = [Worker("polars"), Worker()]
    (server,) = {fork_server_of(await worker.call("run", os.getpid)) for worker in workers}
    assert server.num_threads() == 1
    assert len({await worker.call("run", random_scalar) for worker in workers}) == 2
    await workers[0].close()
    assert await workers[1].call("run", abs, -2) == 2
    await asyncio.gather(workers[1].close(), workers[1].close())
    assert not server.is_running()


async def test_workers_outlive_their_server_and_new_ones_get_another():
    first = Worker()
    process = psutil.Process(await first.call("run", os.getpid))
    server = process.parent()
    server.kill()
    until(lambda: server.status() == psutil.STATUS_ZOMBIE)
    second = Worker()
    assert fork_server_of(await second.call("run", os.getpid)) != server
    assert await first.call("run", abs, -2) == 2
    await asyncio.gather(first.close(), second.close())
    assert until(lambda: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE)


async def test_a_worker_gets_the_environment_of_the_moment(pool, monkeypatch):
    monkeypatch.setenv("TWINLESS_KERNEL", "set later")
    worker = Worker()
    assert await worker.call("run", os.getenv, "TWINLESS_KERNEL") == "set later"
    await worker.close()


async def test_a_stopped_server_does_not_hold_up_a_close(monkeypatch):
    worker = Worker()
    process = psutil.Process(await worker.call("run", os.getpid))
    process.parent().suspend()
    monkeypatch.setattr(process_module, "_PATIENCE_SECONDS", 0.05)
    await worker.close()
    assert until(lambda: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.parametrize(("imports", "copied"), [("os", True), ("polars", False)])
def test_a_command_without_threads_is_its_own_server(imports, copied):
    program = f"""if True:
        import asyncio, sys, psutil, {imports}
        from twinless.daemon.workers.process import forking_from_here
        from twinless.daemon.workers.worker import Worker
        async def main():
            worker = Worker()
            await worker.call("run", exec, "print('a cell', flush=True)", {{}})
            print(await worker.call("run", eval, "hasattr(__import__('sys'), 'here')", {{}}))
            await worker.close()
        sys.here = True
        with forking_from_here():
            asyncio.run(main())
        print(psutil.Process().children())
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == f"{copied}\n[]\n"
