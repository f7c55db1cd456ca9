"""The parties, their settings, and the requests that their people make."""

import os
import shutil
from copy import deepcopy
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from tests.simulation import checks
from tests.simulation.loop import Timeline
from tests.simulation.network import Relay
from tests.simulation.node import Node
from tests.simulation.storage import MemoryJournal, Table
from twinless.daemon.control.messages import Request
from twinless.daemon.settings.config import Config, Job
from twinless.protocol.crypto.hashing import derive
from twinless.protocol.crypto.identity import SecretKey
from twinless.protocol.run.states import State

#: The first leads. It is not the first in sorted order, which would hide some mix-ups.
NAMES = ("lead", "bank", "shop")
PATIENCE, GREETING_PATIENCE = 20, 15
_START = datetime(2027, 1, 2, 12, tzinfo=UTC)
_DEADLINE = 250


def identity(name):
    return SecretKey(derive("test identity", name))


@cache
def _pin(name):
    return str(identity(name).public)


@cache
def _disk():
    """In memory, if the system offers that."""
    return TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None)


def tables_of(*columns):
    """One table for each text, with a row for each character. A dash is an ID that it lacks."""
    return {
        name: {f"id{row}": {"x": cell.strip()} for row, cell in enumerate(column) if cell != "-"}
        for name, column in zip(NAMES, columns, strict=False)
    }


def usual_tables(parties):
    """Three batches, twins within and across them, and ID sets that differ."""
    return tables_of(*("aabbacab-", "xxyyxzyyx", "-pqqppqqp")[:parties])


@dataclass(frozen=True)
class Saved:
    """All that outlasts the daemons of a quiet world, so that many schedules can start from it."""

    tables: dict
    now: float
    sent: list
    asked: list
    #: By party: its configuration, journal, tables and commands.
    nodes: dict
    #: By path: a file's bytes, or where a link points.
    files: dict


