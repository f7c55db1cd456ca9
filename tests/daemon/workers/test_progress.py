import asyncio
import hashlib
import os
import signal
import time

import pytest

from twinless.daemon.workers.worker import Worker, WorkerStuck

pytestmark = pytest.mark.slow
PATIENCE = 0.2


@pytest.fixture
async def worker():
    worker = Worker()
    yield worker
    await worker.close()


@pytest.mark.parametrize(
    ("function", "args"),
    [(hashlib.pbkdf2_hmac, ("sha256", b"", b"", 2**21)), (sum, (range(2**25),))],
    ids=["native code", "native code that holds the interpreter's lock"],
)
async def test_computing_is_progress(worker, function, args):
    assert await worker.call("run", function, *args, patience=PATIENCE)


async def test_a_file_that_never_opens_is_no_progress(worker, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(WorkerStuck):
        await worker.call("run", (tmp_path / "pipe").read_bytes, patience=PATIENCE)
    assert not worker.alive


async def test_a_stopped_process_makes_no_progress(worker):
    os.kill(await worker.call("run", os.getpid), signal.SIGSTOP)
    with pytest.raises(WorkerStuck):
        await worker.call("run", os.getpid, patience=PATIENCE)
    assert not worker.alive


async def test_patience_ends_with_its_call_and_leaves_cancelling_alone(worker):
    await worker.call("run", os.getpid, patience=PATIENCE)
    await worker.call("run", time.sleep, 2 * PATIENCE)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(worker.call("run", time.sleep, 60, patience=60), 0.05)
    assert not worker.alive
