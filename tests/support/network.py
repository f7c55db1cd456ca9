"""Real daemons, each a process with a folder of its own, driven through the command line."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

from tests.support.oracle import write_table
from twinless.daemon.journal.history import history
from twinless.protocol.crypto.identity import SecretKey

TWINLESS = [sys.executable, "-m", "twinless.daemon.cli"]


def patched(code):
    """The command line of a twinless that runs `code` first."""
    return [sys.executable, "-c", f"{code}\nfrom twinless.daemon.cli import main\nexit(main())"]


def until(condition, seconds=90):
    """The first true value of `condition`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items()) + "}"
    return json.dumps(str(value) if isinstance(value, Path) else value)


class Daemon:
    def __init__(self, name, folder, broker):
        self.name, self.folder = name, folder
        self.key = SecretKey.generate()
        self.settings = {"name": name, "key": "party.key", "broker": broker, "jobs": {}}
        self.program, self.process = TWINLESS, None
        self.state, self.log = folder / "state", folder / "log.jsonl"
        folder.mkdir(parents=True)
        (folder / "party.key").touch(mode=0o600)
        (folder / "party.key").write_text(self.key.reveal() + "\n")

    def write_config(self):
        lines = (f"{name} = {toml(value)}\n" for name, value in self.settings.items())
        (self.folder / "twinless.toml").write_text("".join(lines))
        return self.folder / "twinless.toml"

    def spawn(self):
        """Start the daemon without waiting for it."""
        self.write_config()
        with self.log.open("a") as log:
            self._starts = self.log.read_text().count('"serving"')
            self.process = subprocess.Popen([*self.program, "serve"], cwd=self.folder, stderr=log)

    def wait_until_serving(self):
        def serving():
            assert self.process.poll() is None, self.log.read_text()
            return self.log.read_text().count('"serving"') > self._starts

        until(serving)

    def start(self):
        self.spawn()
        self.wait_until_serving()

    def stop(self, number=signal.SIGTERM):
        """Returns the daemon's exit status."""
        self.process.send_signal(number)
        return self.process.wait(30)

    def kill(self):
        return self.stop(signal.SIGKILL)

    def workers(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def begin(self, *words):
        """Start a command of this party's."""
        if not (self.folder / "twinless.toml").exists():
            self.write_config()
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*self.program, *map(str, words)], cwd=self.folder, **pipes)

    def command(self, *words, status=0):
        return finish(self.begin(*words), status)

    def run(self, job, *options):
        """Run a job to its end, and return the summary."""
        return json.loads(self.command("run", job, "--json", *options).stdout)

    def removal_commands(self):
        return [json.loads(line) for line in self.command("removals").stdout.splitlines()]

    def latest(self):
        """The report of the newest run, if there is one."""
        return next(iter(history(self.state, 1)), None)

    def outcome(self):
        """The report of the newest run, once it is over."""
        return until(lambda: (report := self.latest()) and report.over and report)

    def tagged_batches(self):
        return len(list(self.state.glob("work/*/store/tags-*")))

    def output(self, job, run="latest"):
        return self.folder / self.settings["jobs"][job]["output"] / run


def finish(process, status=0):
    try:
        stdout, stderr = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == status, stderr
    return subprocess.CompletedProcess(process.args, status, stdout, stderr)


class Network:
    """Parties that have pinned each other's keys. Leaving the block ends their daemons."""

    def __init__(self, folder, broker, names=("bank", "shop"), **settings):
        """`broker` is a URL, or one for each party."""
        urls = broker if isinstance(broker, dict) else dict.fromkeys(names, broker)
        self.daemons = {name: Daemon(name, folder / name, urls[name]) for name in names}
        for daemon in self:
            peers = {other.name: str(other.key.public) for other in self if other is not daemon}
            daemon.settings |= {"peers": peers, **settings}

    def __iter__(self):
        return iter(self.daemons.values())

    def __getitem__(self, name):
        return self.daemons[name]

    def add_job(self, job, sources, match="ordered", **settings):
        """`sources` has each party's path, or its own settings with `source` among them.

        Any share of the rows may go, unless `max_removed` is given; None leaves a setting out.
        """
        shared = {"parties": list(sources), "match": match, "id": "id", "output": f"out/{job}"}
        shared["max_removed"] = 1
        for name, source in sources.items():
            own = source if isinstance(source, dict) else {"source": source}
            given = (shared | settings | own).items()
            self[name].settings["jobs"][job] = {key: it for key, it in given if it is not None}

    def add_tables(self, job, tables, **settings):
        """A job on `tables`, which are written to the parties' folders."""
        sources = {
            name: write_table(
                self[name].folder / f"{job}.csv", table, [*next(iter(table.values()))]
            )
            for name, table in tables.items()
        }
        self.add_job(job, sources, **settings)

    def start(self):
        for daemon in self:
            daemon.spawn()
        for daemon in self:
            daemon.wait_until_serving()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for daemon in self:
            if daemon.process and daemon.process.poll() is None:
                daemon.kill()
