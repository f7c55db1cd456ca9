"""Several daemons in the test's own event loop, over memory, with real journals."""

import asyncio
import json
import secrets
from contextlib import AsyncExitStack, asynccontextmanager

import structlog
from structlog.testing import LogCapture

from tests.support.oracle import read_table, write_table
from tests.support.threads import Threads
from twinless.daemon.control.messages import Request
from twinless.daemon.journal.history import history
from twinless.daemon.local.memory import MemoryControl, MemoryNetwork, MemoryPeers
from twinless.daemon.node.app import running
from twinless.daemon.observability.monitor import Monitor
from twinless.daemon.settings.config import Config, Job
from twinless.daemon.workers.pool import Pool
from twinless.daemon.workers.table_processes import TableProcesses
from twinless.protocol.crypto.identity import SecretKey


async def eventually(condition):
    async with asyncio.timeout(90):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


class Member:
    def __init__(self, federation, name, **settings):
        self.federation, self.name, self.key = federation, name, SecretKey.generate()
        self.folder = federation.folder / name
        self.folder.mkdir(parents=True)
        self.config = Config(
            name=name, key="unused", state=self.folder / "state", broker="unused", **settings
        )
        self.commands, self.logs = [], LogCapture()
        self.control = MemoryControl(lambda command: self.commands.append(json.loads(command)))
        self.table_processes = Threads() if federation.threads else TableProcesses()
        self._task = None

    async def start(self):
        async def serve():
            log = structlog.wrap_logger(None, processors=[self.logs])
            peers = MemoryPeers(self.federation.network, self.name)
            parts = (
                peers,
                self.control,
                self.federation.executor,
                self.table_processes,
                Monitor(),
                log,
            )
            async with running(self.config, self.key, *parts):
                up.set_result(None)
                await asyncio.Future()

        up = asyncio.Future()
        self._task = asyncio.create_task(serve())
        done, _ = await asyncio.wait([up, self._task], return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()

    async def stop(self):
        """At once, with no grace."""
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
            task, self._task = self._task, None
            assert task.cancelled(), task.exception()

    async def ask(self, **fields):
        """The final reply to a request."""
        request = Request(**{"request_id": secrets.token_hex(4)} | fields)
        return [reply async for reply in self.control.follow(request)][-1]

    async def run(self, job, **fields):
        reply = await self.ask(job=job, **fields)
        assert reply.report, reply.error
        return reply.report

    def report(self, run=None):
        reports = history(self.config.state)
        return next((report for report in reports if run in (None, report.run)), None)

    async def outcome(self, run=None):
        return await eventually(lambda: (found := self.report(run)) and found.over and found)

    def output(self, report):
        return self.config.jobs[report.job].output / report.run

    def removed(self, report):
        return set(read_table(self.output(report) / "removed.csv"))

    def commanded(self, report):
        return [
            i for command in self.commands if command["run"] == report.run for i in command["ids"]
        ]

    def pairs(self, report, name="groups"):
        """{ID: its twin's}, from groups.csv or plan.csv."""
        rows = read_table(self.output(report) / f"{name}.csv")
        return {row_id: row["kept_id"] for row_id, row in rows.items()}

    def latest(self, job, name="kept"):
        """The IDs in one of the newest full outputs."""
        return list(read_table(self.config.jobs[job].output / "latest" / f"{name}.csv"))

    def change(self, job, **settings):
        self.config.jobs[job] = Job(**dict(self.config.jobs[job]) | settings)

    def export(self, job, table):
        """Replace the job's file."""
        write_table(self.config.jobs[job].path, table, list(next(iter(table.values()))))

    async def approve(self, report, **fields):
        await self.outcome(report.run)
        reply = await self.ask(action="approve", run=report.run, **fields)
        assert reply.report, reply.error
        return reply.report

    async def undo(self, report, **fields):
        reply = await self.ask(action="undo", run=report.run, **fields)
        assert reply.report, reply.error
        return reply.report

    def work_files(self):
        return list(self.config.state.glob("work/*"))


class Federation:
    def __init__(self, folder, names, executor, **settings):
        self.folder, self.executor = folder, executor
        self.threads = isinstance(executor, Threads)
        self.frames = []
        self.recording = False
        self.network = MemoryNetwork(lambda *seen: self.recording and self.frames.append(seen))
        self.members = {name: Member(self, name, **settings) for name in names}
        for member in self:
            others = (other for other in self if other is not member)
            member.config.peers.update({other.name: str(other.key.public) for other in others})

    def __iter__(self):
        return iter(self.members.values())

    def __getitem__(self, name):
        return self.members[name]

    def add_job(self, tables, own=None, columns=None, **settings):
        """Write each party's table and give it a new job; `own` has settings by party.

        Any share of the rows may go, unless `max_removed` is given; None means its default.
        """
        job = f"job-{secrets.token_hex(4)}"
        for name, table in tables.items():
            member = self[name]
            header = columns[name] if columns else list(next(iter(table.values())))
            source = write_table(member.folder / f"{job}.csv", table, header)
            fields = {
                "parties": list(tables),
                "match": "ordered",
                "id": "id",
                "source": str(source),
                "max_removed": 1,
            }
            fields |= {"output": member.folder / "out" / job} | settings | (own or {}).get(name, {})
            member.config.jobs[job] = Job(**fields)
        return job


@asynccontextmanager
async def federation(folder, names=("bank", "shop"), executor=None, **settings):
    """With `executor=Threads()`, no process is started at all."""
    async with AsyncExitStack() as stack:
        executor = await stack.enter_async_context(executor or Pool(2))
        members = Federation(folder, names, executor, **settings)
        for member in members:
            await stack.enter_async_context(member.table_processes)
            stack.push_async_callback(member.stop)
            await member.start()
        yield members


def pairs(rows, period=7):
    """Two tables whose joint rows repeat every 2·`period` rows, which neither shows alone."""
    return {
        "bank": {f"r{row}": {"a": f"a{row % period}"} for row in range(rows)},
        "shop": {f"r{row}": {"b": f"b{row % 2}"} for row in reversed(range(rows))},
    }