class World:
    """There is one at a time: a new one closes the last."""

    current = None

    def __init__(self, tables, seed=0, **settings):
        """`settings`, of the job or of the daemon, are every party's."""
        World.close()
        World.current, self._tables = self, tables
        self.random, self.secrets = Random(seed), Random(f"secrets {seed}")
        self.timeline, self.relay = Timeline(), Relay(self)
        self.after = self.timeline.after
        #: Each (party, request) so far.
        self.asked = []
        self._faults = []
        self.nodes = {name: self._node(name, tables) for name in tables}
        self.leader = self.nodes[NAMES[0]]
        for name in tables if settings else ():
            self.configure(name, **settings)

    def _node(self, name, tables):
        home = Path(_disk().name, name)
        job = Job(
            source="sqlite:///database",
            table="customers",
            id="id",
            parties=tuple(tables),
            match="ordered",
            align="open",
            output=home / "job",
            apply="delete",
            approve=False,
            min_common=0,
        )
        config = Config(
            name=name,
            key=home / "key",
            state=home / "state",
            broker="amqp://unused",
            peers={peer: _pin(peer) for peer in NAMES if peer != name},
            jobs={"job": job},
            patience=PATIENCE,
            greeting_patience=GREETING_PATIENCE,
        )
        return Node(self, config, identity(name), {job.table: Table(tables[name])})

    def configure(self, name, job="job", **settings):
        """Before the daemon starts. A new `job` begins as a copy of the first."""
        node = self[name]
        config, jobs = dict(node.config), node.config.jobs
        of_job = {key: settings.pop(key) for key in list(settings) if key in Job.model_fields}
        of_job["output"] = node.config.state.parent / job
        changed = Job(**dict(jobs.get(job, jobs["job"])) | of_job)
        node.config = Config(**config | settings | {"jobs": jobs | {job: changed}})
        node.tables.setdefault(changed.table, Table(self._tables[name]))

    def save(self):
        files = {
            path: path.readlink() if path.is_symlink() else path.read_bytes()
            for path in Path(_disk().name).rglob("*")
            if path.is_symlink() or path.is_file()
        }
        nodes = {
            node.name: (node.config, node.journal.serialize(), node.tables, node.commands)
            for node in self
        }
        return Saved(self._tables, self.now, self.relay.sent, self.asked, nodes, files)

    @classmethod
    def load(cls, saved, seed=0):
        world = cls(saved.tables, f"{seed} after {len(saved.asked)}")
        world.timeline.now, world.asked = saved.now + 1, list(saved.asked)
        world.relay = Relay(world, saved.sent)
        for node in world:
            node.config, journal, tables, commands = saved.nodes[node.name]
            node.journal, node.tables = MemoryJournal(journal), deepcopy(tables)
            node.commands = list(commands)
        for folder in {path.parent for path in saved.files}:
            folder.mkdir(parents=True, exist_ok=True)
        for path, content in saved.files.items():
            (path.symlink_to if isinstance(content, Path) else path.write_bytes)(content)
        return world

    @classmethod
    def close(cls):
        if world := cls.current:
            while world.timeline.ready:  # after a failed check
                loop, handle = world.timeline.ready.popleft()
                loop.alive = False
                loop.run_handle(handle)
            for node in world:
                for daemon in node.lives:
                    daemon.loop.close()
                shutil.rmtree(node.config.state.parent, ignore_errors=True)
        cls.current = None

    def __getitem__(self, name):
        return self.nodes[name]

    def __iter__(self):
        return iter(self.nodes.values())

    # Time

    @property
    def now(self):
        return self.timeline.now

    def time_of_day(self):
        return _START + timedelta(seconds=self.now)

    def seconds_at(self, time_of_day):
        return (time_of_day - _START).total_seconds()

    def pause(self):
        """The time of a piece of work. A few are slow, so that others overtake them."""
        return 1e-5 + self.random.random() ** 8 * 0.005

    def play(self, seconds=None):
        """For so long, or else until all is quiet."""
        timeline, end = self.timeline, self.now + (seconds or _DEADLINE)
        for node in self:
            if not node.lives:
                self.after(0, node.boot)
        self.after(0, lambda: None)
        while self.now < end and (seconds or timeline.pending or not all(n.idle for n in self)):
            timeline.advance()
            if self._faults:
                raise AssertionError(self._faults[0])
        for node in self:
            for daemon in node.lives:
                if daemon.loop.errors:
                    raise daemon.loop.errors[0]
        assert seconds or self.now < end, f"no end: {[(it.name, it.state) for it in self]}"

    def require(self, condition, fault):
        """An assertion for code that the daemon calls, and whose errors it would catch."""
        if not condition:
            self._faults.append(fault)

    def before_call(self, node, report, function, args):
        checks.check_call(self[report.leader], node, report.run, function, args)

    # Requests

    def ask(self, party=NAMES[0], **fields):
        """Put a request in the party's queue, by default for a run of "job". Returns its number."""
        fields = fields if "action" in fields else {"job": "job"} | fields
        request = Request(request_id=f"request {len(self.asked)}", **fields).stamp()
        self.asked.append((party, request))
        self[party].request(request)
        return len(self.asked) - 1

    def run_of(self, number):
        """The run that a request started, by its number: its place in `asked`."""
        party, request = self.asked[number]
        query = "SELECT run FROM runs WHERE request_id = ?"
        return next(iter(self[party].journal.column(query, request.request_id)), None)

    @property
    def last_run(self):
        starts = [n for n, (_, it) in enumerate(self.asked) if it.action in ("run", "undo")]
        return self.run_of(starts[-1]) if starts else None

    def settle(self):
        """Play until all is quiet, and check everything."""
        self.play()
        checks.check_all(self)

    def run(self, party=NAMES[0], **fields):
        """Ask and settle. True if the run committed, False if it failed."""
        self.ask(party, **fields)
        self.settle()
        return self[party].state is State.DONE

    def blames(self):
        """Each failed party's reason and culprit."""
        return {it.name: (it.failure.reason, it.failure.party) for it in self if it.failure}
