"""One party's machine, which runs the real daemon, and the mishaps that can befall it.

Every write and every send is a numbered *step*, and a mishap can be put before any of them.
"""

import asyncio
import shutil
from collections import deque

from tests.simulation.network import Control, Peers
from tests.simulation.processes import DaemonProcess
from tests.simulation.storage import MemoryJournal
from twinless.daemon.journal.stored import entries
from twinless.daemon.node.app import running
from twinless.protocol.errors import TwinlessError
from twinless.protocol.run.states import State


class _Silent:
    """Stands for the log and the metrics."""

    def __getattr__(self, _):
        return self._ignore

    def _ignore(self, *_, **__):
        return self


class Node:
    def __init__(self, world, config, key, tables):
        self.world, self.name, self.config, self.key = world, config.name, config, key
        self.tables, self.journal = tables, MemoryJournal()
        #: Its queues at the broker, and the errors that its requests were answered with.
        self.frames, self.requests, self.commands, self.refusals = deque(), deque(), [], []
        #: The request that a daemon was given last.
        self.delivered = None
        #: Every life of its daemon, and the `Registry` of the present one.
        self.lives, self.registry = [], None
        self.steps = 0
        #: Seconds that a call of this function takes.
        self.slow = {}
        self.failing_call = False
        self._mishaps = []

    # The daemon

    def boot(self):
        self.lives.append(daemon := DaemonProcess(self))
        self._peers, self._control, self._stop = Peers(daemon), Control(daemon), asyncio.Event()
        daemon.loop.create_task(self._serve(daemon))

    async def _serve(self, daemon):
        transports, silent = (self._peers, self._control), _Silent()
        try:
            async with running(self.config, self.key, *transports, daemon, daemon, silent, silent):
                await self._stop.wait()
        except Exception as error:
            self.world.require(not daemon.alive or isinstance(error, TwinlessError), error)
        if daemon.alive:  # whatever supervises it starts it again
            self.crash()

    @property
    def up(self):
        return bool(self.lives) and self.lives[-1].alive

    @property
    def runners(self):
        registry = self.registry
        return [*registry.active.values(), *registry.waiting.values()] if registry else []

    @property
    def idle(self):
        return self.up and self._peers.handle and not (self.requests or self.runners)

    def take(self, peer, frame):
        if self.up and self._peers.handle:
            self.lives[-1].loop.call_soon(self._peers.handle, peer, frame)
        else:
            self.frames.append((peer, frame))

    def request(self, request):
        self.requests.append(request)
        if self.up:
            self._control.filled.set()

    def step(self):
        self.steps += 1
        for planned in list(self._mishaps):
            state, later, mishap = planned
            if state is None or any(runner.state is state for runner in self.runners):
                planned[:2] = None, later - 1
                if not later:
                    self._mishaps.remove(planned)
                    mishap(self)
                    if not self.up:
                        return

    # What the journal says

    def entry(self, run):
        return next(iter(entries(self.journal, "WHERE run = ?", run)), None)

    def state_of(self, run):
        query = "SELECT json_extract(entry, '$.checkpoint.state') FROM runs WHERE run = ?"
        return next(map(State, self.journal.column(query, run)), None)

    @property
    def state(self):
        """Like the next four, of the run that was asked for last."""
        return self.state_of(self.world.last_run)

    @property
    def report(self):
        entry = self.entry(self.world.last_run)
        return entry and entry.report

    @property
    def epoch(self):
        return self.entry(self.world.last_run).checkpoint.epoch

    @property
    def failure(self):
        return self.report and self.report.failure

    @property
    def ended(self):
        return self.world.seconds_at(self.report.ended)

    # Mishaps

    def at(self, state, mishap, later=0):
        """Call `mishap(self)` `later` steps after a run is first in `state`, or from now."""
        self._mishaps.append([state, later, mishap])

    def crash(self, downtime=1):
        if self.up:
            self.lives[-1].loop.alive, self.registry = False, None
            self.journal.rollback()
            self.world.after(downtime, self.boot)

    def stop(self):
        """As on SIGTERM."""
        self._stop.set()

    def lose_table_process(self):
        for process in self.lives[-1].tables:
            process.kill()

    def cancel(self, force=False):
        """At this very step, which a request could not hit."""

        def cancel_all():
            for runner in self.runners:
                self.registry.cancel(runner, force=force)

        self.lives[-1].loop.call_soon(cancel_all)

    def force(self):
        self.cancel(force=True)

    def fail_next_call(self):
        self.failing_call = True

    def fail_next_write(self, when="before"):
        self.journal.failing = when

    def change_source(self):
        for table in self.tables.values():
            table.rows = {key: {"x": "changed"} for key in table.rows}

    def lose_work_files(self):
        shutil.rmtree(self.config.state / "work", ignore_errors=True)

    def lose_journal(self):
        self.journal = MemoryJournal()
