"""Drives one run's state machine: feeds it frames, results and ticks; carries out its effects."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from twinless.daemon.journal import Entry
from twinless.daemon.node.services import Services
from twinless.daemon.report import Progress, Report
from twinless.daemon.runs import account
from twinless.daemon.runs.briefs import brief_for
from twinless.daemon.runs.crew import Crew, TableLost
from twinless.daemon.runs.turns import Standing
from twinless.daemon.surprises import explain
from twinless.protocol.effects import Call, Checkpoint, Effect, Halt, Record, Settle, Transmit
from twinless.protocol.errors import Reason, TwinlessError
from twinless.protocol.party import TICK, Party
from twinless.protocol.reception import Arrival
from twinless.protocol.states import COMMITTED, OVER, State

#: Is told the run's report whenever it changes; the last one is `over`.
Watcher = Callable[[Report], None]

_MAX_WATCHERS = 16
_MAX_TABLE_LOSSES = 3
_MAX_RETRY_SECONDS = 30
_REPORT_SECONDS = 1
_TURN_SECONDS = 0.05
#: A write that fails may yet have reached the disk, so these are never given up on.
_BINDING = COMMITTED | OVER | {State.PREPARED}


class Runner:
    def __init__(self, services: Services, entry: Entry, others: Iterable["Runner"]) -> None:
        """`others` is a live view of the daemon's active runs."""
        self._services, self.entry, self.report = services, entry, entry.report
        self._others = others
        self._cleared: tuple[State, int] | None = None
        self._me = services.config.name
        self._log = services.log.bind(run=self.report.run, job=self.report.job)
        self._crew = Crew(services, self.report.run, self.report.job)
        self._meter = account.Meter(entry.costs)
        self._party = self._revive()
        self._watchers: deque[Watcher] = deque(maxlen=_MAX_WATCHERS)
        self._wake = asyncio.Event()
        self._tasks = asyncio.TaskGroup()
        self._table_losses = 0
        self._table_lost = False

    @property
    def state(self) -> State:
        return self._party.state

    @property
    def standing(self) -> Standing:
        cleared = self._cleared == (self.state, self._party.epoch)
        return Standing(self.report.run, self.state, cleared)

    def watch(self, watcher: Watcher) -> None:
        if watcher not in self._watchers:
            self._watchers.append(watcher)
        if not self.report.over:  # the last report goes out once the journal has it
            watcher(self.report)

    def deliver(self, arrival: Arrival) -> None:
        self._meter.current.bytes_received += len(arrival.frame)
        self._feed(self._party.receive, arrival)

    def cancel(self, *, force: bool) -> None:
        event = self._party.abandon if force and self.state is State.PREPARED else self._party.fail
        self._feed(event, TwinlessError("the run was cancelled.", Reason.CANCELLED))

    def start(self) -> None:
        self._feed(self._party.start)

    async def run(self) -> None:
        """Go on until the run is over. Cancelling only suspends it: the journal has the rest."""
        self._services.monitor.run_started(self.report.job)
        try:
            async with self._tasks:
                chores = [self._tasks.create_task(job()) for job in (self._tick, self._publish)]
                await self._carry_out_effects()
                for chore in chores:
                    chore.cancel()
        finally:
            await self._crew.dismiss(self.report.summary.rows if self.report.summary else None)
        self._services.monitor.run_ended(self.report)
        self._log_end()
        self._announce(self.report)

    def _revive(self) -> Party:
        services = self._services
        brief = brief_for(services.config, self.report, services.executor.capacity)
        return Party(brief, services.keyring, self.entry.checkpoint, time.monotonic())

    def _feed(self, event: Callable[..., None], *args: Any) -> None:
        try:
            event(*args, time.monotonic())
        except Exception as error:  # a fault of ours fails this run, and no other
            self._party.fail(explain(error), time.monotonic())
        self._wake.set()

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
                self._meter.current.bytes_sent += len(frame)
                self._services.send(peer, frame)
            case Record(checkpoint):
                await self._record(checkpoint)
            case Call(ticket, work):
                self._crew.start(work, self._turn, partial(self._returned, self._party, ticket))
            case Halt():
                await self._crew.halt()
            case Settle(commit):
                self._tasks.create_task(self._settle(commit))

    async def _turn(self) -> None:
        """Peers see a party that waits here as busy."""
        while ahead := self._runs_ahead():
            if stuck := [report.run for report in ahead if report.failure]:
                raise TwinlessError(
                    f"run {stuck[0]} of this job cannot finish. See its status, then run again.",
                    Reason.BUSY,
                )
            await asyncio.sleep(_TURN_SECONDS)
        self._cleared = self.state, self._party.epoch

    def _runs_ahead(self) -> list[Report]:
        standing = self.standing
        if standing.cleared or self.report.dry_run:
            return []
        return [
            other.report
            for other in self._others
            if other is not self and other.report.job == self.report.job
            if not other.report.dry_run and standing.waits_for(other.standing)
        ]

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
            self._log.warning("the table process died", times=self._table_losses)
            await self._restart(TableLost() if self._table_losses > _MAX_TABLE_LOSSES else None)
        self._table_lost = False

    async def _restart(self, error: TwinlessError | None) -> None:
        """Go on from the last checkpoint; with an `error`, only to fail, if it still may."""
        error = self._party.error or error
        self._party = self._revive()
        if error:
            self._feed(self._party.fail, error)
        self.start()
        await self._crew.halt()

    async def _record(self, checkpoint: Checkpoint) -> None:
        previous, error = self.entry.checkpoint, self._party.error
        failed = checkpoint.state is State.FAILED
        self._meter.enter(checkpoint.state)
        if checkpoint.state is State.DONE and self.report.leader == self._me:
            assert self.report.summary is not None
            self.report.summary.notes += account.unconfirmed_notes(self._party.unconfirmed)
        failure = account.failure_of(error, self._me) if error and failed else None
        account.note_checkpoint(self.entry, checkpoint, failure)
        self.report.progress = Progress()
        save = partial(self._services.journal.save, self.entry)
        if checkpoint.state in _BINDING:
            await self._insist(save)
        else:
            try:
                await save()
            except TwinlessError as trouble:
                self.entry.checkpoint = previous
                await self._restart(trouble)
                return
        if checkpoint.state in OVER:
            await self._crew.wipe()
        else:
            self._log.info("stage", stage=checkpoint.state.value, epoch=checkpoint.epoch)
            self._announce(self.report)

    async def _settle(self, commit: bool) -> None:
        if commit:
            await self._insist(self._commit)
        else:
            self.report.stage = State.ABORTING.value
            await self._insist(self._crew.roll_back)
        self._feed(self._party.settled)

    async def _commit(self) -> None:
        summary = await self._crew.commit(account.summarise(self.entry, self._me))
        if self.entry.wants_samples and summary.groups:
            await self._crew.leave_samples()
        self.report.summary = summary

    async def _insist(self, step: Callable[[], Awaitable[None]]) -> None:
        """Repeat a step that the protocol does not allow to fail, and show why it does."""
        failure, delay = self.report.failure, 0.25
        while True:
            self.report.failure = failure
            try:
                return await step()
            except Exception as error:
                self.report.failure = account.failure_of(explain(error), self._me)
            self._log.error("cannot finish yet; `twinless status` says why", retry_in=delay)
            await asyncio.sleep(delay)
            delay = min(2 * delay, _MAX_RETRY_SECONDS)

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(TICK)
            if len(self._party.effects) < 1000:  # they pile up while the journal is stuck
                self._feed(self._party.tick)

    async def _publish(self) -> None:
        """Show progress to those who asked, and to `status`."""
        saved = None
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            if self.report.over:
                return
            self.report.progress = Progress(**vars(self._party.progress))
            self._announce(self.report)
            if saved != (saved := (self.report.progress, self.report.failure, self.report.stage)):
                with suppress(TwinlessError):
                    await self._services.journal.update_report(self.report)

    def _announce(self, report: Report) -> None:
        for watcher in self._watchers:
            watcher(report)

    def _log_end(self) -> None:
        if failure := self.report.failure:
            # Only the reason: the text may name a column or a path.
            self._log.warning("run failed", reason=failure.reason.value, peer=failure.party)
        elif summary := self.report.summary:
            self._log.info("run done", common=summary.common, removed=summary.removed)
