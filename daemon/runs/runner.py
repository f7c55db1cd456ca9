"""Drives one run's state machine: feeds it frames, results and ticks; carries out its effects."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from twinless.daemon.journal.stored import Entry
from twinless.daemon.report import Report, Summary
from twinless.daemon.runs.folder import WorkFolder
from twinless.daemon.runs.outcome import failure_of, unconfirmed_notes
from twinless.daemon.runs.reporter import Reporter
from twinless.daemon.runs.services import Services
from twinless.daemon.runs.terms import params_for
from twinless.daemon.runs.workers import RunWorkers, TableLost
from twinless.daemon.safe_errors import explain
from twinless.protocol.engine.effects import Call, Halt, Transmit
from twinless.protocol.engine.script import TICK, OnTable
from twinless.protocol.errors import Reason, TwinlessError
from twinless.protocol.run.checkpoint import Checkpoint, SaveCheckpoint
from twinless.protocol.run.inbound import InboundFrame
from twinless.protocol.run.party import Effect, Party
from twinless.protocol.run.states import COMMITTED, OVER, State

_MAX_TABLE_LOSSES = 3
#: Effects pile up while the journal is stuck; past this, ticks add no more.
_MAX_EFFECTS = 1000


def _now() -> float:
    return asyncio.get_running_loop().time()


class Runner:
    def __init__(self, services: Services, entry: Entry) -> None:
        self._services = services
        self.reporter = Reporter(services, entry)
        self._workers = RunWorkers(services, lambda: self.report)
        self._party = self._revive()
        self._wake = asyncio.Event()
        self._tasks = asyncio.TaskGroup()
        self._table_losses = 0
        self._table_lost = False

    @property
    def report(self) -> Report:
        return self.reporter.entry.report

    @property
    def state(self) -> State:
        return self._party.state

    def start(self) -> None:
        self._feed(self._party.start)

    def deliver(self, inbound: InboundFrame) -> None:
        self.reporter.meter.current.bytes_received += len(inbound.frame)
        self._feed(self._party.receive, inbound)

    def cancel(self, *, force: bool) -> None:
        event = self._party.abandon if force else self._party.fail
        self._feed(event, TwinlessError("the run was cancelled.", Reason.CANCELLED))

    async def run(self) -> None:
        """Go on until the run is over. Cancelling only suspends it: the journal has the rest."""
        self._services.monitor.run_started(self.report.job)
        try:
            async with self._tasks:
                loops = (self._tick(), self.reporter.show_progress(lambda: self._party.progress))
                tasks = [self._tasks.create_task(each) for each in loops]
                await self._carry_out_effects()
                for task in tasks:
                    task.cancel()
        finally:
            await self._workers.stop(self.report.summary.rows if self.report.summary else None)
        self._services.monitor.run_ended(self.report)
        self.reporter.finish()

    def _revive(self) -> Party:
        services = self._services
        params = params_for(services.config, self.report, services.executor.capacity)
        return Party(params, services.keyring, self.reporter.entry.checkpoint, _now())

    def _feed(self, event: Callable[..., None], *args: Any) -> None:
        try:
            event(*args, _now())
        except Exception as error:  # a fault of ours fails this run, and no other
            self._party.fail(explain(error), _now())
        self._wake.set()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(TICK)
            # No call would notice now, yet the process has taken the database's locks with it.
            if self.state in (State.VOTING, State.PREPARED) and self._workers.table_is_dead:
                self._table_lost = True
            if self.state is State.PREPARED and self._party.doubt:
                self.report.failure = failure_of(self._party.doubt, self._services.config.name)
            if len(self._party.effects) < _MAX_EFFECTS:
                self._feed(self._party.tick)

    async def _carry_out_effects(self) -> None:
        while self._party.effects or self.state not in OVER:
            if self._table_lost:
                await self._replace_table()
            elif self._party.effects:
                await self._carry_out(self._party.effects.popleft())
            else:
                self._wake.clear()
                await self._wake.wait()

    async def _carry_out(self, effect: Effect) -> None:
        match effect:
            case Transmit(peer, frame):
                self.reporter.meter.current.bytes_sent += len(frame)
                self._services.send(peer, frame)
            case SaveCheckpoint(checkpoint, binding):
                await self._record(checkpoint, binding)
            case Call(ticket, OnTable(binding=True) as work):
                self._tasks.create_task(self._settle(ticket, work))
            case Call(ticket, work):
                self._workers.start(work, partial(self._returned, self._party, ticket))
            case Halt():
                await self._workers.halt()

    def _returned(self, party: Party, ticket: int, result: Any) -> None:
        if isinstance(result, TableLost):
            self._table_lost = True
            self._wake.set()
        elif party is self._party:
            self._feed(party.returned, ticket, result)

    async def _replace_table(self) -> None:
        """The table process takes the epoch's work with it, just as a crash of the daemon would."""
        if self.state is not State.ABORTING and self.state not in COMMITTED | OVER:
            self._table_losses += 1
            self.reporter.log.warning("the table process died", times=self._table_losses)
            await self._restart(TableLost() if self._table_losses > _MAX_TABLE_LOSSES else None)
        self._table_lost = False

    async def _restart(self, error: TwinlessError | None) -> None:
        """Go on from the last checkpoint; with an `error`, only to fail, if it still may."""
        error = self._party.error or error
        self._party = self._revive()
        if error:
            self._feed(self._party.fail, error)
        self.start()
        await self._workers.halt()

    async def _record(self, checkpoint: Checkpoint, binding: bool) -> None:
        summary = self.report.summary
        if checkpoint.state is State.DONE and summary and self._party.params.parties.leads:
            summary.notes += unconfirmed_notes(self._party.unconfirmed)
        try:
            await self.reporter.record(checkpoint, self._party.error, binding=binding)
        except TwinlessError as error:
            await self._restart(error)
        if self.report.over:
            await self._wipe()

    async def _settle(self, ticket: int, work: OnTable) -> None:
        """Commit or roll back, trying until it works."""
        party = self._party
        if self.state is State.ABORTING:
            self.report.stage = self.state.value  # it is not recorded
            await self._wipe()  # on a full disk, this makes room to roll back and to record that
        result = await self.reporter.retry_forever(partial(self._workers.on_table, work))
        if isinstance(result, Summary):
            self.report.summary = result
            await self._services.outbox.flush()
        self._returned(party, ticket, None)

    async def _wipe(self) -> None:
        await asyncio.to_thread(WorkFolder.of(self._services.config.state, self.report.run).wipe)
