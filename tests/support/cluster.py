"""A real Dask scheduler and worker processes, on loopback."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.network import until


@contextmanager
def dask_cluster(folder, workers, *options):
    """The scheduler's address, and the workers' processes."""
    about = folder / "scheduler.json"
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    common += ["--scheduler-file", about, *options]
    processes, log = [], (folder / "dask.log").open("w")

    def start(*words):
        command = [sys.executable, "-m", "dask", *words, *common]
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        environment["DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT"] = "2s"  # to a killed worker
        processes.append(subprocess.Popen(command, cwd=folder, env=environment, stderr=log))

    try:
        start("scheduler", "--port", "0")
        for _ in range(workers):
            start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", folder)
        text = until(lambda: about.exists() and about.read_text())
        yield json.loads(text)["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()
        log.close()
